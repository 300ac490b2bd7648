//! `daybook plugins`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use clap::Subcommand;
use daybook_api::{
    Activation, NoArg, PluginFilter, PluginRef, PluginSource, PluginSwitch,
    action::{
        ActivateCommand, GetPlugin, InstallPlugin, ListPluginCommands, ListPlugins, RemovePlugin,
        SetPluginEnabled,
    },
};
use daybook_domain::{PluginId, SessionId};

use super::prompts::see_through;
use crate::remote::Remote;

#[derive(Subcommand)]
pub enum Plugins {
    /// Upload a plugin's folder
    Install { folder: PathBuf },
    /// List plugins
    List,
    /// Show a plugin, and what is wrong with it
    Show { id: PluginId },
    /// List the commands of enabled plugins
    Commands { id: Option<PluginId> },
    /// Run a plugin's command as a turn
    Run {
        session: SessionId,
        plugin: PluginId,
        command: String,
        /// What takes the place of $ARGUMENTS
        args: Vec<String>,
        /// Return once the prompt is accepted
        #[arg(long, short)]
        detach: bool,
    },
    /// Turn a plugin on
    Enable { id: PluginId },
    /// Turn a plugin off
    Disable { id: PluginId },
    /// Remove a plugin
    Remove { id: PluginId },
}

impl Plugins {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::Install { folder } => {
                let archive = daybook_gateway::plugin::pack(&folder)
                    .with_context(|| folder.display().to_string())?;
                remote
                    .show::<InstallPlugin>(
                        &PluginSource {
                            source: None,
                            archive: Some(BASE64_STANDARD.encode(archive)),
                        },
                        &[],
                    )
                    .await?;
            }
            Self::Run {
                session,
                plugin,
                command,
                args,
                detach,
            } => {
                let activation = Activation {
                    plugin_id: plugin,
                    command_name: command,
                    args: Some(args.join(" ")),
                };
                return see_through(
                    remote,
                    &session,
                    &remote
                        .client
                        .call_on::<ActivateCommand>(&session, &activation)
                        .await?,
                    detach,
                )
                .await;
            }
            Self::List => {
                remote
                    .show::<ListPlugins>(
                        &NoArg {},
                        &["id", "version", "state", "enabled", "description"],
                    )
                    .await?;
            }
            Self::Show { id } => remote.show::<GetPlugin>(&PluginRef { id }, &[]).await?,
            Self::Commands { id } => {
                remote
                    .show::<ListPluginCommands>(
                        &PluginFilter { id },
                        &["pluginId", "name", "description"],
                    )
                    .await?;
            }
            Self::Enable { id } => {
                remote
                    .show::<SetPluginEnabled>(&PluginSwitch { id, enabled: true }, &[])
                    .await?;
            }
            Self::Disable { id } => {
                remote
                    .show::<SetPluginEnabled>(&PluginSwitch { id, enabled: false }, &[])
                    .await?;
            }
            Self::Remove { id } => remote.show::<RemovePlugin>(&PluginRef { id }, &[]).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
