//! Starts a run's agent and opens its session, with as much memory as it can be given.

mod launch;
mod stand_ins;

use daybook_config::Adapter;
use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use daybook_acp::{Agent, Error, Opened, Resume, SessionSpec};

use daybook_domain::{
    Ask, Fields, Folders, Grant, Json, Permissions, Price, Ready, Report, Restored, Selection,
    SlashCommand, Takes, limit,
    memory::{self, SavedMemory},
};
use daybook_sandbox::Process;
use daybook_workspace::Workspace;

use tokio::{
    task::{JoinHandle, spawn_blocking},
    time::timeout,
};

use self::launch::AgentLaunch;
use super::{
    attachments::Attachments, context::RunContext, keys, plugins::Plugins, prepare::Prepared,
    prompt::Briefing,
};
use crate::{login::Logins, memory::MemoryWatch, stderr::StderrTail};

/// How long an agent that has closed its output may take to exit, and again to close its stderr.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct LiveAgent {
    pub acp: Agent,
    pub process: Process,
    stderr: StderrTail,
    stderr_reader: JoinHandle<()>,
    pub logins: Logins,
    pub memory: MemoryWatch,
    /// For its own figures, which serve where the proxy sees no call.
    pub price: Option<Price>,
    pub restored: Restored,
    pub attachments: Attachments,
    /// The models and modes that it has been told to use.
    pub selected: Vec<Selection>,
    /// It goes with each prompt but a slash command, until the agent shows that it took one.
    pub briefing: Option<Briefing>,
    /// `None` until it lists them.
    pub commands: Option<Vec<SlashCommand>>,
}

pub enum Started {
    Agent(Box<LiveAgent>),
    /// The project would start programs beside a real secret, and this must be approved first.
    NeedsApproval(Box<Ask>),
    /// It was not approved.
    Declined,
}

/// Reports that the run is ready, once the agent can be prompted.
pub async fn start(run: Arc<RunContext>, prepared: Arc<Prepared>) -> Result<Started> {
    let workspace = &prepared.workspace;
    let settings = run.settings();
    let installed = run.host.adapters.find(&settings.adapter);
    let installed = installed.map_err(|remedy| anyhow!(remedy))?;
    let adapter = installed.adapter;

    let mut user = run.user_setup();
    // They may have changed since the run began.
    let secrets = keys::load_and_mask(&run).await?;
    let plugins = Plugins::install(&run, adapter, workspace, &mut user).await?;
    let mcp_servers = plugins.mcp_servers(&settings.mcp_servers)?;
    let mcp_servers = launch::mcp_servers(&mcp_servers, &secrets, workspace.root())?;
    let mut launch = AgentLaunch::new(workspace.jail(), &installed, &user)?;
    for tool in run.made_to_ask() {
        launch.ask_about(&adapter.ask_about[&tool])?;
    }
    plugins.add_variable(adapter, &mut launch.jail.env);
    let holds_secret = stand_ins::give_keys(
        &run,
        adapter,
        &user,
        &secrets,
        &prepared.egress,
        &mut launch,
    );
    if holds_secret && let Some(ask) = ask_about_project(&run, adapter, workspace)? {
        return Ok(Started::NeedsApproval(Box::new(ask)));
    }

    stand_ins::remove_saved(adapter, workspace.dir());
    for problem in &user.problems {
        run.outbox.push(run.masker.fault("settings", problem));
    }
    launch.write_files(workspace.dir(), &user)?;
    let mut logins = Logins::new(
        workspace.dir().clone(),
        run.masker.clone(),
        run.refreshes.clone(),
        run.outbox.clone(),
    );
    logins.lend(&user.logins)?;
    let process = launch.jail.spawn(launch.args)?;
    let attachments = Attachments {
        workspace: workspace.clone(),
        takes: Takes::default(),
        images_alone: adapter.images_alone,
    };
    let stderr = run.handle.stderr.clone();
    let mut agent = Box::new(LiveAgent::new(process, logins, attachments, stderr)?);
    open(&run, &prepared, adapter, &mcp_servers, &mut agent).await?;
    Ok(Started::Agent(agent))
}

pub async fn start_if_approved(
    run: Arc<RunContext>,
    prepared: Arc<Prepared>,
    ask: Box<Ask>,
) -> Result<Started> {
    if run.approvals.ask(*ask).await {
        start(run, prepared).await
    } else {
        Ok(Started::Declined)
    }
}

fn ask_about_project(
    run: &RunContext,
    adapter: &Adapter,
    workspace: &Workspace,
) -> Result<Option<Ask>> {
    const MOST_NAMED: usize = 20;
    if run.permissions() == Permissions::AllowAll {
        return Ok(None);
    }
    let found = workspace.project_programs(&adapter.project_programs())?;
    let grant = Grant::Project(found.hash);
    if found.files.is_empty() || run.approvals.is_granted(&grant) {
        return Ok(None);
    }
    let named = found.files.iter().take(MOST_NAMED);
    let files: Vec<_> = named.map(|file| file.to_string_lossy()).collect();
    let title = format!(
        "Open this project? {} can start programs unasked, beside the agent's login or keys",
        limit::first_chars(&files.join(", "), limit::NAME_CHARS)
    );
    let details = Fields::default().with("files", &files);
    Ok(Some(Ask::for_grant(grant, title, "execute", &details)))
}

/// Opens its session, and works out what it must be told.
async fn open(
    run: &RunContext,
    prepared: &Prepared,
    adapter: &Adapter,
    mcp_servers: &[Json],
    agent: &mut LiveAgent,
) -> Result<()> {
    let workspace = &prepared.workspace;
    let settings = run.settings();
    let cwd = workspace.cwd().to_string_lossy();
    let notes = run.saved_notes();
    let saved = SavedMemory {
        agent_session: notes.session_id.as_deref(),
        cwd: notes.cwd.as_deref(),
        has_state_paths: !adapter.state.is_empty(),
        needs_same_cwd: adapter.same_cwd,
    };
    let to_resume = memory::session_to_resume(&run.assignment, saved, &cwd);
    let spec = SessionSpec {
        cwd: &cwd,
        mcp_servers,
        resume: to_resume.ok().map(|session_id| Resume {
            session_id,
            cost: notes.cost,
        }),
        instructions: settings.instructions.as_deref(),
        steering: adapter.steering,
        auth_methods: adapter.auth_methods.as_deref(),
    };
    let opened = match open_session(&mut agent.acp, spec, run.config().start_timeout).await {
        Ok(opened) => opened,
        Err(error) => bail!(agent.explain(&error).await),
    };
    if !opened.can_resume {
        run.host.adapters.note_cannot_resume(&settings.adapter);
    }
    if let Some(error) = opened.resume_error {
        let reason =
            format!("the agent could not load its session, so it gets a transcript: {error}");
        run.outbox.push(run.masker.fault("restore", &reason));
    }
    let restored = memory::restored(&run.assignment, opened.resumed);
    let choices = agent.acp.choices().clone();
    agent.price = run.ledger.price(choices.model.as_deref().as_slice(), 0);
    agent.restored = restored;
    agent.attachments.takes = opened.takes;
    let own_workspace = workspace.clone();
    if let Err(error) = spawn_blocking(move || own_workspace.restore_attachments()).await? {
        let reason = format!("earlier attachments were not put back: {error}");
        run.outbox.push(run.masker.fault("restore", &reason));
    }
    let missing = prepared.checkpointer.missing();
    let instructions = settings.instructions.as_deref();
    let instructions = instructions.filter(|_| !opened.has_instructions);
    let briefing = Briefing::load(
        &run.assignment,
        restored,
        &missing,
        instructions,
        &run.store,
    );
    agent.briefing = Some(briefing.await?);
    let why_not_loaded = to_resume.err().unwrap_or("it could not load its state");
    run.outbox.push(Report::Ready(Ready {
        restored,
        reason: (restored == Restored::Transcript).then(|| why_not_loaded.into()),
        kept_folder: !prepared.label.lacks_turns,
        missing,
        sandbox: workspace.jail().kind,
        can_steer: agent.acp.can_steer(),
        made_to_ask: run.made_to_ask(),
        folders: Some(Folders {
            cwd: cwd.into_owned(),
            home: workspace.jail().env["HOME"].clone(),
        }),
        options: Box::new(choices),
    }));
    Ok(())
}

async fn open_session(
    acp: &mut Agent,
    spec: SessionSpec<'_>,
    start_timeout: Duration,
) -> Result<Opened, Error> {
    match timeout(start_timeout, acp.open(spec)).await {
        Ok(opened) => opened,
        Err(_) => Err(Error::Misbehaved(format!(
            "did not start in {start_timeout:?}"
        ))),
    }
}

impl LiveAgent {
    fn new(
        mut process: Process,
        logins: Logins,
        attachments: Attachments,
        stderr: StderrTail,
    ) -> Result<Self> {
        const NO_PIPES: &str = "the agent has no pipes";
        let child = &mut process.child;
        let stdin = child.stdin.take().context(NO_PIPES)?;
        let stdout = child.stdout.take().context(NO_PIPES)?;
        let stderr_pipe = child.stderr.take().context(NO_PIPES)?;
        Ok(Self {
            acp: Agent::new(stdin, stdout),
            process,
            stderr_reader: tokio::spawn(stderr.clone().follow(stderr_pipe)),
            stderr,
            logins,
            memory: MemoryWatch::begin(),
            price: None,
            restored: Restored::None,
            attachments,
            selected: Vec::new(),
            briefing: None,
            commands: None,
        })
    }

    /// Says what went wrong. For an agent that has exited, that is its status and the end of its
    /// stderr.
    pub async fn explain(&mut self, error: &Error) -> String {
        let what = match error {
            Error::Refused { .. } if error.is_about_access() => {
                return format!(
                    "{error}. Log in to the agent, or give it a key (`pass_env` names them)."
                );
            }
            Error::Refused { .. } | Error::ModelFailed(_) => return error.to_string(),
            Error::Misbehaved(_) => error.to_string(),
            Error::Closed => match timeout(EXIT_TIMEOUT, self.process.wait()).await {
                Ok(status) => {
                    timeout(EXIT_TIMEOUT, &mut self.stderr_reader).await.ok();
                    let mut what = format!("the agent exited with status {status}");
                    if self.memory.explains(status) {
                        what += &format!(": {}", crate::memory::KILLED);
                    }
                    what
                }
                Err(_) => error.to_string(),
            },
        };
        // Its stderr may show a token that it has only just refreshed.
        self.logins.take_refreshes();
        let stderr = self.stderr.masked();
        match limit::last_chars(stderr.trim(), 2 * limit::PREVIEW_CHARS) {
            "" => what,
            end => format!("{what}; its stderr ends: {end}"),
        }
    }
}
