//! From a started process to an open session: initialize, authenticate if need be, resume or create, and configure.

use std::time::Duration;

use daybook_domain::{Answer, Json, UpdateKind};
use serde_json::{Value, json};

use crate::{Agent, Error, Incoming, message::AUTH_REQUIRED};

const PROTOCOL_VERSION: u64 = 1;
/// Updates that may wait for the session to open.
const EARLY_UPDATES: usize = 256;
/// Some agents are still replaying history when they answer `session/load`.
const REPLAY_QUIET: Duration = Duration::from_millis(150);

pub struct SessionSpec<'a> {
    pub cwd: &'a str,
    pub mcp_servers: &'a [Json],
    /// The agent's own id of the session to go on with, and what it had cost.
    pub resume: Option<(&'a str, Option<f64>)>,
    pub model: Option<&'a str>,
    pub mode: Option<&'a str>,
    /// `None` tries all that the agent offers.
    pub auth_methods: Option<&'a [String]>,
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
        let early = handshake.early;
        early
            .into_iter()
            .rev()
            .for_each(|incoming| self.backlog.push_front(incoming));
        opened
    }
}

impl Handshake<'_> {
    async fn open(&mut self, spec: SessionSpec<'_>) -> Result<Opened, Error> {
        let capabilities = self.initialize(spec.auth_methods).await?;
        let offers = |name: &str| {
            !matches!(
                capabilities["sessionCapabilities"][name],
                Value::Null | Value::Bool(false)
            )
        };
        self.agent.can_close = offers("close");
        let ways = [
            ("session/resume", offers("resume")),
            ("session/load", capabilities["loadSession"] == true),
        ];
        let ways: Vec<_> = ways
            .into_iter()
            .filter_map(|(method, offered)| offered.then_some(method))
            .collect();

        let mut opened = Opened {
            resumed: false,
            can_resume: !ways.is_empty(),
            resume_error: None,
            model: None,
        };
        let mut session = Value::Null;
        if let Some((id, cost)) = spec.resume {
            for method in ways {
                match self
                    .resume(
                        method,
                        json!({"sessionId": id, "cwd": spec.cwd, "mcpServers": spec.mcp_servers}),
                    )
                    .await
                {
                    Ok(resumed) => {
                        (session, opened.resumed, opened.resume_error) = (resumed, true, None);
                        (self.agent.session_id, self.agent.updates.meter.session_cost) =
                            (id.into(), cost);
                        break;
                    }
                    Err(error @ Error::Refused { .. }) => opened.resume_error = Some(error),
                    Err(error) => return Err(error),
                }
            }
        }
        if !opened.resumed {
            session = self
                .call_signed_in(
                    "session/new",
                    &json!({"cwd": spec.cwd, "mcpServers": spec.mcp_servers}),
                )
                .await?;
            let id = session["sessionId"].as_str().filter(|id| id.len() <= 1_000);
            self.agent.session_id = id
                .ok_or_else(|| Error::Broke("gave no session id".into()))?
                .into();
        }

        self.choose(&session, "model", spec.model).await?;
        self.choose(&session, "mode", spec.mode).await?;
        let current = config_option(&session, "model").map_or(
            &session["models"]["currentModelId"],
            |option| &option["currentValue"],
        );
        opened.model = spec.model.or(current.as_str()).map(String::from);
        Ok(opened)
    }

    /// Returns the agent's capabilities.
    async fn initialize(&mut self, allowed_auth: Option<&[String]>) -> Result<Value, Error> {
        let hello = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false, "elicitation": {"form": {}}},
            "clientInfo": {"name": "daybook", "version": env!("CARGO_PKG_VERSION")},
        });
        let mut reply = self.call("initialize", &hello).await?;
        if let Some(version) = reply["protocolVersion"]
            .as_u64()
            .filter(|version| *version != PROTOCOL_VERSION)
        {
            return Err(Error::Broke(format!(
                "speaks version {version} of ACP, and Daybook version {PROTOCOL_VERSION}"
            )));
        }
        let offered = reply["authMethods"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|method| method["type"] != "terminal");
        let offered = offered.filter_map(|method| method["id"].as_str().map(String::from));
        self.auth_methods = allowed_auth.map_or_else(|| offered.collect(), <[_]>::to_vec);
        Ok(reply
            .get_mut("agentCapabilities")
            .map(Value::take)
            .unwrap_or_default())
    }

    /// What the agent replays is in the log already.
    async fn resume(&mut self, method: &str, params: Value) -> Result<Value, Error> {
        let session = self.call_signed_in(method, &params).await;
        while method == "session/load"
            && session.is_ok()
            && let Ok(incoming) = tokio::time::timeout(REPLAY_QUIET, self.agent.next()).await
        {
            self.set_aside(incoming)?;
        }
        self.early.retain(|incoming| match incoming {
            Incoming::Update(UpdateKind::Other, update) => !update
                .get::<String>("sessionUpdate")
                .is_some_and(|kind| kind.ends_with("_chunk")),
            _ => false,
        });
        session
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
        chosen
            .map(drop)
            .map_err(|error| Error::Broke(format!("did not take the {what} {value:?}: {error}")))
    }

    async fn call_signed_in(&mut self, method: &str, params: &Value) -> Result<Value, Error> {
        let mut result = self.call(method, params).await;
        while matches!(
            result,
            Err(Error::Refused {
                code: AUTH_REQUIRED,
                ..
            })
        ) && !self.auth_methods.is_empty()
        {
            let method_id = self.auth_methods.remove(0);
            if self
                .call("authenticate", &json!({"methodId": method_id}))
                .await
                .is_ok()
            {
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

fn config_option<'a>(session: &'a Value, what: &str) -> Option<&'a Value> {
    session["configOptions"]
        .as_array()?
        .iter()
        .find(|option| option["category"] == what || option["id"] == what)
}
