//! The commands that people type, a file for each group. This one lists those that call a server.

pub mod admin;
mod audit;
mod branches;
pub mod context;
mod diff;
pub mod doctor;
mod events;
mod files;
mod goal;
mod interactions;
pub mod login;
mod nats_config;
mod objects;
mod options;
mod panes;
mod people;
mod plugins;
mod prompts;
mod pull_requests;
mod roles;
mod rules;
mod schedules;
mod search;
mod secrets;
mod sessions;
mod tasks;
mod tenants;
mod tokens;
mod transfers;
mod usage;
mod webhooks;
mod workspaces;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use daybook_api::{Level, NoArg, action};
use daybook_domain::SessionId;

use crate::{args::PageArgs, editor, remote::Remote, session_options::SessionOptions, terminal};

#[derive(Subcommand)]
pub enum RemoteCommand {
    #[command(flatten)]
    Prompts(prompts::Prompts),
    #[command(flatten)]
    Interactions(interactions::Interactions),
    #[command(flatten)]
    Options(options::Options),
    #[command(flatten)]
    Files(files::Files),
    #[command(flatten)]
    Branches(branches::Branches),
    /// List, inspect, stop and remove sessions
    #[command(subcommand, alias = "session")]
    Sessions(sessions::Sessions),
    /// Find sessions by words in their titles, prompts, answers, commands and paths
    Search(search::Search),
    /// List, read and write a session's files
    #[command(subcommand, name = "files", alias = "file")]
    Transfers(transfers::Transfers),
    /// Open a session's pull request, and show how it stands
    #[command(subcommand, alias = "pull-request")]
    Pr(pull_requests::PullRequests),
    /// Keep a session working toward an objective
    #[command(subcommand)]
    Goal(goal::Goal),
    /// Hand work to a role
    #[command(subcommand, alias = "tasks")]
    Task(tasks::Tasks),
    /// Define the presets that tasks run with
    #[command(subcommand, alias = "role")]
    Roles(roles::Roles),
    /// Give a role a task at set times
    #[command(subcommand, alias = "schedule")]
    Schedules(schedules::Schedules),
    /// Have events posted to a URL, or to a chat
    #[command(subcommand, alias = "webhook")]
    Webhooks(webhooks::Webhooks),
    /// Try the rules that answer approvals
    #[command(subcommand, alias = "rule")]
    Rules(rules::Rules),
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
    /// Store keys for agents and git
    #[command(subcommand, alias = "secret")]
    Secrets(secrets::Secrets),
    /// Create and revoke API tokens
    #[command(subcommand, alias = "token")]
    Tokens(tokens::Tokens),
    /// List people, cap their spending, and disable them
    #[command(subcommand, alias = "person")]
    People(people::People),
    /// Show who changed what, and who was refused
    Audit(audit::Audit),
    /// Set up teams and their limits
    #[command(subcommand, alias = "tenant")]
    Tenants(tenants::Tenants),
    /// Sum tokens and cost
    Usage(usage::Usage),
    /// List the agents that runners offer
    Adapters,
    /// List the live runners
    Runners(PageArgs),
    /// Call any action, and print its data as JSON
    Api(Api),
}

#[derive(Args)]
pub struct Api {
    /// Such as sessions:list
    action: String,
    /// Its argument, as JSON
    #[arg(default_value = "{}")]
    argument: String,
    #[arg(long, short)]
    session: Option<SessionId>,
}

impl RemoteCommand {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            // These choose their own exit status.
            Self::Prompts(command) => return command.run(remote).await,
            Self::Files(command) => return command.run(remote).await,
            Self::Branches(command) => return command.run(remote).await,
            Self::Plugins(command) => return command.run(remote).await,
            Self::Task(command) => return command.run(remote).await,

            Self::Interactions(command) => command.run(remote).await?,
            Self::Options(command) => command.run(remote).await?,
            Self::Sessions(command) => command.run(remote).await?,
            Self::Search(command) => command.run(remote).await?,
            Self::Transfers(command) => command.run(remote).await?,
            Self::Goal(command) => command.run(remote).await?,
            Self::Roles(command) => command.run(remote).await?,
            Self::Pr(command) => command.run(remote).await?,
            Self::Schedules(command) => command.run(remote).await?,
            Self::Webhooks(command) => command.run(remote).await?,
            Self::Rules(command) => command.run(remote).await?,
            Self::Pane(command) => command.run(remote).await?,
            Self::Workspaces(command) => command.run(remote).await?,
            Self::Secrets(command) => command.run(remote).await?,
            Self::Tokens(command) => command.run(remote).await?,
            Self::People(command) => command.run(remote).await?,
            Self::Audit(command) => command.run(remote).await?,
            Self::Tenants(command) => command.run(remote).await?,
            Self::Usage(command) => command.run(remote).await?,
            Self::Api(command) => command.run(remote).await?,
            Self::Acp(options) => editor::serve(remote, *options).await?,
            Self::Console { print } => open_console(remote, print).await?,
            Self::Adapters => list_adapters(remote).await?,
            Self::Runners(page) => list_runners(remote, page).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Api {
    async fn run(self, remote: &Remote) -> Result<()> {
        let name = self.action;
        let wants_core_action = self.session.is_none();
        let info = action::ALL
            .iter()
            .find(|info| info.name == name && (info.level == Level::Core) == wants_core_action)
            .with_context(|| format!("there is no {name}, or it needs or takes no --session"))?;
        let session = self.session.as_ref().map_or("", SessionId::as_str);
        let data = remote.client.call_raw(info, session, self.argument).await?;
        terminal::line(data.text());
        Ok(())
    }
}

/// Prints the link if that was asked for, or if no browser opens.
async fn open_console(remote: &Remote, print: bool) -> Result<()> {
    let link = remote.console_link().await?;
    if print || remote.json || open::that(&link).is_err() {
        remote.print(&link, || terminal::line(&link));
    }
    Ok(())
}

async fn list_adapters(remote: &Remote) -> Result<()> {
    let columns = ["adapter", "sandboxes", "sessionResume"];
    remote
        .list::<action::ListAdapters>(&NoArg {}, &columns)
        .await
}

async fn list_runners(remote: &Remote, page: PageArgs) -> Result<()> {
    let columns = [
        "id",
        "pool",
        "runs",
        "maxRuns",
        "draining",
        "version",
        "startedAt",
    ];
    remote
        .list::<action::ListRunners>(&page.into(), &columns)
        .await
}
