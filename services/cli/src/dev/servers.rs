//! A private Postgres and NATS for a dev stack. Agents can reach loopback, so both demand passwords.

use std::{
    fs::{self, DirBuilder, File},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::{DirBuilderExt, chown},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use daybook_bus::permissions::User;
use daybook_domain::PoolId;
use daybook_sandbox::{Launch, PASSED_FD, Process};
use rustix::process::Signal;
use serde_json::json;

use super::{
    data_dir::DataDir,
    supervisor::{Program, Supervisor},
};
use crate::private_file;

/// Where packages put servers that are not on an ordinary PATH. `*` is a version.
const PLACES: [&str; 6] = [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql@*/bin",
    "/usr/local/opt/postgresql@*/bin",
    "/usr/sbin",
    "/usr/local/sbin",
];

/// Returns the URL for the trusted services, and the one for the pool's runner.
pub fn start_nats(
    dir: &DataDir,
    pool: &PoolId,
    supervisor: &mut Supervisor,
) -> Result<(String, String)> {
    let program = find("nats-server", None).context(
        "nats-server is not installed; install the package nats-server, or pass --nats-url",
    )?;
    let (credentials, port) = (
        &dir.credentials,
        free_port(Some(dir.credentials.nats_port))?,
    );
    let users = [
        (User::Services, &credentials.nats_password),
        (User::Pool(pool.clone()), &credentials.pool_password),
    ];
    let config = json!({
        "listen": format!("127.0.0.1:{port}"),
        // Without a figure, it would refuse the stream on a disk that has less free than the stream may grow to.
        "jetstream": {"store_dir": dir.path.join("nats"), "max_file_store": 1_u64 << 40},
        "authorization": User::authorization(users.iter().map(|(user, password)| (user, password.as_str()))),
    });
    let file = dir.path.join("nats.conf");
    private_file::write(&file, &serde_json::to_string_pretty(&config)?)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir.path.join("nats"))?;
    let launch = Launch {
        command: vec![text(&program), "--config".into(), text(&file)],
        ..Launch::default()
    };
    supervisor.start(Program {
        name: "nats",
        launch,
        env: Vec::new(),
        passed: None,
        stop: Signal::INT,
    })?;
    Ok(users
        .map(|(user, password)| format!("nats://{}:{password}@127.0.0.1:{port}", user.name()))
        .into())
}

pub async fn start_postgres(dir: &DataDir, supervisor: &mut Supervisor) -> Result<String> {
    let home = dir.path.join("postgres");
    let version = fs::read_to_string(home.join("data/PG_VERSION")).ok();
    let initdb = find("initdb", version.as_deref().map(str::trim)).context(
        "PostgreSQL is not installed; install the package postgresql, or pass --database-url",
    )?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&home)?;
    // Postgres refuses to run as root, and another user may be unable to enter the folders above this one. An open
    // descriptor leads straight there.
    let user = rustix::process::geteuid().is_root().then(unprivileged_user);
    let reach = if user.is_some() {
        PathBuf::from(format!("/proc/self/fd/{PASSED_FD}"))
    } else {
        home.clone()
    };
    let hand_over = |path: &Path| {
        chown(
            path,
            user.map(|(user, _)| user),
            user.map(|(_, group)| group),
        )
    };
    hand_over(&home)?;
    let launch = |program: PathBuf, args: &[&str]| Launch {
        command: [text(&program)]
            .into_iter()
            .chain(args.iter().map(|arg| (*arg).into()))
            .collect(),
        user,
        ..Launch::default()
    };

    if version.is_none() {
        // Under another name until it is whole, in case this is interrupted.
        fs::remove_dir_all(home.join("new")).ok();
        private_file::write(&home.join("password"), &dir.credentials.postgres_password)?;
        hand_over(&home.join("password"))?;
        let (data, password) = (text(&reach.join("new")), text(&reach.join("password")));
        let args = [
            "-D",
            &data,
            "--pwfile",
            &password,
            "-U",
            "daybook",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
        ];
        let process = Process::spawn(
            launch(initdb.clone(), &args).command(),
            None,
            Some(File::open(&home)?.into()),
        )?;
        let ended = process.capture(4_000, Duration::from_mins(5)).await;
        ensure!(
            ended.code == Some(0),
            "initdb failed: {}",
            String::from_utf8_lossy(&ended.stderr).trim()
        );
        fs::remove_file(home.join("password"))?;
        fs::rename(home.join("new"), home.join("data"))?;
    }

    let port = free_port(None)?.to_string();
    let args = [
        "-D",
        &text(&reach.join("data")),
        "-h",
        "127.0.0.1",
        "-p",
        &port,
        "-k",
        "",
        "-c",
        "dynamic_shared_memory_type=mmap",
    ];
    let launch = launch(initdb.canonicalize()?.with_file_name("postgres"), &args);
    supervisor.start(Program {
        name: "postgres",
        launch,
        env: vec![("LC_ALL", "C".into())],
        passed: Some(home),
        stop: Signal::INT,
    })?;
    Ok(format!(
        "postgres://daybook:{}@127.0.0.1:{port}/postgres",
        dir.credentials.postgres_password
    ))
}

/// Below the ports that the system gives to outgoing connections, so that none takes it during a restart.
pub fn free_port(preferred: Option<u16>) -> Result<u16> {
    let mut candidates = preferred
        .into_iter()
        .chain(std::iter::repeat_with(|| rand::random_range(10_000..32_000)).take(100));
    candidates
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("no port is free on loopback")
}

/// The package of `version` if it is there, else the one on PATH, else the newest package.
fn find(program: &str, version: Option<&str>) -> Option<PathBuf> {
    let packaged = |version: &str| {
        PLACES
            .iter()
            .map(|place| Path::new(&place.replace('*', version)).join(program))
            .find(|path| path.exists())
    };
    version
        .and_then(packaged)
        .or_else(|| which::which(program).ok())
        .or_else(|| {
            (14..40)
                .rev()
                .find_map(|version| packaged(&version.to_string()))
        })
}

fn unprivileged_user() -> (u32, u32) {
    const NOBODY: u32 = 65_534;
    let id = |flag| {
        let printed = std::process::Command::new("id")
            .args([flag, "postgres"])
            .output()
            .ok()?
            .stdout;
        String::from_utf8(printed).ok()?.trim().parse().ok()
    };
    id("-u").zip(id("-g")).unwrap_or((NOBODY, NOBODY))
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
