//! `daybook plugins`: installs plugins, and runs their commands.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use clap::{Args, Subcommand};
use daybook_api::{
    Activation, NoArg, PluginFilter, PluginRef, PluginSource, PluginSwitch,
    action::{
        ActivateCommand, GetPlugin, InstallPlugin, ListPluginCommands, ListPlugins, RemovePlugin,
        SetPluginEnabled,
    },
};
use daybook_domain::{PluginId, SessionId};

use super::prompts::follow_or_detach;
use crate::remote::Remote;

#[derive(Subcommand)]
pub enum Plugins {
    /// Upload a plugin's folder
    Install {
        folder: PathBuf,
        /// Which plugin of a marketplace, or the name of one that has no manifest
        name: Option<PluginId>,
    },
    /// List plugins
    List,
    /// Show a plugin, and what is wrong with it
    Show { id: PluginId },
    /// List the commands of enabled plugins
    Commands { id: Option<PluginId> },
    /// Run a plugin's command as a turn
    Run(Run),
    /// Turn a plugin on
    Enable { id: PluginId },
    /// Turn a plugin off
    Disable { id: PluginId },
    /// Remove a plugin
    Remove { id: PluginId },
}

#[derive(Args)]
pub struct Run {
    session: SessionId,
    plugin: PluginId,
    command: String,
    /// What takes the place of $ARGUMENTS, $0, $1 and so on
    args: Vec<String>,
    /// Return once the prompt is accepted
    #[arg(long, short)]
    detach: bool,
}

impl Plugins {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::Run(run) => return run.run(remote).await,
            Self::Install { folder, name } => install(remote, &folder, name).await?,
            Self::List => {
                let columns = ["id", "version", "state", "enabled", "description"];
                remote.list::<ListPlugins>(&NoArg {}, &columns).await?;
            }
            Self::Show { id } => remote.show::<GetPlugin>(&PluginRef { id }).await?,
            Self::Commands { id } => {
                let filter = PluginFilter { id };
                let columns = ["pluginId", "name", "description"];
                remote.list::<ListPluginCommands>(&filter, &columns).await?;
            }
            Self::Enable { id } => {
                let switch = PluginSwitch { id, enabled: true };
                remote.show::<SetPluginEnabled>(&switch).await?;
            }
            Self::Disable { id } => {
                let switch = PluginSwitch { id, enabled: false };
                remote.show::<SetPluginEnabled>(&switch).await?;
            }
            Self::Remove { id } => remote.show::<RemovePlugin>(&PluginRef { id }).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Run {
    async fn run(self, remote: &Remote) -> Result<ExitCode> {
        let activation = Activation {
            plugin_id: self.plugin,
            command_name: self.command,
            args: Some(join_args(&self.args)),
        };
        let turn = remote
            .client
            .call_on::<ActivateCommand>(&self.session, &activation)
            .await?;
        follow_or_detach(remote, &self.session, &turn, self.detach).await
    }
}

/// One argument is the whole line. Among several, one that has spaces is quoted and so stays one.
fn join_args(args: &[String]) -> String {
    let mut words = Vec::new();
    for arg in args {
        if args.len() == 1 || !(arg.is_empty() || arg.contains(char::is_whitespace)) {
            words.push(arg.clone());
        } else if arg.contains('"') {
            words.push(format!("'{arg}'"));
        } else {
            words.push(format!("\"{arg}\""));
        }
    }
    words.join(" ")
}

async fn install(remote: &Remote, folder: &Path, name: Option<PluginId>) -> Result<()> {
    let archive = daybook_gateway::plugin::pack(folder, name.as_ref().map(PluginId::as_str))
        .with_context(|| folder.display().to_string())?;
    let source = PluginSource {
        name,
        source: None,
        archive: Some(BASE64_STANDARD.encode(archive)),
    };
    remote.show::<InstallPlugin>(&source).await
}
