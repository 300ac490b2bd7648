//! `daybook hook`: what an agent in a terminal calls at each step, and how it is told to.

pub mod files;
mod settings;
mod spool;
mod tool;

use std::{io::Read, path::PathBuf};

use anyhow::{Result, anyhow};
use clap::{Args, Subcommand, ValueEnum};
use daybook_api::{HookEvent, NoArg, action::CreateHookToken};
use daybook_domain::{CLAUDE, Fields, Hook, to_json};
use daybook_mask::{mask_hook, secrets_in_environment};

use self::spool::Spool;
pub use self::tool::Tool;
use crate::{contexts::Server, private_file, remote::Connection, terminal};

pub const RUN_ID: &str = "DAYBOOK_RUN_ID";
/// Names the file with the server's URL and the hook token. The token has no variable of its own,
/// because Gemini withholds those that look like secrets.
pub const SERVER_FILE: &str = "DAYBOOK_HOOK_FILE";
const MAX_PAYLOAD_BYTES: u64 = 256 * 1024 * 1024;

#[derive(Args)]
pub struct HookCommand {
    /// claude, codex or gemini; any other name is forwarded as it is
    #[arg(long, global = true)]
    tool: Option<String>,
    #[command(subcommand)]
    command: Option<Setup>,
}

#[derive(Subcommand)]
enum Setup {
    /// Add the hooks to the tool's own settings, to record its sessions outside panes too
    Install,
    /// Take them out again
    Uninstall,
    /// Deliver what was spooled for the server on stdin, once it is back
    #[command(hide = true)]
    Deliver,
}

impl HookCommand {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        match self.command {
            None => {
                // Whatever goes wrong, the agent must not notice.
                forward(self.tool, connection).await.ok();
                Ok(())
            }
            Some(Setup::Install) => install(self.known_tool()?, connection).await,
            Some(Setup::Uninstall) => uninstall(self.known_tool()?),
            Some(Setup::Deliver) => {
                let server = serde_json::from_reader(std::io::stdin())?;
                Spool::of(server)?.deliver_with_retries().await
            }
        }
    }

    fn known_tool(&self) -> Result<Tool> {
        let name = self.tool.as_deref().unwrap_or(CLAUDE);
        let ignore_case = true;
        Tool::from_str(name, ignore_case)
            .map_err(|_| anyhow!("--tool must be claude, codex or gemini"))
    }
}

async fn install(tool: Tool, connection: &Connection) -> Result<()> {
    let client = connection.open()?.client;
    let server = Server {
        url: client.url().into(),
        token: client.call::<CreateHookToken>(&NoArg {}).await?,
    };
    private_file::write(&files::installed_server()?, &to_json(&server))?;
    settings::edit(tool, settings::Edit::Install)?;
    let file = tool.settings_file()?;
    terminal::note(&format!("Added the hooks to {}.", file.display()));
    Ok(())
}

fn uninstall(tool: Tool) -> Result<()> {
    settings::edit(tool, settings::Edit::Uninstall)?;
    let file = tool.settings_file()?;
    terminal::note(&format!(
        "{} has no hooks of Daybook's now.",
        file.display()
    ));
    Ok(())
}

async fn forward(tool: Option<String>, connection: &Connection) -> Result<()> {
    let data = read_payload()?;
    let event = HookEvent {
        hook_type: data.get("hook_event_name").unwrap_or_default(),
        data,
        run_id: std::env::var(RUN_ID).ok(),
        tool,
    };
    Spool::of(server_for_hooks(connection)?)?.send(&event).await
}

fn read_payload() -> Result<Fields> {
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(MAX_PAYLOAD_BYTES)
        .read_to_end(&mut bytes)?;
    let mut data = serde_json::from_str(&daybook_acp::repair_bytes(bytes))?;
    mask_hook(&mut data, secrets_in_environment(environment()));
    Hook::cut_for_posting(&mut data);
    Ok(data)
}

/// The variables that are Unicode. `std::env::vars` panics on any other.
fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// The pane's server, or else the one that `hook install` saved, or else the usual one.
fn server_for_hooks(connection: &Connection) -> Result<Server> {
    let file = match std::env::var_os(SERVER_FILE) {
        Some(file) => PathBuf::from(file),
        None => files::installed_server()?,
    };
    match std::fs::read(file) {
        Ok(saved) => Ok(serde_json::from_slice(&saved)?),
        Err(_) => connection.server(),
    }
}
