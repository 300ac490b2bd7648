//! `daybook workspaces`, and what works on a session's files: `shell`, `diff` and `push`.

use std::{path::Path, process::ExitCode};

use anyhow::Result;
use clap::Subcommand;
use daybook_api::{
    NewWorkspace, NoArg, Push, Shell, WorkspaceArg, WorkspaceChange,
    action::{
        CreateOrTouchWorkspace, DeleteWorkspace, DiffWorkspace, GetWorkspace, ListWorkspaces,
        PushWorkspace, RunShell, UpdateWorkspace,
    },
};
use daybook_domain::{GitSource, Label, PoolId, SecretName, SessionId, WorkspaceId};

use super::sessions::absolute;
use crate::{
    remote::{PageArgs, Remote, millis},
    terminal,
};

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
    Diff { session: SessionId },
    /// Commit what a session has changed in its clone, and push it
    Push {
        session: SessionId,
        branch: String,
        /// [default: the session's title]
        #[arg(long, short)]
        message: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum Workspaces {
    /// Register a directory or a git URL
    Add {
        #[arg(value_name = "DIR_OR_URL")]
        place: String,
        #[arg(long)]
        name: Option<Label>,
        /// The branch, tag or commit that sessions start from
        #[arg(long = "ref")]
        git_ref: Option<String>,
        /// The secret that gives access to the repository
        #[arg(long, value_name = "SECRET")]
        credential: Option<SecretName>,
        /// A shell command to run in each new clone
        #[arg(long)]
        setup: Option<String>,
        #[arg(long)]
        pool: Option<PoolId>,
    },
    /// List workspaces
    List(PageArgs),
    /// Show a workspace
    Show { id: WorkspaceId },
    /// Rename a workspace
    Rename { id: WorkspaceId, name: Label },
    /// Forget a workspace; its files and sessions stay
    Delete { id: WorkspaceId },
}

impl Files {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::Shell {
                session,
                command,
                timeout,
            } => {
                let output = remote
                    .client
                    .call_on::<RunShell>(
                        &session,
                        &Shell {
                            command,
                            timeout_ms: timeout,
                        },
                    )
                    .await?;
                remote.print_as(&output, || {
                    terminal::out_verbatim(&output.stdout);
                    eprint!("{}", terminal::plain(&output.stderr));
                    say_if_cut(output.truncated);
                });
                return Ok(ExitCode::from(
                    output.exit_code.map_or(124, |code| code as u8),
                ));
            }
            Self::Diff { session } => {
                let diff = remote
                    .client
                    .call_on::<DiffWorkspace>(&session, &NoArg {})
                    .await?;
                remote.print_as(&diff, || {
                    terminal::out_verbatim(&diff.patch);
                    say_if_cut(diff.truncated);
                });
            }
            Self::Push {
                session,
                branch,
                message,
            } => {
                remote
                    .show_on::<PushWorkspace>(&session, &Push { branch, message }, &[])
                    .await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Workspaces {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Add {
                place,
                name,
                git_ref,
                credential,
                setup,
                pool,
            } => {
                let (root, git) = if place.contains(':') && !Path::new(&place).exists() {
                    (
                        None,
                        Some(GitSource {
                            url: place,
                            git_ref,
                            credential,
                        }),
                    )
                } else {
                    anyhow::ensure!(
                        git_ref.is_none() && credential.is_none(),
                        "--ref and --credential need a git URL"
                    );
                    (Some(absolute(Path::new(&place))?), None)
                };
                remote
                    .show::<CreateOrTouchWorkspace>(
                        &WorkspaceArg::Full(NewWorkspace {
                            root,
                            git,
                            setup,
                            name,
                            pool,
                        }),
                        &[],
                    )
                    .await
            }
            Self::List(page) => {
                remote
                    .show::<ListWorkspaces>(
                        &page.into(),
                        &["lane", "id", "name", "root", "git/url", "usedAt"],
                    )
                    .await
            }
            Self::Show { id } => remote.show::<GetWorkspace>(&id, &[]).await,
            Self::Rename { id, name } => {
                remote
                    .show::<UpdateWorkspace>(&(id, WorkspaceChange { name }), &[])
                    .await
            }
            Self::Delete { id } => remote.show::<DeleteWorkspace>(&id, &[]).await,
        }
    }
}

fn say_if_cut(truncated: bool) {
    if truncated {
        terminal::note("This was cut at its size limit.");
    }
}
