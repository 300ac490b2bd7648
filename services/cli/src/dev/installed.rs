//! Finds the Postgres and NATS programs that are installed on this machine.

use std::path::{Path, PathBuf};

/// Where packages put servers that are not on an ordinary PATH. `*` is a version.
const PACKAGE_FOLDERS: [&str; 6] = [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql@*/bin",
    "/usr/local/opt/postgresql@*/bin",
    "/usr/sbin",
    "/usr/local/sbin",
];

/// The package of `version` if it is there, else the one on PATH, else the newest package.
pub fn find(program: &str, version: Option<&str>) -> Option<PathBuf> {
    if let Some(version) = version
        && let Some(path) = in_package(program, version)
    {
        return Some(path);
    }
    if let Ok(path) = which::which(program) {
        return Some(path);
    }
    let mut newest_first = (14..40).rev();
    newest_first.find_map(|version| in_package(program, &version.to_string()))
}

fn in_package(program: &str, version: &str) -> Option<PathBuf> {
    PACKAGE_FOLDERS
        .iter()
        .map(|folder| Path::new(&folder.replace('*', version)).join(program))
        .find(|path| path.exists())
}
