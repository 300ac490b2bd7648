//! All that an agent is started with: its command line, its environment and the files in its HOME.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use daybook_bus::{Secrets, random_secret};
use daybook_config::{Adapter, AskAbout};
use daybook_domain::{GOAL_SERVER, Json, to_json};
use daybook_sandbox::{Jail, helper_command, inherited, own_program, program_paths};
use daybook_workspace::{ConfinedDir, DECLARATION_FILE, HOME};
use serde_json::json;

use crate::{
    adapters::Installed,
    run::keys,
    user::{UserSetup, merge_files},
};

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
    pub fn new(workspace_jail: &Jail, installed: &Installed, user: &UserSetup) -> Result<Self> {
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
        jail.env.clone_from(&user.env);
        jail.env.extend(workspace_jail.env.clone());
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
        jail.read.extend_from_slice(&user.paths);
        let files = settings_files(adapter, user)?;
        Ok(Self { jail, args, files })
    }

    /// Has the agent ask about one more tool. What the adapter itself sets wins.
    pub fn ask_about(&mut self, settings: &AskAbout) -> Result<()> {
        for (file, content) in &settings.write {
            let content = match self.files.get(file) {
                Some(_) if content.is_empty() => continue,
                Some(own) => merge_files(file, content.as_bytes(), own)
                    .with_context(|| format!("the adapter's `ask_about` for ~/{file}"))?,
                None => content.clone().into_bytes(),
            };
            self.files.insert(file.clone(), content);
        }
        for (name, value) in &settings.env {
            let value = match self.jail.env.get(name) {
                Some(own) => merge_files("env.json", value.as_bytes(), own.as_bytes())
                    .with_context(|| format!("the adapter's `ask_about` for {name}"))?,
                None => value.clone().into_bytes(),
            };
            self.jail
                .env
                .insert(name.clone(), String::from_utf8(value)?);
        }
        Ok(())
    }

    pub fn write_files(&self, dir: &ConfinedDir, user: &UserSetup) -> Result<()> {
        let is_linked = |path: &str| {
            let holds_file = |file: &String| Path::new(file).starts_with(path);
            user.links.contains_key(path) && !self.files.keys().any(holds_file)
        };
        let is_below_link = |path: &str| {
            let mut folders = Path::new(path).ancestors().skip(1);
            folders.any(|folder| is_linked(&folder.to_string_lossy()))
        };
        for (path, target) in &user.links {
            if is_linked(path) && !is_below_link(path) {
                dir.link(&Path::new(HOME).join(path), target)
                    .with_context(|| format!("cannot link ~/{path}"))?;
            }
        }
        let instructions = user
            .instructions
            .iter()
            .filter(|(file, _)| !is_below_link(file));
        for (file, content) in instructions.chain(&self.files) {
            dir.write(&Path::new(HOME).join(file), content)
                .with_context(|| format!("cannot write ~/{file}"))?;
        }
        Ok(())
    }
}

/// Later ones win: the user's own, the preset's, and the operator's.
fn settings_files(adapter: &Adapter, user: &UserSetup) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = user.settings.clone();
    for (file, content) in &adapter.write {
        let content = match files.get(file) {
            Some(users) => merge_files(file, users, content.as_bytes())
                .with_context(|| format!("the adapter's `write` for ~/{file}"))?,
            None => content.clone().into_bytes(),
        };
        files.insert(file.clone(), content);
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
