//! From a started process to an open session: initialize, authenticate if need be, resume or
//! create, and configure.

use std::time::Duration;

use daybook_domain::{Answer, Json, RunningCost, UpdateKind};
use serde_json::{Value, json};

use crate::{
    agent::Agent,
    incoming::{Error, Incoming},
};

const PROTOCOL_VERSION: u64 = 1;
const MAX_SESSION_ID_BYTES: usize = 1_000;
/// Updates that may wait for the session to open.
const EARLY_UPDATES: usize = 256;
/// Some agents are still replaying history when they answer `session/load`.
const REPLAY_QUIET: Duration = Duration::from_millis(150);

pub struct SessionSpec<'a> {
    pub cwd: &'a str,
    pub mcp_servers: &'a [Json],
    pub resume: Option<Resume<'a>>,
    pub model: Option<&'a str>,
    pub mode: Option<&'a str>,
    /// `None` tries all that the agent offers.
    pub auth_methods: Option<&'a [String]>,
}

/// An earlier session of the agent's, to go on with.
#[derive(Clone, Copy)]
pub struct Resume<'a> {
    /// The agent's own id of it.
    pub session_id: &'a str,
    pub cost: RunningCost,
}

pub struct Opened {
    pub resumed: bool,
    pub can_resume: bool,
    /// Why the session could not be resumed, if that was tried.
    pub resume_error: Option<Error>,
    pub model: Option<String>,
}

/// The agent, with what it said before its session was open.
struct Handshake<'a> {
    agent: &'a mut Agent,
    early: Vec<Incoming>,
    auth_methods: Vec<String>,
}

impl Agent {
    pub async fn open(&mut self, spec: SessionSpec<'_>) -> Result<Opened, Error> {
        let mut handshake = Handshake {
            agent: self,
            early: Vec::new(),
            auth_methods: Vec::new(),
        };
        let opened = handshake.open(spec).await;
        for incoming in handshake.early.into_iter().rev() {
            self.backlog.push_front(incoming);
        }
        opened
    }
}

impl Handshake<'_> {
    async fn open(&mut self, spec: SessionSpec<'_>) -> Result<Opened, Error> {
        let capabilities = self.initialize(spec.auth_methods).await?;
        self.agent.can_close = offers(&capabilities, "close");
        let resume_methods = resume_methods(&capabilities);
        let mcp_servers =
            &crate::servers::supported(spec.mcp_servers, &capabilities, &mut self.early);
        let spec = SessionSpec {
            mcp_servers,
            ..spec
        };

        let mut resumed_session = None;
        let mut resume_error = None;
        if let Some(resume) = spec.resume {
            for method in &resume_methods {
                match self.resume(method, resume, &spec).await {
                    Ok(session) => {
                        resumed_session = Some(session);
                        resume_error = None;
                        break;
                    }
                    Err(error @ Error::Refused { .. }) => resume_error = Some(error),
                    Err(error) => return Err(error),
                }
            }
        }
        let resumed = resumed_session.is_some();
        let session = match resumed_session {
            Some(session) => session,
            None => self.create(&spec).await?,
        };

        self.choose(&session, "model", spec.model).await?;
        self.choose(&session, "mode", spec.mode).await?;
        Ok(Opened {
            resumed,
            can_resume: !resume_methods.is_empty(),
            resume_error,
            model: spec.model.or(current_model(&session)).map(String::from),
        })
    }

    /// Returns the agent's capabilities.
    async fn initialize(&mut self, allowed_auth: Option<&[String]>) -> Result<Value, Error> {
        let params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {
                "fs": {"readTextFile": false, "writeTextFile": false},
                "terminal": false,
                "elicitation": {"form": {}},
            },
            "clientInfo": {"name": "daybook", "version": env!("CARGO_PKG_VERSION")},
        });
        let reply = self.call("initialize", &params).await?;
        if let Some(version) = reply["protocolVersion"].as_u64()
            && version != PROTOCOL_VERSION
        {
            return Err(Error::Misbehaved(format!(
                "speaks version {version} of ACP, and Daybook version {PROTOCOL_VERSION}"
            )));
        }
        self.auth_methods = match allowed_auth {
            Some(allowed) => allowed.to_vec(),
            None => offered_auth_methods(&reply),
        };
        Ok(reply["agentCapabilities"].clone())
    }

    /// Returns what the agent says of its new session.
    async fn create(&mut self, spec: &SessionSpec<'_>) -> Result<Value, Error> {
        let params = json!({"cwd": spec.cwd, "mcpServers": spec.mcp_servers});
        let session = self.call_authenticated("session/new", &params).await?;
        match session["sessionId"].as_str() {
            Some(id) if id.len() <= MAX_SESSION_ID_BYTES => self.agent.session_id = id.into(),
            _ => return Err(Error::Misbehaved("gave no session id".into())),
        }
        Ok(session)
    }

    /// Returns what the agent says of its session. What it replays is in the log already, and is
    /// dropped.
    async fn resume(
        &mut self,
        method: &str,
        resume: Resume<'_>,
        spec: &SessionSpec<'_>,
    ) -> Result<Value, Error> {
        let params = json!({
            "sessionId": resume.session_id,
            "cwd": spec.cwd,
            "mcpServers": spec.mcp_servers,
        });
        let session = self.call_authenticated(method, &params).await;
        if method == "session/load" && session.is_ok() {
            while let Ok(incoming) = tokio::time::timeout(REPLAY_QUIET, self.agent.next()).await {
                self.set_aside(incoming)?;
            }
        }
        self.early.retain(describes_session);
        let session = session?;
        self.agent.session_id = resume.session_id.into();
        self.agent.updates.meter.resume(resume.cost);
        Ok(session)
    }

    /// `what` is `model` or `mode`. Gemini has no config options, and a method for each instead.
    async fn choose(
        &mut self,
        session: &Value,
        what: &str,
        value: Option<&str>,
    ) -> Result<(), Error> {
        let Some(value) = value else { return Ok(()) };
        let id = self.agent.session_id.clone();
        let chosen = match config_option(session, what) {
            Some(option) => {
                let params = json!({"sessionId": id, "configId": option["id"], "value": value});
                self.call("session/set_config_option", &params).await
            }
            None => {
                self.call(
                    &format!("session/set_{what}"),
                    &json!({"sessionId": id, format!("{what}Id"): value}),
                )
                .await
            }
        };
        match chosen {
            Ok(_) => Ok(()),
            Err(error) => Err(Error::Misbehaved(format!(
                "did not take the {what} {value:?}: {error}"
            ))),
        }
    }

    /// If the agent demands a login, tries each way to authenticate until the call succeeds.
    async fn call_authenticated(&mut self, method: &str, params: &Value) -> Result<Value, Error> {
        let mut result = self.call(method, params).await;
        while result.as_ref().is_err_and(Error::is_auth_required) && !self.auth_methods.is_empty() {
            let auth_method = json!({"methodId": self.auth_methods.remove(0)});
            if self.call("authenticate", &auth_method).await.is_ok() {
                result = self.call(method, params).await;
            }
        }
        result
    }

    async fn call(&mut self, method: &str, params: &Value) -> Result<Value, Error> {
        let id = self.agent.request(method, params);
        loop {
            match self.agent.next().await {
                Incoming::Reply(answered, result) if answered == id => return result,
                other => self.set_aside(other)?,
            }
        }
    }

    /// Keeps a message for when the session is open.
    fn set_aside(&mut self, incoming: Incoming) -> Result<(), Error> {
        match incoming {
            Incoming::Gone(error) => return Err(error),
            // Nobody can be asked before the run is ready, and the agent may be waiting.
            Incoming::Ask(request, _) => self.agent.answer(request, &Answer::CANCELLED),
            other if self.early.len() < EARLY_UPDATES => self.early.push(other),
            _ => {}
        }
        Ok(())
    }
}

fn offers(capabilities: &Value, name: &str) -> bool {
    let capability = &capabilities["sessionCapabilities"][name];
    !matches!(capability, Value::Null | Value::Bool(false))
}

/// The methods that can go on with an earlier session, the better one first.
fn resume_methods(capabilities: &Value) -> Vec<&'static str> {
    let mut methods = Vec::new();
    if offers(capabilities, "resume") {
        methods.push("session/resume");
    }
    if capabilities["loadSession"] == true {
        methods.push("session/load");
    }
    methods
}

/// Those that need no terminal.
fn offered_auth_methods(initialized: &Value) -> Vec<String> {
    let Some(methods) = initialized["authMethods"].as_array() else {
        return Vec::new();
    };
    methods
        .iter()
        .filter(|method| method["type"] != "terminal")
        .filter_map(|method| method["id"].as_str().map(String::from))
        .collect()
}

/// Whether it is about the session, as a list of commands is, and not a part of its history.
fn describes_session(incoming: &Incoming) -> bool {
    let Incoming::Update(UpdateKind::Other, update) = incoming else {
        return false;
    };
    let kind: String = update.get("sessionUpdate").unwrap_or_default();
    !kind.ends_with("_chunk")
}

fn current_model(session: &Value) -> Option<&str> {
    match config_option(session, "model") {
        Some(option) => option["currentValue"].as_str(),
        None => session["models"]["currentModelId"].as_str(),
    }
}

fn config_option<'a>(session: &'a Value, what: &str) -> Option<&'a Value> {
    session["configOptions"]
        .as_array()?
        .iter()
        .find(|option| option["category"] == what || option["id"] == what)
}
