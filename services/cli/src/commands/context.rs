//! `daybook context`: saves servers under names, and switches between them.

use anyhow::{Result, ensure};
use clap::Subcommand;
use daybook_client::Client;
use daybook_domain::to_json;
use serde::Serialize;

use crate::{
    contexts::{Contexts, DEV, Server},
    stdin, table, terminal,
};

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

#[derive(Serialize)]
struct Row<'a> {
    current: bool,
    name: &'a str,
    url: Option<&'a str>,
}

impl ContextCommand {
    pub fn run(self, as_json: bool) -> Result<()> {
        let mut contexts = Contexts::load()?;
        match self {
            Self::Add { name, url } => {
                ensure!(
                    name != DEV,
                    "`{DEV}` always means `daybook dev`; choose another name"
                );
                let token = stdin::read_secret("Token")?;
                // This checks the URL.
                Client::new(&url, &token)?;
                contexts.servers.insert(name.clone(), Server { url, token });
                contexts.current = Some(name);
            }
            Self::Use { name } => {
                contexts.find(&name)?;
                contexts.current = Some(name);
            }
            Self::Remove { name } => {
                contexts.find(&name)?;
                contexts.remove(&name);
            }
            Self::List => {
                list(&contexts, as_json);
                return Ok(());
            }
        }
        contexts.save()
    }
}

fn list(contexts: &Contexts, as_json: bool) {
    let row = |name, url| Row {
        current: name == contexts.current_name(),
        name,
        url,
    };
    let mut rows = vec![row(DEV, None)];
    for (name, server) in &contexts.servers {
        rows.push(row(name, Some(&server.url)));
    }
    if as_json {
        terminal::line(to_json(&rows));
    } else {
        terminal::out(&table::rows(&rows, &["name", "url", "current"]));
    }
}
