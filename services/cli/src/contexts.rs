//! The saved servers in `contexts.toml`, each with a name and a token.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::private_file;

/// The context that always exists: the stack that `daybook dev` runs.
pub const DEV: &str = "dev";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contexts {
    pub current: Option<String>,
    pub servers: BTreeMap<String, Server>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    pub url: String,
    pub token: String,
}

impl Contexts {
    pub fn load() -> Result<Self> {
        let path = path()?;
        if !path.exists() {
            return Ok(Self::default());
        }
        toml::from_str(&std::fs::read_to_string(&path)?)
            .with_context(|| format!("{} is not valid", path.display()))
    }

    pub fn save(&self) -> Result<()> {
        private_file::write(&path()?, &toml::to_string(self)?)
    }

    pub fn current_name(&self) -> &str {
        self.current.as_deref().unwrap_or(DEV)
    }

    pub fn remove(&mut self, name: &str) {
        self.servers.remove(name);
        self.current.take_if(|current| current == name);
    }

    /// `None` for `dev`, and an error for a name that is unknown.
    pub fn find(&self, name: &str) -> Result<Option<&Server>> {
        ensure!(
            name == DEV || self.servers.contains_key(name),
            "there is no context {name:?}; see `daybook context list`"
        );
        Ok(self.servers.get(name))
    }
}

fn path() -> Result<PathBuf> {
    let config_dir = dirs::config_dir().context("there is no home directory")?;
    Ok(config_dir.join("daybook/contexts.toml"))
}
