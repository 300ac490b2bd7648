//! A private NATS for a dev stack. Agents can reach loopback, so it demands passwords.

use anyhow::{Context, Result};
use daybook_bus::permissions::{Login, User};
use daybook_domain::PoolId;
use rustix::process::Signal;
use serde_json::json;

use super::{
    data_dir::DataDir,
    installed, ports,
    supervisor::{Program, Supervisor, launch},
};
use crate::private_file;

/// Without a figure, NATS refuses a stream that may grow to more than the disk has free.
const MAX_FILE_STORE_BYTES: u64 = 1 << 40;

pub struct NatsUrls {
    /// For the gateway and the projector, which are trusted.
    pub services: String,
    pub runner: String,
}

pub fn start(dir: &DataDir, pool: &PoolId, supervisor: &mut Supervisor) -> Result<NatsUrls> {
    let program = installed::find("nats-server", None).context(
        "nats-server is not installed; install the package nats-server, or pass --nats-url",
    )?;
    let credentials = &dir.credentials;
    let port = if ports::is_free(credentials.nats_port) {
        credentials.nats_port
    } else {
        ports::pick_free()?
    };
    let runner = User::Pool(pool.clone());
    let users = [
        User::Services.entry(&Login::Password(credentials.nats_password.clone())),
        runner.entry(&Login::Password(credentials.pool_password.clone())),
    ];
    let store_dir = dir.path.join("nats");
    private_file::create_folder(&store_dir)?;
    let config = json!({
        "listen": format!("127.0.0.1:{port}"),
        "jetstream": {"store_dir": store_dir, "max_file_store": MAX_FILE_STORE_BYTES},
        "authorization": {"users": users},
    });
    let config_file = dir.path.join("nats.conf");
    private_file::write(&config_file, &serde_json::to_string_pretty(&config)?)?;

    supervisor.start(Program {
        name: "nats",
        launch: launch(&program, &["--config", &config_file.to_string_lossy()]),
        env: Vec::new(),
        passed_folder: None,
        stop_signal: Signal::INT,
    });
    let url =
        |user: &User, password: &str| format!("nats://{}:{password}@127.0.0.1:{port}", user.name());
    Ok(NatsUrls {
        services: url(&User::Services, &credentials.nats_password),
        runner: url(&runner, &credentials.pool_password),
    })
}
