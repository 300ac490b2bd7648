//! A Postgres of a test's own.

use std::{
    fs::{self, DirBuilder, Permissions},
    os::unix::fs::{DirBuilderExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::geteuid;
use tokio_postgres::NoTls;

use crate::{
    Process, Server,
    container::{Container, Image},
    eventually, free_port,
    pgbouncer::PgBouncer,
    process::{NOBODY, succeed, unprivileged},
    programs, until,
};

const IMAGE: Image = Image {
    variable: "DAYBOOK_POSTGRES_IMAGE",
    default: "postgres:17-bookworm",
};
const INITDB: &str = "-U daybook --auth=trust --encoding=UTF8 --locale=C --no-sync --wal-segsize=1";

pub struct Postgres {
    pub server: Server,
    /// Where services connect, as is `port`: to PgBouncer, if the tests run behind one.
    pub url: String,
    pub port: u16,
    /// The server itself.
    pub direct_url: String,
    pgbouncer: Option<PgBouncer>,
}

impl Postgres {
    pub async fn start(dir: &Path) -> Self {
        let mut postgres = if Container::is_wanted(programs::postgres("initdb").as_deref()) {
            let port = free_port();
            let script = format!(
                "[ -d /tmp/data ] || initdb {INITDB} -D /tmp/data; \
                 exec postgres -D /tmp/data {}",
                server_options(port)
            );
            let container = Container::start(&IMAGE, "postgres", &script, dir).await;
            Self::once_up(Server::Container(container.into()), port).await
        } else {
            Self::with_files(&dir.join("postgres"), &[]).await
        };
        postgres.pgbouncer = PgBouncer::start_if_wanted(dir, postgres.port).await;
        if let Some(pgbouncer) = &postgres.pgbouncer {
            postgres.port = pgbouncer.port;
            postgres.url = url_of(pgbouncer.port);
        }
        postgres
    }

    /// A local server with no PgBouncer, and with these files in its new folder `data`.
    pub async fn with_files(data: &Path, files: &[(&str, &str)]) -> Self {
        succeed(Command::new("cp").arg("-Rp").arg(template()).arg(data));
        for (name, content) in files {
            let file = data.join(name);
            fs::write(&file, content).unwrap();
            fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
            give_to_postgres(&file);
        }
        Self::start_in(data).await
    }

    /// A streaming standby of this server, in the new folder `data`.
    pub async fn standby(&self, data: &Path) -> Self {
        DirBuilder::new().mode(0o700).create(data).unwrap();
        give_to_postgres(data);
        succeed(
            Self::command("pg_basebackup")
                .args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync"])
                .args(["--dbname", &self.direct_url, "--pgdata"])
                .arg(data),
        );
        Self::start_in(data).await
    }

    async fn start_in(data: &Path) -> Self {
        let port = free_port();
        let mut command = Self::command("postgres");
        command.arg("-D").arg(data);
        command.args(server_options(port).split(' '));
        let process = Process::start(command, data.with_extension("log"));
        let postgres = Self::once_up(Server::Local(process.into()), port).await;
        postgres.free_segment_at_exit().await;
        postgres
    }

    /// A killed server would leave its System V segment behind, and a machine has only 4096.
    async fn free_segment_at_exit(&self) {
        let sql = "select pg_read_file('postmaster.pid')";
        let row = self.connect().await.query_one(sql, &[]).await.unwrap();
        let key_and_id = row.get::<_, &str>(0).lines().nth(6).unwrap();
        let id = key_and_id.split_whitespace().nth(1).unwrap();
        succeed(Command::new("ipcrm").args(["-m", id]));
    }

    async fn once_up(server: Server, port: u16) -> Self {
        connect_to_postgres(&url_of(port)).await;
        Self {
            server,
            url: url_of(port),
            port,
            direct_url: url_of(port),
            pgbouncer: None,
        }
    }

    /// After a kill, it refuses to start until the last of its old processes is gone.
    pub async fn restart(&mut self) {
        self.server.restart();
        until("Postgres to start", async || {
            if self.server.has_exited() {
                self.server.restart();
            }
            tokio_postgres::connect(&self.direct_url, NoTls)
                .await
                .is_ok()
        })
        .await;
        if let Server::Local(_) = self.server {
            self.free_segment_at_exit().await;
        }
    }

    pub async fn connect(&self) -> tokio_postgres::Client {
        connect_to_postgres(&self.direct_url).await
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
        tables_holding(&self.direct_url, text).await
    }

    /// As SQL that any client can run.
    pub fn dump(&self) -> String {
        let args = ["--inserts", "--no-owner", &self.direct_url];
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
        let program = programs::postgres(program);
        unprivileged(&program.expect("Postgres is missing; install postgresql, or Docker"))
    }
}

/// No test cuts the power, and a killed server loses nothing that the kernel has.
fn server_options(port: u16) -> String {
    format!(
        "-h 127.0.0.1 -p {port} --unix_socket_directories= --fsync=off \
         --dynamic_shared_memory_type=mmap"
    )
}

fn give_to_postgres(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

fn url_of(port: u16) -> String {
    format!("postgres://daybook@127.0.0.1:{port}/postgres")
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
        give_to_postgres(&folder);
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
