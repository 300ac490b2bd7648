//! The data directory of a dev stack: its lock, its credentials, and `runtime.json`.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow};
use daybook_bus::random_secret;
use serde::{Deserialize, Serialize};

use crate::private_file;

pub const VARIABLE: &str = "DAYBOOK_DATA_DIR";
const RUNTIME: &str = "runtime.json";

pub struct DataDir {
    pub path: PathBuf,
    pub credentials: Credentials,
    _lock: File,
}

/// Made at the first start, and the same from then on.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    pub token: String,
    pub secret_key: String,
    pub postgres_password: String,
    pub nats_password: String,
    pub pool_password: String,
    /// Used again while it is free, so that a subscriber's URL stays the same.
    pub nats_port: u16,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    pub url: String,
    pub token: String,
    pub tenant: String,
    pub nats_url: String,
    pub database_url: String,
    pub pids: BTreeMap<String, u32>,
}

impl DataDir {
    pub fn open(path: Option<PathBuf>) -> Result<Self> {
        let path = path
            .or_else(default_path)
            .context("there is no home directory; pass --data-dir")?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .with_context(|| format!("cannot create {}", path.display()))?;
        let path = path.canonicalize()?;
        let lock = File::create(path.join("lock"))
            .with_context(|| format!("cannot write in {}", path.display()))?;
        lock.try_lock().map_err(|_| {
            anyhow!(
                "another `daybook dev` is already running on {}",
                path.display()
            )
        })?;

        let file = path.join("credentials.json");
        if !file.exists() {
            let credentials = Credentials {
                token: format!("dbk_{}", random_secret()),
                secret_key: random_secret(),
                postgres_password: random_secret(),
                nats_password: random_secret(),
                pool_password: random_secret(),
                nats_port: super::servers::free_port(None)?,
            };
            private_file::write(&file, &serde_json::to_string_pretty(&credentials)?)?;
        }
        let credentials = serde_json::from_slice(&fs::read(&file)?)
            .with_context(|| format!("{} is not valid", file.display()))?;
        let dir = Self {
            path,
            credentials,
            _lock: lock,
        };
        // One that a `kill -9` left behind.
        dir.withdraw_runtime();
        Ok(dir)
    }

    pub fn publish_runtime(&self, runtime: &Runtime) -> Result<()> {
        private_file::write(
            &self.path.join(RUNTIME),
            &serde_json::to_string_pretty(runtime)?,
        )
    }

    pub fn withdraw_runtime(&self) {
        fs::remove_file(self.path.join(RUNTIME)).ok();
    }

    /// What a command line needs in front in order to find this stack.
    pub fn command_prefix(&self) -> String {
        let is_default = default_path()
            .and_then(|path| path.canonicalize().ok())
            .is_some_and(|path| path == self.path);
        if is_default {
            String::new()
        } else {
            format!("{VARIABLE}='{}' ", self.path.display())
        }
    }
}

impl Runtime {
    pub fn of_default_stack() -> Option<Self> {
        let dir = std::env::var_os(VARIABLE)
            .map(PathBuf::from)
            .or_else(default_path)?;
        serde_json::from_slice(&fs::read(dir.join(RUNTIME)).ok()?).ok()
    }
}

fn default_path() -> Option<PathBuf> {
    Some(dirs::data_dir()?.join("daybook"))
}
