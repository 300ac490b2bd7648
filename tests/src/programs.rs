//! The servers' programs: those that are installed, unless a variable names others.

use std::{env, ffi::OsString, path::PathBuf};

/// The program `nats-server`.
const NATS_SERVER: &str = "DAYBOOK_TEST_NATS_SERVER";
/// The folder with `initdb` and `postgres`.
const POSTGRES_BIN: &str = "DAYBOOK_TEST_POSTGRES_BIN";
/// The program `pgbouncer`. With it, services reach Postgres through one.
const PGBOUNCER: &str = "DAYBOOK_TEST_PGBOUNCER";

pub fn nats_server() -> Option<PathBuf> {
    chosen(NATS_SERVER).or_else(|| installed("nats-server"))
}

pub fn postgres(program: &str) -> Option<PathBuf> {
    match chosen(POSTGRES_BIN) {
        Some(folder) => Some(folder.join(program)),
        None => installed(program),
    }
}

pub fn pgbouncer() -> Option<PathBuf> {
    chosen(PGBOUNCER)
}

/// A program on the PATH, or else where `scripts/need` puts the conda package that has it.
pub fn fetched(package: &str, program: &str) -> Option<PathBuf> {
    let fetched = conda_environment(package)?.join("bin").join(program);
    installed(program).or_else(|| fetched.exists().then_some(fetched))
}

/// One that `scripts/need` makes.
pub fn conda_environment(name: &str) -> Option<PathBuf> {
    let cache = chosen("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(cache.join("daybook").join(name))
}

/// A PATH on which `daybook dev` finds the chosen servers first.
pub fn path() -> OsString {
    let mut folders = Vec::from_iter(chosen(POSTGRES_BIN));
    if let Some(nats_server) = chosen(NATS_SERVER) {
        folders.extend(nats_server.parent().map(PathBuf::from));
    }
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    env::join_paths(folders).unwrap()
}

fn chosen(variable: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).filter(|path| !path.is_empty())?;
    Some(path.into())
}

fn installed(program: &str) -> Option<PathBuf> {
    let packaged = (14..40)
        .rev()
        .map(|version| format!("/usr/lib/postgresql/{version}/bin"))
        .collect::<Vec<_>>()
        .join(":");
    let path = format!(
        "{packaged}:{}:/usr/sbin",
        env::var("PATH").unwrap_or_default()
    );
    which::which_in(program, Some(path), "/").ok()
}
