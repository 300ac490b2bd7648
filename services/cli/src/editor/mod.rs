//! `daybook acp`: an ACP agent on stdio whose sessions are Daybook's, so that an editor can drive
//! and watch them.

mod messages;
mod options;
mod rpc;
mod session;

use std::{collections::HashMap, sync::Arc};

use agent_client_protocol_schema::{
    ProtocolVersion,
    v1::{
        AgentCapabilities, ClientCapabilities, CloseSessionResponse, Implementation,
        InitializeResponse, ListSessionsResponse, Meta, PromptCapabilities, SessionCapabilities,
        SessionCloseCapabilities, SessionInfo, SessionListCapabilities, SessionResumeCapabilities,
    },
};
use anyhow::{Context, Result, anyhow, bail};
use chrono::DateTime;
use daybook_acp::{
    lines::{Line, Lines},
    message::Message,
    repair_bytes,
};
use daybook_api::{
    NoArg, SessionFilter, SessionView,
    action::{ListSessions, ReadSession},
};
use daybook_domain::{Fields, Seq, SessionId, limit};
use serde::de::DeserializeOwned;
use serde_json::{json, value::RawValue};
use tokio::sync::mpsc;

use self::{
    rpc::{Requests, Responder},
    session::{Input, Replay, Session},
};
use crate::{args::absolute, remote::Remote, session_options::SessionOptions};

struct Bridge {
    remote: Remote,
    /// For each new session.
    options: SessionOptions,
    requests: Arc<Requests>,
    editor_shows_forms: bool,
    /// The open sessions, each with a task of its own. Dropping its sender closes one.
    sessions: HashMap<SessionId, mpsc::Sender<Input>>,
}

/// Returns at the end of input. Sessions go on without it.
pub async fn serve(remote: &Remote, options: SessionOptions) -> Result<()> {
    let mut bridge = Bridge {
        remote: remote.clone(),
        options,
        requests: Arc::default(),
        editor_shows_forms: false,
        sessions: HashMap::new(),
    };
    let mut lines = Lines::new(tokio::io::stdin());
    loop {
        let line = match lines.next().await {
            Line::Whole(line) => repair_bytes(line.into()),
            Line::Oversized(bytes) => {
                // Its id was in the part that was dropped.
                let why = anyhow!("a message of {bytes} bytes is over the limit of 32 MiB");
                let id = Some("null".into());
                Responder { id }.fail(&why);
                continue;
            }
            Line::Endless | Line::End => return Ok(()),
        };
        if let Some(message) = Message::find(&line) {
            bridge.receive(message).await;
        }
    }
}

impl Bridge {
    async fn receive(&mut self, message: Message<'_>) {
        let Some(method) = message.method else {
            if let Some(id) = parse(message.id) {
                self.requests.complete(id, parse(message.result));
            }
            return;
        };
        let params = parse(message.params).unwrap_or_default();
        let responder = Responder {
            id: message.id.map(|id| id.get().to_owned()),
        };
        if let Err(error) = self.handle(&method, &params, responder.clone()).await {
            responder.fail(&error);
        }
    }

    /// What takes long is answered later, by its session's own task.
    async fn handle(&mut self, method: &str, params: &Fields, responder: Responder) -> Result<()> {
        match method {
            "initialize" => responder.reply(&self.initialize(params)),
            "session/new" => {
                let session = self.new_session(params).await?;
                self.open(&session, session.head, responder);
            }
            "session/list" => responder.reply(&self.list_sessions(params).await?),
            "session/load" => {
                let session = self.read_session(params).await?;
                self.open(&session, Seq(0), responder);
            }
            "session/resume" => {
                let session = self.read_session(params).await?;
                self.open(&session, session.head, responder);
            }
            "session/prompt" => {
                let blocks = prompt_blocks(params)?;
                self.send_input(params, Input::Prompt { blocks, responder })?;
            }
            "_session/steering" => {
                let blocks = prompt_blocks(params)?;
                self.send_input(params, Input::Steer { blocks, responder })?;
            }
            "session/set_config_option" | "session/set_mode" | "session/set_model" => {
                let change = options::read_change(params)?;
                self.send_input(params, Input::Configure { change, responder })?;
            }
            "session/cancel" => self.send_input(params, Input::Cancel)?,
            "session/close" => {
                self.sessions.remove(&session_id(params)?);
                responder.reply(&CloseSessionResponse::new());
            }
            _ => responder.method_not_found(),
        }
        Ok(())
    }

    fn initialize(&mut self, params: &Fields) -> InitializeResponse {
        let editor: ClientCapabilities = params.get("clientCapabilities").unwrap_or_default();
        self.editor_shows_forms = editor.elicitation.is_some_and(|modes| modes.form.is_some());

        let prompts = PromptCapabilities::new()
            .image(true)
            .audio(true)
            .embedded_context(true);
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(prompts)
            .session_capabilities(sessions);
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_info(Implementation::new("daybook", env!("CARGO_PKG_VERSION")))
            .agent_capabilities(capabilities)
            .meta(Meta::from_iter([(
                "steering".into(),
                json!({"supported": true}),
            )]))
    }

    async fn new_session(&mut self, params: &Fields) -> Result<SessionView> {
        let options = self
            .options
            .clone()
            .with_default_directory(params.get("cwd"));
        Ok(options.create(&self.remote.client, None).await?.session)
    }

    /// An editor asks for the sessions of its project. Those that are in no directory, such as a
    /// clone's, fit any project.
    async fn list_sessions(&self, params: &Fields) -> Result<ListSessionsResponse> {
        let filter = SessionFilter {
            cursor: params.get("cursor"),
            ..SessionFilter::default()
        };
        let page = self.remote.client.call::<ListSessions>(&filter).await?;
        let mut sessions = page.items;
        let project: Option<String> = params.get("cwd");
        if let Some(project) = &project {
            let real_path = absolute(project)?;
            sessions.retain(|session| match directory_of(session) {
                Some(directory) => directory == *project || directory == real_path,
                None => true,
            });
        }
        let infos = sessions
            .iter()
            .map(|session| session_info(session, project.as_deref()));
        Ok(ListSessionsResponse::new(infos.collect()).next_cursor(page.cursor))
    }

    async fn read_session(&self, params: &Fields) -> Result<SessionView> {
        let id = session_id(params)?;
        Ok(self
            .remote
            .client
            .call_on::<ReadSession>(&id, &NoArg {})
            .await?)
    }

    /// Starts the session's task, which replies once it has shown the events after `after`.
    fn open(&mut self, view: &SessionView, after: Seq, responder: Responder) {
        let session = Session::new(
            self.remote.following_client(),
            view.id.clone(),
            self.requests.clone(),
            self.editor_shows_forms,
        );
        let replay = Replay {
            after,
            session: view.clone(),
            responder,
        };
        let (sender, inputs) = mpsc::channel(limit::QUEUED_TURNS);
        tokio::spawn(session.serve(replay, inputs));
        self.sessions.insert(view.id.clone(), sender);
    }

    fn send_input(&self, params: &Fields, input: Input) -> Result<()> {
        let Some(session) = self.sessions.get(&session_id(params)?) else {
            bail!("load the session first");
        };
        if session.try_send(input).is_err() {
            bail!("the session is busy, or its stream has ended; load it again");
        }
        Ok(())
    }
}

fn session_id(params: &Fields) -> Result<SessionId> {
    params.get("sessionId").context("no such session")
}

fn prompt_blocks(params: &Fields) -> Result<Vec<Fields>> {
    params
        .get("prompt")
        .context("prompt must be content blocks")
}

fn session_info(session: &SessionView, project: Option<&str>) -> SessionInfo {
    let directory = directory_of(session);
    let cwd = project.or(directory.as_deref()).unwrap_or("/");
    let updated_at = DateTime::from_timestamp_millis(session.updated_at.0);
    SessionInfo::new(session.id.to_string(), cwd)
        .title(session.title.clone())
        .updated_at(updated_at.map(|time| time.to_rfc3339()))
}

fn directory_of(session: &SessionView) -> Option<String> {
    session.metadata.get("cwd")
}

/// `None` for a part of a message that is missing or has the wrong shape.
fn parse<T: DeserializeOwned>(part: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(part?.get()).ok()
}
