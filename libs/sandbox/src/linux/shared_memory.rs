//! System V's shared memory, queues and semaphores, which outlive their processes and are no files.

use std::{fs, ptr};

/// Removes all that this process may remove.
#[expect(unsafe_code, reason = "no library wraps these calls")]
pub fn remove_shared_memory() {
    // SAFETY: With `IPC_RMID`, none of these reads or writes any memory.
    unsafe {
        for id in ids("shm") {
            libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
        }
        for id in ids("msg") {
            libc::msgctl(id, libc::IPC_RMID, ptr::null_mut());
        }
        for id in ids("sem") {
            libc::semctl(id, 0, libc::IPC_RMID);
        }
    }
}

fn ids(table: &str) -> Vec<i32> {
    let listed = fs::read_to_string(format!("/proc/sysvipc/{table}")).unwrap_or_default();
    let id = |row: &str| row.split_whitespace().nth(1)?.parse().ok();
    listed.lines().filter_map(id).collect()
}
