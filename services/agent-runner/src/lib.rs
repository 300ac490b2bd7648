//! The agent-runner: claims work, starts and supervises agents, carries out directives and reports what happened.
//! It runs untrusted code, so it has no database credentials and makes no decisions about sessions.

mod adapters;
pub mod files;
mod folder;
pub mod goal_tool;
mod inquiries;
mod inside;
mod intake;
mod login;
mod mask;
mod registry;
mod remote;
mod run;
mod sweep;
mod uplink;

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use daybook_bus::{Bus, random_id};
use daybook_config::{Config, LocalRoots};
use daybook_domain::{DEFAULT, Fault, Millis, PoolId, RunnerId, TenantId};
use daybook_sandbox::Sandboxes;
use tokio::{sync::Semaphore, task::JoinSet};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{adapters::Adapters, folder::Folders, registry::Registry, uplink::Uplink};

/// After the drain's deadline: the time to stop agents, save checkpoints and report.
pub const DRAIN_GRACE: Duration = Duration::from_secs(30);
const CHECKPOINTS_AT_ONCE: usize = 8;
const KEPT_FAULTS: usize = 16;
const LEAST_FREE_BYTES: u64 = 32 * 1024 * 1024;

pub struct Options {
    pub config: Config,
    /// The runner's own settings and credentials, which no sandbox shows.
    pub private_files: Vec<PathBuf>,
    pub nats_url: String,
    pub data_dir: PathBuf,
    /// Set by `daybook dev`, to its own data directory. The default tenant is then the user of this machine.
    pub dev_dir: Option<PathBuf>,
    /// Where to serve probes.
    pub listen: Option<SocketAddr>,
}

/// What every part of the runner works with.
struct Runner {
    id: RunnerId,
    started_at: Millis,
    config: Config,
    bus: Bus,
    personal: bool,
    local_roots: LocalRoots,
    adapters: Adapters,
    sandboxes: Sandboxes,
    folders: Folders,
    runs: Registry,
    uplink: Uplink,
    faults: Mutex<Vec<Fault>>,
    checkpoints: Semaphore,
    draining: CancellationToken,
    hurry: CancellationToken,
    tasks: TaskTracker,
}

/// Runs until `shutdown`, and then drains. `hurry` brings the drain's deadline forward to now.
pub async fn run(
    options: Options,
    shutdown: CancellationToken,
    hurry: CancellationToken,
) -> Result<()> {
    let Options {
        config,
        private_files,
        nats_url,
        data_dir,
        dev_dir,
        listen,
    } = options;
    let folders =
        Folders::open(&data_dir).with_context(|| format!("cannot use {}", data_dir.display()))?;
    let data_dirs: Vec<_> = dev_dir
        .iter()
        .cloned()
        .chain([folders.root().into()])
        .collect();
    let copied = config
        .adapters
        .values()
        .flat_map(|adapter| adapter.files.values());
    let private = data_dirs
        .iter()
        .chain(&private_files)
        .chain(copied)
        .map(PathBuf::as_path);
    let sandboxes = Sandboxes::find(
        config.runner.sandboxes.as_deref(),
        private,
        dev_dir.is_some(),
    )
    .await?;

    let runner = Arc::new(Runner {
        id: new_runner_id(),
        started_at: daybook_telemetry::now(),
        bus: Bus::connect(&nats_url, "runner", Some(&config.runner.pool)).await?,
        personal: dev_dir.is_some(),
        local_roots: LocalRoots::new(&config, dev_dir.is_some(), data_dirs),
        adapters: Adapters::new(&config),
        sandboxes,
        folders,
        runs: Registry::new(config.runner.max_runs),
        uplink: Uplink::default(),
        faults: Mutex::default(),
        checkpoints: Semaphore::new(CHECKPOINTS_AT_ONCE),
        draining: shutdown,
        hurry,
        tasks: TaskTracker::new(),
        config,
    });
    let probed = runner.clone();
    daybook_telemetry::serve_probes(
        listen,
        daybook_telemetry::probes(move || std::future::ready(probed.ready())),
    )
    .await?;
    tracing::info!(id = %runner.id, pool = %runner.pool(), sandboxes = ?runner.sandboxes.working, "started");

    let mut chores = JoinSet::new();
    chores.spawn(inquiries::take_directives(runner.clone()).await?);
    chores.spawn(inquiries::answer(runner.clone()).await?);
    chores.spawn(uplink::send_reports(runner.clone()));
    chores.spawn(uplink::send_heartbeats(runner.clone()));
    chores.spawn(sweep::now_and_then(runner.clone()));
    for adapter in runner.config.adapters.keys() {
        runner
            .tasks
            .spawn(intake::take_work(runner.clone(), adapter.clone()));
    }
    tokio::select! {
        () = runner.draining.cancelled() => {}
        stopped = chores.join_next() => anyhow::bail!("a task of the runner has stopped: {stopped:?}"),
    }

    tracing::info!("draining");
    runner.tasks.close();
    if tokio::time::timeout(
        runner.config.runner.drain_timeout + DRAIN_GRACE,
        runner.tasks.wait(),
    )
    .await
    .is_err()
    {
        tracing::warn!("some runs could not be handed over; their leases will expire");
    }
    chores.shutdown().await;
    uplink::say_goodbye(&runner).await;
    Ok(())
}

impl Runner {
    fn pool(&self) -> &PoolId {
        &self.config.runner.pool
    }

    /// Whether a tenant's runs may use the logins of this machine's user.
    fn is_own(&self, tenant: &TenantId) -> bool {
        self.personal && tenant.as_str() == DEFAULT
    }

    /// It then leaves new work to other runners.
    fn is_disk_full(&self) -> bool {
        self.folders.free_bytes() < LEAST_FREE_BYTES
    }

    fn note_fault(&self, fault: Fault) {
        let mut faults = lock(&self.faults);
        faults.truncate(KEPT_FAULTS - 1);
        faults.insert(0, fault);
    }

    fn ready(&self) -> Result<(), &'static str> {
        match (self.draining.is_cancelled(), self.bus.is_connected()) {
            (true, _) => Err("draining"),
            (false, false) => Err("NATS is unreachable"),
            (false, true) => Ok(()),
        }
    }
}

/// The host's name, so that an operator can find the pod, and then what makes this start unlike any other.
fn new_runner_id() -> RunnerId {
    let host = sysinfo::System::host_name().unwrap_or_default();
    let host: String = host
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
        .take(63)
        .collect();
    random_id(&host)
        .parse()
        .unwrap_or_else(|_| RunnerId::known(random_id("runner")))
}

/// No code here panics while it holds a lock, so a lock is never poisoned.
fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
