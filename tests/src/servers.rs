//! A Postgres and a NATS of a test's own.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use daybook_bus::Bus;
use rustix::process::geteuid;
use serde_json::json;
use tokio::net::TcpStream;
use tokio_postgres::NoTls;

use crate::{
    Process, Server, binary,
    container::{Container, Image},
    eventually, free_port, until,
};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65_534;
const POSTGRES_IMAGE: Image = Image {
    variable: "DAYBOOK_POSTGRES_IMAGE",
    default: "postgres:17-bookworm",
};
const NATS_IMAGE: Image = Image {
    variable: "DAYBOOK_NATS_IMAGE",
    default: "nats:2.15.1-alpine",
};
const INITDB: &str = "-U daybook --auth=trust --encoding=UTF8 --locale=C --no-sync --wal-segsize=1";

pub struct Postgres {
    pub server: Server,
    pub url: String,
    pub port: u16,
}

pub struct Nats {
    pub server: Server,
    pub port: u16,
    pub store: PathBuf,
    passwords: PathBuf,
}

impl Postgres {
    pub async fn start(dir: &Path) -> Self {
        let data = dir.join("postgres");
        let port = free_port();
        // No test cuts the power, and a killed server loses nothing that the kernel has.
        let args = format!(
            "-h 127.0.0.1 -p {port} --unix_socket_directories= --fsync=off \
             --dynamic_shared_memory_type=mmap"
        );
        let server = if Container::is_wanted(find("initdb").as_deref()) {
            let script = format!(
                "[ -d /tmp/data ] || initdb {INITDB} -D /tmp/data; \
                 exec postgres -D /tmp/data {args}"
            );
            let container = Container::start(&POSTGRES_IMAGE, "postgres", &script, dir).await;
            Server::Container(container.into())
        } else {
            succeed(Command::new("cp").arg("-Rp").arg(template()).arg(&data));
            let mut command = Self::command("postgres");
            command.arg("-D").arg(&data).args(args.split(' '));
            Server::Local(Process::start(command, dir.join("postgres.log")).into())
        };
        let postgres = Self {
            server,
            url: format!("postgres://daybook@127.0.0.1:{port}/postgres"),
            port,
        };
        postgres.connect().await;
        postgres
    }

    /// After a kill, it refuses to start until the last of its old processes is gone.
    pub async fn restart(&mut self) {
        self.server.restart();
        until("Postgres to start", async || {
            if self.server.has_exited() {
                self.server.restart();
            }
            tokio_postgres::connect(&self.url, NoTls).await.is_ok()
        })
        .await;
    }

    pub async fn connect(&self) -> tokio_postgres::Client {
        connect_to_postgres(&self.url).await
    }

    /// `from` is a table, and may have a `where` clause.
    pub async fn count(&self, from: &str) -> i64 {
        let sql = format!("select count(*) from {from}");
        let row = self.connect().await.query_one(&sql, &[]).await.unwrap();
        row.get(0)
    }

    pub async fn execute(&self, sql: &str) {
        self.connect().await.batch_execute(sql).await.unwrap();
    }

    pub async fn tables_holding(&self, text: &str) -> Vec<String> {
        tables_holding(&self.url, text).await
    }

    /// As SQL that any client can run.
    pub fn dump(&self) -> String {
        let args = ["--inserts", "--no-owner", &self.url];
        let dump = match &self.server {
            Server::Local(_) => succeed(Self::command("pg_dump").args(args)),
            Server::Container(container) => {
                succeed(container.docker("exec").arg("pg_dump").args(args))
            }
        };
        // Newer versions add commands for psql.
        dump.lines()
            .filter(|line| !line.starts_with('\\'))
            .flat_map(|line| [line, "\n"])
            .collect()
    }

    /// Replaces all that is there.
    pub async fn restore(&self, dump: &str) {
        let sql = format!("drop schema public cascade; create schema public; {dump}");
        self.execute(&sql).await;
    }

    /// One of Postgres's programs, as a user that it will run as.
    pub fn command(program: &str) -> Command {
        let program = find(program).expect("Postgres is missing; install postgresql, or Docker");
        let mut command = Command::new(program);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir("/").env("LC_ALL", "C");
        command
    }
}

impl Nats {
    /// With the users that a deployment has. `routes` are the cluster's ports, its own first; none
    /// for a lone server.
    pub async fn start(dir: &Path, routes: &[u16]) -> Self {
        let port = free_port();
        let passwords = dir.join("passwords");
        let users = succeed(
            Command::new(binary("daybook"))
                .args(["admin", "nats-config", "--subscriber", "default"])
                .args(["--pool", "default", "--pool", "other"])
                .arg("--passwords")
                .arg(&passwords),
        );
        let store = dir.join(format!("nats-{port}"));
        let jetstream = json!({"store_dir": store, "max_file_store": 1_u64 << 40});
        let mut config = format!(
            "server_name: n{port}\nlisten: 127.0.0.1:{port}\njetstream: {jetstream:#}\n{users}"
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
        let program = find("nats-server");
        let server = if Container::is_wanted(program.as_deref()) {
            let user = geteuid().as_raw().to_string();
            let script = format!("exec nats-server --config {config_file:?}");
            let container = Container::start(&NATS_IMAGE, &user, &script, dir).await;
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
        let bus = Bus::connect(&self.url("daybook"), "test", None)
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

pub async fn connect_to_postgres(url: &str) -> tokio_postgres::Client {
    let (client, connection) = eventually("Postgres", async || {
        tokio_postgres::connect(url, NoTls).await.ok()
    })
    .await;
    tokio::spawn(connection);
    client
}

/// The tables in which some value has `text`, plain or compressed.
pub async fn tables_holding(url: &str, text: &str) -> Vec<String> {
    let client = connect_to_postgres(url).await;
    let list_columns = "
        select table_name::text, column_name::text, data_type = 'bytea' as is_binary
        from information_schema.columns
        where table_schema = 'public' and data_type in ('text', 'bytea')
        order by table_name";
    let mut tables = Vec::new();
    for row in client.query(list_columns, &[]).await.unwrap() {
        let table: String = row.get("table_name");
        let column: &str = row.get("column_name");
        let as_bytes = if row.get("is_binary") {
            column.into()
        } else {
            format!("convert_to({column}, 'UTF8')")
        };
        let list_values = format!("select {as_bytes} from {table} where {column} is not null");
        let values = client.query(&list_values, &[]).await.unwrap();
        if values.iter().any(|value| holds(value.get(0), text)) {
            tables.push(table);
        }
    }
    tables.dedup();
    tables
}

fn holds(value: &[u8], text: &str) -> bool {
    let contains_text = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    contains_text(value) || zstd::decode_all(value).is_ok_and(|plain| contains_text(&plain))
}

/// A new cluster's files, made once and copied for each test.
fn template() -> PathBuf {
    let version = daybook_domain::sha256(succeed(Postgres::command("initdb").arg("--version")));
    let name = format!("daybook-postgres-{}-{}", geteuid().as_raw(), &version[..8]);
    let folder = std::env::temp_dir().join(name);
    fs::create_dir_all(&folder).unwrap();
    let lock = fs::File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    let draft = folder.join("draft");
    let template = folder.join("data");
    if !template.exists() {
        if geteuid().is_root() {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        fs::remove_dir_all(&draft).ok();
        succeed(
            Postgres::command("initdb")
                .args(INITDB.split(' '))
                .arg("-D")
                .arg(&draft),
        );
        fs::rename(draft, &template).unwrap();
    }
    template
}

fn find(program: &str) -> Option<PathBuf> {
    let packaged = (14..40)
        .rev()
        .map(|version| format!("/usr/lib/postgresql/{version}/bin"))
        .collect::<Vec<_>>()
        .join(":");
    let path = format!(
        "{packaged}:{}:/usr/sbin",
        std::env::var("PATH").unwrap_or_default()
    );
    which::which_in(program, Some(path), "/").ok()
}

/// Returns what it printed.
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
