//! Named servers, each with its token.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{private_file, stdin, terminal};

/// Always there: the stack that `daybook dev` runs.
pub const DEV: &str = "dev";

#[derive(Subcommand)]
pub enum ContextCommand {
    /// Save a server, with the token that is read from stdin, and use it
    Add { name: String, url: String },
    /// Use this server from now on; `dev` is the one on this machine
    Use { name: String },
    /// List the saved servers
    List,
    /// Forget a server
    Remove { name: String },
}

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

impl ContextCommand {
    pub fn run(self, json: bool) -> Result<()> {
        let mut contexts = Contexts::load()?;
        match self {
            Self::Add { name, url } => {
                ensure!(
                    name != DEV,
                    "`{DEV}` always means `daybook dev`; choose another name"
                );
                let token = stdin::read_secret("Token")?;
                daybook_client::Client::new(&url, &token)?;
                contexts.servers.insert(name.clone(), Server { url, token });
                contexts.current = Some(name);
            }
            Self::Use { name } => {
                contexts.find(&name)?;
                contexts.current = Some(name);
            }
            Self::Remove { name } => {
                contexts.find(&name)?;
                contexts.servers.remove(&name);
                contexts.current.take_if(|current| *current == name);
            }
            Self::List => {
                let saved = contexts
                    .servers
                    .iter()
                    .map(|(name, server)| (name.as_str(), Some(&server.url)));
                let current = contexts.current.as_deref().unwrap_or(DEV);
                let rows: Vec<_> = [(DEV, None)]
                    .into_iter()
                    .chain(saved)
                    .map(
                        |(name, url)| json!({"name": name, "url": url, "current": name == current}),
                    )
                    .collect();
                terminal::out(&if json {
                    format!("{}\n", json!(rows))
                } else {
                    terminal::table(&rows, &["name", "url", "current"])
                });
                return Ok(());
            }
        }
        private_file::write(&path()?, &toml::to_string(&contexts)?)
    }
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

    /// `None` for `dev`.
    pub fn find(&self, name: &str) -> Result<Option<&Server>> {
        ensure!(
            name == DEV || self.servers.contains_key(name),
            "there is no context {name:?}; see `daybook context list`"
        );
        Ok(self.servers.get(name))
    }
}

fn path() -> Result<PathBuf> {
    Ok(dirs::config_dir()
        .context("there is no home directory")?
        .join("daybook/contexts.toml"))
}
