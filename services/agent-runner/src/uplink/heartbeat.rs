//! Says that the runner lives, and renews its runs' leases. It goes on its own, never behind reports.

use std::{sync::Arc, time::Duration};

use daybook_bus::{Confirmation, FromRunner, encode, subject};
use tokio::time::{Instant, sleep};

use super::{RETRY, TIMEOUT};
use crate::{Runner, lock, registry::Handle};

pub async fn send_heartbeats(runner: Arc<Runner>) {
    // What a caller would be told is stale once these change, so then a heartbeat goes at once.
    let outlook = || {
        (
            runner.draining.is_cancelled(),
            runner.runs.has_free_slot() || runner.runs.has_idle_run(),
        )
    };
    loop {
        let (asked, told, runs) = (Instant::now(), outlook(), runner.runs.held());
        let Ok(confirmation) = beat(&runner, &runs, false).await else {
            sleep(RETRY).await;
            continue;
        };
        let term = Duration::from_millis(confirmation.lease_ms);
        for run in runs {
            if confirmation.revoked.contains(&run.id) {
                run.revoked.cancel();
            } else {
                run.renew(asked, term);
            }
        }
        while asked.elapsed() < term / 8 && outlook() == told {
            sleep(RETRY).await;
        }
    }
}

/// Takes the runner off the list without waiting for its lease.
pub async fn say_goodbye(runner: &Runner) {
    beat(runner, &[], true).await.ok();
}

async fn beat(
    runner: &Runner,
    runs: &[Arc<Handle>],
    leaving: bool,
) -> daybook_bus::Result<Confirmation> {
    let (adapters, missing) = runner.adapters.survey(&runner.sandboxes.working);
    let full = runner
        .is_disk_full()
        .then(|| daybook_domain::Fault::new("disk", "its disk is full, so it takes no work"));
    let info = daybook_domain::Runner {
        id: runner.id.clone(),
        pool: runner.pool().clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        started_at: runner.started_at,
        runs: runs.len() as u32,
        busy_runs: runs
            .iter()
            .filter(|run| lock(&run.idle_since).is_none())
            .count() as u32,
        max_runs: runner.config.runner.max_runs,
        draining: runner.draining.is_cancelled(),
        adapters,
        missing,
        faults: full
            .into_iter()
            .chain(lock(&runner.faults).clone())
            .collect(),
    };
    daybook_telemetry::metrics::set_runs(&info.pool, info.runs, info.max_runs);
    let heartbeat = FromRunner::Heartbeat {
        runner: info,
        runs: runs.iter().map(|run| run.describe()).collect(),
        leaving,
    };
    runner
        .bus
        .request(
            subject::from_pool(runner.pool()),
            encode(&heartbeat),
            TIMEOUT,
        )
        .await
}
