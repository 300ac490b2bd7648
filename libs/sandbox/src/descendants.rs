//! Signals every process below this one.

use std::collections::HashMap;

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

pub fn signal(signal: Signal) {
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
        // bubblewrap would die of a polite signal, and take the program with it before it could
        // clean up.
        let spared = signal == Signal::TERM && process.name() == "bwrap";
        if !spared && let Some(pid) = Pid::from_raw(process.pid().as_u32().cast_signed()) {
            kill_process(pid, signal).ok();
        }
    }
}
