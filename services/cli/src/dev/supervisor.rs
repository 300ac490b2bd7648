//! Keeps a dev stack's programs running. Each is under a shim, so none outlives `daybook dev`, however it ends.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Error, Result, anyhow};
use daybook_domain::limit;
use daybook_sandbox::{Launch, Process};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{
    services::{CONFIG, DATABASE_URL, NATS_URL, RPC_TOKEN, SECRET_KEY},
    terminal,
};

/// A program that exits sooner than this did not start.
const SETTLED: Duration = Duration::from_secs(2);
const FAILED_STARTS: u32 = 4;
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

const OTHER_SETTINGS: [&str; 4] = [
    "DAYBOOK_TOKEN",
    "DAYBOOK_LISTEN",
    "DAYBOOK_METRICS_LISTEN",
    "DAYBOOK_RUNNER_DIR",
];

pub struct Program {
    pub name: &'static str,
    pub launch: Launch,
    pub env: Vec<(&'static str, String)>,
    /// A folder that it gets as an open descriptor.
    pub passed: Option<PathBuf>,
    pub stop: Signal,
}

pub struct Supervisor {
    logs: PathBuf,
    /// In the order in which they were started.
    running: Vec<(CancellationToken, JoinHandle<()>)>,
    shared: Shared,
    failures: mpsc::Receiver<Error>,
}

#[derive(Clone)]
struct Shared {
    pids: watch::Sender<BTreeMap<String, u32>>,
    failures: mpsc::Sender<Error>,
    kill: CancellationToken,
}

impl Supervisor {
    pub fn new(logs: PathBuf) -> Result<Self> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&logs)?;
        let (sender, failures) = mpsc::channel(1);
        let shared = Shared {
            pids: watch::Sender::default(),
            failures: sender,
            kill: CancellationToken::new(),
        };
        Ok(Self {
            logs,
            running: Vec::new(),
            shared,
            failures,
        })
    }

    pub fn start(&mut self, program: Program) -> Result<()> {
        let (log, stop) = (
            self.logs.join(format!("{}.log", program.name)),
            CancellationToken::new(),
        );
        fs::rename(&log, log.with_extension("old.log")).ok();
        self.running.push((
            stop.clone(),
            tokio::spawn(keep_running(program, log, self.shared.clone(), stop)),
        ));
        Ok(())
    }

    pub fn pids(&self) -> watch::Receiver<BTreeMap<String, u32>> {
        self.shared.pids.subscribe()
    }

    /// Waits until some program has failed to start several times.
    pub async fn failure_to_start(&mut self) -> Error {
        self.failures
            .recv()
            .await
            .expect("the supervisor holds a sender")
    }

    /// The last first, so that each still has what it needs to stop cleanly.
    pub async fn stop(&mut self) {
        while let Some((stop, task)) = self.running.last_mut() {
            stop.cancel();
            task.await.ok();
            self.running.pop();
        }
    }

    pub async fn kill(&mut self) {
        self.shared.kill.cancel();
        self.stop().await;
    }
}

async fn keep_running(program: Program, log: PathBuf, shared: Shared, stop: CancellationToken) {
    let mut failed_starts = 0;
    loop {
        let began = Instant::now();
        let ending = match run(&program, &log, &shared, &stop).await {
            Ok(None) => return,
            Ok(Some(status)) => format!("{} exited with status {status}", program.name),
            Err(error) => format!("{} did not start: {error}", program.name),
        };
        failed_starts = if began.elapsed() < SETTLED {
            failed_starts + 1
        } else {
            0
        };
        if failed_starts == FAILED_STARTS {
            let printed = fs::read_to_string(&log).unwrap_or_default();
            shared
                .failures
                .try_send(anyhow!(
                    "{ending}. {} ends:\n{}",
                    log.display(),
                    limit::last_chars(printed.trim(), 600)
                ))
                .ok();
        }
        terminal::note(&format!("{ending}; starting it again"));
        if stop
            .run_until_cancelled(tokio::time::sleep(
                Duration::from_millis(100) * failed_starts.min(20),
            ))
            .await
            .is_none()
        {
            return;
        }
    }
}

/// Its exit status, or `None` if it was told to stop.
async fn run(
    program: &Program,
    log: &PathBuf,
    shared: &Shared,
    stop: &CancellationToken,
) -> Result<Option<i32>> {
    let log = File::options().create(true).append(true).open(log)?;
    let mut command = program.launch.command();
    command
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log);
    // Each gets only the credentials that it needs.
    for name in [DATABASE_URL, NATS_URL, SECRET_KEY, RPC_TOKEN, CONFIG]
        .into_iter()
        .chain(OTHER_SETTINGS)
    {
        command.env_remove(name).env_remove(format!("{name}_FILE"));
    }
    command.envs(program.env.clone());
    let passed = program.passed.as_ref().map(File::open).transpose()?;
    let mut process = Process::spawn(command, None, passed.map(Into::into))?;
    let Ok(pid) = process.pid().await else {
        return Ok(Some(process.wait().await));
    };
    shared
        .pids
        .send_modify(|pids| _ = pids.insert(program.name.into(), pid));

    if let Some(status) = stop.run_until_cancelled(process.wait()).await {
        return Ok(Some(status));
    }
    Pid::from_raw(pid.cast_signed())
        .into_iter()
        .for_each(|pid| _ = kill_process(pid, program.stop));
    shared
        .kill
        .run_until_cancelled(tokio::time::timeout(STOP_TIMEOUT, process.wait()))
        .await;
    process.kill().await;
    Ok(None)
}
