//! The TLS and password parameters of a database URL. Where Daybook follows libpq, psql is given
//! the same URL, and must fare the same.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
};

use daybook_tests::prelude::*;
use tempfile::TempDir;

use self::Outcome::{Encrypted, Plain, Refused};

const RULES: &str = "
    hostssl   all tls_only   all trust
    hostnossl all plain_only all trust
    hostssl   all certified  all cert
    host      all guarded    all scram-sha-256
    host      all daybook    all trust";
const USERS: &str = "
    create user tls_only superuser;
    create user plain_only superuser;
    create user certified superuser;
    create user guarded superuser password 'p@ss/w:rd'";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Encrypted,
    Plain,
    Refused,
}

struct Site {
    postgres: Postgres,
    authority: Authority,
    certificate: Issued,
    /// For both clients.
    env: Vec<(&'static str, String)>,
    dir: TempDir,
}

impl Site {
    async fn start() -> Self {
        Self::with(|authority| authority.issue("db", &["localhost"])).await
    }

    async fn with(certificate: impl Fn(&Authority) -> Issued) -> Self {
        let dir = TempDir::new().unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(dir.path().join(".postgresql")).unwrap();
        let authority = Authority::new(dir.path().join("authority"), "db.test");
        let certificate = certificate(&authority);
        let read = |file: &str| fs::read_to_string(file).unwrap();
        let settings = "ssl = on\nssl_ca_file = 'root.crt'\nlog_connections = on";
        let files = [
            ("postgresql.auto.conf", settings),
            ("pg_hba.conf", RULES),
            ("root.crt", &read(&authority.own.certificate)),
            ("server.crt", &read(&certificate.certificate)),
            ("server.key", &read(&certificate.key)),
        ];
        let postgres = Postgres::with_files(&dir.path().join("postgres"), &files).await;
        postgres.execute(USERS).await;
        Self {
            postgres,
            authority,
            certificate,
            env: Vec::new(),
            dir,
        }
    }

    /// The folder is also the clients' HOME.
    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn root(&self) -> &str {
        &self.authority.own.certificate
    }

    /// Returns its path. libpq takes only keys and passwords that nobody else can read.
    fn write_private(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o600)).unwrap();
        self.path(name).to_str().unwrap().into()
    }

    fn url(&self, user_and_host: &str, parameters: &str) -> String {
        let port = self.postgres.port;
        format!("postgres://{user_and_host}:{port}/postgres?{parameters}")
    }

    /// How the server saw the command connect, and what the command printed.
    async fn outcome_of(&self, mut command: Command) -> (Outcome, String) {
        command.env("HOME", self.dir.path()).envs(self.env.clone());
        let log = || fs::read_to_string(self.path("postgres.log")).unwrap();
        let before = log().len();
        let ran = Ran::of(command.into(), "").await;
        let outcome = match (ran.code, log()[before..].contains("SSL enabled")) {
            (0, true) => Encrypted,
            (0, false) => Plain,
            _ => Refused,
        };
        (outcome, ran.stderr)
    }

    /// Returns what it printed.
    async fn daybook_is(&self, expected: Outcome, url: &str) -> String {
        let mut daybook = Command::new(binary("daybook"));
        daybook.args(["admin", "migrate", "--database-url", url]);
        let (outcome, printed) = self.outcome_of(daybook).await;
        assert_eq!(outcome, expected, "{url}: {printed}");
        printed
    }

    async fn both_are(&self, expected: Outcome, url: &str) -> String {
        let mut psql = Command::new(Postgres::command("psql").get_program());
        psql.args(["--no-password", "--command=select", url]);
        let (outcome, printed) = self.outcome_of(psql).await;
        assert_eq!(outcome, expected, "psql {url}: {printed}");
        self.daybook_is(expected, url).await
    }
}

#[tokio::test]
async fn each_sslmode_encrypts_when_libpq_does() {
    let mut site = Site::start().await;
    for (user, parameters, expected) in [
        ("daybook", "", Encrypted),
        ("daybook", "sslmode=prefer", Encrypted),
        ("plain_only", "", Plain),
        ("daybook", "sslmode=allow", Plain),
        ("tls_only", "sslmode=allow", Encrypted),
        ("daybook", "sslmode=disable", Plain),
        ("tls_only", "sslmode=disable", Refused),
        ("daybook", "ssl_max_protocol_version=TLSv1.2", Encrypted),
        ("daybook", "sslmode=verify-full", Refused),
    ] {
        let url = site.url(&format!("{user}@localhost"), parameters);
        site.both_are(expected, &url).await;
    }

    site.postgres.execute("alter system set ssl = off").await;
    site.postgres.restart().await;
    site.both_are(Plain, &site.url("daybook@localhost", ""))
        .await;
    let demand = format!("sslmode=require&sslrootcert={}", site.root());
    site.both_are(Refused, &site.url("daybook@localhost", &demand))
        .await;
}

#[tokio::test]
async fn sslrootcert_decides_whom_to_trust() {
    let site = Site::start().await;
    let root = site.root();
    let stranger = Authority::new(site.path("stranger"), "stranger");
    let other = &stranger.own.certificate;
    let as_saved_on_windows = fs::read_to_string(root).unwrap().replace('\n', "\r\n");
    let windows = &site.write_private("windows.pem", format!("\u{feff}{as_saved_on_windows}"));
    for (host, mode, root, expected) in [
        ("localhost", "verify-full", root, Encrypted),
        ("localhost", "verify-full", windows, Encrypted),
        ("localhost", "verify-full", other, Refused),
        ("127.0.0.1", "verify-full", root, Refused),
        ("127.0.0.1", "verify-ca", root, Encrypted),
        ("127.0.0.1", "verify-ca", other, Refused),
        ("127.0.0.1", "require", root, Encrypted),
        ("127.0.0.1", "require", other, Refused),
        ("127.0.0.1", "prefer", other, Plain),
    ] {
        let parameters = format!("sslmode={mode}&sslrootcert={root}");
        let url = site.url(&format!("daybook@{host}"), &parameters);
        site.both_are(expected, &url).await;
    }

    let url = site.url("daybook@localhost", "sslmode=verify-full");
    fs::copy(root, site.path(".postgresql/root.crt")).unwrap();
    site.both_are(Encrypted, &url).await;
    let of_another = site.authority.revoke(&site.authority.issue("other", &[]));
    site.both_are(Encrypted, &format!("{url}&sslcrl={of_another}"))
        .await;
    let of_this = site.authority.revoke(&site.certificate);
    site.both_are(Refused, &format!("{url}&sslcrl={of_this}"))
        .await;
}

#[tokio::test]
async fn require_checks_the_certificate_against_the_systems_roots() {
    let mut site = Site::start().await;
    let require = site.url("daybook@localhost", "sslmode=require");
    let system = site.url("daybook@localhost", "sslrootcert=system");
    assert_mentions!(site.daybook_is(Refused, &require).await, "sslrootcert");
    site.daybook_is(Refused, &system).await;

    site.env = vec![("SSL_CERT_FILE", site.root().into())];

    for url in [require, system] {
        site.daybook_is(Encrypted, &url).await;
        site.daybook_is(Refused, &url.replace("localhost", "127.0.0.1"))
            .await;
    }
}

#[tokio::test]
async fn a_common_name_counts_where_there_is_no_alternative_name() {
    let self_signed = Site::with(|authority| authority.own.clone()).await;
    let named = Site::with(|authority| authority.issue("leaf.test", &[])).await;
    let renamed = Site::with(|authority| authority.issue("leaf.test", &["other.test"])).await;
    for (site, host, expected) in [
        (&self_signed, "db.test", Encrypted),
        (&self_signed, "other.test", Refused),
        (&named, "leaf.test", Encrypted),
        (&named, "other.test", Refused),
        (&renamed, "leaf.test", Refused),
    ] {
        let pairs = format!(
            "host={host} hostaddr=127.0.0.1 port={} user=daybook dbname=postgres \
             sslmode=verify-full sslrootcert='{}'",
            site.postgres.port,
            site.root()
        );
        site.both_are(expected, &pairs).await;
    }
}

#[tokio::test]
async fn a_client_certificate_logs_in() {
    let site = Site::start().await;
    let client = site.authority.issue("certified", &[]);
    let key = fs::read(&client.key).unwrap();
    let key_file = site.write_private("client.key", &key);
    let named = format!("sslcert={}&sslkey={key_file}", client.certificate);
    let bare = site.url("certified@localhost", "");

    assert_mentions!(site.both_are(Refused, &bare).await, "client certificate");
    site.both_are(Encrypted, &site.url("certified@localhost", &named))
        .await;

    fs::copy(&client.certificate, site.path(".postgresql/postgresql.crt")).unwrap();
    site.write_private(".postgresql/postgresql.key", &key);
    site.both_are(Encrypted, &bare).await;
}

#[tokio::test]
async fn a_password_comes_from_the_url_the_environment_or_the_password_file() {
    let mut site = Site::start().await;
    let in_url = "guarded:p%40ss%2Fw%3Ard@localhost";
    let bare = site.url("guarded@localhost", "");

    site.both_are(Encrypted, &site.url(in_url, "channel_binding=require"))
        .await;
    let unbound = site.url(in_url, "channel_binding=require&sslmode=disable");
    site.both_are(Refused, &unbound).await;
    site.both_are(Refused, &bare).await;

    site.write_private(".pgpass", "localhost:*:postgres:guarded:p@ss/w\\:rd\n");
    site.both_are(Encrypted, &bare).await;

    site.env = vec![("PGPASSWORD", "wrong".into())];
    assert_mentions!(site.both_are(Refused, &bare).await, "password");
    site.env = vec![
        ("PGPASSWORD", "p@ss/w:rd".into()),
        ("PGSSLMODE", "disable".into()),
    ];
    site.both_are(Plain, &bare).await;
}

#[tokio::test]
#[ignore = "it needs Postgres 17; run `make test-versions`"]
async fn tls_can_begin_at_once() {
    let site = Site::start().await;
    let root = site.root();
    let parameters = format!("sslnegotiation=direct&sslmode=verify-full&sslrootcert={root}");
    site.both_are(Encrypted, &site.url("daybook@localhost", &parameters))
        .await;
}
