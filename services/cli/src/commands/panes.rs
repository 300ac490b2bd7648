//! `daybook pane`: an agent in a tmux session of the user's own, recorded through its hooks.

use std::{io::IsTerminal, os::unix::process::CommandExt, path::Path, process::Command};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use daybook_api::{
    NewPane, NoArg, RegisteredPane, WorkspaceArg, WorkspaceView,
    action::{
        CreateOrTouchWorkspace, GetPane, GetWorkspace, ListPanes, ReadSession, RegisterPane,
        RemovePane,
    },
};
use daybook_client::Client;
use daybook_domain::{AdapterId, CLAUDE, Pane, RunId, SessionId, WorkspaceId};
use uuid::Uuid;

use crate::{
    args::{PageArgs, absolute},
    contexts::Server,
    hooks::{self, Tool},
    private_file,
    remote::Remote,
    terminal,
};

#[derive(Subcommand)]
pub enum Panes {
    /// Start an agent in tmux and attach to it; if the pane exists, only attach
    Start(Start),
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
pub struct Start {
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
            Self::Start(start) => start.run(remote).await,
            Self::List(page) => {
                let columns = ["runId", "lane", "tool", "sessionId"];
                remote.list::<ListPanes>(&page.into(), &columns).await
            }
            Self::Stop { name, place } => stop(remote, name, &place).await,
        }
    }
}

impl Start {
    async fn run(self, remote: &Remote) -> Result<()> {
        let workspace = self.place.workspace(&remote.client).await?;
        let name = Pane::name(workspace.lane, self.place.slot);
        if !tmux_has_session(&name)? {
            self.start_pane(&remote.client, workspace.id).await?;
        } else if let Some(wanted) = &self.resume {
            let pane = remote.client.call::<GetPane>(&name).await?;
            ensure!(
                pane.session_id.as_ref() == Some(wanted),
                "{name} is running, and does not hold {wanted}; choose another --slot, or stop it"
            );
        }
        if self.detach || !std::io::stdin().is_terminal() {
            let pane = remote.client.call::<GetPane>(&name).await?;
            remote.print(&pane, || terminal::line(&name));
            return Ok(());
        }
        let is_inside_tmux = std::env::var_os("TMUX").is_some();
        let attach = if is_inside_tmux {
            "switch-client"
        } else {
            "attach-session"
        };
        // `exec` returns only if it fails.
        Err(tmux(attach, &name).exec().into())
    }

    async fn start_pane(&self, client: &Client, workspace_id: WorkspaceId) -> Result<()> {
        let tool = self.tool;
        self.check_tool(client).await?;
        let Ok(program) = which::which(tool.name()) else {
            bail!("`{}` is not on PATH", tool.name());
        };
        let mut command = vec![program.to_string_lossy().into_owned()];
        command.extend(tool.hook_args()?);

        let new = NewPane {
            workspace_id,
            slot: self.place.slot,
            tool: Some(AdapterId::known(tool.name())),
            session_id: self.session_id(),
        };
        let RegisteredPane { pane, hook_token } = client.call::<RegisterPane>(&new).await?;
        let server = Server {
            url: client.url().into(),
            token: hook_token,
        };
        let server_file = hooks::files::save_server(&server)?;

        if let Some(session) = &pane.session_id {
            command.extend(tool.session_args(session, self.resume.is_some()));
        }
        command.extend(tool.prompt_args(&self.prompt.join(" ")));
        let command_line = shlex::try_join(command.iter().map(String::as_str))?;
        let script = match self.resume {
            // A tool that does not know the session says so and exits, and tmux would close on it.
            Some(_) => format!("{command_line} || {{ echo 'Press Enter to close.'; read -r _; }}"),
            None => format!("exec {command_line}"),
        };
        start_tmux_session(&pane.run_id, &script, &server_file)
    }

    /// A session that Daybook has not recorded may still be one of the tool's.
    async fn check_tool(&self, client: &Client) -> Result<()> {
        if let Some(id) = &self.resume
            && let Ok(session) = client.call_on::<ReadSession>(id, &NoArg {}).await
            && session.terminal
        {
            let tool = session.adapter;
            ensure!(
                tool.as_str() == self.tool.name(),
                "{id} is a session of {tool}; pass --tool {tool}"
            );
        }
        Ok(())
    }

    /// Only Claude Code can be told the id of a new session.
    fn session_id(&self) -> Option<SessionId> {
        match (&self.resume, self.tool) {
            (Some(id), _) => Some(id.clone()),
            (None, Tool::Claude) => Some(SessionId::known(Uuid::new_v4().to_string())),
            (None, Tool::Codex | Tool::Gemini) => None,
        }
    }
}

impl Place {
    async fn workspace(&self, client: &Client) -> Result<WorkspaceView> {
        if let Some(id) = &self.workspace {
            return Ok(client.call::<GetWorkspace>(id).await?);
        }
        let here = WorkspaceArg::Root(absolute(".")?);
        let workspace = client.call::<CreateOrTouchWorkspace>(&here).await;
        workspace.context("this directory has no lane; pass --workspace")
    }
}

async fn stop(remote: &Remote, name: Option<RunId>, place: &Place) -> Result<()> {
    let name = match name {
        Some(name) => name,
        None => Pane::name(place.workspace(&remote.client).await?.lane, place.slot),
    };
    remote.show::<RemovePane>(&name).await?;
    // Its status is ignored, since the tmux session may have ended already.
    tmux("kill-session", &name).output()?;
    Ok(())
}

fn start_tmux_session(name: &RunId, command_line: &str, server_file: &Path) -> Result<()> {
    // tmux reads its own arguments as commands and limits their size, so the tool's go in a
    // script, which deletes itself.
    let script = hooks::files::folder()?.join(format!("start-{}", Uuid::new_v4()));
    private_file::write(&script, &format!("rm \"$0\"\n{command_line}\n"))?;

    let mut tmux = Command::new("tmux");
    tmux.args(["new-session", "-d", "-s", name.as_str()]);
    tmux.args(["-e", &format!("{}={name}", hooks::RUN_ID)]);
    tmux.args([
        "-e",
        &format!("{}={}", hooks::SERVER_FILE, server_file.display()),
    ]);
    // A tmux server that is already running has an environment of its own.
    if let Ok(path) = std::env::var("PATH") {
        tmux.args(["-e", &format!("PATH={path}")]);
    }
    let output = tmux.arg("sh").arg(script).output()?;
    if !output.status.success() {
        bail!("tmux: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(())
}

fn tmux_has_session(name: &RunId) -> Result<bool> {
    let output = tmux("has-session", name).output();
    Ok(output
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
