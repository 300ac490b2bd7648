//! PgBouncer in transaction mode, in front of a test's Postgres.

use std::{fs, path::Path};

use tokio::net::TcpStream;

use crate::{Process, free_port, process::unprivileged, programs, until};

pub struct PgBouncer {
    pub port: u16,
    _process: Process,
}

impl PgBouncer {
    pub async fn start_if_wanted(dir: &Path, postgres_port: u16) -> Option<Self> {
        let program = programs::pgbouncer()?;
        let port = free_port();
        let users = dir.join("pgbouncer-users.txt");
        fs::write(&users, r#""daybook" """#).unwrap();
        // Round robin gives each transaction another server connection, which shows up any use of a
        // session's state. `auth_user` lets in the users that a test creates.
        let config = format!(
            "[databases]\n\
             * = host=127.0.0.1 port={postgres_port}\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\n\
             listen_port = {port}\n\
             unix_socket_dir =\n\
             pool_mode = transaction\n\
             max_prepared_statements = 200\n\
             server_round_robin = 1\n\
             server_login_retry = 1\n\
             auth_type = trust\n\
             auth_user = daybook\n\
             auth_file = {}\n",
            users.display()
        );
        let config_file = dir.join("pgbouncer.ini");
        fs::write(&config_file, config).unwrap();
        let mut command = unprivileged(&program);
        command.arg(config_file);
        let process = Process::start(command, dir.join("pgbouncer.log"));
        until("PgBouncer", async || {
            TcpStream::connect(("127.0.0.1", port)).await.is_ok()
        })
        .await;
        Some(Self {
            port,
            _process: process,
        })
    }
}
