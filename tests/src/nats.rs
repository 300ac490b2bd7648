//! A NATS server of a test's own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use daybook_bus::{Access, Bus};
use rustix::process::geteuid;
use serde_json::json;
use tokio::net::TcpStream;

use crate::{
    Process, Server, binary,
    container::{Container, Image},
    free_port,
    process::succeed,
    programs, until,
};

const IMAGE: Image = Image {
    variable: "DAYBOOK_NATS_IMAGE",
    default: "nats:2.15.1-alpine",
};

pub struct Nats {
    pub server: Server,
    pub port: u16,
    pub store: PathBuf,
    passwords: PathBuf,
}

impl Nats {
    /// With the users that a deployment has. `routes` are the cluster's ports, its own first; none
    /// for a lone server.
    pub async fn start(dir: &Path, routes: &[u16]) -> Self {
        Self::start_with(dir, routes, &Self::users(dir, &[]), 1 << 40).await
    }

    /// What `daybook admin nats-config` prints for the tests' users, with these further options.
    pub fn users(dir: &Path, options: &[&str]) -> String {
        succeed(
            Command::new(binary("daybook"))
                .args(["admin", "nats-config", "--subscriber", "default"])
                .args(["--pool", "default", "--pool", "other"])
                .args(options)
                .arg("--passwords")
                .arg(dir.join("passwords")),
        )
    }

    /// `settings` is the rest of its configuration, and `storage` the most that JetStream may use.
    pub async fn start_with(dir: &Path, routes: &[u16], settings: &str, storage: u64) -> Self {
        let port = free_port();
        let passwords = dir.join("passwords");
        let store = dir.join(format!("nats-{port}"));
        let jetstream = json!({"store_dir": store, "max_file_store": storage});
        let mut config = format!(
            "server_name: n{port}\nlisten: 127.0.0.1:{port}\njetstream: {jetstream:#}\n{settings}\n"
        );
        if let [own, others @ ..] = routes {
            let others: Vec<_> = others
                .iter()
                .map(|port| format!("nats://127.0.0.1:{port}"))
                .collect();
            let cluster = json!({
                "name": "test",
                "listen": format!("127.0.0.1:{own}"),
                "routes": others,
                "no_advertise": true,
            });
            config += &format!("cluster: {cluster:#}\n");
        }
        let config_file = store.with_extension("conf");
        fs::write(&config_file, config).unwrap();
        let program = programs::nats_server();
        let server = if Container::is_wanted(program.as_deref()) {
            let user = geteuid().as_raw().to_string();
            let script = format!("exec nats-server --config {config_file:?}");
            let container = Container::start(&IMAGE, &user, &script, dir).await;
            Server::Container(container.into())
        } else {
            let mut command =
                Command::new(program.expect("NATS is missing; install nats-server, or Docker"));
            command.arg("--config").arg(config_file);
            Server::Local(Process::start(command, store.with_extension("log")).into())
        };
        let nats = Self {
            server,
            port,
            store,
            passwords,
        };
        until("NATS", async || {
            TcpStream::connect(("127.0.0.1", port)).await.is_ok()
        })
        .await;
        nats
    }

    pub fn url(&self, user: &str) -> String {
        self.url_through(user, self.port)
    }

    pub fn url_through(&self, user: &str, port: u16) -> String {
        let password = fs::read_to_string(self.passwords.join(user)).unwrap();
        format!("nats://{user}:{password}@127.0.0.1:{port}")
    }

    /// As the trusted services do.
    pub async fn connect(&self) -> Bus {
        let bus = Bus::connect(&Access::url(self.url("daybook")), "test", None)
            .await
            .unwrap();
        until("a connection to NATS", async || bus.is_connected()).await;
        bus
    }

    pub fn wipe(&mut self) {
        self.server.kill();
        fs::remove_dir_all(&self.store).ok();
    }
}
