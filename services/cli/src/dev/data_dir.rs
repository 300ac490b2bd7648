//! The data directory of a dev stack, with its lock and its credentials.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use daybook_bus::random_secret;
use serde::{Deserialize, Serialize};

use super::ports;
use crate::{
    environment, private_file,
    runtime_file::{RuntimeFile, default_data_dir},
};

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

impl DataDir {
    pub fn open(path: Option<PathBuf>) -> Result<Self> {
        let path = path
            .or_else(default_data_dir)
            .context("there is no home directory; pass --data-dir")?;
        private_file::create_folder(&path)
            .with_context(|| format!("cannot create {}", path.display()))?;
        let path = path.canonicalize()?;
        let lock = File::create(path.join("lock"))
            .with_context(|| format!("cannot write in {}", path.display()))?;
        if lock.try_lock().is_err() {
            bail!(
                "another `daybook dev` is already running on {}",
                path.display()
            );
        }
        let credentials = Credentials::load_or_generate(&path.join("credentials.json"))?;
        // A `kill -9` leaves it behind.
        RuntimeFile::remove(&path);
        Ok(Self {
            path,
            credentials,
            _lock: lock,
        })
    }

    pub fn logs(&self) -> PathBuf {
        self.path.join("logs")
    }

    /// What a command line needs in front in order to find this stack.
    pub fn command_prefix(&self) -> String {
        if let Some(default) = default_data_dir()
            && let Ok(default) = default.canonicalize()
            && default == self.path
        {
            return String::new();
        }
        format!("{}='{}' ", environment::DATA_DIR, self.path.display())
    }
}

impl Credentials {
    fn load_or_generate(file: &Path) -> Result<Self> {
        if file.exists() {
            return serde_json::from_slice(&fs::read(file)?)
                .with_context(|| format!("{} is not valid", file.display()));
        }
        let credentials = Self {
            token: format!("dbk_{}", random_secret()),
            secret_key: random_secret(),
            postgres_password: random_secret(),
            nats_password: random_secret(),
            pool_password: random_secret(),
            nats_port: ports::pick_free()?,
        };
        private_file::write(file, &serde_json::to_string_pretty(&credentials)?)?;
        Ok(credentials)
    }
}
