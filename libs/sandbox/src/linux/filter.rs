//! The seccomp filter of a Landlock jail. It is assembled here because `seccompiler` cannot hand a
//! call to a listener, and `libseccomp` would add a C library to the one binary.

use std::{
    io,
    mem::offset_of,
    os::fd::{FromRawFd, OwnedFd},
};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_int, c_long,
    seccomp_data, sock_filter,
};

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;
/// Calls from here up are those of the x32 ABI, under other numbers.
const FIRST_X32_CALL: u32 = 0x4000_0000;
const SOCKET_TYPE_MASK: c_int = 0xf;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const NOTIFY: u32 = libc::SECCOMP_RET_USER_NOTIF;

/// The first rule that matches decides, and a call that none matches is allowed.
#[derive(Default)]
pub struct Filter {
    rules: Vec<sock_filter>,
}

/// Holds if an argument's bits under `mask` are `value`. Every argument here is an `int`.
#[derive(Clone, Copy)]
struct Condition {
    argument: usize,
    mask: c_int,
    value: c_int,
}

impl Filter {
    /// Before Linux 6.2, Landlock checks writes when a file is opened for writing, and these do
    /// without that.
    pub fn refuse_truncating_unopened_files(&mut self) {
        self.add(libc::SYS_truncate, &[], fail(libc::EACCES));
        for access in [libc::O_RDONLY, libc::O_ACCMODE] {
            let truncates = |argument| Condition {
                argument,
                mask: libc::O_ACCMODE | libc::O_TRUNC,
                value: access | libc::O_TRUNC,
            };
            #[cfg(target_arch = "x86_64")]
            self.add(libc::SYS_open, &[truncates(1)], fail(libc::EACCES));
            self.add(libc::SYS_openat, &[truncates(2)], fail(libc::EACCES));
        }
        // Their flags are in memory, which a filter cannot read. Callers fall back on `openat`.
        self.add(libc::SYS_openat2, &[], fail(libc::ENOSYS));
        self.add(libc::SYS_io_uring_setup, &[], fail(libc::ENOSYS));
    }

    /// Leaves `connect` as the only way to send a packet, and hands that to the listener.
    pub fn guard_network(&mut self) {
        self.add(libc::SYS_socket, &[equals(0, libc::AF_UNIX)], ALLOW);
        self.add(libc::SYS_socket, &[equals(0, libc::AF_NETLINK)], ALLOW);
        let is_stream = Condition {
            argument: 1,
            mask: SOCKET_TYPE_MASK,
            value: libc::SOCK_STREAM,
        };
        for family in [libc::AF_INET, libc::AF_INET6] {
            for protocol in [0, libc::IPPROTO_TCP] {
                let is_plain_tcp = [equals(0, family), is_stream, equals(2, protocol)];
                self.add(libc::SYS_socket, &is_plain_tcp, ALLOW);
            }
        }
        self.add(libc::SYS_socket, &[], fail(libc::EACCES));

        let sends = [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ];
        for (call, argument) in sends {
            let connects_too = Condition {
                argument,
                mask: libc::MSG_FASTOPEN,
                value: libc::MSG_FASTOPEN,
            };
            self.add(call, &[connects_too], fail(libc::EOPNOTSUPP));
        }
        self.add(libc::SYS_io_uring_setup, &[], fail(libc::ENOSYS));
        self.add(libc::SYS_connect, &[], NOTIFY);
        self.add(libc::SYS_listen, &[], NOTIFY);
        // The listener could not read the addresses of a process that is not dumpable.
        let hides_memory = [equals(0, libc::PR_SET_DUMPABLE), equals(1, 0)];
        self.add(libc::SYS_prctl, &hides_memory, fail(0));
    }

    pub fn install(self) -> io::Result<()> {
        if !self.rules.is_empty() {
            self.install_with(0)?;
        }
        Ok(())
    }

    #[expect(unsafe_code, reason = "the kernel returns a descriptor as a number")]
    pub fn install_with_listener(self) -> io::Result<OwnedFd> {
        // A signal must not restart a `connect` that has been made.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let listener = self.install_with(flags)?;
        // SAFETY: It is new, and nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(listener) })
    }

    #[expect(unsafe_code, reason = "no library wraps this call with a listener")]
    fn install_with(self, flags: libc::c_ulong) -> io::Result<c_int> {
        // Under another ABI, the same calls have numbers that the rules do not know.
        let mut program = vec![
            load(offset_of!(seccomp_data, arch)),
            jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
            finish(fail(libc::ENOSYS)),
            load(offset_of!(seccomp_data, nr)),
            jump(BPF_JGE, FIRST_X32_CALL, 0, 1),
            finish(fail(libc::ENOSYS)),
        ];
        program.extend(self.rules);
        program.push(finish(ALLOW));
        let header = libc::sock_fprog {
            len: program.len() as u16,
            filter: program.as_mut_ptr(),
        };
        // SAFETY: `header` describes `program`, which the kernel copies before it returns.
        let result = unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const header,
            )
        };
        match result {
            -1 => Err(io::Error::last_os_error()),
            result => Ok(result as c_int),
        }
    }

    fn add(&mut self, call: c_long, conditions: &[Condition], action: u32) {
        // It is built backwards, so that each test knows how far it is to the next rule.
        let mut rule = vec![finish(action)];
        for condition in conditions {
            let low_half = offset_of!(seccomp_data, args) + condition.argument * size_of::<u64>();
            let value = condition.value.cast_unsigned();
            rule.push(jump(BPF_JEQ, value, 0, rule.len() as u8));
            rule.push(statement(BPF_ALU | BPF_AND, condition.mask.cast_unsigned()));
            rule.push(load(low_half));
        }
        rule.push(jump(BPF_JEQ, call as u32, 0, rule.len() as u8));
        rule.push(load(offset_of!(seccomp_data, nr)));
        self.rules.extend(rule.into_iter().rev());
    }
}

fn equals(argument: usize, value: c_int) -> Condition {
    Condition {
        argument,
        mask: !0,
        value,
    }
}

fn fail(errno: c_int) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno.cast_unsigned()
}

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

fn finish(action: u32) -> sock_filter {
    statement(BPF_RET, action)
}

fn jump(test: u32, value: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter {
        jt: skip_if_true,
        jf: skip_if_false,
        ..statement(BPF_JMP | test, value)
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}
