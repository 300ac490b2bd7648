//! Counts and signals every process below this one.

use std::{collections::HashMap, fs, io, thread, time::Duration};

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, kill_process, wait},
};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// From now on, a descendant whose parent dies becomes this process's child, and stays in reach.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

/// Returns once this process has no descendant. Nothing else may be waiting for one.
pub fn kill_leftovers() {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => {
                signal(Signal::KILL);
                thread::sleep(Duration::from_millis(5));
            }
            Err(_) => return,
        }
    }
}

/// With their threads, each of which takes a process id too.
pub fn count_descendants() -> usize {
    let mut count = 0;
    for_each(|process| {
        let threads = fs::read_dir(format!("/proc/{}/task", process.pid()));
        count += threads.map_or(1, Iterator::count);
    });
    count
}

pub fn signal(signal: Signal) {
    for_each(|process| {
        // bubblewrap would die of a polite signal, and take the program with it before it could
        // clean up.
        let spared = signal == Signal::TERM && process.name() == "bwrap";
        if !spared && let Some(pid) = Pid::from_raw(process.pid().as_u32().cast_signed()) {
            kill_process(pid, signal).ok();
        }
    });
}

fn for_each(mut visit: impl FnMut(&Process)) {
    let Ok(mut system) = System::new() else {
        return;
    };
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let mut children = HashMap::<_, Vec<_>>::new();
    for process in system.processes().values() {
        children.entry(process.parent()).or_default().push(process);
    }
    let mut waiting = children
        .remove(&Some(sysinfo::Pid::from_u32(std::process::id())))
        .unwrap_or_default();
    while let Some(process) = waiting.pop() {
        waiting.extend(children.remove(&Some(process.pid())).unwrap_or_default());
        visit(process);
    }
}
