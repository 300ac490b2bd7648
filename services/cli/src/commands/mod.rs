//! The commands that call a server, a file for each group.

mod account;
pub mod admin;
pub mod doctor;
mod goal;
mod nats_config;
mod plugins;
mod prompts;
mod sessions;
mod workspaces;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;
use daybook_api::{Level, NoArg, action};
use daybook_domain::SessionId;

use crate::{
    remote::{PageArgs, Remote},
    terminal,
};

#[derive(Subcommand)]
pub enum RemoteCommand {
    #[command(flatten)]
    Prompts(prompts::Prompts),
    #[command(flatten)]
    Files(workspaces::Files),
    /// List, inspect, stop and remove sessions
    #[command(subcommand, alias = "session")]
    Sessions(sessions::Sessions),
    /// Keep a session working toward an objective
    #[command(subcommand)]
    Goal(goal::Goal),
    /// Register directories and git repositories
    #[command(subcommand, alias = "workspace")]
    Workspaces(workspaces::Workspaces),
    /// Install plugins, and run their commands
    #[command(subcommand, alias = "plugin")]
    Plugins(plugins::Plugins),
    #[command(flatten)]
    Account(account::Account),
    /// List the agents that runners offer
    Adapters,
    /// List the live runners
    Runners(PageArgs),
    /// Call any action, and print its data as JSON
    Api {
        /// Such as sessions:list
        action: String,
        /// Its argument, as JSON
        #[arg(default_value = "{}")]
        argument: String,
        #[arg(long, short)]
        session: Option<SessionId>,
    },
}

impl RemoteCommand {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::Prompts(command) => return command.run(remote).await,
            Self::Files(command) => return command.run(remote).await,
            Self::Plugins(command) => return command.run(remote).await,
            Self::Sessions(command) => command.run(remote).await?,
            Self::Goal(command) => command.run(remote).await?,
            Self::Workspaces(command) => command.run(remote).await?,
            Self::Account(command) => command.run(remote).await?,
            Self::Adapters => {
                remote.show::<action::ListAdapters>(&NoArg {}, &["adapter", "sandboxes", "sessionResume"]).await?
            }
            Self::Runners(page) => {
                let columns = &["id", "pool", "runs", "maxRuns", "draining", "version", "startedAt"];
                remote.show::<action::ListRunners>(&page.into(), columns).await?;
            }
            Self::Api { action, argument, session } => {
                let info = action::ALL
                    .iter()
                    .find(|info| info.name == action && (info.level == Level::Core) == session.is_none());
                let info = info.with_context(|| format!("there is no {action}, or it needs or takes no --session"))?;
                let data =
                    remote.client.call_raw(info, session.as_ref().map_or("", SessionId::as_str), argument).await?;
                terminal::out(&format!("{}\n", data.text()));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
