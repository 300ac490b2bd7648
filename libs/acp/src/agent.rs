//! A conversation with one agent over its stdin and stdout. What ends a turn is decided here and
//! nowhere else.

use std::collections::{BTreeMap, VecDeque};

use daybook_domain::{
    Answer, Fields, InteractionKind, RequestNo, RunningCost, json_text::rename_reserved, limit,
};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
};

use crate::{
    incoming::{Error, Incoming, TurnEnd},
    lines::{ENDLESS_LINE_BYTES, Line, Lines, MAX_LINE_BYTES},
    message::{self, Message},
    meter::Tokens,
    repair::parse_or_null,
    request::{self, Rejection},
    update::Updates,
};

/// How many messages may wait for an agent that does not read its stdin.
const MAX_UNWRITTEN: usize = 4_096;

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
    asks: BTreeMap<RequestNo, OpenAsk>,
    last_ask: RequestNo,
}

/// A request of the agent's that has not been answered.
struct OpenAsk {
    /// The agent's own id, as JSON.
    id: String,
    kind: InteractionKind,
}

impl Agent {
    pub fn new(mut stdin: ChildStdin, stdout: ChildStdout) -> Self {
        let (sender, mut unwritten) = mpsc::channel::<String>(MAX_UNWRITTEN);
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
    pub fn session_cost(&self) -> RunningCost {
        self.updates.meter.cost
    }

    /// What the turn has used so far.
    pub fn tokens(&self) -> Tokens {
        self.updates.meter.tokens(&Value::Null)
    }

    pub fn open_asks(&self) -> impl Iterator<Item = RequestNo> {
        self.asks.keys().copied()
    }

    pub fn has_open_asks(&self) -> bool {
        !self.asks.is_empty()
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
        if let Some(OpenAsk { id, kind }) = self.asks.remove(&request) {
            self.write(message::reply(&id, &request::result(kind, answer)));
        }
    }

    /// Sends `session/close` if the agent offers it, and returns the request's id.
    pub fn close_session(&mut self) -> Option<u64> {
        if !self.can_close {
            return None;
        }
        Some(self.request("session/close", &json!({"sessionId": self.session_id})))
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
                    let (line, _had_errors) =
                        encoding_rs::UTF_8.decode_without_bom_handling(&bytes);
                    self.read(&line)
                }
                Line::Oversized(bytes) => Some(Incoming::Fault(format!(
                    "a line of {bytes} bytes was dropped; the limit is {MAX_LINE_BYTES}"
                ))),
                Line::Endless => Some(Incoming::Gone(Error::Misbehaved(format!(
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
        if let Some(stdin) = &self.stdin
            && stdin.try_send(line).is_err()
        {
            self.backlog.push_back(Incoming::Gone(Error::Misbehaved(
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
        // The other repairs come later, since a chunk of text may end in half of a character.
        let renamed = rename_reserved(line);
        let Message {
            id,
            method,
            params,
            result,
            error,
        } = Message::find(renamed.as_deref().unwrap_or(line))?;
        let params = params.map_or("{}", |params| params.get());
        match (method.as_deref(), id) {
            (Some("session/update"), _) => Some(self.updates.read(params)),
            (Some("$/cancel_request"), None) => self.withdraw(params),
            (Some(method), Some(id)) => self.read_request(method, id.get(), params),
            (None, Some(id)) => {
                let id = id.get().trim_matches('"').parse().ok()?;
                let outcome = match (error, result) {
                    (Some(error), _) => Err(Error::refused(&parse_or_null(error.get()))),
                    (None, Some(result)) => Ok(parse_or_null(result.get())),
                    (None, None) => Ok(Value::Null),
                };
                Some(self.read_reply(id, outcome))
            }
            (_, None) => None,
        }
    }

    fn read_request(&mut self, method: &str, id: &str, params: &str) -> Option<Incoming> {
        let ask = match request::read(method, params, &self.updates.calls) {
            Ok(ask) => ask,
            Err(rejection) => return self.reject(method, id, rejection),
        };
        if self.asks.len() >= limit::OPEN_INTERACTIONS {
            return self.reject(method, id, Rejection::TOO_MANY);
        }
        self.last_ask = self.last_ask.next();
        self.asks.insert(
            self.last_ask,
            OpenAsk {
                id: id.into(),
                kind: ask.kind,
            },
        );
        Some(Incoming::Ask(self.last_ask, ask))
    }

    /// An agent may try any method that it likes, so an unknown one is no fault.
    fn reject(&mut self, method: &str, id: &str, rejection: Rejection) -> Option<Incoming> {
        let Rejection { code, reason } = rejection;
        self.write(message::error_reply(id, code, reason));
        if code == message::METHOD_NOT_FOUND {
            return None;
        }
        Some(Incoming::Fault(format!("{method} was refused: {reason}")))
    }

    fn withdraw(&mut self, params: &str) -> Option<Incoming> {
        let params: Fields = serde_json::from_str(params).ok()?;
        let id = params.text_of("requestId")?;
        let (&request, _) = self.asks.iter().find(|(_, ask)| ask.id == id)?;
        self.answer(request, &Answer::CANCELLED);
        Some(Incoming::Withdrawn(request))
    }

    fn read_reply(&mut self, id: u64, outcome: Result<Value, Error>) -> Incoming {
        if self.prompt_id != Some(id) {
            return Incoming::Reply(id, outcome);
        }
        self.prompt_id = None;
        self.cancel_asks();
        if let Some(rest) = self.updates.reasoning.finish() {
            self.backlog.push_back(Incoming::Reasoning(rest));
        }
        if let Some(rest) = self.updates.text.finish() {
            self.backlog.push_back(Incoming::Text(rest));
        }
        let reply = outcome.as_ref().unwrap_or(&Value::Null);
        let tokens = self.updates.meter.end_turn(reply);
        let stop_reason = outcome.and_then(|reply| stop_reason(&reply));
        Incoming::TurnEnd(TurnEnd {
            stop_reason,
            tokens,
        })
    }
}

fn stop_reason(reply: &Value) -> Result<String, Error> {
    match reply["stopReason"].as_str() {
        Some(reason) => Ok(limit::first_chars(reason, limit::NAME_CHARS).into()),
        None => Err(Error::Misbehaved(
            "answered the prompt without a stop reason".into(),
        )),
    }
}
