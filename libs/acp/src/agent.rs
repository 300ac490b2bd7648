//! A conversation with one agent over its stdin and stdout. What ends a turn is decided here and nowhere else.

use std::collections::{BTreeMap, VecDeque};

use daybook_domain::{Answer, Ask, Fields, InteractionKind, RequestNo, UpdateKind, limit};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
};

use crate::{
    Tokens,
    lines::{ENDLESS_LINE_BYTES, Line, Lines, MAX_LINE_BYTES},
    message::{self, Message},
    request,
    surrogates::mend,
    update::Updates,
};

/// How many messages may wait for an agent that does not read its stdin.
const UNWRITTEN: usize = 4_096;

pub struct Agent {
    lines: Lines<ChildStdout>,
    stdin: Option<mpsc::Sender<String>>,
    pub(crate) updates: Updates,
    /// Read, and not yet handed on.
    pub(crate) backlog: VecDeque<Incoming>,
    pub(crate) session_id: String,
    pub(crate) can_close: bool,
    last_id: u64,
    prompt_id: Option<u64>,
    /// The agent's open requests, under our own numbers: its ids may be anything, and may repeat.
    asks: BTreeMap<RequestNo, (String, InteractionKind)>,
    last_ask: RequestNo,
}

#[derive(Debug)]
pub enum Incoming {
    Text(String),
    Reasoning(String),
    Update(UpdateKind, Fields),
    Ask(RequestNo, Ask),
    Withdrawn(RequestNo),
    TurnEnd(TurnEnd),
    /// The reply to some other request of ours.
    Reply(u64, Result<Value, Error>),
    /// Something was unusable. The conversation goes on.
    Fault(String),
    /// Nothing more will come.
    Gone(Error),
}

#[derive(Debug)]
pub struct TurnEnd {
    pub stop_reason: Result<String, Error>,
    pub tokens: Tokens,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the agent answered with error {code}: {message}")]
    Refused { code: i64, message: String },
    #[error("the agent closed its output")]
    Closed,
    #[error("the agent {0}")]
    Broke(String),
}

impl Agent {
    pub fn new(mut stdin: ChildStdin, stdout: ChildStdout) -> Self {
        let (sender, mut unwritten) = mpsc::channel::<String>(UNWRITTEN);
        tokio::spawn(async move {
            while let Some(line) = unwritten.recv().await {
                // An agent that has exited shows by its output ending.
                stdin.write_all(line.as_bytes()).await.ok();
            }
        });
        Self {
            lines: Lines::new(stdout),
            stdin: Some(sender),
            updates: Updates::default(),
            backlog: VecDeque::new(),
            session_id: String::new(),
            can_close: false,
            last_id: 0,
            prompt_id: None,
            asks: BTreeMap::new(),
            last_ask: RequestNo(0),
        }
    }

    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// What the agent says that its session has cost so far.
    pub fn session_cost(&self) -> Option<f64> {
        self.updates.meter.session_cost
    }

    /// What the turn has used so far.
    pub fn tokens(&self) -> Tokens {
        self.updates.meter.end_turn(&Value::Null)
    }

    pub fn open_asks(&self) -> impl Iterator<Item = RequestNo> {
        self.asks.keys().copied()
    }

    pub fn prompt(&mut self, blocks: &[Fields]) {
        self.updates.meter.begin_turn();
        let params = Fields::default()
            .with("sessionId", &self.session_id)
            .with("prompt", &blocks);
        self.prompt_id = Some(self.request("session/prompt", &params));
    }

    pub fn cancel(&mut self) {
        self.write(message::notification(
            "session/cancel",
            &json!({"sessionId": self.session_id}),
        ));
        self.cancel_asks();
    }

    /// An answer to a request that is no longer open is ignored.
    pub fn answer(&mut self, request: RequestNo, answer: &Answer) {
        if let Some((id, kind)) = self.asks.remove(&request) {
            self.write(message::reply(&id, Ok(request::result(kind, answer))));
        }
    }

    /// Sends `session/close` if the agent offers it, and returns the request's id.
    pub fn close_session(&mut self) -> Option<u64> {
        self.can_close
            .then(|| self.request("session/close", &json!({"sessionId": self.session_id})))
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Incoming {
        loop {
            if let Some(incoming) = self.buffered() {
                return incoming;
            }
            self.lines.fill().await;
        }
    }

    /// The next message, if it has been read already.
    pub fn buffered(&mut self) -> Option<Incoming> {
        while self.backlog.is_empty() {
            let incoming = match self.lines.buffered()? {
                Line::Whole(bytes) => {
                    self.read(&encoding_rs::UTF_8.decode_without_bom_handling(&bytes).0)
                }
                Line::Oversized(bytes) => Some(Incoming::Fault(format!(
                    "a line of {bytes} bytes was dropped; the limit is {MAX_LINE_BYTES}"
                ))),
                Line::Endless => Some(Incoming::Gone(Error::Broke(format!(
                    "wrote {ENDLESS_LINE_BYTES} bytes without ending the line"
                )))),
                Line::End => Some(Incoming::Gone(Error::Closed)),
            };
            self.backlog.extend(incoming);
        }
        self.backlog.pop_front()
    }

    pub(crate) fn request(&mut self, method: &str, params: &impl serde::Serialize) -> u64 {
        self.last_id += 1;
        self.write(message::request(self.last_id, method, params));
        self.last_id
    }

    fn write(&mut self, line: String) {
        if self
            .stdin
            .as_ref()
            .is_some_and(|stdin| stdin.try_send(line).is_err())
        {
            self.backlog.push_back(Incoming::Gone(Error::Broke(
                "stopped reading its input".into(),
            )));
        }
    }

    fn cancel_asks(&mut self) {
        while let Some(&request) = self.asks.keys().next() {
            self.answer(request, &Answer::CANCELLED);
        }
    }

    fn read(&mut self, line: &str) -> Option<Incoming> {
        if let Some(text) = self.updates.read_plain_chunk(line) {
            return Some(text);
        }
        let Message {
            id,
            method,
            params,
            result,
            error,
        } = Message::find(line)?;
        let params = params.map_or("{}", |params| params.get());
        match (method.as_deref(), id) {
            (Some("session/update"), _) => Some(self.updates.read(params)),
            (Some("$/cancel_request"), None) => self.withdraw(params),
            (Some(method), Some(id)) => self.read_request(method, id.get(), params),
            (None, Some(id)) => {
                let value = |raw: &serde_json::value::RawValue| {
                    serde_json::from_str(&mend(raw.get())).unwrap_or_default()
                };
                let outcome = error.map_or_else(
                    || Ok(result.map(value).unwrap_or_default()),
                    |error| Err(refusal(&value(error))),
                );
                Some(self.read_reply(id.get().trim_matches('"').parse().ok()?, outcome))
            }
            (_, None) => None,
        }
    }

    fn read_request(&mut self, method: &str, id: &str, params: &str) -> Option<Incoming> {
        let ask = request::read(method, params, &self.updates.calls);
        let crowded = self.asks.len() >= limit::OPEN_INTERACTIONS;
        match ask.and_then(|ask| {
            if crowded {
                Err((message::INTERNAL_ERROR, "too many open requests"))
            } else {
                Ok(ask)
            }
        }) {
            Ok(ask) => {
                self.last_ask = self.last_ask.next();
                self.asks.insert(self.last_ask, (id.into(), ask.kind));
                Some(Incoming::Ask(self.last_ask, ask))
            }
            Err(error) => {
                self.write(message::reply(id, Err(error)));
                (error.0 != message::METHOD_NOT_FOUND)
                    .then(|| Incoming::Fault(format!("{method} was refused: {}", error.1)))
            }
        }
    }

    fn withdraw(&mut self, params: &str) -> Option<Incoming> {
        let params: Fields = serde_json::from_str(params).ok()?;
        let id = params.0.get("requestId")?.text();
        let request = self
            .asks
            .iter()
            .find_map(|(request, (theirs, _))| (theirs == id).then_some(*request))?;
        self.answer(request, &Answer::CANCELLED);
        Some(Incoming::Withdrawn(request))
    }

    fn read_reply(&mut self, id: u64, outcome: Result<Value, Error>) -> Incoming {
        if self.prompt_id.take_if(|prompt| *prompt == id).is_none() {
            return Incoming::Reply(id, outcome);
        }
        self.cancel_asks();
        self.backlog
            .extend(self.updates.reasoning.finish().map(Incoming::Reasoning));
        self.backlog
            .extend(self.updates.text.finish().map(Incoming::Text));
        let tokens = self
            .updates
            .meter
            .end_turn(outcome.as_ref().unwrap_or(&Value::Null));
        let stop_reason = outcome.and_then(|reply| match reply["stopReason"].as_str() {
            Some(reason) => Ok(limit::first_chars(reason, 200).into()),
            None => Err(Error::Broke(
                "answered the prompt without a stop reason".into(),
            )),
        });
        Incoming::TurnEnd(TurnEnd {
            stop_reason,
            tokens,
        })
    }
}

impl Error {
    /// Whether the trouble is with the model's key or quota, rather than with the session.
    pub fn is_about_access(&self) -> bool {
        matches!(
            self,
            Self::Refused {
                code: message::AUTH_REQUIRED | 401 | 403 | 429,
                ..
            }
        )
    }
}

fn refusal(error: &Value) -> Error {
    let mut message = error["message"]
        .as_str()
        .map_or_else(|| error.to_string(), String::from);
    if !error["data"].is_null() {
        message += &format!(" {}", error["data"]);
    }
    Error::Refused {
        code: error["code"].as_i64().unwrap_or(message::INTERNAL_ERROR),
        message,
    }
}
