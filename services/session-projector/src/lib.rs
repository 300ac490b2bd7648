//! The session-projector: the only writer and publisher of events.
//!
//! Replicas elect a leader through Postgres. The leader works in rounds: it takes what has arrived, decides,
//! commits it all in one transaction, and only then replies and publishes.

mod announce;
mod board;
mod housekeeping;
mod inbox;
mod leader;
mod offers;
mod packer;
mod publisher;
mod recover;
mod round;
mod supply;
mod watchlist;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use daybook_bus::Bus;
use daybook_config::Config;
use daybook_store::{SecretKey, Store};
use daybook_telemetry::metrics;
pub use recover::recover;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// A leader that commits nothing for this long can be replaced.
const LEADER_SILENCE: Duration = Duration::from_secs(3);
const CAMPAIGN_INTERVAL: Duration = Duration::from_millis(100);
/// The longest that a round or a query waits for Postgres.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Options {
    pub config: Config,
    pub database_url: String,
    pub nats_url: String,
    pub secret_key: Option<SecretKey>,
    /// Where to serve probes.
    pub listen: Option<SocketAddr>,
}

/// What every part of the projector works with.
struct Projector {
    config: Config,
    store: Store,
    bus: Bus,
    secret_key: Option<SecretKey>,
}

/// Runs until `shutdown`.
pub async fn run(options: Options, shutdown: CancellationToken) -> Result<()> {
    let listen = options.listen;
    let projector = Projector::new(options).await?;
    metrics::begin_projector();
    let probed = projector.clone();
    daybook_telemetry::serve_probes(
        listen,
        daybook_telemetry::probes(move || probed.clone().ready()),
    )
    .await?;

    let Some(migrated) = shutdown
        .run_until_cancelled(projector.store.migrate())
        .await
    else {
        return Ok(());
    };
    migrated?;
    let _supply = AbortOnDropHandle::new(tokio::spawn(supply::serve(projector.clone())));

    let mut own_epoch = None;
    shutdown
        .run_until_cancelled(projector.take_part(&mut own_epoch))
        .await;
    if let Some(epoch) = own_epoch {
        tokio::time::timeout(LEADER_SILENCE, projector.store.resign(epoch))
            .await
            .ok();
    }
    Ok(())
}

impl Projector {
    async fn new(
        Options {
            config,
            database_url,
            nats_url,
            secret_key,
            ..
        }: Options,
    ) -> Result<Arc<Self>> {
        let (store, bus) = (
            Store::new(&database_url, 8)?,
            Bus::connect(&nats_url, "projector", None).await?,
        );
        Ok(Arc::new(Self {
            config,
            store,
            bus,
            secret_key,
        }))
    }

    /// Stands by, and leads whenever it can. Any failure ends the term, and with it all that the term remembered.
    async fn take_part(self: &Arc<Self>, own_epoch: &mut Option<daybook_store::Epoch>) {
        loop {
            if self.bus.is_connected() {
                match patiently(self.store.campaign(LEADER_SILENCE, *own_epoch)).await {
                    Ok(Some(epoch)) => {
                        *own_epoch = Some(epoch);
                        tracing::info!(epoch = epoch.0, "leading");
                        metrics::LEADER.set(1);
                        let Err(error) = leader::lead(self, epoch).await;
                        metrics::end_term();
                        tracing::warn!(epoch = epoch.0, %error, "no longer leading");
                    }
                    Ok(None) => {}
                    Err(error) => {
                        tracing::warn!(%error, "cannot stand for leader");
                        tokio::time::sleep(4 * CAMPAIGN_INTERVAL).await;
                    }
                }
            }
            tokio::time::sleep(CAMPAIGN_INTERVAL).await;
        }
    }

    async fn ready(self: Arc<Self>) -> Result<(), &'static str> {
        self.store
            .ping()
            .await
            .map_err(|_| "Postgres is unreachable")?;
        if self.bus.is_connected() {
            Ok(())
        } else {
            Err("NATS is unreachable")
        }
    }
}

async fn patiently<T, E: Into<anyhow::Error>>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    let done = tokio::time::timeout(DATABASE_TIMEOUT, work).await;
    done.map_err(|_| anyhow::anyhow!("Postgres did not answer in {DATABASE_TIMEOUT:?}"))?
        .map_err(Into::into)
}
