//! `daybook rules check`: says what the rules would do with a tool call.

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use daybook_api::{
    RuleCheck,
    action::{CheckRules, CheckSessionRules},
};
use daybook_domain::{Permissions, RoleName, SessionId, WorkspaceId, name_of};

use crate::{args::wire_name, remote::Remote, rule_options::RuleOptions, terminal};

#[derive(Subcommand)]
pub enum Rules {
    /// Say whether a command would be allowed, asked about or denied, and by which rule
    Check(Check),
}

#[derive(Args)]
#[command(group = ArgGroup::new("call").required(true))]
pub struct Check {
    /// A command line, in quotes
    #[arg(group = "call")]
    command: Option<String>,
    /// Reading this file, in place of a command
    #[arg(long, group = "call", value_name = "PATH")]
    read: Option<String>,
    /// Changing this file
    #[arg(long, group = "call", value_name = "PATH")]
    edit: Option<String>,
    /// Fetching this page
    #[arg(long, group = "call", value_name = "URL")]
    fetch: Option<String>,
    /// Calling this MCP tool
    #[arg(long, group = "call", value_name = "mcp__SERVER__TOOL")]
    tool: Option<String>,
    /// In this session [default: in a new one]
    #[arg(long, short, conflicts_with_all = ["workspace", "role"])]
    session: Option<SessionId>,
    /// In a new session of this workspace
    #[arg(long, value_name = "ID")]
    workspace: Option<WorkspaceId>,
    /// In a task of this role
    #[arg(long)]
    role: Option<RoleName>,
    /// As if the session had these: ask, reject, allow-reads, allow-edits or allow-all
    #[arg(long, short, value_parser = wire_name::<Permissions>)]
    permissions: Option<Permissions>,
    #[command(flatten)]
    rules: RuleOptions,
}

impl Rules {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let Self::Check(given) = self;
        let check = RuleCheck {
            command: given.command,
            read: given.read,
            edit: given.edit,
            url: given.fetch,
            tool: given.tool,
            workspace_id: given.workspace,
            role: given.role,
            permissions: given.permissions,
            rules: given.rules.into_rules(),
        };
        let client = &remote.client;
        let ruling = match &given.session {
            Some(session) => client.call_on::<CheckSessionRules>(session, &check).await?,
            None => client.call::<CheckRules>(&check).await?,
        };
        remote.print(&ruling, || {
            terminal::line(format!("{}: {}", name_of(&ruling.verdict), ruling.why));
        });
        Ok(())
    }
}
