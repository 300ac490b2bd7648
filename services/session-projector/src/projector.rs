//! What every part of the projector works with: the configuration, Postgres and NATS.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use daybook_bus::{Access, Bus, CommandReply, CommandRequest, encode, subject};
use daybook_config::Config;
use daybook_proxy::Dialer;
use daybook_store::{Bucket, SecretKey, Store};
use futures::FutureExt;

use crate::condition::Condition;

/// The longest that a round or a query waits for Postgres.
pub const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Options {
    pub config: Config,
    pub database_url: String,
    pub bucket: Option<Bucket>,
    pub nats: Access,
    pub secret_key: Option<SecretKey>,
    /// Whether this is one person's machine, under `daybook dev`.
    pub is_dev: bool,
    /// Where to serve probes.
    pub listen: Option<SocketAddr>,
}

pub struct Projector {
    pub config: Config,
    /// For elections and rounds alone, so that they never wait for a connection.
    pub leader_store: Store,
    pub store: Store,
    /// For webhooks and forges, so that however busy they are, no runner waits for a connection.
    pub outbound_store: Store,
    pub dialer: Arc<Dialer>,
    /// For commands, reports and all else that is not JetStream's.
    pub bus: Bus,
    /// A server whose disk fails can stop reading a connection that writes to a stream. So streams
    /// get connections of their own: one for events, and one for work queues.
    pub events_bus: Bus,
    pub work_bus: Bus,
    pub secret_key: Option<SecretKey>,
    pub is_dev: bool,
    pub condition: Condition,
}

impl Projector {
    pub async fn new(options: Options) -> Result<Arc<Self>> {
        let connect = |name| Bus::connect(&options.nats, name, None);
        Ok(Arc::new(Self {
            leader_store: Store::new(&options.database_url, 1)?,
            store: Store::new(&options.database_url, 11)?.with_bucket(options.bucket),
            outbound_store: Store::new(&options.database_url, 2)?,
            dialer: Arc::new(Dialer::from_environment()?),
            bus: connect("projector").await?,
            events_bus: connect("projector-events").await?,
            work_bus: connect("projector-work").await?,
            config: options.config,
            secret_key: options.secret_key,
            is_dev: options.is_dev,
            condition: Condition::default(),
        }))
    }

    /// Sends a command as any caller would. It is not repeated.
    pub async fn command(&self, request: &CommandRequest) -> daybook_bus::Result<CommandReply> {
        let request = encode(request);
        self.bus
            .request(subject::COMMAND.into(), request, DATABASE_TIMEOUT)
            .await
    }
}

/// Gives `work` up after [`DATABASE_TIMEOUT`].
pub fn with_timeout<T, E: From<daybook_store::Error>>(
    work: impl Future<Output = Result<T, E>>,
) -> impl Future<Output = Result<T, E>> {
    // Not an `async fn`, which would keep room for `work` twice.
    tokio::time::timeout(DATABASE_TIMEOUT, work).map(|in_time| {
        in_time.unwrap_or_else(|_| Err(daybook_store::Error::Timeout(DATABASE_TIMEOUT).into()))
    })
}
