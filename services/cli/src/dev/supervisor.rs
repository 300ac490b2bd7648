//! Keeps a dev stack's programs running. Each is under a shim, so none outlives `daybook dev`,
//! however it ends.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Error, Result, anyhow};
use backon::{BackoffBuilder, ExponentialBuilder};
use daybook_domain::limit;
use daybook_sandbox::{Launch, Process};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{environment, private_file, terminal};

/// A program that exits sooner than this has failed to start.
const MIN_UPTIME: Duration = Duration::from_secs(2);
/// After this many failed starts in a row, the failure is reported.
const MAX_FAILED_STARTS: u32 = 4;
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// Between failed starts. Jitter adds up to as much again.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_factor(1.3)
    .with_max_delay(Duration::from_secs(1))
    .without_max_times()
    .with_jitter();

/// No program inherits these, so each has only the credentials and settings that it is given.
const NOT_INHERITED: [&str; 11] = [
    environment::CONFIG,
    environment::DATABASE_URL,
    environment::LISTEN,
    environment::METRICS_LISTEN,
    environment::NATS_URL,
    environment::OBJECT_STORE_URL,
    environment::OIDC_CLIENT_SECRET,
    environment::RPC_TOKEN,
    environment::RUNNER_DIR,
    environment::SECRET_KEY,
    environment::TOKEN,
];

pub struct Program {
    pub name: &'static str,
    pub launch: Launch,
    pub env: Vec<(&'static str, String)>,
    /// A folder that it gets as an open descriptor.
    pub passed_folder: Option<PathBuf>,
    pub stop_signal: Signal,
}

pub struct Supervisor {
    logs: PathBuf,
    /// In the order in which they were started.
    children: Vec<ChildHandle>,
    pids: watch::Sender<BTreeMap<String, u32>>,
    failure_sender: mpsc::Sender<Error>,
    failures: mpsc::Receiver<Error>,
    kill: CancellationToken,
}

struct ChildHandle {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

/// One program, as the task that restarts it holds it.
struct Child {
    program: Program,
    log: PathBuf,
    pids: watch::Sender<BTreeMap<String, u32>>,
    failures: mpsc::Sender<Error>,
    stop: CancellationToken,
    kill: CancellationToken,
}

enum Ending {
    Exited { status: i32 },
    Stopped,
}

pub fn launch(program: &Path, args: &[&str]) -> Launch {
    let mut command = vec![program.to_string_lossy().into_owned()];
    command.extend(args.iter().map(ToString::to_string));
    Launch {
        command,
        ..Launch::default()
    }
}

impl Supervisor {
    pub fn new(logs: PathBuf) -> Result<Self> {
        private_file::create_folder(&logs)?;
        let (failure_sender, failures) = mpsc::channel(1);
        Ok(Self {
            logs,
            children: Vec::new(),
            pids: watch::Sender::default(),
            failure_sender,
            failures,
            kill: CancellationToken::new(),
        })
    }

    pub fn start(&mut self, program: Program) {
        let log = self.logs.join(format!("{}.log", program.name));
        fs::rename(&log, log.with_extension("old.log")).ok();
        let stop = CancellationToken::new();
        let child = Child {
            program,
            log,
            pids: self.pids.clone(),
            failures: self.failure_sender.clone(),
            stop: stop.clone(),
            kill: self.kill.clone(),
        };
        let task = tokio::spawn(child.keep_running());
        self.children.push(ChildHandle { stop, task });
    }

    pub fn pids(&self) -> watch::Receiver<BTreeMap<String, u32>> {
        self.pids.subscribe()
    }

    /// Waits until some program has failed to start several times.
    pub async fn failure_to_start(&mut self) -> Error {
        let failure = self.failures.recv().await;
        failure.expect("the supervisor holds a sender")
    }

    /// Stops the last first, so that each still has what it needs to stop cleanly.
    pub async fn stop(&mut self) {
        // A child stays in the list until it is gone, since this future may be dropped.
        while let Some(child) = self.children.last_mut() {
            child.stop.cancel();
            (&mut child.task).await.ok();
            self.children.pop();
        }
    }

    pub async fn kill(&mut self) {
        self.kill.cancel();
        self.stop().await;
    }
}

impl Child {
    async fn keep_running(self) {
        let name = self.program.name;
        let mut failed_starts = 0;
        let mut delays = BACKOFF.build();
        loop {
            let began = Instant::now();
            let what_happened = match self.run_once().await {
                Ok(Ending::Stopped) => return,
                Ok(Ending::Exited { status }) => format!("{name} exited with status {status}"),
                Err(error) => format!("{name} did not start: {error}"),
            };
            let delay = if began.elapsed() < MIN_UPTIME {
                failed_starts += 1;
                delays.next().unwrap_or_default()
            } else {
                failed_starts = 0;
                delays = BACKOFF.build();
                Duration::ZERO
            };
            if failed_starts == MAX_FAILED_STARTS {
                self.report_failure(&what_happened);
            }
            terminal::note(&format!("{what_happened}; starting it again"));
            if self.stop.run_until_cancelled(sleep(delay)).await.is_none() {
                return;
            }
        }
    }

    async fn run_once(&self) -> Result<Ending> {
        let mut process = self.spawn()?;
        let Ok(pid) = process.pid().await else {
            let status = process.wait().await;
            return Ok(Ending::Exited { status });
        };
        self.pids.send_modify(|pids| {
            pids.insert(self.program.name.into(), pid);
        });
        if let Some(status) = self.stop.run_until_cancelled(process.wait()).await {
            return Ok(Ending::Exited { status });
        }

        if let Some(pid) = Pid::from_raw(pid.cast_signed()) {
            kill_process(pid, self.program.stop_signal).ok();
        }
        let exit = timeout(STOP_TIMEOUT, process.wait());
        self.kill.run_until_cancelled(exit).await;
        process.kill().await;
        Ok(Ending::Stopped)
    }

    fn spawn(&self) -> Result<Process> {
        let log = File::options().create(true).append(true).open(&self.log)?;
        let mut command = self.program.launch.command();
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        for name in NOT_INHERITED {
            command.env_remove(name).env_remove(format!("{name}_FILE"));
        }
        command.envs(self.program.env.clone());
        let passed = match &self.program.passed_folder {
            Some(folder) => Some(File::open(folder)?.into()),
            None => None,
        };
        Ok(Process::spawn(command, passed)?)
    }

    fn report_failure(&self, what_happened: &str) {
        let printed = fs::read_to_string(&self.log).unwrap_or_default();
        let tail = limit::last_chars(printed.trim(), 600);
        let failure = anyhow!("{what_happened}. {} ends:\n{tail}", self.log.display());
        // Only the first failure is read.
        self.failures.try_send(failure).ok();
    }
}
