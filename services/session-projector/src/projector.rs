//! What every part of the projector works with: the configuration, Postgres and NATS.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use daybook_bus::{Access, Bus};
use daybook_config::Config;
use daybook_store::{SecretKey, Store};

/// A leader that commits nothing for this long can be replaced.
pub const LEADER_TIMEOUT: Duration = Duration::from_secs(3);
/// The longest that a round or a query waits for Postgres.
pub const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Options {
    pub config: Config,
    pub database_url: String,
    pub nats: Access,
    pub secret_key: Option<SecretKey>,
    /// Where to serve probes.
    pub listen: Option<SocketAddr>,
}

pub struct Projector {
    pub config: Config,
    pub store: Store,
    pub bus: Bus,
    pub secret_key: Option<SecretKey>,
}

impl Projector {
    pub async fn new(options: Options) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            store: Store::new(&options.database_url, 8)?,
            bus: Bus::connect(&options.nats, "projector", None).await?,
            config: options.config,
            secret_key: options.secret_key,
        }))
    }

    pub async fn ready(self: Arc<Self>) -> Result<(), &'static str> {
        if self.store.ping().await.is_err() {
            return Err("Postgres is unreachable");
        }
        if !self.bus.is_connected() {
            return Err("NATS is unreachable");
        }
        Ok(())
    }
}

/// Gives `work` up after [`DATABASE_TIMEOUT`].
pub async fn with_timeout<T, E: Into<anyhow::Error>>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    match tokio::time::timeout(DATABASE_TIMEOUT, work).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => bail!("Postgres did not answer in {DATABASE_TIMEOUT:?}"),
    }
}
