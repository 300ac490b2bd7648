//! `daybook roles`: defines the presets that tasks run with.

use anyhow::Result;
use clap::{Args, Subcommand};
use daybook_api::action::{DeleteRole, GetRole, ListRoles, PutRole};
use daybook_domain::{AdapterId, Permissions, Role, RoleName, WorkspaceId};

use super::pull_requests::Handling;
use crate::{
    args::{PageArgs, wire_name},
    network_options::NetworkOptions,
    remote::Remote,
    rule_options::RuleOptions,
};

#[derive(Subcommand)]
pub enum Roles {
    /// Create a role, or replace it
    Put(Box<Put>),
    /// List roles
    List(PageArgs),
    /// Show a role
    Show { name: RoleName },
    /// Delete a role; its open tasks go on
    Delete { name: RoleName },
}

#[derive(Args)]
#[command(mut_group("handling", |group| group.requires("pull_request")))]
pub struct Put {
    name: RoleName,
    #[arg(long, short)]
    adapter: Option<AdapterId>,
    /// [default: an empty private folder for each attempt]
    #[arg(long, value_name = "ID")]
    workspace: Option<WorkspaceId>,
    #[arg(long, short)]
    model: Option<String>,
    /// Given to the agent after each task's text
    #[arg(long)]
    instructions: Option<String>,
    /// ask, reject, allow-reads, allow-edits or allow-all
    #[arg(long, short, default_value = "reject", value_parser = wire_name::<Permissions>)]
    permissions: Permissions,
    #[command(flatten)]
    network: NetworkOptions,
    #[command(flatten)]
    rules: RuleOptions,
    /// The most that each attempt at a task may spend
    #[arg(long, value_name = "USD")]
    max_usd: Option<f64>,
    /// Open a pull request for each task that is done and has changed something
    #[arg(long)]
    pull_request: bool,
    #[command(flatten)]
    handling: Handling,
    /// How many of its tasks run at once
    #[arg(long, default_value_t = 1)]
    max_sessions: u32,
    /// How many attempts a task gets when its runs are lost
    #[arg(long, default_value_t = 1)]
    max_attempts: u32,
}

impl Roles {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Put(put) => remote.show::<PutRole>(&put.into_role()).await,
            Self::List(page) => {
                let columns = [
                    "name",
                    "adapter",
                    "workspaceId",
                    "permissions",
                    "maxSessions",
                    "maxAttempts",
                ];
                remote.list::<ListRoles>(&page.into(), &columns).await
            }
            Self::Show { name } => remote.show::<GetRole>(&name).await,
            Self::Delete { name } => remote.show::<DeleteRole>(&name).await,
        }
    }
}

impl Put {
    fn into_role(self) -> Role {
        Role {
            name: self.name,
            adapter: self.adapter,
            workspace_id: self.workspace,
            model: self.model,
            instructions: self.instructions,
            permissions: self.permissions,
            network: self.network.into_network(),
            rules: self.rules.into_rules().unwrap_or_default(),
            max_usd: self.max_usd,
            pull_request: self.pull_request.then(|| self.handling.into()),
            max_sessions: self.max_sessions,
            max_attempts: self.max_attempts,
        }
    }
}
