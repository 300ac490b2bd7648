//! The shim: a small process between its parent, such as the runner, and a program. It adopts the
//! program's orphans, suspends them all when their lease runs out, and kills them all when the
//! program ends or the parent's socket closes, which also happens on `kill -9`.

use std::{
    io::{self, Read, Write},
    os::{
        fd::{FromRawFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::Command,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::{
    io::{Errno, FdFlags},
    process::{Pid, Signal, WaitOptions},
};

use crate::{
    descendants, linux,
    process::{CONTROL_FD, GUARD_FD, Launch, TERMINATE},
};

enum Event {
    /// From the control socket: [`TERMINATE`], or the milliseconds left of the lease.
    Request(u64),
    ParentGone,
    Exited(i32),
    NoneLeft,
}

/// Returns the program's exit code.
pub fn run_shim(launch: &str) -> Result<i32> {
    let launch: Launch = serde_json::from_str(launch)?;
    let mut control = UnixStream::from(take_inherited(CONTROL_FD)?);
    // Away from the terminal: its Ctrl-C is not for the program, and the program must not type into
    // it.
    rustix::process::setsid()?;
    descendants::adopt_orphans()?;

    let program = start(&launch).with_context(|| format!("cannot start {}", launch.command[0]))?;
    control
        .write_all(&program.as_raw_nonzero().get().to_be_bytes())
        .ok();
    let (sender, events) = mpsc::channel();
    let reaper = sender.clone();
    std::thread::spawn(move || reap(program, &reaper));
    std::thread::spawn(move || listen(control, &sender));

    let code = supervise(&events);
    Ok(kill_all(program, &events, code))
}

#[expect(
    unsafe_code,
    reason = "an inherited descriptor is known only by its number"
)]
fn take_inherited(number: i32) -> io::Result<OwnedFd> {
    // SAFETY: `Process::spawn` put a descriptor at this number, and it is taken only once.
    let inherited = unsafe { OwnedFd::from_raw_fd(number) };
    rustix::io::fcntl_setfd(&inherited, FdFlags::CLOEXEC)?;
    Ok(inherited)
}

fn start(launch: &Launch) -> Result<Pid> {
    let mut guard = None;
    if launch.is_guarded {
        guard = Some(take_inherited(GUARD_FD)?);
    }
    let mut command = Command::new(&launch.command[0]);
    command
        .args(&launch.command[1..])
        .process_group(0)
        .current_dir(launch.cwd.as_deref().unwrap_or("/".as_ref()));
    if let Some((user, group)) = launch.user {
        command.uid(user).gid(group);
    }
    let child = match &launch.landlock {
        None => {
            if let Some(namespace) = guard {
                linux::join_network(namespace)?;
            }
            command.spawn()?
        }
        // Landlock binds one thread and what it starts, so the rest of the shim stays out of the
        // program's reach.
        Some(rules) => std::thread::scope(|scope| {
            let confined = scope.spawn(|| {
                linux::enforce(rules, guard)?;
                anyhow::Ok(command.spawn()?)
            });
            confined
                .join()
                .map_err(|_| anyhow::anyhow!("Landlock's thread panicked"))?
        })?,
    };
    Ok(Pid::from_child(&child))
}

/// Returns when the program has exited, with its code, or when it must die.
fn supervise(events: &Receiver<Event>) -> Option<i32> {
    let mut lease = Duration::MAX;
    let mut suspended = false;
    loop {
        match events.recv_timeout(lease) {
            Ok(Event::Request(TERMINATE)) => descendants::signal(Signal::TERM),
            Ok(Event::Request(0)) | Err(RecvTimeoutError::Timeout) => {
                descendants::signal(Signal::STOP);
                // Once more, for what was forked during the first pass.
                descendants::signal(Signal::STOP);
                lease = Duration::MAX;
                suspended = true;
            }
            Ok(Event::Request(millis)) => {
                lease = Duration::from_millis(millis);
                if suspended {
                    suspended = false;
                    descendants::signal(Signal::CONT);
                }
            }
            Ok(Event::Exited(code)) => return Some(code),
            Ok(Event::ParentGone | Event::NoneLeft) | Err(RecvTimeoutError::Disconnected) => {
                return None;
            }
        }
    }
}

/// Agents' shell tools leave the process group, so the group is only the quick first try.
fn kill_all(program: Pid, events: &Receiver<Event>, mut code: Option<i32>) -> i32 {
    rustix::process::kill_process_group(program, Signal::KILL).ok();
    loop {
        match events.recv_timeout(Duration::from_millis(20)) {
            Ok(Event::NoneLeft) | Err(RecvTimeoutError::Disconnected) => {
                return code.unwrap_or(128 + Signal::KILL.as_raw());
            }
            Ok(Event::Exited(exited)) => code = Some(exited),
            Ok(Event::Request(_) | Event::ParentGone) => {}
            Err(RecvTimeoutError::Timeout) => descendants::signal(Signal::KILL),
        }
    }
}

fn reap(program: Pid, events: &Sender<Event>) {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => {
                let code = status
                    .exit_status()
                    .or(status.terminating_signal().map(|signal| 128 + signal));
                events.send(Event::Exited(code.unwrap_or(-1))).ok();
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => {
                events.send(Event::NoneLeft).ok();
                return;
            }
        }
    }
}

fn listen(mut control: UnixStream, events: &Sender<Event>) -> io::Result<()> {
    let mut request = [0; 8];
    while control.read_exact(&mut request).is_ok() {
        events
            .send(Event::Request(u64::from_be_bytes(request)))
            .ok();
    }
    events.send(Event::ParentGone).map_err(io::Error::other)
}
