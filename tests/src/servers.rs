//! A Postgres and a NATS of a test's own.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use daybook_bus::Bus;
use serde_json::json;
use tokio_postgres::NoTls;

use crate::{Process, binary, eventually, free_port, until};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    pub process: Process,
    pub url: String,
    pub port: u16,
}

pub struct Nats {
    pub process: Process,
    pub port: u16,
    pub store: PathBuf,
    passwords: PathBuf,
}

impl Postgres {
    pub async fn start(dir: &Path) -> Self {
        let (data, port) = (dir.join("postgres"), free_port());
        succeed(Command::new("cp").arg("-Rp").arg(template()).arg(&data));
        let mut command = Self::command("postgres");
        command.arg("-D").arg(&data).args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", ""]);
        // No test cuts the power, and a killed server loses nothing that the kernel has.
        command.args(["--fsync=off", "--shared_memory_type=mmap", "--dynamic_shared_memory_type=mmap"]);
        let process = Process::start(command, dir.join("postgres.log"));
        let postgres = Self { process, url: format!("postgres://daybook@127.0.0.1:{port}/postgres"), port };
        postgres.connect().await;
        postgres
    }

    /// After a kill, it refuses to start until the last of its old processes is gone.
    pub async fn restart(&mut self) {
        self.process.restart();
        until("Postgres to start", async || {
            if self.process.has_exited() {
                self.process.restart();
            }
            tokio_postgres::connect(&self.url, NoTls).await.is_ok()
        })
        .await;
    }

    pub async fn connect(&self) -> tokio_postgres::Client {
        connect_to_postgres(&self.url).await
    }

    pub async fn count(&self, from: &str) -> i64 {
        self.connect().await.query_one(&format!("select count(*) from {from}"), &[]).await.unwrap().get(0)
    }

    pub async fn tables_holding(&self, text: &str) -> Vec<String> {
        tables_holding(&self.url, text).await
    }

    /// As SQL that any client can run.
    pub fn dump(&self) -> String {
        let dump = succeed(Self::command("pg_dump").args(["--inserts", "--no-owner", &self.url]));
        // Newer versions add commands for psql.
        dump.lines().filter(|line| !line.starts_with('\\')).flat_map(|line| [line, "\n"]).collect()
    }

    /// Replaces all that is there.
    pub async fn restore(&self, dump: &str) {
        self.connect()
            .await
            .batch_execute(&format!("drop schema public cascade; create schema public; {dump}"))
            .await
            .unwrap();
    }

    /// One of Postgres's programs, as a user that it will run as.
    pub fn command(program: &str) -> Command {
        let mut command = Command::new(find(program, "postgresql"));
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir("/").env("LC_ALL", "C");
        command
    }
}

impl Nats {
    /// With the users that a deployment has. `routes` are the cluster's ports, its own first; none for a lone server.
    pub async fn start(dir: &Path, routes: &[u16]) -> Self {
        let (port, passwords) = (free_port(), dir.join("passwords"));
        let mut users = Command::new(binary("daybook"));
        users.args(["admin", "nats-config", "--pool", "default", "--pool", "other", "--subscriber", "default"]);
        let users = succeed(users.arg("--passwords").arg(&passwords));
        let store = dir.join(format!("nats-{port}"));
        let jetstream = json!({"store_dir": store, "max_file_store": 1_u64 << 40});
        let mut config = format!("server_name: n{port}\nlisten: 127.0.0.1:{port}\njetstream: {jetstream:#}\n{users}");
        if let [own, others @ ..] = routes {
            let others: Vec<_> = others.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect();
            let cluster =
                json!({"name": "test", "listen": format!("127.0.0.1:{own}"), "routes": others, "no_advertise": true});
            config += &format!("cluster: {cluster:#}\n");
        }
        fs::write(store.with_extension("conf"), config).unwrap();
        let mut command = Command::new(find("nats-server", "nats-server"));
        command.arg("--config").arg(store.with_extension("conf"));
        let nats = Self { process: Process::start(command, store.with_extension("log")), port, store, passwords };
        until("NATS", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        nats
    }

    pub fn url(&self, user: &str) -> String {
        self.url_through(user, self.port)
    }

    pub fn url_through(&self, user: &str, port: u16) -> String {
        format!("nats://{user}:{}@127.0.0.1:{port}", fs::read_to_string(self.passwords.join(user)).unwrap())
    }

    /// As the trusted services do.
    pub async fn connect(&self) -> Bus {
        let bus = Bus::connect(&self.url("daybook"), "test", None).await.unwrap();
        until("a connection to NATS", async || bus.is_connected()).await;
        bus
    }

    pub fn wipe(&mut self) {
        self.process.kill();
        fs::remove_dir_all(&self.store).ok();
    }
}

pub async fn connect_to_postgres(url: &str) -> tokio_postgres::Client {
    let (client, connection) = eventually("Postgres", async || tokio_postgres::connect(url, NoTls).await.ok()).await;
    tokio::spawn(connection);
    client
}

/// The tables in which some value has `text`, plain or compressed.
pub async fn tables_holding(url: &str, text: &str) -> Vec<String> {
    let client = connect_to_postgres(url).await;
    let holds = |bytes: &[u8]| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    let sql = "select table_name::text, column_name::text, data_type = 'bytea' from information_schema.columns \
               where table_schema = 'public' and data_type in ('text', 'bytea') order by 1";
    let mut tables = Vec::new();
    for column in client.query(sql, &[]).await.unwrap() {
        let (table, name): (String, &str) = (column.get(0), column.get(1));
        let value = if column.get(2) { name.into() } else { format!("convert_to({name}, 'UTF8')") };
        let rows = client.query(&format!("select {value} from {table} where {name} is not null"), &[]).await.unwrap();
        let mut values = rows.iter().map(|row| row.get::<_, &[u8]>(0));
        if values.any(|bytes| holds(bytes) || zstd::decode_all(bytes).is_ok_and(|plain| holds(&plain))) {
            tables.push(table);
        }
    }
    tables.dedup();
    tables
}

/// A new cluster's files, made once and copied for each test.
fn template() -> PathBuf {
    let version = daybook_domain::sha256(succeed(Postgres::command("initdb").arg("--version")));
    let name = format!("daybook-postgres-{}-{}", rustix::process::geteuid().as_raw(), &version[..8]);
    let folder = std::env::temp_dir().join(name);
    fs::create_dir_all(&folder).unwrap();
    let lock = fs::File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    let (draft, template) = (folder.join("draft"), folder.join("data"));
    if !template.exists() {
        if rustix::process::geteuid().is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        fs::remove_dir_all(&draft).ok();
        let args =
            ["-U", "daybook", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync", "--wal-segsize=1", "-D"];
        succeed(Postgres::command("initdb").args(args).arg(&draft));
        fs::rename(draft, &template).unwrap();
    }
    template
}

fn find(program: &str, package: &str) -> PathBuf {
    let packaged =
        (14..40).rev().map(|version| format!("/usr/lib/postgresql/{version}/bin")).collect::<Vec<_>>().join(":");
    let path = format!("{packaged}:{}:/usr/sbin", std::env::var("PATH").unwrap_or_default());
    which::which_in(program, Some(path), "/").unwrap_or_else(|_| panic!("{program} is missing; install {package}"))
}

/// Returns what it printed.
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
