//! From a started process to an open session: initialize, authenticate if need be, resume or
//! create. And choosing its model and its mode, then or later.

use std::time::Duration;

use daybook_domain::{
    Answer, Choices, Fields, Json, RunningCost, Selector, Steering, Takes, UpdateKind, text_block,
};
use serde_json::{Value, json};

use crate::{
    agent::Agent,
    incoming::{Error, Incoming},
    model_trouble, servers,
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
    pub instructions: Option<&'a str>,
    /// For an agent that does not say so itself.
    pub steering: Option<Steering>,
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
    /// They are in its system prompt.
    pub has_instructions: bool,
    pub takes: Takes,
}

/// What the agent lets its user choose, and how.
#[derive(Default)]
pub(crate) struct Selectors {
    choices: Choices,
    /// The ids of their config options. Gemini has none, and a method for each instead.
    config_ids: Vec<(Selector, Value)>,
}

/// The agent, with what it said before its session was open.
struct Handshake<'a> {
    agent: &'a mut Agent,
    early: Vec<Incoming>,
    auth_methods: Vec<String>,
    /// What every request that opens a session has.
    session_params: Value,
}

impl Agent {
    pub async fn open(&mut self, spec: SessionSpec<'_>) -> Result<Opened, Error> {
        Handshake::new(self).open(spec).await
    }

    pub fn choices(&self) -> &Choices {
        &self.selectors.choices
    }

    /// For between turns.
    pub async fn select(&mut self, selector: Selector, id: &str) -> Result<(), Error> {
        let mut params = json!({"sessionId": self.session_id});
        let mut config_ids = self.selectors.config_ids.iter();
        let method = if let Some((_, config_id)) = config_ids.find(|(of, _)| *of == selector) {
            params["configId"] = config_id.clone();
            params["value"] = id.into();
            "session/set_config_option".into()
        } else {
            params[format!("{}Id", selector.name())] = id.into();
            format!("session/set_{}", selector.name())
        };
        let answer = Handshake::new(self).call(&method, &params).await?;

        // Not every agent tells of a change that it was asked for. Another model can have other
        // modes.
        let update = if selector.config_option(&answer).is_some() {
            self.selectors = Selectors::of(&answer);
            Fields::default()
                .with("sessionUpdate", &"config_option_update")
                .with("configOptions", &answer["configOptions"])
        } else if selector == Selector::Mode {
            Fields::default()
                .with("sessionUpdate", &"current_mode_update")
                .with("currentModeId", &id)
        } else {
            return Ok(());
        };
        self.backlog
            .push_back(Incoming::Update(UpdateKind::Other, update));
        Ok(())
    }
}

impl Selectors {
    fn of(answer: &Value) -> Self {
        let mut config_ids = Vec::new();
        for selector in [Selector::Model, Selector::Mode] {
            let option = selector.config_option(answer);
            config_ids.extend(option.map(|option| (selector, option["id"].clone())));
        }
        Self {
            choices: Choices::of_answer(answer),
            config_ids,
        }
    }
}

impl Drop for Handshake<'_> {
    fn drop(&mut self) {
        while let Some(incoming) = self.early.pop() {
            self.agent.backlog.push_front(incoming);
        }
    }
}

impl<'a> Handshake<'a> {
    fn new(agent: &'a mut Agent) -> Self {
        Self {
            agent,
            early: Vec::new(),
            auth_methods: Vec::new(),
            session_params: Value::Null,
        }
    }

    async fn open(&mut self, spec: SessionSpec<'_>) -> Result<Opened, Error> {
        self.agent.steering = spec.steering;
        let capabilities = self.initialize(spec.auth_methods).await?;
        self.agent.can_close = offers(&capabilities, "close");
        let resume_methods = resume_methods(&capabilities);
        let mcp_servers = servers::supported(spec.mcp_servers, &capabilities, &mut self.early);
        self.session_params = json!({
            "cwd": spec.cwd,
            "mcpServers": mcp_servers,
            "_meta": model_trouble::ask_for_retries(),
        });
        let has_system_prompt = offers(&capabilities, "systemPrompt");
        if let Some(text) = spec.instructions.filter(|_| has_system_prompt) {
            self.session_params["systemPrompt"] =
                json!({"mode": "append", "content": [text_block(text)]});
        }

        let mut resumed_session = None;
        let mut resume_error = None;
        if let Some(resume) = spec.resume {
            for method in &resume_methods {
                match self.resume(method, resume).await {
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
            None => self.create().await?,
        };

        self.agent.selectors = Selectors::of(&session);
        let takes = serde_json::from_value(capabilities["promptCapabilities"].clone());
        Ok(Opened {
            resumed,
            can_resume: !resume_methods.is_empty(),
            resume_error,
            has_instructions: has_system_prompt,
            takes: takes.unwrap_or_default(),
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
                "subagents": {},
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
        if reply["_meta"]["steering"]["supported"] == true {
            self.agent.steering = Some(Steering::Request);
        }
        Ok(reply["agentCapabilities"].clone())
    }

    /// Returns what the agent says of its new session.
    async fn create(&mut self) -> Result<Value, Error> {
        let params = self.session_params.clone();
        let session = self.call_authenticated("session/new", &params).await?;
        match session["sessionId"].as_str() {
            Some(id) if id.len() <= MAX_SESSION_ID_BYTES => self.agent.session_id = id.into(),
            _ => return Err(Error::Misbehaved("gave no session id".into())),
        }
        Ok(session)
    }

    /// Returns what the agent says of its session. What it replays is in the log already, and is
    /// dropped.
    async fn resume(&mut self, method: &str, resume: Resume<'_>) -> Result<Value, Error> {
        let mut params = self.session_params.clone();
        params["sessionId"] = resume.session_id.into();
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
    !kind.ends_with("_chunk") && kind != "session_message" && !update.contains("subagent")
}
