//! The session-projector: the only writer and publisher of events.
//!
//! Replicas elect a leader through Postgres. The leader works in rounds: it takes what has arrived,
//! decides, commits it all in one transaction, and only then replies and publishes.

mod audit_feed;
mod collector;
mod condition;
mod effects;
mod election;
mod floods;
mod forges;
mod housekeeping;
mod inbox;
mod indexer;
mod leader;
mod limits;
mod logs;
mod offers;
mod packer;
mod projector;
mod publisher;
mod recover;
mod round;
mod schedule;
mod store_requests;
mod task_queues;
mod waiting;
mod watchlist;
mod webhooks;

use std::sync::Arc;

use anyhow::Result;
use daybook_health::Monitor;
use daybook_telemetry::{Check, metrics};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::projector::Projector;
pub use crate::{projector::Options, recover::recover};

/// Runs until `shutdown`.
pub async fn run(options: Options, shutdown: CancellationToken) -> Result<()> {
    let listen = options.listen;
    let projector = Projector::new(options).await?;
    metrics::begin_projector();
    let monitor = Arc::new(Monitor::start(projector.bus.clone(), projector.store.clone()).await?);
    let probed = monitor.clone();
    let check = move |check| {
        let monitor = probed.clone();
        async move { monitor.check(check).await }
    };
    let needed = &Check::ALL;
    let probes = daybook_telemetry::probes(needed, check);
    daybook_telemetry::serve_probes(listen, probes).await?;

    match shutdown
        .run_until_cancelled(projector.store.migrate())
        .await
    {
        Some(migrated) => migrated?,
        None => return Ok(()),
    }
    let store_requests = tokio::spawn(store_requests::serve(projector.clone()));
    let _store_requests = AbortOnDropHandle::new(store_requests);
    tokio::select! {
        () = election::take_part(&projector, &shutdown) => {}
        () = projector.condition.broadcast(&projector.bus, &monitor) => {}
    }
    Ok(())
}
