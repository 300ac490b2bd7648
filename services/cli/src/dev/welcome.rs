//! What a dev stack shows once it is ready: the demo's turn if it was asked for, and what to try.

use std::fs;

use anyhow::Result;
use daybook_api::{NewSession, action::CreateSession};
use daybook_domain::{AdapterId, Json, Permissions, Runner, SandboxKind, Seq, name_of};

use super::data_dir::DataDir;
use crate::{follow, remote::Remote, terminal};

const DEMO: &str = "demo";

pub async fn run_demo_turn(remote: &Remote) -> Result<()> {
    let new = NewSession {
        adapter: Some(AdapterId::known(DEMO)),
        permissions: Some(Permissions::AllowAll),
        prompt: Some(Json::of(&"Show me what you do")),
        ..NewSession::default()
    };
    let created = remote.client.call::<CreateSession>(&new).await?;
    let turn = created.turn_id.unwrap_or_default();
    follow::turn(remote, &created.session.id, turn, Seq(0)).await?;
    Ok(())
}

pub async fn print(remote: &Remote, dir: &DataDir, runner: &Runner) {
    let url = remote.client.url();
    let console = remote.console_link().await.unwrap_or_default();
    let names: Vec<_> = runner
        .adapters
        .iter()
        .map(|info| info.adapter.as_str())
        .collect();
    let agents = names.join(", ");
    let agent = names.iter().find(|name| **name != DEMO).unwrap_or(&DEMO);
    let sandbox = describe_sandbox(runner);
    let data = dir.path.display();
    let daybook = dir.command_prefix() + &own_command();
    terminal::out(&format!(
        r#"
Daybook is ready at {url}
  Console:  {console}
  Agents:   {agents}
  Sandbox:  {sandbox}
  Data:     {data} (the token and the NATS URL are in runtime.json)

In another terminal, in a project's folder, try:
  {daybook} run -a {agent} "explain this project"
  {daybook} sessions list
  {daybook} doctor

Ctrl-C stops it all.
"#
    ));
}

/// What starts this very program from any folder.
fn own_command() -> String {
    let own = std::env::current_exe().and_then(fs::canonicalize).ok();
    let on_path = which::which("daybook").ok();
    match own {
        Some(own) if on_path.and_then(|path| path.canonicalize().ok()).as_ref() != Some(&own) => {
            format!("'{}'", own.display())
        }
        Some(_) | None => "daybook".into(),
    }
}

fn describe_sandbox(runner: &Runner) -> String {
    let first_adapter = runner.adapters.first();
    match first_adapter.and_then(|adapter| adapter.sandboxes.first()) {
        Some(SandboxKind::None) | None => "none, so agents can reach all of your files".into(),
        Some(kind) => name_of(kind),
    }
}
