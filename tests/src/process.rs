//! A child process that a test can kill, freeze and start again.

use std::{
    fs::File,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
};

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// Dropping it kills it, and in a failing test prints the end of its log.
pub struct Process {
    command: Command,
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(mut command: Command, log: PathBuf) -> Self {
        let file = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .unwrap();
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .process_group(0);
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self {
            command,
            child,
            log,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had. It reads 0 outside Linux.
    pub fn peak_megabytes(&self) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        });
        peak.unwrap_or(0_u64) / 1_000
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.has_exited() {
            return;
        }
        let mut pids = vec![self.pid()];
        // Postgres is a family of processes. A runner's children are left to notice by themselves.
        if Path::new(self.command.get_program()).ends_with("postgres") {
            let parent = Some(sysinfo::Pid::from_u32(self.pid()));
            pids.extend(
                processes()
                    .processes()
                    .values()
                    .filter(|each| each.parent() == parent)
                    .map(|each| each.pid().as_u32()),
            );
        }
        pids.into_iter()
            .filter_map(|pid| Pid::from_raw(pid.cast_signed()))
            .for_each(|pid| _ = kill_process(pid, signal));
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn exit(&mut self) -> ExitStatus {
        crate::eventually("a process to exit", async || self.child.try_wait().unwrap()).await
    }

    /// Kills it first, if it still runs.
    pub fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- {}\n{}",
                self.log.display(),
                daybook_domain::limit::last_chars(log.trim(), 900)
            );
        }
    }
}

/// A program of this workspace, from the same build as the caller.
pub fn binary(name: &str) -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let found = own
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file());
    found.unwrap_or_else(|| {
        panic!("{name} is not built; run `make test`, or `cargo build --workspace` first")
    })
}

/// A port that stays ours while its server restarts: it is below those of outgoing connections, and a lock on a file
/// keeps other tests from it.
pub fn free_port() -> u16 {
    static RESERVED: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let folder = std::env::temp_dir().join(format!(
        "daybook-ports-{}",
        rustix::process::geteuid().as_raw()
    ));
    std::fs::create_dir_all(&folder).unwrap();
    let reserve = |port: &u16| {
        let file = File::create(folder.join(port.to_string())).unwrap();
        let free = file.try_lock().is_ok() && TcpListener::bind(("127.0.0.1", *port)).is_ok();
        RESERVED.lock().unwrap().extend(free.then_some(file));
        free
    };
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit {
            current: limit.maximum,
            ..limit
        },
    )
    .ok();
    std::iter::repeat_with(|| rand::random_range(2_000..10_000))
        .find(reserve)
        .unwrap()
}

/// The command lines of the live processes that have `text` in theirs.
pub fn processes_mentioning(text: &str) -> Vec<String> {
    let all = processes();
    let live = all
        .processes()
        .values()
        .filter(|process| process.status() != ProcessStatus::Zombie);
    let lines = live.map(|process| {
        process
            .cmd()
            .join(" ".as_ref())
            .to_string_lossy()
            .into_owned()
    });
    lines.filter(|line| line.contains(text)).collect()
}

fn processes() -> System {
    let mut system = System::new().unwrap();
    let what = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, what);
    system
}
