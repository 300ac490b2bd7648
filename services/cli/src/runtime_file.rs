//! `runtime.json`, which a dev stack writes while it is up, and by which other commands find it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{environment, private_file};

const FILE_NAME: &str = "runtime.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeFile {
    pub url: String,
    pub token: String,
    pub tenant: String,
    pub nats_url: String,
    pub database_url: String,
    pub pids: BTreeMap<String, u32>,
}

impl RuntimeFile {
    /// That of the stack in `DAYBOOK_DATA_DIR`, or else in the default place.
    pub fn find() -> Option<Self> {
        let data_dir = match std::env::var_os(environment::DATA_DIR) {
            Some(data_dir) => PathBuf::from(data_dir),
            None => default_data_dir()?,
        };
        let json = fs::read(data_dir.join(FILE_NAME)).ok()?;
        serde_json::from_slice(&json).ok()
    }

    pub fn write(&self, data_dir: &Path) -> Result<()> {
        private_file::write(
            &data_dir.join(FILE_NAME),
            &serde_json::to_string_pretty(self)?,
        )
    }

    pub fn remove(data_dir: &Path) {
        fs::remove_file(data_dir.join(FILE_NAME)).ok();
    }
}

pub fn default_data_dir() -> Option<PathBuf> {
    Some(dirs::data_dir()?.join("daybook"))
}
