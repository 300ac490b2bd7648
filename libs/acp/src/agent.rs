//! A conversation with one agent over its stdin and stdout. What ends a turn is decided here and
//! nowhere else.

use std::collections::{BTreeMap, VecDeque};

use daybook_domain::{
    Answer, Decision, Fields, InteractionKind, RequestNo, RunningCost, Steering, UpdateKind,
    json_text::rename_reserved, limit,
};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
};

use crate::{
    chunk::ChunkLines,
    handshake::Selectors,
    incoming::{Error, Incoming, TurnEnd},
    lines::{ENDLESS_LINE_BYTES, Line, Lines, MAX_LINE_BYTES},
    message::{self, Message},
    meter::Tokens,
    model_trouble::{self, CLAUDE_MESSAGE_METHOD, CodexStatus},
    repair::parse_or_null,
    request::{self, Rejection},
    steering::{DRAIN_METHOD, Steers},
    update::Updates,
};

/// How many messages may wait for an agent that does not read its stdin.
const MAX_UNWRITTEN: usize = 4_096;

pub struct Agent {
    lines: Lines<ChildStdout>,
    chunk_lines: ChunkLines,
    stdin: Option<mpsc::Sender<String>>,
    pub(crate) updates: Updates,
    /// Read, and not yet handed on.
    pub(crate) backlog: VecDeque<Incoming>,
    pub(crate) session_id: String,
    pub(crate) can_close: bool,
    pub(crate) selectors: Selectors,
    pub(crate) steering: Option<Steering>,
    pub(crate) steers: Steers,
    codex: CodexStatus,
    last_id: u64,
    /// The turn's prompts that are not answered yet. A steer can be one.
    prompt_ids: Vec<u64>,
    /// The turn ends with it, once nothing else of the turn awaits an answer.
    prompt_reply: Option<Result<Value, Error>>,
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
            chunk_lines: ChunkLines::default(),
            stdin: Some(sender),
            updates: Updates::default(),
            backlog: VecDeque::new(),
            session_id: String::new(),
            can_close: false,
            selectors: Selectors::default(),
            steering: None,
            steers: Steers::default(),
            codex: CodexStatus::default(),
            last_id: 0,
            prompt_ids: Vec::new(),
            prompt_reply: None,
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
        self.updates.begin_turn();
        self.steers = Steers::default();
        self.codex.take_failure();
        self.send_prompt(blocks);
    }

    pub(crate) fn send_prompt(&mut self, blocks: &[Fields]) {
        let params = Fields::default()
            .with("sessionId", &self.session_id)
            .with("prompt", &blocks);
        let id = self.request("session/prompt", &params);
        self.prompt_ids.push(id);
    }

    pub fn cancel(&mut self) {
        self.steers.is_closed = true;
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
            // Qwen and opencode end their turn at a refusal. They would still take a steer, such as
            // its reason, and not answer it.
            let is_refusal =
                kind == InteractionKind::Approval && answer.decision == Decision::Rejected;
            self.steers.is_closed |= is_refusal && self.steering != Some(Steering::Request);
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
                    let incoming = self.read(&line);
                    self.watch_for_trouble(incoming.as_ref());
                    incoming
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

    fn watch_for_trouble(&mut self, incoming: Option<&Incoming>) {
        match incoming {
            Some(Incoming::Text(text) | Incoming::NextMessage(text)) => self.codex.note_text(text),
            Some(Incoming::Update(UpdateKind::Other, update)) if !update.contains("subagent") => {
                let retry = self.codex.note_update(update);
                self.backlog.extend(retry.map(Incoming::Retrying));
            }
            Some(_) | None => {}
        }
    }

    fn read(&mut self, line: &str) -> Option<Incoming> {
        if let Some(chunk) = self.chunk_lines.read(line)
            && let Some(text) = self.updates.read_text(&chunk)
        {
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
            (Some(CLAUDE_MESSAGE_METHOD), None) => {
                model_trouble::read_claude_message(params).map(Incoming::Retrying)
            }
            (Some(DRAIN_METHOD), Some(id)) => {
                let answer = self.drain_steers();
                self.write(message::reply(id.get(), &answer));
                None
            }
            (Some(method), Some(id)) => self.read_request(method, id.get(), params),
            (None, Some(id)) => {
                let id = id.get().trim_matches('"').parse().ok()?;
                let outcome = match (error, result) {
                    (Some(error), _) => Err(Error::refused(&parse_or_null(error.get()))),
                    (None, Some(result)) => Ok(parse_or_null(result.get())),
                    (None, None) => Ok(Value::Null),
                };
                self.read_reply(id, outcome)
            }
            (_, None) => None,
        }
    }

    fn read_request(&mut self, method: &str, id: &str, params: &str) -> Option<Incoming> {
        let ask = match request::read(method, params, &self.updates) {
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

    fn read_reply(&mut self, id: u64, outcome: Result<Value, Error>) -> Option<Incoming> {
        if self.steers.request_id == Some(id) {
            self.read_steer_reply(&outcome);
        } else if self.prompt_ids.contains(&id) {
            self.prompt_ids.retain(|open| *open != id);
            self.steers.is_closed = true;
            // An error is not forgotten for a later success.
            let earlier_error = self.prompt_reply.take().filter(Result::is_err);
            self.prompt_reply = earlier_error.or(Some(outcome));
        } else {
            return Some(Incoming::Reply(id, outcome));
        }
        let is_over = self.prompt_ids.is_empty() && self.steers.request_id.is_none();
        let outcome = self.prompt_reply.take_if(|_| is_over)?;
        Some(self.end_turn(outcome))
    }

    fn end_turn(&mut self, outcome: Result<Value, Error>) -> Incoming {
        self.cancel_asks();
        if let Some(rest) = self.updates.reasoning.finish() {
            self.backlog.push_back(Incoming::Reasoning(rest));
        }
        if let Some(rest) = self.updates.text.finish() {
            self.backlog.push_back(Incoming::Text(rest));
        }
        let reply = outcome.as_ref().unwrap_or(&Value::Null);
        let tokens = self.updates.meter.end_turn(reply);
        let mut stop_reason = outcome.and_then(|reply| stop_reason(&reply));
        if let Some(words) = self.codex.take_failure()
            && stop_reason
                .as_ref()
                .is_ok_and(|reason| reason == "end_turn")
        {
            stop_reason = Err(Error::ModelFailed(words));
        }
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

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use super::*;

    /// Nothing is written before the first `await`, so each message waits.
    #[tokio::test]
    async fn an_agent_is_given_up_once_over_4096_messages_wait_for_it() {
        let mut child = tokio::process::Command::new("cat")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut agent = Agent::new(child.stdin.take().unwrap(), child.stdout.take().unwrap());

        for _ in 0..4_096 {
            agent.cancel();
        }
        assert!(agent.buffered().is_none());

        agent.cancel();
        let gone = agent.buffered();
        assert!(matches!(gone, Some(Incoming::Gone(Error::Misbehaved(_)))));
    }
}
