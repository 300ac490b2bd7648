//! The agent-runner: claims work, starts and supervises agents, carries out directives and reports
//! what happened. It runs untrusted code, so it has no database credentials and makes no decisions
//! about sessions.
//!
//! Its modules are layers, and each imports only those below it:
//!
//! 1. The runner's own tasks, which this file starts: `intake`, `inbox`, `heartbeat`, `sweep` and
//!    `quota`.
//! 2. `run`: one run, from its claim to its last report.
//! 3. `registry`: the handles through which those tasks reach the runs.
//! 4. The parts that a run is made of, such as `checkpoint`, `uplink`, `host` and `mask`.

mod adapters;
mod background;
mod checkpoint;
mod exclusive;
mod faults;
pub mod goal_tool;
mod heartbeat;
mod host;
mod inbox;
mod intake;
mod login;
mod mask;
mod memory;
mod quota;
mod registry;
mod run;
mod shutdown;
mod stderr;
mod sweep;
mod sync;
mod transfers;
mod trust_files;
mod uplink;
mod user;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use daybook_bus::{Access, Bus, random_id, subject};
use daybook_config::Config;
use daybook_domain::RunnerId;
use daybook_telemetry::Check;
use tokio::{task::JoinSet, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    faults::RecentFaults,
    heartbeat::Heartbeat,
    host::Host,
    intake::Intake,
    quota::DiskQuota,
    registry::Registry,
    shutdown::Shutdown,
    sweep::Sweeper,
    uplink::{Projector, SendQueue, send_reports},
};

/// After the drain's deadline: the time to stop agents, save checkpoints and report.
pub const DRAIN_GRACE: Duration = Duration::from_secs(30);

pub struct Options {
    pub config: Config,
    /// The runner's own settings and credentials, which no sandbox shows.
    pub private_files: Vec<PathBuf>,
    pub nats: Access,
    pub data_dir: PathBuf,
    /// Set by `daybook dev`, to its own data directory. The default tenant is then the user of this
    /// machine.
    pub dev_dir: Option<PathBuf>,
    /// Where to serve probes.
    pub listen: Option<SocketAddr>,
}

/// Runs until `draining` is cancelled, and then drains. `hurry` brings the drain's deadline forward
/// to now.
pub async fn run(
    options: Options,
    draining: CancellationToken,
    hurry: CancellationToken,
) -> Result<()> {
    let Options {
        config,
        private_files,
        nats,
        data_dir,
        dev_dir,
        listen,
    } = options;
    let pool = config.runner.pool.clone();
    let drain_timeout = config.runner.drain_timeout;
    let host = Arc::new(Host::open(config, &data_dir, dev_dir, &private_files).await?);
    let runs = Arc::new(Registry::new(host.max_runs));
    let id = new_runner_id();
    let started_at = daybook_telemetry::now();
    let bus = Bus::connect(&nats, "runner", Some(&pool)).await?;
    serve_probes(listen, bus.clone(), draining.clone()).await?;
    tracing::info!(%id, %pool, sandboxes = ?host.sandboxes.working, "started");

    let projector = Projector::new(bus.clone(), pool.clone());
    let send_queue = Arc::new(SendQueue::default());
    let faults = Arc::new(RecentFaults::default());
    let sweeper = Sweeper {
        folders: host.folders.clone(),
        cache: host.cache.clone(),
        runs: runs.clone(),
        projector: projector.clone(),
    };
    let heartbeat = Heartbeat {
        id: id.clone(),
        started_at,
        host: host.clone(),
        runs: runs.clone(),
        faults: faults.clone(),
        projector: projector.clone(),
        draining: draining.clone(),
    };

    // Before any work is taken, so that no claim is made before its directives can arrive.
    let directives = bus.nats.subscribe(subject::directives(&pool, &id)).await?;
    let requests = bus
        .nats
        .subscribe(subject::runner_requests(&pool, &id))
        .await?;

    // These go on through the drain, and none of them ends by itself.
    let mut background = JoinSet::new();
    background.spawn(inbox::deliver_directives(directives, runs.clone()));
    background.spawn(inbox::answer_requests(
        requests,
        bus.clone(),
        runs.clone(),
        sweeper.clone(),
    ));
    background.spawn(send_reports(projector.clone(), send_queue.clone()));
    background.spawn(heartbeat.clone().send_forever());
    background.spawn(sweeper.clone().sweep_forever());
    if let Some(max_bytes) = host.config.max_disk_bytes {
        let quota = DiskQuota {
            max_bytes,
            is_exclusive: host.config.exclusive,
            sweeper: sweeper.clone(),
        };
        background.spawn(quota.enforce());
    }
    if host.config.exclusive {
        let max_processes = host.config.max_processes;
        background.spawn(quota::limit_processes(runs.clone(), max_processes));
    }

    // The drain waits for these.
    let tasks = TaskTracker::new();
    let intake = Arc::new(Intake {
        runner: id,
        pool,
        bus,
        projector,
        send_queue,
        host: host.clone(),
        runs,
        faults,
        sweeper,
        shutdown: Shutdown {
            draining: draining.clone(),
            hurry,
        },
        tasks: tasks.clone(),
    });
    for adapter in host.adapters.ids() {
        tasks.spawn(intake.clone().take_work(adapter.clone()));
    }
    tokio::select! {
        () = draining.cancelled() => {}
        stopped = background.join_next() => bail!("a task of the runner has stopped: {stopped:?}"),
    }

    tracing::info!("draining");
    tasks.close();
    if timeout(drain_timeout + DRAIN_GRACE, tasks.wait())
        .await
        .is_err()
    {
        tracing::warn!("some runs could not be handed over; their leases will expire");
    }
    background.shutdown().await;
    heartbeat.send_last().await;
    Ok(())
}

async fn serve_probes(
    listen: Option<SocketAddr>,
    bus: Bus,
    draining: CancellationToken,
) -> Result<()> {
    let check = move |check| {
        std::future::ready(match check {
            Check::Connections if draining.is_cancelled() => Err("draining".into()),
            Check::Connections if !bus.is_connected() => Err("NATS is unreachable".into()),
            Check::Connections | Check::Writes | Check::Publishing | Check::Objects => Ok(()),
        })
    };
    let probes = daybook_telemetry::probes(&[Check::Connections], check);
    daybook_telemetry::serve_probes(listen, probes).await?;
    Ok(())
}

/// The host's name, so that an operator can find the pod, and then what makes this start unlike any
/// other.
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
