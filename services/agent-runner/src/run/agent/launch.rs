//! All that an agent is started with: its command line, its environment and the files in its HOME.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use daybook_bus::{Secrets, random_secret};
use daybook_config::Adapter;
use daybook_domain::{GOAL_SERVER, Json, to_json};
use daybook_sandbox::{Jail, helper_command, inherited, own_program, program_paths};
use daybook_workspace::{ConfinedDir, DECLARATION_FILE, HOME};
use serde_json::json;

use crate::{adapters::Installed, run::keys};

pub struct AgentLaunch {
    /// The workspace's jail, and also the agent's variables and its program's files.
    pub jail: Jail,
    /// The program first.
    pub args: Vec<String>,
    /// By their paths under HOME.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl AgentLaunch {
    /// It has no keys yet.
    pub fn new(
        workspace_jail: &Jail,
        installed: &Installed,
        user_home: Option<&Path>,
    ) -> Result<Self> {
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
        let files = settings_files(adapter, user_home)?;
        Ok(Self { jail, args, files })
    }

    pub fn write_files(&self, dir: &ConfinedDir) -> Result<()> {
        for (file, content) in &self.files {
            dir.write(&Path::new(HOME).join(file), content)
                .with_context(|| format!("cannot write ~/{file}"))?;
        }
        Ok(())
    }
}

/// Later ones win: the user's own, the preset's, and the operator's.
fn settings_files(
    adapter: &Adapter,
    user_home: Option<&Path>,
) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    if let Some(user_home) = user_home {
        for file in &adapter.user_files {
            if let Ok(content) = std::fs::read(user_home.join(file)) {
                files.insert(file.clone(), content);
            }
        }
    }
    for (file, content) in &adapter.write {
        files.insert(file.clone(), content.clone().into_bytes());
    }
    for (file, source) in &adapter.files {
        let content = std::fs::read(source)
            .with_context(|| format!("cannot read the adapter's file for ~/{file}"))?;
        files.insert(file.clone(), content);
    }
    Ok(files)
}

/// The session's own servers, and then the goal tool. `root` is the workspace's.
pub fn mcp_servers(configured: &[Json], secrets: &Secrets, root: &Path) -> Result<Vec<Json>> {
    let escaped = |secret: &str| {
        let quoted = to_json(secret);
        quoted[1..quoted.len() - 1].to_owned()
    };
    let filled = keys::fill_in_secrets(&to_json(configured), secrets, escaped);
    let mut servers: Vec<Json> = serde_json::from_str(&filled.context("an MCP server")?)?;
    servers.push(goal_server(root));
    Ok(servers)
}

fn goal_server(root: &Path) -> Json {
    let mut command = helper_command("goal-tool");
    command.push(root.join(DECLARATION_FILE).to_string_lossy().into_owned());
    Json::of(&json!({"name": GOAL_SERVER, "command": command[0], "args": command[1..], "env": []}))
}
