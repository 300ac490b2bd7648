//! The programs that an agent has left running, such as a server or a long build.

use std::fs;

use daybook_sandbox::own_program;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Their command lines, without those of their children. `shim` is the agent's.
pub fn jobs_under(shim: u32) -> Vec<String> {
    let Ok(mut system) = System::new() else {
        return Vec::new();
    };
    let wanted = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let mut jobs = Vec::new();
    let mut parents = vec![Pid::from_u32(shim)];
    while let Some(parent) = parents.pop() {
        let processes = system.processes().values();
        for child in processes.filter(|child| child.parent() == Some(parent)) {
            if is_job(child) {
                let words: Vec<_> = child
                    .cmd()
                    .iter()
                    .map(|word| word.to_string_lossy())
                    .collect();
                jobs.push(words.join(" "));
            } else {
                parents.push(child.pid());
            }
        }
    }
    jobs
}

/// The agent and its servers, for MCP or a language, read from a pipe or a socket. A job reads from
/// a terminal, a file or nothing.
fn is_job(process: &Process) -> bool {
    let Some(program) = process.cmd().first() else {
        return false;
    };
    let input = fs::read_link(format!("/proc/{}/fd/0", process.pid()));
    input.is_ok_and(|input| input.is_absolute()) && program != own_program().as_os_str()
}
