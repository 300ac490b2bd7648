//! `daybook gateway`, `daybook projector` and `daybook runner`: gives each service its options.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use daybook_bus::Access;
use daybook_config::Config;
use daybook_domain::PoolId;
use daybook_store::SecretKey;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    environment::{
        self, CONFIG, DATABASE_URL, LISTEN, METRICS_LISTEN, NATS_URL, RPC_TOKEN, RUNNER_DIR,
        SECRET_KEY,
    },
    nats_access,
};

/// Each viewer and each run takes descriptors, and the usual soft limit is 1,024.
const WANTED_OPEN_FILES: u64 = 65_536;

#[derive(Subcommand)]
pub enum Service {
    /// Serve the API (reads DAYBOOK_DATABASE_URL and DAYBOOK_NATS_URL)
    Gateway(Gateway),
    /// Write and publish events (reads DAYBOOK_DATABASE_URL and DAYBOOK_NATS_URL)
    Projector(Projector),
    /// Run agents (reads DAYBOOK_NATS_URL)
    Runner(Runner),
}

#[derive(Args)]
pub struct Gateway {
    #[arg(long, env = LISTEN, default_value = "127.0.0.1:7410")]
    listen: SocketAddr,
    /// Where to serve /metrics, which is not for the public
    #[arg(long, env = METRICS_LISTEN)]
    metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Projector {
    /// Where the gateway of `daybook dev` is.
    #[arg(long, hide = true)]
    dev_url: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = LISTEN)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Runner {
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = LISTEN)]
    listen: Option<SocketAddr>,
    /// Where sessions' files go [default: daybook-runner in your data directory]
    #[arg(long, env = RUNNER_DIR, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Common {
    /// The configuration file
    #[arg(long, env = CONFIG, value_name = "FILE")]
    config: Option<PathBuf>,
    #[arg(long, hide = true)]
    dev_dir: Option<PathBuf>,
}

impl Service {
    pub async fn run(self) -> Result<()> {
        let name = match self {
            Self::Gateway(_) => "gateway",
            Self::Projector(_) => "projector",
            Self::Runner(_) => "runner",
        };
        let _telemetry = daybook_telemetry::init(name)?;
        raise_open_file_limit();
        let shutdown = daybook_telemetry::shutdown_signal()?;
        match self {
            Self::Gateway(gateway) => gateway.run(shutdown).await,
            Self::Projector(projector) => projector.run(shutdown).await,
            Self::Runner(runner) => runner.run(shutdown).await,
        }
    }
}

impl Gateway {
    async fn run(self, shutdown: CancellationToken) -> Result<()> {
        let options = daybook_gateway::Options {
            config: Config::load(self.common.config.as_deref())?,
            nats: nats_access::from_environment()?,
            database_url: environment::required(DATABASE_URL)?,
            bucket: environment::bucket()?,
            rpc_token: environment::optional(RPC_TOKEN)?,
            oidc_client_secret: environment::optional(environment::OIDC_CLIENT_SECRET)?,
            secret_key: secret_key()?,
            dev_dir: self.common.dev_dir,
        };
        daybook_telemetry::serve_probes(self.metrics_listen, Default::default()).await?;
        let listener = TcpListener::bind(self.listen)
            .await
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let nats = options.nats.clone();
        let service = daybook_gateway::run(options, listener, shutdown);
        unless_nats_is_unfit(&nats, None, service).await
    }
}

impl Projector {
    async fn run(self, shutdown: CancellationToken) -> Result<()> {
        let mut config = Config::load(self.common.config.as_deref())?;
        if config.hosts.is_empty() {
            config.console_url = config.console_url.or(self.dev_url);
        }
        let options = daybook_projector::Options {
            config,
            nats: nats_access::from_environment()?,
            database_url: environment::required(DATABASE_URL)?,
            bucket: environment::bucket()?,
            secret_key: secret_key()?,
            is_dev: self.common.dev_dir.is_some(),
            listen: self.listen,
        };
        let nats = options.nats.clone();
        unless_nats_is_unfit(&nats, None, daybook_projector::run(options, shutdown)).await
    }
}

impl Runner {
    async fn run(self, shutdown: CancellationToken) -> Result<()> {
        let config = Config::load(self.common.config.as_deref())?;
        let nats = nats_access::from_environment()?;
        let pool = config.runner.pool.clone();
        let data_dir = match self.data_dir {
            Some(data_dir) => data_dir,
            None => dirs::data_dir()
                .context("pass --data-dir")?
                .join("daybook-runner"),
        };
        let mut credentials = nats.secret_files();
        credentials.extend(environment::file_of(NATS_URL));
        credentials.extend(daybook_telemetry::exporter_secret_files());
        let mut private_files = Vec::from_iter(self.common.config);
        private_files.extend(credentials.into_iter().map(with_its_renewals));
        let options = daybook_runner::Options {
            config,
            private_files,
            nats: nats.clone(),
            data_dir,
            dev_dir: self.common.dev_dir,
            listen: self.listen,
        };
        let hurry = daybook_telemetry::interrupt_signal()?;
        let service = daybook_runner::run(options, shutdown, hurry);
        unless_nats_is_unfit(&nats, Some(&pool), service).await
    }
}

/// A service may start before NATS does, so the server is checked alongside it, once it answers.
async fn unless_nats_is_unfit(
    nats: &Access,
    pool: Option<&PoolId>,
    service: impl Future<Output = Result<()>>,
) -> Result<()> {
    tokio::select! {
        result = service => result,
        Err(error) = daybook_bus::await_server(nats, pool) => Err(error.into()),
    }
}

/// Kubernetes renews a Secret's files in a new folder beside `..data`, so all of its volume is
/// private.
fn with_its_renewals(file: PathBuf) -> PathBuf {
    match file.parent() {
        Some(volume) if volume.join("..data").is_symlink() => volume.into(),
        _ => file,
    }
}

/// As far as the hard limit allows. A limit that is already higher stays.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = WANTED_OPEN_FILES.min(limit.maximum.unwrap_or(u64::MAX));
    limit.current = Some(wanted.max(limit.current.unwrap_or(0)));
    setrlimit(Resource::Nofile, limit).ok();
}

fn secret_key() -> Result<Option<SecretKey>> {
    let Some(text) = environment::optional(SECRET_KEY)? else {
        return Ok(None);
    };
    match text.parse() {
        Ok(key) => Ok(Some(key)),
        Err(error) => bail!("{SECRET_KEY}: {error}"),
    }
}
