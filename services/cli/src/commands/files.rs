//! `daybook shell`, `diff` and `push`: the commands that work on a session's files.

use std::{io::IsTerminal, process::ExitCode};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Subcommand;
use daybook_api::{
    Push, Shell,
    action::{PushWorkspace, RunShell},
};
use daybook_domain::{SessionId, ShellOutput};

use super::diff::DiffArgs;
use crate::{args::millis, remote::Remote, terminal};

/// The exit status that `timeout` gives a command whose time ran out.
const TIMED_OUT: u8 = 124;
const EXACT_WAY: &str = "`daybook files get` gives a file's exact bytes";

#[derive(Subcommand)]
pub enum Files {
    /// Run a command in a session's workspace and sandbox
    Shell {
        session: SessionId,
        /// One string, for `sh -c`
        command: String,
        /// Such as 5m [default: 1m]
        #[arg(long, value_parser = millis, value_name = "TIME")]
        timeout: Option<u64>,
    },
    /// Show what a session has changed
    Diff(DiffArgs),
    /// Commit what a session has changed in its clone, and push it
    Push {
        session: SessionId,
        /// [default: daybook/SESSION]
        branch: Option<String>,
        /// [default: which files changed]
        #[arg(long, short)]
        message: Option<String>,
    },
}

impl Files {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::Shell {
                session,
                command,
                timeout,
            } => {
                let shell = Shell {
                    command,
                    timeout_ms: timeout,
                };
                return run_shell(remote, &session, &shell).await;
            }
            Self::Diff(diff) => diff.run(remote).await?,
            Self::Push {
                session,
                branch,
                message,
            } => {
                let push = Push { branch, message };
                remote.show_on::<PushWorkspace>(&session, &push).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn run_shell(remote: &Remote, session: &SessionId, shell: &Shell) -> Result<ExitCode> {
    let output = remote.client.call_on::<RunShell>(session, shell).await?;
    let code = output.exit_code.map_or(TIMED_OUT, |code| code as u8);
    if remote.json {
        terminal::line(daybook_domain::to_json(&output));
        return Ok(code.into());
    }
    match &output.stdout_base64 {
        Some(exact) if !std::io::stdout().is_terminal() => {
            terminal::out_bytes(&BASE64_STANDARD.decode(exact)?);
        }
        Some(_) | None => terminal::out_verbatim(&output.stdout),
    }
    eprint!("{}", terminal::plain(&output.stderr));
    let Some(why) = why_inexact(&output) else {
        return Ok(code.into());
    };
    terminal::error(&format!("the output {why}; {EXACT_WAY}"));
    Ok(code.max(1).into())
}

fn why_inexact(output: &ShellOutput) -> Option<&'static str> {
    if output.masked {
        Some("has *** in place of a secret")
    } else if output.truncated && output.stdout_base64.is_none() {
        Some("was cut at its size limit")
    } else {
        None
    }
}
