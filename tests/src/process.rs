//! A child process that a test can kill, freeze and start again.

use std::{
    ffi::OsString,
    fs::File,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
};

use rustix::process::{
    Pid, Resource, Signal, WaitId, WaitIdOptions, geteuid, getrlimit, kill_process, setrlimit,
    waitid,
};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};
use tokio::net::TcpSocket;

pub(crate) const NOBODY: u32 = 65_534;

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

    /// Its peak resident memory. It reads 0 outside Linux.
    pub fn peak_megabytes(&self) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) else {
            return 0;
        };
        let kilobytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
        kilobytes / 1_000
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
            pids.extend(children_of(self.pid()));
        }
        for pid in pids {
            if let Some(pid) = Pid::from_raw(pid.cast_signed()) {
                kill_process(pid, signal).ok();
            }
        }
        if signal == Signal::STOP {
            // Until the thread that takes the signal is scheduled, the others go on working.
            let stopped = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(Pid::from_child(&self.child)), stopped).unwrap();
        }
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }

    /// Kills what it has started, however indirectly, with this last argument.
    pub async fn kill_descendant(&self, argument: &str) {
        let found = self.find_descendant(|words| words.last().is_some_and(|last| last == argument));
        let pid = found.unwrap_or_else(|| panic!("it has started no {argument}"));
        kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::KILL).unwrap();
        let is_dead = async || {
            let system = processes();
            let process = system.process(sysinfo::Pid::from_u32(pid));
            process.is_none_or(|found| found.status() == ProcessStatus::Zombie)
        };
        crate::until("its end", is_dead).await;
    }

    /// Waits for its `daybook internal NAME`, and freezes that and not the sandbox around it.
    pub async fn freeze_helper(&self, name: &str) {
        let is_helper = |words: &[OsString]| matches!(words, [_, kind, last] if kind == "internal" && last == name);
        let pid = crate::eventually(name, async || self.find_descendant(is_helper)).await;
        kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::STOP).unwrap();
    }

    fn find_descendant(&self, is_wanted: impl Fn(&[OsString]) -> bool) -> Option<u32> {
        let system = processes();
        let mut family = vec![self.pid()];
        while let Some(pid) = family.pop() {
            family.extend(children_of(pid));
            let process = system.process(sysinfo::Pid::from_u32(pid));
            if process.is_some_and(|found| is_wanted(found.cmd())) {
                return Some(pid);
            }
        }
        None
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
    // The caller is beside it, or in `deps` one folder further down.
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

/// For Postgres and PgBouncer, which refuse to run as root.
pub(crate) fn unprivileged(program: &Path) -> Command {
    let mut command = Command::new(program);
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/").env("LC_ALL", "C");
    command
}

/// Returns what it printed.
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A port that stays ours while its server restarts: it is below those of outgoing connections, and
/// a lock on a file keeps other tests from it.
pub fn free_port() -> u16 {
    static RESERVED: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let user = geteuid().as_raw();
    let folder = std::env::temp_dir().join(format!("daybook-ports-{user}"));
    std::fs::create_dir_all(&folder).unwrap();
    raise_open_file_limit();
    loop {
        let port: u16 = rand::random_range(2_000..10_000);
        let lock = File::create(folder.join(port.to_string())).unwrap();
        if lock.try_lock().is_ok() && can_bind(port) {
            RESERVED.lock().unwrap().push(lock);
            return port;
        }
    }
}

/// It does not listen: a child that another thread forks holds the socket until its exec, and would
/// keep the server from the port.
fn can_bind(port: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).is_ok()
}

/// Each reserved port keeps a file open until the tests end.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).ok();
}

/// The command lines of the live processes that have `text` in theirs.
pub fn processes_mentioning(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for process in processes().processes().values() {
        let command_line = process.cmd().join(" ".as_ref());
        let command_line = command_line.to_string_lossy();
        if process.status() != ProcessStatus::Zombie && command_line.contains(text) {
            found.push(command_line.into_owned());
        }
    }
    found
}

fn children_of(parent: u32) -> Vec<u32> {
    let parent = sysinfo::Pid::from_u32(parent);
    processes()
        .processes()
        .values()
        .filter(|process| process.parent() == Some(parent))
        .map(|process| process.pid().as_u32())
        .collect()
}

fn processes() -> System {
    let mut system = System::new().unwrap();
    let what = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, what);
    system
}
