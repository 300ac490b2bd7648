//! A system call that seccomp has stopped for us to answer: `seccomp_unotify(2)`.

#![expect(
    unsafe_code,
    reason = "no library wraps these calls without libseccomp"
)]

use std::{
    fs::{self, File},
    io, mem,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::PathBuf,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
};
use socket2::Socket;

pub struct Notification<'a> {
    listener: &'a OwnedFd,
    request: libc::seccomp_notif,
}

impl<'a> Notification<'a> {
    /// `None` once no process is left under the filter.
    pub fn next(listener: &'a OwnedFd) -> Option<Self> {
        loop {
            let mut waits = [PollFd::new(listener, PollFlags::IN)];
            match poll(&mut waits, None) {
                Err(Errno::INTR) => continue,
                Ok(_) if waits[0].revents().contains(PollFlags::IN) => {}
                Ok(_) | Err(_) => return None,
            }
            // SAFETY: It holds only integers, and the kernel demands that they are zero.
            let mut request: libc::seccomp_notif = unsafe { mem::zeroed() };
            // SAFETY: This is the type that the request takes. It fails if the caller has died.
            if unsafe { ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request) }.is_ok() {
                return Some(Self { listener, request });
            }
        }
    }

    pub fn call(&self) -> libc::c_long {
        self.request.data.nr.into()
    }

    /// The caller's socket, as a link in /proc.
    pub fn socket_path(&self) -> PathBuf {
        self.caller().join(format!("fd/{}", self.socket()))
    }

    /// The calling thread's folder in /proc.
    pub fn caller(&self) -> PathBuf {
        format!("/proc/{}", self.request.pid).into()
    }

    /// A copy of the address given to `connect`, which the caller can no longer change.
    pub fn address(&self) -> io::Result<Vec<u8>> {
        let [_socket, start, length, ..] = self.request.data.args;
        let length = (length as u32 as usize).min(size_of::<libc::sockaddr_storage>());
        let mut address = vec![0_u8; length];
        // Older Docker's default profile refuses `process_vm_readv`.
        let memory = File::open(self.caller().join("mem"))?;
        memory
            .read_exact_at(&mut address, start)
            .map_err(|_| Errno::FAULT)?;
        Ok(address)
    }

    /// Puts `connected` in the place of the caller's socket, with that one's flags.
    pub fn replace_socket(&self, connected: &Socket) -> io::Result<()> {
        let flags = self.socket_flags().ok_or(Errno::BADF)?;
        connected.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        let mut request = libc::seccomp_notif_addfd {
            id: self.request.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: connected.as_raw_fd().cast_unsigned(),
            newfd: self.socket(),
            newfd_flags: (flags & libc::O_CLOEXEC).cast_unsigned(),
        };
        // SAFETY: This is the type that the request takes.
        unsafe { ioctl(self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }

    /// Ends the call with this result, without its having run.
    pub fn answer(self, result: io::Result<()>) {
        let errno = match result {
            Ok(()) => 0,
            Err(error) => error.raw_os_error().unwrap_or(libc::ETIMEDOUT),
        };
        self.send(-errno, 0);
    }

    /// Lets the call run as it is.
    pub fn pass(self) {
        self.send(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    fn send(self, error: i32, flags: u32) {
        let mut response = libc::seccomp_notif_resp {
            id: self.request.id,
            val: 0,
            error,
            flags,
        };
        // SAFETY: This is the type that the request takes. It fails only if the caller has died.
        unsafe { ioctl(self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }.ok();
    }

    fn socket(&self) -> u32 {
        self.request.data.args[0] as u32
    }

    fn socket_flags(&self) -> Option<i32> {
        let path = self.caller().join(format!("fdinfo/{}", self.socket()));
        let info = fs::read_to_string(path).ok()?;
        let octal = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
        i32::from_str_radix(octal.trim(), 8).ok()
    }
}

/// # Safety
/// `T` must be the type that `request` takes.
unsafe fn ioctl<T>(file: impl AsFd, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
    // SAFETY: The caller has promised it.
    match unsafe { libc::ioctl(file.as_fd().as_raw_fd(), request, &raw mut *argument) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
