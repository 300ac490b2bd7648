//! `daybook pane`: an agent in a tmux session of the user's own, recorded through its hooks.

use std::{io::IsTerminal, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use daybook_api::{
    NewPane, RegisteredPane, WorkspaceArg, WorkspaceView,
    action::{CreateOrTouchWorkspace, GetPane, GetWorkspace, ListPanes, RegisterPane, RemovePane},
};
use daybook_domain::{AdapterId, CLAUDE, Pane, RunId, SessionId, WorkspaceId};

use super::sessions::absolute;
use crate::{
    context::Server,
    hooks::{self, Tool},
    remote::{PageArgs, Remote},
    terminal,
};

#[derive(Subcommand)]
pub enum Panes {
    /// Start an agent in tmux and attach to it; if the pane exists, only attach
    Start {
        /// A first prompt
        prompt: Vec<String>,
        #[arg(long, default_value = CLAUDE)]
        tool: Tool,
        /// Go on with one of the tool's sessions
        #[arg(long, value_name = "ID")]
        resume: Option<SessionId>,
        /// Do not attach
        #[arg(long, short)]
        detach: bool,
        #[command(flatten)]
        place: Place,
    },
    /// List panes
    List(PageArgs),
    /// End a pane; its sessions stay
    Stop {
        /// [default: the one of this directory and slot]
        name: Option<RunId>,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(Args)]
pub struct Place {
    /// For more than one pane in a lane
    #[arg(long)]
    slot: Option<u32>,
    /// Use this workspace's lane instead of the current directory's
    #[arg(long, value_name = "ID")]
    workspace: Option<WorkspaceId>,
}

impl Panes {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Start {
                prompt,
                tool,
                resume,
                detach,
                place,
            } => {
                let workspace = place.workspace(remote).await?;
                let name = Pane::name(workspace.lane, place.slot);
                if !exists(&name)? {
                    let session_id = resume.clone().or_else(|| {
                        (tool == Tool::Claude)
                            .then(|| SessionId::known(uuid::Uuid::new_v4().to_string()))
                    });
                    let pane = NewPane {
                        workspace_id: workspace.id,
                        slot: place.slot,
                        tool: Some(AdapterId::known(tool.name())),
                        session_id,
                    };
                    start(remote, pane, tool, resume.is_some(), &prompt.join(" ")).await?;
                }
                if detach || !std::io::stdin().is_terminal() {
                    remote.print_as(&remote.client.call::<GetPane>(&name).await?, || {
                        terminal::out(&format!("{name}\n"));
                    });
                    return Ok(());
                }
                let enter = if std::env::var_os("TMUX").is_some() {
                    "switch-client"
                } else {
                    "attach-session"
                };
                Err(tmux(enter, &name).exec().into())
            }
            Self::List(page) => {
                remote
                    .show::<ListPanes>(&page.into(), &["runId", "lane", "tool", "sessionId"])
                    .await
            }
            Self::Stop { name, place } => {
                let name = match name {
                    Some(name) => name,
                    None => Pane::name(place.workspace(remote).await?.lane, place.slot),
                };
                remote.show::<RemovePane>(&name, &[]).await?;
                Ok(tmux("kill-session", &name).output().map(drop)?)
            }
        }
    }
}

impl Place {
    async fn workspace(&self, remote: &Remote) -> Result<WorkspaceView> {
        match &self.workspace {
            Some(id) => Ok(remote.client.call::<GetWorkspace>(id).await?),
            None => {
                let here = WorkspaceArg::Root(absolute(".".as_ref())?);
                remote
                    .client
                    .call::<CreateOrTouchWorkspace>(&here)
                    .await
                    .context("this directory has no lane; pass --workspace")
            }
        }
    }
}

async fn start(
    remote: &Remote,
    new: NewPane,
    tool: Tool,
    resumes: bool,
    prompt: &str,
) -> Result<()> {
    let program = which::which(tool.name())
        .ok()
        .with_context(|| format!("`{}` is not on PATH", tool.name()))?;
    let hooked = tool.hooked()?;
    let RegisteredPane { pane, hook_token } = remote.client.call::<RegisterPane>(&new).await?;
    let server = hooks::save_server(&Server {
        url: remote.client.url().into(),
        token: hook_token,
    })?;

    let mut tmux = Command::new("tmux");
    tmux.args(["new-session", "-d", "-s", pane.run_id.as_str()]);
    let own = [
        (hooks::RUN_ID, pane.run_id.to_string()),
        (hooks::SERVER_FILE, server.to_string_lossy().into()),
    ];
    // A tmux server that is already running has an environment of its own.
    let path = std::env::var("PATH").map(|path| ("PATH", path));
    for (name, value) in own.into_iter().chain(path) {
        tmux.args(["-e", &format!("{name}={value}")]);
    }
    // tmux reads its own arguments as commands and limits their size, so the tool's go in a script.
    let words = [program.to_string_lossy().into_owned()]
        .into_iter()
        .chain(hooked);
    let words: Vec<_> = words
        .chain(tool.opening(pane.session_id.as_ref(), resumes, prompt))
        .collect();
    let script = hooks::folder()?.join(format!("start-{}", uuid::Uuid::new_v4()));
    crate::private_file::write(
        &script,
        &format!(
            "rm \"$0\"\nexec {}\n",
            shlex::try_join(words.iter().map(String::as_str))?
        ),
    )?;
    let started = tmux.arg("sh").arg(script).output()?;
    ensure!(
        started.status.success(),
        "tmux: {}",
        String::from_utf8_lossy(&started.stderr).trim()
    );
    Ok(())
}

fn exists(name: &RunId) -> Result<bool> {
    Ok(tmux("has-session", name)
        .output()
        .context("cannot run tmux; install it")?
        .status
        .success())
}

/// `=` asks for exactly this name, and not for one that begins with it.
fn tmux(command: &str, name: &RunId) -> Command {
    let mut tmux = Command::new("tmux");
    tmux.args([command, "-t", &format!("={name}")]);
    tmux
}
