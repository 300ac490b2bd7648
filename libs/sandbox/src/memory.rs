//! How much memory this process and its descendants have, and whether they have run out of it.

use std::{fs, sync::LazyLock};

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// The exit status of a program that got SIGKILL, as one does when memory runs out.
pub const KILLED_STATUS: i32 = 128 + 9;

/// The container's limit, or else all that the machine has.
pub fn memory_bytes() -> Option<u64> {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(ram).ok()?;
    let limit = system.cgroup_limits().map(|limits| limits.total_memory);
    Some(limit.unwrap_or(u64::MAX).min(system.total_memory()))
}

/// How many processes of this control group the kernel has killed for memory. 0 if that is unknown.
pub fn memory_kills() -> u64 {
    static FILE: LazyLock<Option<String>> = LazyLock::new(file_of_kills);
    FILE.as_deref().and_then(kills_in).unwrap_or(0)
}

fn file_of_kills() -> Option<String> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own_group = groups.lines().find_map(|line| line.strip_prefix("0::"));
    // Version 2 of control groups, and version 1 as a container shows it.
    let files = [
        format!("/sys/fs/cgroup{}/memory.events", own_group.unwrap_or("")),
        "/sys/fs/cgroup/memory/memory.oom_control".into(),
    ];
    files.into_iter().find(|file| kills_in(file).is_some())
}

fn kills_in(file: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let count = text.lines().find_map(|line| line.strip_prefix("oom_kill "));
    count?.parse().ok()
}
