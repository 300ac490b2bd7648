//! `daybook shell`, `diff` and `push`: the commands that work on a session's files.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use daybook_api::{
    Push, Shell,
    action::{PushWorkspace, RunShell},
};
use daybook_domain::SessionId;

use super::diff::DiffArgs;
use crate::{args::millis, remote::Remote, terminal};

/// The exit status that `timeout` gives a command whose time ran out.
const TIMED_OUT: u8 = 124;
const TRUNCATED: &str = "This was cut at its size limit.";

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
    remote.print(&output, || {
        terminal::out_verbatim(&output.stdout);
        eprint!("{}", terminal::plain(&output.stderr));
        if output.truncated {
            terminal::note(TRUNCATED);
        }
    });
    match output.exit_code {
        Some(code) => Ok(ExitCode::from(code as u8)),
        None => Ok(ExitCode::from(TIMED_OUT)),
    }
}
