//! `daybook dev`: Postgres, NATS and the three services as children of one command, on loopback.

mod data_dir;
mod servers;
mod supervisor;

use std::{
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use clap::Args;
pub use data_dir::Runtime;
use daybook_api::{NewSession, Paging, action};
use daybook_bus::{Bus, random_id, streams};
use daybook_client::Client;
use daybook_config::Config;
use daybook_domain::{
    AdapterId, DEFAULT, Json, Label, Millis, Permissions, Runner, SandboxKind, Scope, Seq, Tenant,
    TenantId, Token, TokenId, name_of,
};
use daybook_sandbox::Launch;
use daybook_store::Store;
use daybook_telemetry::now;
use rustix::process::Signal;

use self::{
    data_dir::DataDir,
    supervisor::{Program, Supervisor},
};
use crate::{follow, remote::Remote, services, terminal};

const START_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Args)]
pub struct Dev {
    /// Where everything is kept [default: daybook in your data directory]
    #[arg(long, env = data_dir::VARIABLE, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The API's address; port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:7410")]
    listen: SocketAddr,
    /// The configuration file
    #[arg(long, env = services::CONFIG, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use this Postgres instead of starting one
    #[arg(long, env = services::DATABASE_URL, hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// Use this NATS, with JetStream, instead of starting one
    #[arg(long, env = services::NATS_URL, hide_env_values = true, value_name = "URL")]
    nats_url: Option<String>,
    /// Once ready, run one turn of the demo agent
    #[arg(long)]
    demo: bool,
}

impl Dev {
    pub async fn run(self) -> Result<()> {
        let config = Config::load(self.config.as_deref())?;
        let stop = daybook_telemetry::shutdown_signal()?;
        let dir = DataDir::open(self.data_dir.clone())?;
        let mut supervisor = Supervisor::new(dir.path.join("logs"))?;
        let served = stop
            .run_until_cancelled(self.serve(&config, &dir, &mut supervisor))
            .await;
        dir.withdraw_runtime();
        tokio::select! {
            () = supervisor.stop() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        supervisor.kill().await;
        served.unwrap_or(Ok(()))
    }

    async fn serve(
        &self,
        config: &Config,
        dir: &DataDir,
        supervisor: &mut Supervisor,
    ) -> Result<()> {
        let started = now();
        let mut runtime = self.start(config, dir, supervisor).await?;
        let client = Client::new(&runtime.url, &runtime.token)?;
        let runner = tokio::select! {
            ready = tokio::time::timeout(START_TIMEOUT, until_ready(&runtime, &client, config, started)) => {
                ready.map_err(|_| anyhow!("not ready after {START_TIMEOUT:?}; the logs are in {}", dir.path.join("logs").display()))??
            }
            error = supervisor.failure_to_start() => return Err(error),
        };
        let mut pids = supervisor.pids();
        let keep_current = async {
            loop {
                runtime.pids = pids.borrow_and_update().clone();
                dir.publish_runtime(&runtime)?;
                pids.changed().await?;
            }
        };
        let welcome = async {
            if self.demo {
                demo_turn(&Remote {
                    client: client.clone(),
                    json: false,
                })
                .await?;
            }
            welcome(
                &client,
                dir,
                &runner,
                &crate::commands::console_link(&client)
                    .await
                    .unwrap_or_default(),
            );
            std::future::pending().await
        };
        tokio::select! {
            biased;
            failed = keep_current => failed,
            failed = welcome => failed,
        }
    }

    async fn start(
        &self,
        config: &Config,
        dir: &DataDir,
        supervisor: &mut Supervisor,
    ) -> Result<Runtime> {
        let mut listen = self.listen;
        if listen.port() == 0 {
            listen.set_port(servers::free_port(None)?);
        }
        TcpListener::bind(listen).with_context(|| {
            format!("cannot listen on {listen}; choose another address with --listen")
        })?;
        let (nats_url, pool_url) = match &self.nats_url {
            Some(url) => (url.clone(), url.clone()),
            None => servers::start_nats(dir, &config.runner.pool, supervisor)?,
        };
        let database_url = match &self.database_url {
            Some(url) => url.clone(),
            None => servers::start_postgres(dir, supervisor).await?,
        };
        tokio::select! {
            seeded = tokio::time::timeout(START_TIMEOUT, seed(&database_url, config, &dir.credentials.token, self.database_url.is_some())) => {
                seeded.map_err(|_| anyhow!("Postgres did not answer in {START_TIMEOUT:?}"))??;
            }
            error = supervisor.failure_to_start() => return Err(error),
        }

        let text = |path: &std::path::Path| path.to_string_lossy().into_owned();
        let program = text(&std::env::current_exe()?);
        let config_path = self.config.as_ref().map(std::path::absolute).transpose()?;
        let service = |name: &'static str, args: &[&str], env: &[(&'static str, &String)], stop| {
            let command = [&program, name, "--dev-dir", &text(&dir.path)]
                .iter()
                .chain(args)
                .map(|arg| (*arg).into())
                .collect();
            let env = env
                .iter()
                .map(|(name, value)| (*name, (*value).clone()))
                .chain(
                    config_path
                        .iter()
                        .map(|path| (services::CONFIG, text(path))),
                );
            Program {
                name,
                launch: Launch {
                    command,
                    ..Launch::default()
                },
                env: env.collect(),
                passed: None,
                stop,
            }
        };
        let mut trusted = vec![
            (services::DATABASE_URL, &database_url),
            (services::NATS_URL, &nats_url),
            (services::SECRET_KEY, &dir.credentials.secret_key),
        ];
        supervisor.start(service("projector", &[], &trusted, Signal::TERM))?;
        let rpc_token = std::env::var(services::RPC_TOKEN).ok();
        trusted.extend(rpc_token.iter().map(|token| (services::RPC_TOKEN, token)));
        supervisor.start(service(
            "gateway",
            &["--listen", &listen.to_string()],
            &trusted,
            Signal::TERM,
        ))?;
        let runner_dir = text(&dir.path.join("runner"));
        supervisor.start(service(
            "runner",
            &["--data-dir", &runner_dir],
            &[(services::NATS_URL, &pool_url)],
            Signal::INT,
        ))?;

        if listen.ip().is_unspecified() {
            listen.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        let (url, token) = (format!("http://{listen}"), dir.credentials.token.clone());
        Ok(Runtime {
            url,
            token,
            tenant: DEFAULT.into(),
            nats_url,
            database_url,
            pids: Default::default(),
        })
    }
}

/// Makes the schema, the stack's token, and the default tenant's grant of this runner's pool.
async fn seed(database_url: &str, config: &Config, secret: &str, is_external: bool) -> Result<()> {
    let store = Store::new(database_url, 2)?;
    // Ours is still starting. Someone else's should be up, and if not they want to know why.
    while let Err(error) = store.ping().await {
        anyhow::ensure!(!is_external, error);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    store.migrate().await?;
    let (tenant, pool) = (TenantId::known(DEFAULT), &config.runner.pool);
    let grant = |tenant: &mut Tenant| {
        if !tenant.pools.contains(pool) {
            tenant.pools.insert(0, pool.clone());
        }
    };
    store.change_tenant(&tenant, grant).await?;
    let (id, name) = (TokenId::known(random_id("tok")), Label::lossy("dev"));
    Ok(store
        .put_token(
            &Token {
                id,
                tenant,
                name,
                scopes: Scope::ALL.into(),
                created_at: now(),
                expires_at: None,
            },
            secret,
            None,
        )
        .await?)
}

/// A new runner in the gateway's list has come through NATS, the projector and Postgres.
async fn until_ready(
    runtime: &Runtime,
    client: &Client,
    config: &Config,
    started: Millis,
) -> Result<Runner> {
    let (bus, client) = (
        Bus::connect(&runtime.nats_url, "dev", None).await?,
        client.clone().retry_timeout(Duration::ZERO),
    );
    loop {
        let runners = client
            .call::<action::ListRunners>(&Paging::default())
            .await
            .map(|page| page.items)
            .unwrap_or_default();
        if let Some(runner) = runners
            .into_iter()
            .find(|runner| runner.started_at >= started && runner.pool == config.runner.pool)
            && bus.jetstream().get_stream(streams::EVENTS).await.is_ok()
        {
            return Ok(runner);
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

async fn demo_turn(remote: &Remote) -> Result<()> {
    let new = NewSession {
        adapter: Some(AdapterId::known("demo")),
        permissions: Some(Permissions::AllowAll),
        prompt: Some(Json::of(&"Show me what you do")),
        ..NewSession::default()
    };
    let created = remote.client.call::<action::CreateSession>(&new).await?;
    follow::turn(
        remote,
        &created.session.id,
        created.turn_id.unwrap_or_default(),
        Seq(0),
    )
    .await
    .map(drop)
}

fn welcome(client: &Client, dir: &DataDir, runner: &Runner, console: &str) {
    let names: Vec<_> = runner
        .adapters
        .iter()
        .map(|info| info.adapter.as_str())
        .collect();
    let sandbox = runner
        .adapters
        .first()
        .and_then(|info| info.sandboxes.first())
        .copied()
        .unwrap_or(SandboxKind::None);
    let unconfined = if sandbox == SandboxKind::None {
        ", so agents can reach all of your files"
    } else {
        ""
    };
    let agent = names
        .iter()
        .find(|name| **name != "demo")
        .unwrap_or(&"demo");
    let daybook =
        dir.command_prefix() + &std::env::args().next().unwrap_or_else(|| "daybook".into());
    terminal::out(&format!(
        "\nDaybook is ready at {url}\n  Console:  {console}\n  \
         Agents:   {agents}\n  Sandbox:  {sandbox}{unconfined}\n  Data:     {data} (the token and \
         the NATS URL are in runtime.json)\n\nIn another terminal, in a project's folder, try:\n  {daybook} run -a {agent} \"explain \
         this project\"\n  {daybook} sessions list\n  {daybook} doctor\n\nCtrl-C stops it all.\n",
        url = client.url(),
        agents = names.join(", "),
        sandbox = name_of(&sandbox),
        data = dir.path.display(),
    ));
}
