//! The gateway: authenticates, turns each surface into the same actions, reads from Postgres and
//! fans events out. It keeps nothing, so any number can run.

mod actions;
mod auth;
mod export;
mod failure;
mod feed;
mod http;
mod large_bodies;
mod mcp;
mod nats_rpc;
mod oidc;
pub mod plugin;
mod shared_reads;
mod viewer;

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use daybook_api::{ApiError, Code};
use daybook_bus::{Access, Bus};
use daybook_config::{Config, LocalRoots};
use daybook_health::Monitor;
use daybook_store::{Bucket, SecretKey, Store, TokenRow};
use daybook_telemetry::Check;
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::sync::CancellationToken;

use crate::{
    auth::{RecentTokens, RpcToken},
    feed::Feeds,
    large_bodies::LargeBodies,
    oidc::Oidc,
    shared_reads::SharedReads,
};

/// Each takes a thread, and memory in proportion to its files.
const DIFFS_AT_ONCE: usize = 4;

pub struct Options {
    pub config: Config,
    pub database_url: String,
    pub bucket: Option<Bucket>,
    pub nats: Access,
    pub secret_key: Option<SecretKey>,
    /// A token with every scope, for the default tenant.
    pub rpc_token: Option<String>,
    pub oidc_client_secret: Option<String>,
    /// Set by `daybook dev`, to its data directory.
    pub dev_dir: Option<PathBuf>,
}

/// What every part of the gateway works with.
struct Gateway {
    config: Config,
    store: Store,
    bus: Bus,
    feeds: Feeds,
    diffs: Arc<Semaphore>,
    large_bodies: LargeBodies,
    /// By their hashes.
    tokens: SharedReads<Option<TokenRow>>,
    recent_tokens: RecentTokens,
    secret_key: Option<SecretKey>,
    rpc_token: Option<RpcToken>,
    oidc: Option<Oidc>,
    monitor: Monitor,
    local_roots: LocalRoots,
    /// Whether this is one person's machine, where the runners see the same files as this process.
    is_dev: bool,
    shutdown: CancellationToken,
}

/// Serves on `listener` until `shutdown`.
pub async fn run(
    options: Options,
    listener: TcpListener,
    shutdown: CancellationToken,
) -> Result<()> {
    let oidc = match &options.config.oidc {
        Some(config) => Some(Oidc::new(
            config,
            options.oidc_client_secret,
            options.secret_key.clone(),
        )?),
        None => None,
    };
    let store = Store::new(&options.database_url, 16)?.with_bucket(options.bucket);
    let bus = Bus::connect(&options.nats, "gateway", None).await?;
    match shutdown.run_until_cancelled(store.migrate()).await {
        Some(migrated) => migrated?,
        None => return Ok(()),
    }
    let is_dev = options.dev_dir.is_some();
    let gateway = Arc::new(Gateway {
        feeds: Feeds::new(bus.clone(), store.clone()),
        diffs: Semaphore::new(DIFFS_AT_ONCE).into(),
        large_bodies: LargeBodies::new(),
        tokens: SharedReads::default(),
        recent_tokens: RecentTokens::default(),
        rpc_token: options
            .rpc_token
            .as_deref()
            .filter(|token| !token.is_empty())
            .map(RpcToken::new),
        monitor: Monitor::start(bus.clone(), store.clone()).await?,
        oidc,
        is_dev,
        local_roots: LocalRoots::new(&options.config, is_dev, options.dev_dir),
        shutdown: shutdown.clone(),
        config: options.config,
        store,
        bus,
        secret_key: options.secret_key,
    });
    let by_nats = nats_rpc::serve(gateway.clone());
    tokio::spawn(async {
        if let Err(error) = by_nats.await {
            tracing::error!(%error, "cannot serve requests by NATS");
        }
    });
    tracing::info!(address = %listener.local_addr()?, "listening");
    let by_http = http::listener::serve(listener, http::router(gateway.clone()), shutdown);
    tokio::join!(
        by_http,
        Box::pin(oidc::recheck::serve(&gateway)),
        Box::pin(actions::scheduler::serve(&gateway)),
    );
    Ok(())
}

impl Gateway {
    /// `what` needs it.
    fn require_secret_key(&self, what: &str) -> Result<&SecretKey, ApiError> {
        self.secret_key.as_ref().ok_or_else(|| {
            let why =
                format!("{what} need DAYBOOK_SECRET_KEY, the same on gateways and projectors");
            Code::NotSetUp.because(why)
        })
    }

    async fn check(self: Arc<Self>, check: Check) -> Result<(), String> {
        if self.shutdown.is_cancelled() {
            return Err("shutting down".into());
        }
        self.monitor.check(check).await
    }
}
