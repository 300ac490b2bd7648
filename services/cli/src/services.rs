//! `daybook gateway`, `daybook projector` and `daybook runner`. Credentials come from the environment, since any
//! process can read a command line.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::{Args, Subcommand};
use daybook_config::Config;
use daybook_store::SecretKey;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub const DATABASE_URL: &str = "DAYBOOK_DATABASE_URL";
pub const NATS_URL: &str = "DAYBOOK_NATS_URL";
pub const SECRET_KEY: &str = "DAYBOOK_SECRET_KEY";
pub const RPC_TOKEN: &str = "DAYBOOK_RPC_TOKEN";
pub const CONFIG: &str = "DAYBOOK_CONFIG";

#[derive(Subcommand)]
pub enum Service {
    /// Serve the API (reads DAYBOOK_DATABASE_URL and DAYBOOK_NATS_URL)
    Gateway {
        #[arg(long, env = "DAYBOOK_LISTEN", default_value = "127.0.0.1:7410")]
        listen: SocketAddr,
        /// Where to serve /metrics, which is not for the public
        #[arg(long, env = "DAYBOOK_METRICS_LISTEN")]
        metrics_listen: Option<SocketAddr>,
        #[command(flatten)]
        common: Common,
    },
    /// Write and publish events (reads DAYBOOK_DATABASE_URL and DAYBOOK_NATS_URL)
    Projector {
        /// Where to serve /healthz, /readyz and /metrics
        #[arg(long, env = "DAYBOOK_LISTEN")]
        listen: Option<SocketAddr>,
        #[command(flatten)]
        common: Common,
    },
    /// Run agents (reads DAYBOOK_NATS_URL)
    Runner {
        /// Where to serve /healthz, /readyz and /metrics
        #[arg(long, env = "DAYBOOK_LISTEN")]
        listen: Option<SocketAddr>,
        /// Where sessions' files go [default: daybook-runner in your data directory]
        #[arg(long, env = "DAYBOOK_RUNNER_DIR", value_name = "DIR")]
        data_dir: Option<PathBuf>,
        #[command(flatten)]
        common: Common,
    },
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
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds on any machine"
        )]
        rustls::crypto::ring::default_provider()
            .install_default()
            .ok();
        let _telemetry = daybook_telemetry::init(match self {
            Self::Gateway { .. } => "gateway",
            Self::Projector { .. } => "projector",
            Self::Runner { .. } => "runner",
        })?;
        // Each viewer and each run takes descriptors, and the usual soft limit is 1,024.
        let limit = getrlimit(Resource::Nofile);
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(limit.maximum.unwrap_or(u64::MAX).min(1 << 16)).max(limit.current),
                ..limit
            },
        )
        .ok();
        let shutdown = daybook_telemetry::shutdown_signal()?;
        let (Self::Gateway { common, .. }
        | Self::Projector { common, .. }
        | Self::Runner { common, .. }) = &self;
        let (config, nats_url, dev_dir) = (
            Config::load(common.config.as_deref())?,
            required(NATS_URL)?,
            common.dev_dir.clone(),
        );
        match self {
            Self::Gateway {
                listen,
                metrics_listen,
                ..
            } => {
                daybook_telemetry::serve_probes(metrics_listen, Default::default()).await?;
                let (database_url, rpc_token) = (required(DATABASE_URL)?, setting(RPC_TOKEN)?);
                let options = daybook_gateway::Options {
                    config,
                    database_url,
                    nats_url,
                    secret_key: secret_key()?,
                    rpc_token,
                    dev_dir,
                };
                let listener = tokio::net::TcpListener::bind(listen)
                    .await
                    .with_context(|| format!("cannot listen on {listen}"))?;
                daybook_gateway::run(options, listener, shutdown).await
            }
            Self::Projector { listen, .. } => {
                let database_url = required(DATABASE_URL)?;
                daybook_projector::run(
                    daybook_projector::Options {
                        config,
                        database_url,
                        nats_url,
                        secret_key: secret_key()?,
                        listen,
                    },
                    shutdown,
                )
                .await
            }
            Self::Runner {
                listen,
                data_dir,
                common,
            } => {
                let data_dir = data_dir
                    .or_else(|| Some(dirs::data_dir()?.join("daybook-runner")))
                    .context("pass --data-dir")?;
                let options = daybook_runner::Options {
                    config,
                    private_files: common
                        .config
                        .into_iter()
                        .chain(setting_file(NATS_URL))
                        .collect(),
                    nats_url,
                    data_dir,
                    dev_dir,
                    listen,
                };
                daybook_runner::run(options, shutdown, daybook_telemetry::interrupt_signal()?).await
            }
        }
    }
}

/// The variable, or the content of the file that `NAME_FILE` names.
pub fn setting(name: &str) -> Result<Option<String>> {
    let from_file = |file: PathBuf| {
        std::fs::read_to_string(&file)
            .with_context(|| format!("{name}_FILE: cannot read {}", file.display()))
    };
    let value = std::env::var(name)
        .ok()
        .filter(|value| !value.is_empty())
        .map(Ok)
        .or_else(|| setting_file(name).map(from_file));
    Ok(value.transpose()?.map(|value| value.trim().into()))
}

fn setting_file(name: &str) -> Option<PathBuf> {
    std::env::var_os(format!("{name}_FILE"))
        .filter(|file| !file.is_empty())
        .map(PathBuf::from)
}

pub fn required(name: &str) -> Result<String> {
    setting(name)?.with_context(|| format!("{name} is not set"))
}

fn secret_key() -> Result<Option<SecretKey>> {
    setting(SECRET_KEY)?
        .map(|key| {
            key.parse()
                .map_err(|error| anyhow!("{SECRET_KEY}: {error}"))
        })
        .transpose()
}
