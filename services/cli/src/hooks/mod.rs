//! `daybook hook`: what an agent in a terminal calls at each step, and how it is told to.

mod settings;
mod spool;
mod tool;

use std::{io::Read, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::{Args, Subcommand, ValueEnum};
use daybook_api::{HookEvent, NoArg, action};
use daybook_domain::{CLAUDE, Fields, Hook, sha256, to_json};
pub use tool::Tool;

use self::spool::Spool;
use crate::{context::Server, private_file, remote::Connection, terminal};

pub const RUN_ID: &str = "DAYBOOK_RUN_ID";
/// Names the file with the server's URL and the hook token. Gemini withholds variables that look like secrets.
pub const SERVER_FILE: &str = "DAYBOOK_HOOK_FILE";
const PAYLOAD_BYTES: u64 = 256 * 1024 * 1024;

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
        let tool = || {
            Tool::from_str(self.tool.as_deref().unwrap_or(CLAUDE), true)
                .map_err(|_| anyhow!("--tool must be claude, codex or gemini"))
        };
        match self.command {
            // Whatever goes wrong, the agent must not notice.
            None => _ = forward(self.tool.clone(), connection).await,
            Some(Setup::Deliver) => {
                Spool::of(serde_json::from_reader(std::io::stdin())?)?
                    .deliver_patiently()
                    .await?;
            }
            Some(Setup::Install) => {
                let (tool, client) = (tool()?, connection.open()?.client);
                let token = client.call::<action::CreateHookToken>(&NoArg {}).await?;
                private_file::write(
                    &installed_server()?,
                    &to_json(&Server {
                        url: client.url().into(),
                        token,
                    }),
                )?;
                settings::edit(tool, true)?;
                terminal::note(&format!(
                    "Added the hooks to {}.",
                    tool.settings_file()?.display()
                ));
            }
            Some(Setup::Uninstall) => {
                let tool = tool()?;
                settings::edit(tool, false)?;
                terminal::note(&format!(
                    "{} has no hooks of Daybook's now.",
                    tool.settings_file()?.display()
                ));
            }
        }
        Ok(())
    }
}

/// Returns the file, for [`SERVER_FILE`].
pub fn save_server(server: &Server) -> Result<PathBuf> {
    let file = spool_folder(server)?.with_extension("json");
    private_file::write(&file, &to_json(server)).map(|()| file)
}

pub fn folder() -> Result<PathBuf> {
    Ok(dirs::data_dir()
        .context("there is no home directory")?
        .join("daybook-hooks"))
}

async fn forward(tool: Option<String>, connection: &Connection) -> Result<()> {
    let mut payload = Vec::new();
    std::io::stdin()
        .take(PAYLOAD_BYTES)
        .read_to_end(&mut payload)?;
    let payload = String::from_utf8_lossy(&payload);
    let mut data: Fields =
        serde_json::from_str(&daybook_acp::mend(payload.trim_start_matches('\u{feff}')))?;
    Hook::cut(&mut data);
    let hook_type = data.get("hook_event_name").unwrap_or_default();
    let event = HookEvent {
        hook_type,
        data,
        run_id: std::env::var(RUN_ID).ok(),
        tool,
    };

    let server = match std::fs::read(
        std::env::var_os(SERVER_FILE).map_or_else(installed_server, |file| Ok(file.into()))?,
    ) {
        Ok(saved) => serde_json::from_slice(&saved)?,
        Err(_) => connection.server()?,
    };
    Spool::of(server)?.send(&event).await
}

fn installed_server() -> Result<PathBuf> {
    Ok(folder()?.join("installed.json"))
}

fn spool_folder(server: &Server) -> Result<PathBuf> {
    Ok(folder()?.join(&sha256(to_json(server))[..16]))
}
