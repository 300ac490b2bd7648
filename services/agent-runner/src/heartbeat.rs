//! Says that the runner is alive, and renews its runs' leases. A heartbeat is a request of its own,
//! and never waits behind reports.

use std::{sync::Arc, time::Duration};

use daybook_bus::{Confirmation, FromRunner, PROTOCOL, encode};
use daybook_domain::{Fault, Millis, Runner, RunnerId};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    adapters::Availability,
    faults::RecentFaults,
    host::Host,
    registry::{Registry, RunHandle},
    uplink::{Projector, retry_forever},
};

const HEARTBEATS_PER_LEASE: u32 = 8;
/// How often, between heartbeats, the runner looks whether its [`Status`] has changed.
const STATUS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Heartbeat {
    pub id: RunnerId,
    pub started_at: Millis,
    pub host: Arc<Host>,
    pub runs: Arc<Registry>,
    pub faults: Arc<RecentFaults>,
    pub projector: Projector,
    pub draining: CancellationToken,
}

/// What a caller would be told is stale once this changes, so then a heartbeat goes at once.
#[derive(PartialEq)]
struct Status {
    draining: bool,
    has_room: bool,
}

/// A heartbeat that was confirmed.
struct Confirmed {
    status: Status,
    next_due: Instant,
}

impl Heartbeat {
    pub async fn send_forever(self) {
        loop {
            let last = retry_forever(|| self.renew_leases()).await;
            while Instant::now() < last.next_due && self.status() == last.status {
                sleep(STATUS_INTERVAL).await;
            }
        }
    }

    /// Takes the runner off the list without waiting for its lease.
    pub async fn send_last(&self) {
        let heartbeat = FromRunner::Heartbeat {
            runner: self.describe(&[]),
            runs: Vec::new(),
            leaving: true,
            protocol: PROTOCOL,
        };
        self.projector
            .request::<Confirmation>(encode(&heartbeat))
            .await
            .ok();
    }

    async fn renew_leases(&self) -> daybook_bus::Result<Confirmed> {
        let sent_at = Instant::now();
        let status = self.status();
        let runs = self.runs.held();
        let heartbeat = FromRunner::Heartbeat {
            runner: self.describe(&runs),
            runs: runs.iter().map(|run| run.describe()).collect(),
            leaving: false,
            protocol: PROTOCOL,
        };
        let confirmation: Confirmation = self.projector.request(encode(&heartbeat)).await?;

        let term = Duration::from_millis(confirmation.lease_ms);
        for run in runs {
            if confirmation.revoked.contains(&run.id) {
                run.revoked.cancel();
            } else {
                run.renew_lease(sent_at, term);
            }
        }
        Ok(Confirmed {
            status,
            next_due: sent_at + term / HEARTBEATS_PER_LEASE,
        })
    }

    fn status(&self) -> Status {
        Status {
            draining: self.draining.is_cancelled(),
            has_room: self.runs.has_free_slot() || self.runs.has_idle_run(),
        }
    }

    /// Also brings the metrics up to date with what it says.
    fn describe(&self, runs: &[Arc<RunHandle>]) -> Runner {
        let host = &self.host;
        let Availability { offered, missing } = host.adapters.availability(&host.sandboxes.working);
        let mut faults = self.faults.newest_first();
        if host.folders.is_disk_full() {
            faults.insert(
                0,
                Fault::new("disk", "its disk is full, so it takes no work"),
            );
        }
        let busy_runs = runs.iter().filter(|run| run.idle_since().is_none()).count();
        let runner = Runner {
            id: self.id.clone(),
            pool: host.config.pool.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: self.started_at,
            runs: runs.len() as u32,
            busy_runs: busy_runs as u32,
            max_runs: host.max_runs,
            draining: self.draining.is_cancelled(),
            adapters: offered,
            missing,
            sandbox_gaps: host.sandbox_gaps(),
            faults,
            refusal: None,
        };
        daybook_telemetry::metrics::set_runs(&runner.pool, runner.runs, runner.max_runs);
        runner
    }
}
