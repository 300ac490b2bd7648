//! A private Postgres for a dev stack. Agents can reach loopback, so it demands a password.

use std::{
    fs::{self, File},
    os::unix::fs::chown,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use daybook_sandbox::{Launch, PASSED_FD, Process};
use rustix::process::{Signal, geteuid};

use super::{
    data_dir::DataDir,
    installed, ports,
    supervisor::{Program, Supervisor, launch},
};
use crate::private_file;

const INITDB_TIMEOUT: Duration = Duration::from_mins(5);
const INITDB_OUTPUT_BYTES: usize = 4_000;
const NOBODY: Account = Account {
    uid: 65_534,
    gid: 65_534,
};

/// The folder with Postgres's files, and the user that Postgres runs as.
struct Home {
    path: PathBuf,
    /// Postgres refuses to run as root, so root runs it as another user.
    other_user: Option<Account>,
}

#[derive(Clone, Copy)]
struct Account {
    uid: u32,
    gid: u32,
}

/// Returns its URL.
pub async fn start(dir: &DataDir, supervisor: &mut Supervisor) -> Result<String> {
    let path = dir.path.join("postgres");
    let password = &dir.credentials.postgres_password;
    let version = fs::read_to_string(path.join("data/PG_VERSION")).ok();
    let initdb = installed::find("initdb", version.as_deref().map(str::trim)).context(
        "PostgreSQL is not installed; install the package postgresql, or pass --database-url",
    )?;
    let postgres = initdb.canonicalize()?.with_file_name("postgres");
    let home = Home::create(path)?;
    match &version {
        Some(version) => check_major_version(&postgres, version.trim(), &home.path)?,
        None => home.create_cluster(&initdb, password).await?,
    }

    let port = ports::pick_free()?.to_string();
    let options = [
        ["-D", &home.path_for_postgres("data")],
        ["-h", "127.0.0.1"],
        ["-p", &port],
        // No Unix socket.
        ["-k", ""],
        ["-c", "dynamic_shared_memory_type=mmap"],
        // The usual size, which `initdb` lowers along with that of the files.
        ["-c", "max_wal_size=1GB"],
    ];
    supervisor.start(Program {
        name: "postgres",
        launch: home.launch(&postgres, options.as_flattened()),
        env: vec![("LC_ALL", "C".into())],
        passed_folder: Some(home.path),
        stop_signal: Signal::INT,
    });
    // Without `sslmode`, the user's PGSSLMODE for other servers would apply.
    Ok(format!(
        "postgres://daybook:{password}@127.0.0.1:{port}/postgres?sslmode=disable"
    ))
}

/// Postgres opens only the files of its own major version.
fn check_major_version(postgres: &Path, of_files: &str, home: &Path) -> Result<()> {
    let output = Command::new(postgres).arg("--version").output()?;
    // Such as `postgres (PostgreSQL) 17.2`.
    let printed = String::from_utf8_lossy(&output.stdout);
    let mut numbers = printed.split(|c: char| !c.is_ascii_digit());
    if let Some(installed) = numbers.find(|number| !number.is_empty())
        && installed != of_files
    {
        bail!(
            "{} is a database of PostgreSQL {of_files}, and {} is of version {installed}. Install \
             PostgreSQL {of_files}, or convert that folder with pg_upgrade, or start afresh with \
             another --data-dir",
            home.join("data").display(),
            postgres.display()
        );
    }
    Ok(())
}

impl Home {
    fn create(path: PathBuf) -> Result<Self> {
        private_file::create_folder(&path)?;
        let other_user = if geteuid().is_root() {
            Some(postgres_account().unwrap_or(NOBODY))
        } else {
            None
        };
        let home = Self { path, other_user };
        home.give_to_postgres(&home.path)?;
        Ok(home)
    }

    /// The cluster has another name until it is whole, in case this is interrupted.
    async fn create_cluster(&self, initdb: &Path, password: &str) -> Result<()> {
        fs::remove_dir_all(self.path.join("new")).ok();
        let password_file = self.path.join("password");
        private_file::write(&password_file, password)?;
        self.give_to_postgres(&password_file)?;
        let args = [
            "-D",
            &self.path_for_postgres("new"),
            "--pwfile",
            &self.path_for_postgres("password"),
            "--username=daybook",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            // Commits wait while each new file of the WAL is filled with zeros: 50 ms for 16 MB.
            "--wal-segsize=1",
        ];
        let command = self.launch(initdb, &args).command();
        let folder = File::open(&self.path)?;
        let process = Process::spawn(command, Some(folder.into()))?;
        let output = process.capture(INITDB_OUTPUT_BYTES, INITDB_TIMEOUT).await;
        if output.code != Some(0) {
            let stderr = String::from_utf8_lossy(&output.stderr);
            bail!("initdb failed: {}", stderr.trim());
        }
        fs::remove_file(password_file)?;
        fs::rename(self.path.join("new"), self.path.join("data"))?;
        Ok(())
    }

    /// Another user may be unable to enter the folders above this one, so that user reaches it
    /// through an open descriptor.
    fn path_for_postgres(&self, name: &str) -> String {
        match self.other_user {
            Some(_) => format!("/proc/self/fd/{PASSED_FD}/{name}"),
            None => self.path.join(name).to_string_lossy().into_owned(),
        }
    }

    fn give_to_postgres(&self, path: &Path) -> Result<()> {
        if let Some(account) = self.other_user {
            chown(path, Some(account.uid), Some(account.gid))?;
        }
        Ok(())
    }

    fn launch(&self, program: &Path, args: &[&str]) -> Launch {
        Launch {
            user: self.other_user.map(|account| (account.uid, account.gid)),
            ..launch(program, args)
        }
    }
}

fn postgres_account() -> Option<Account> {
    let id = |option| {
        let output = Command::new("id")
            .args([option, "postgres"])
            .output()
            .ok()?;
        String::from_utf8_lossy(&output.stdout).trim().parse().ok()
    };
    Some(Account {
        uid: id("-u")?,
        gid: id("-g")?,
    })
}
