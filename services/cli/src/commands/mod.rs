//! The commands that call a server, a file for each group.

mod account;
pub mod admin;
pub mod doctor;
mod goal;
mod nats_config;
mod panes;
mod plugins;
mod prompts;
mod sessions;
mod tasks;
mod workspaces;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;
use daybook_api::{Level, NoArg, action};
use daybook_domain::SessionId;

pub use self::sessions::{SessionOptions, absolute};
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
    /// Hand work to a role
    #[command(subcommand, alias = "tasks")]
    Task(tasks::Tasks),
    /// Define the presets that tasks run with
    #[command(subcommand, alias = "role")]
    Roles(tasks::Roles),
    /// Run an agent in your own terminal, and record it
    #[command(subcommand, alias = "panes")]
    Pane(panes::Panes),
    /// Be an ACP agent on stdio, for an editor; the options are those of its new sessions
    Acp(Box<SessionOptions>),
    /// Open the web console, signed in
    Console {
        /// Print the link, which works once, instead of opening it
        #[arg(long)]
        print: bool,
    },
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
            Self::Task(command) => return command.run(remote).await,
            Self::Roles(command) => command.run(remote).await?,
            Self::Pane(command) => command.run(remote).await?,
            Self::Acp(options) => crate::editor::serve(remote, *options).await?,
            Self::Console { print } => {
                let link = console_link(&remote.client).await?;
                if print || remote.json || open::that(&link).is_err() {
                    remote.print_as(&link, || terminal::out(&format!("{link}\n")));
                }
            }
            Self::Sessions(command) => command.run(remote).await?,
            Self::Goal(command) => command.run(remote).await?,
            Self::Workspaces(command) => command.run(remote).await?,
            Self::Account(command) => command.run(remote).await?,
            Self::Adapters => {
                remote
                    .show::<action::ListAdapters>(
                        &NoArg {},
                        &["adapter", "sandboxes", "sessionResume"],
                    )
                    .await?;
            }
            Self::Runners(page) => {
                let columns = &[
                    "id",
                    "pool",
                    "runs",
                    "maxRuns",
                    "draining",
                    "version",
                    "startedAt",
                ];
                remote
                    .show::<action::ListRunners>(&page.into(), columns)
                    .await?;
            }
            Self::Api {
                action,
                argument,
                session,
            } => {
                let info = action::ALL.iter().find(|info| {
                    info.name == action && (info.level == Level::Core) == session.is_none()
                });
                let info = info.with_context(|| {
                    format!("there is no {action}, or it needs or takes no --session")
                })?;
                let data = remote
                    .client
                    .call_raw(
                        info,
                        session.as_ref().map_or("", SessionId::as_str),
                        argument,
                    )
                    .await?;
                terminal::out(&format!("{}\n", data.text()));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub async fn console_link(client: &daybook_client::Client) -> Result<String> {
    Ok(format!(
        "{}{}",
        client.url(),
        client.call::<action::CreateConsoleLink>(&NoArg {}).await?
    ))
}
