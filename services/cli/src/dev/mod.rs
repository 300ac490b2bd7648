//! `daybook dev`: runs Postgres, NATS and the three services as children of one command, on
//! loopback.

mod data_dir;
mod installed;
mod nats;
mod ports;
mod postgres;
mod seed;
mod supervisor;
mod welcome;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use backon::{ConstantBuilder, Retryable};
use clap::Args;
use daybook_api::{Paging, action::ListRunners};
use daybook_bus::{Access, Bus, streams};
use daybook_client::Client;
use daybook_config::Config;
use daybook_domain::{DEFAULT, Millis, PoolId, Runner};
use daybook_store::Store;
use daybook_telemetry::now;
use rustix::process::Signal;
use tokio::time::sleep;

use self::{
    data_dir::DataDir,
    nats::NatsUrls,
    supervisor::{Program, Supervisor, launch},
};
use crate::{
    environment::{
        self, CONFIG, DATA_DIR, DATABASE_URL, NATS_URL, OBJECT_STORE_URL, RPC_TOKEN, SECRET_KEY,
    },
    nats_access,
    remote::Remote,
    runtime_file::RuntimeFile,
};

const START_TIMEOUT: Duration = Duration::from_secs(90);
/// How often a starting program is asked whether it is up: with jitter, every 15 to 30 ms.
const POLLING: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(15))
    .without_max_times()
    .with_jitter();

#[derive(Args)]
pub struct Dev {
    /// Where everything is kept [default: daybook in your data directory]
    #[arg(long, env = DATA_DIR, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The API's address; port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:7410")]
    listen: SocketAddr,
    /// The configuration file
    #[arg(long, env = CONFIG, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use this Postgres instead of starting one
    #[arg(long, env = DATABASE_URL, hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// Use this NATS, with JetStream, instead of starting one
    #[arg(long, env = NATS_URL, hide_env_values = true, value_name = "URL")]
    nats_url: Option<String>,
    /// Once ready, run one turn of the demo agent
    #[arg(long)]
    demo: bool,
}

/// Where the parts of a stack find each other.
struct Addresses {
    gateway: SocketAddr,
    nats: NatsUrls,
    database_url: String,
}

impl Dev {
    pub async fn run(self) -> Result<()> {
        let pool = Config::load(self.config.as_deref())?.runner.pool;
        let shutdown = daybook_telemetry::shutdown_signal()?;
        let dir = DataDir::open(self.data_dir.clone())?;
        let mut supervisor = Supervisor::new(dir.logs())?;
        let serving = self.serve(&pool, &dir, &mut supervisor);
        let result = shutdown.run_until_cancelled(serving).await;
        RuntimeFile::remove(&dir.path);
        // Another Ctrl-C cuts the orderly stop short.
        tokio::select! {
            () = supervisor.stop() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        supervisor.kill().await;
        result.unwrap_or(Ok(()))
    }

    /// Returns only with an error.
    async fn serve(&self, pool: &PoolId, dir: &DataDir, supervisor: &mut Supervisor) -> Result<()> {
        let started_at = now();
        let addresses = self.start_servers(pool, dir, supervisor).await?;
        let preparing =
            self.prepare_database(&addresses.database_url, pool, &dir.credentials.token);
        let too_slow = format!("Postgres did not answer in {START_TIMEOUT:?}");
        wait_for_start(supervisor, preparing, too_slow).await?;
        let nats = match &self.nats_url {
            Some(url) => nats_access::with_url(url.clone())?,
            None => Access::url(&addresses.nats.services),
        };
        self.start_services(&addresses, dir, supervisor)?;

        let runtime = addresses.into_runtime_file(&dir.credentials.token);
        let client = Client::new(&runtime.url, &runtime.token)?;
        let waiting = wait_until_ready(&nats, &client, pool, started_at);
        let too_slow = format!(
            "not ready after {START_TIMEOUT:?}; the logs are in {}",
            dir.logs().display()
        );
        let runner = wait_for_start(supervisor, waiting, too_slow).await?;

        let remote = Remote {
            client,
            json: false,
        };
        // In this order, so that the file exists by the time that the welcome is printed.
        tokio::try_join!(
            biased;
            keep_runtime_file_current(runtime, dir, supervisor),
            self.welcome(&remote, dir, &runner),
        )?;
        Ok(())
    }

    /// Starts NATS and Postgres, unless the options name others.
    async fn start_servers(
        &self,
        pool: &PoolId,
        dir: &DataDir,
        supervisor: &mut Supervisor,
    ) -> Result<Addresses> {
        let mut gateway = self.listen;
        if gateway.port() == 0 {
            gateway.set_port(ports::pick_free()?);
        }
        // The gateway would find this out too, but only after the servers have started.
        TcpListener::bind(gateway).with_context(|| {
            format!("cannot listen on {gateway}; choose another address with --listen")
        })?;
        let nats = match &self.nats_url {
            Some(url) => NatsUrls {
                services: url.clone(),
                runner: url.clone(),
            },
            None => nats::start(dir, pool, supervisor)?,
        };
        let database_url = match &self.database_url {
            Some(url) => url.clone(),
            None => postgres::start(dir, supervisor).await?,
        };
        Ok(Addresses {
            gateway,
            nats,
            database_url,
        })
    }

    async fn prepare_database(&self, url: &str, pool: &PoolId, token: &str) -> Result<()> {
        let store = Store::new(url, 2)?;
        // Ours is still starting. Someone else's should be up, and if not they want to know why.
        let is_ours = self.database_url.is_none();
        let ping = || store.ping();
        ping.retry(POLLING).when(|_| is_ours).await?;
        seed::seed(&store, pool, token).await
    }

    fn start_services(
        &self,
        addresses: &Addresses,
        dir: &DataDir,
        supervisor: &mut Supervisor,
    ) -> Result<()> {
        let object_store = environment::optional(OBJECT_STORE_URL)?;
        let credentials = [
            (OBJECT_STORE_URL, object_store.clone().unwrap_or_default()),
            (DATABASE_URL, addresses.database_url.clone()),
            (NATS_URL, addresses.nats.services.clone()),
            (SECRET_KEY, dir.credentials.secret_key.clone()),
        ];
        let mut projector = self.service("projector", &["--dev-url", &addresses.url()], dir)?;
        projector.env.extend(credentials.clone());
        supervisor.start(projector);

        let listen = addresses.gateway.to_string();
        let mut gateway = self.service("gateway", &["--listen", &listen], dir)?;
        gateway.env.extend(credentials);
        if let Ok(token) = std::env::var(RPC_TOKEN) {
            gateway.env.push((RPC_TOKEN, token));
        }
        if let Some(secret) = environment::optional(environment::OIDC_CLIENT_SECRET)? {
            gateway.env.push((environment::OIDC_CLIENT_SECRET, secret));
        }
        supervisor.start(gateway);

        let runner_dir = dir.path.join("runner").to_string_lossy().into_owned();
        let mut runner = self.service("runner", &["--data-dir", &runner_dir], dir)?;
        runner.env.push((NATS_URL, addresses.nats.runner.clone()));
        if object_store.is_some() {
            // An adapter may pass them on, and they open every session's checkpoints.
            let keys = [
                "AWS_ACCESS_KEY_ID",
                "AWS_SECRET_ACCESS_KEY",
                "AWS_SESSION_TOKEN",
            ];
            runner.env.extend(keys.map(|name| (name, String::new())));
        }
        // On SIGTERM it would wait for its turns to end.
        runner.stop_signal = Signal::INT;
        supervisor.start(runner);
        Ok(())
    }

    /// This same program, as one of the three services.
    fn service(&self, name: &'static str, own_args: &[&str], dir: &DataDir) -> Result<Program> {
        let dev_dir = dir.path.to_string_lossy();
        let mut args = vec![name, "--dev-dir", &dev_dir];
        args.extend(own_args);
        let mut env = Vec::new();
        if let Some(config) = &self.config {
            let config = std::path::absolute(config)?;
            env.push((CONFIG, config.to_string_lossy().into_owned()));
        }
        if self.nats_url.is_none() {
            // They are meant for some other server.
            env.extend(nats_access::SETTINGS.map(|name| (name, String::new())));
        }
        Ok(Program {
            name,
            launch: launch(&std::env::current_exe()?, &args),
            env,
            passed_folder: None,
            stop_signal: Signal::TERM,
        })
    }

    async fn welcome(&self, remote: &Remote, dir: &DataDir, runner: &Runner) -> Result<()> {
        if self.demo {
            welcome::run_demo_turn(remote).await?;
        }
        welcome::print(remote, dir, runner).await;
        Ok(())
    }
}

impl Addresses {
    fn url(&self) -> String {
        let mut gateway = self.gateway;
        if gateway.ip().is_unspecified() {
            gateway.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{gateway}")
    }

    fn into_runtime_file(self, token: &str) -> RuntimeFile {
        RuntimeFile {
            url: self.url(),
            token: token.into(),
            tenant: DEFAULT.into(),
            nats_url: self.nats.services,
            database_url: self.database_url,
            pids: Default::default(),
        }
    }
}

/// Waits for a step of the start, unless some program cannot start or the step takes too long.
async fn wait_for_start<T>(
    supervisor: &mut Supervisor,
    step: impl Future<Output = Result<T>>,
    too_slow: String,
) -> Result<T> {
    tokio::select! {
        result = step => result,
        error = supervisor.failure_to_start() => Err(error),
        () = sleep(START_TIMEOUT) => Err(anyhow!(too_slow)),
    }
}

/// Returns the stack's runner. Once the gateway lists it, its heartbeat has come through NATS, the
/// projector and Postgres, so all of them work.
async fn wait_until_ready(
    nats: &Access,
    client: &Client,
    pool: &PoolId,
    started_at: Millis,
) -> Result<Runner> {
    let bus = Bus::connect(nats, "dev", None).await?;
    let client = client.clone().retry_timeout(Duration::ZERO);
    let check = || async {
        let runners = client.call::<ListRunners>(&Paging::default()).await?.items;
        let runner = runners
            .into_iter()
            .find(|runner| runner.started_at >= started_at && runner.pool == *pool)
            .context("the runner is not listed yet")?;
        bus.jetstream().get_stream(streams::EVENTS).await?;
        Ok(runner)
    };
    check.retry(POLLING).await
}

/// Writes it now, and again whenever a program is restarted. Returns only with an error.
async fn keep_runtime_file_current(
    mut runtime: RuntimeFile,
    dir: &DataDir,
    supervisor: &Supervisor,
) -> Result<()> {
    let mut pids = supervisor.pids();
    loop {
        runtime.pids = pids.borrow_and_update().clone();
        runtime.write(&dir.path)?;
        pids.changed().await?;
    }
}
