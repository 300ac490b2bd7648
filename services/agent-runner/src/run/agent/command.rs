//! Makes an agent's command line, environment and MCP servers, with their placeholders and secrets
//! filled in.

use std::path::Path;

use anyhow::{Context, Result};
use daybook_bus::{Secrets, random_secret};
use daybook_domain::{GOAL_SERVER, Json, secrets_named_in, to_json};
use daybook_sandbox::{Jail, helper_command, inherited, own_program, program_paths};
use daybook_workspace::DECLARATION_FILE;
use serde_json::json;

use crate::{adapters::Installed, run::keys};

pub struct AgentCommand {
    /// The workspace's jail, and also the agent's keys and its program's files.
    pub jail: Jail,
    /// The program first.
    pub args: Vec<String>,
}

impl AgentCommand {
    pub fn new(workspace_jail: &Jail, installed: &Installed, secrets: &Secrets) -> Self {
        let Installed { adapter, program } = installed;
        let home = &workspace_jail.env["HOME"];
        let cwd = workspace_jail.cwd.to_string_lossy();
        let random = random_secret();
        let fill_in = |text: &str| {
            text.replace("{home}", home)
                .replace("{daybook}", &own_program().to_string_lossy())
                .replace("{random}", &random)
                .replace("{cwd_json}", &to_json(&cwd))
                .replace("{cwd}", &cwd)
        };

        // Later ones win.
        let mut jail = workspace_jail.clone();
        jail.env.extend(inherited(&adapter.plain_env));
        for (name, value) in &adapter.env {
            jail.env.insert(name.clone(), fill_in(value));
        }
        jail.env.extend(keys::runner_keys(adapter));
        for name in &adapter.pass_env {
            if let Some(secret) = secrets.get(name) {
                jail.env.insert(name.clone(), secret.clone());
            }
        }

        let mut args = vec![program.to_string_lossy().into_owned()];
        for arg in &adapter.command[1..] {
            // It may be a script, for the program to run.
            let path = Path::new(arg);
            if path.is_absolute() && path.is_file() {
                jail.read.extend(program_paths(path));
            }
            args.push(fill_in(arg));
        }
        jail.read.extend(program_paths(program));
        Self { jail, args }
    }
}

/// The session's own servers, and then the goal tool. `root` is the workspace's.
pub fn mcp_servers(configured: &[Json], secrets: &Secrets, root: &Path) -> Result<Vec<Json>> {
    let template = to_json(configured);
    let mut filled = template.clone();
    for name in secrets_named_in(&template) {
        let secret = secrets.get(name).with_context(|| {
            format!("an MCP server needs the secret {name}, which does not exist")
        })?;
        let quoted = to_json(secret);
        let escaped = &quoted[1..quoted.len() - 1];
        filled = filled.replace(&format!("{{secret:{name}}}"), escaped);
    }
    let mut servers: Vec<Json> = serde_json::from_str(&filled)?;
    servers.push(goal_server(root));
    Ok(servers)
}

fn goal_server(root: &Path) -> Json {
    let mut command = helper_command("goal-tool");
    command.push(root.join(DECLARATION_FILE).to_string_lossy().into_owned());
    Json::of(&json!({"name": GOAL_SERVER, "command": command[0], "args": command[1..], "env": []}))
}
