//! A turn: its events, and what the session remembers of it while it waits and runs.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Attachment, Blob, BlobId, Event, Fields, Json, Millis, Principal, Seq, TurnId, Usage, Waiting,
    limit,
};

/// What a turn says to the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    /// ACP content blocks. With `blob`, a link stands for each attachment, or there is only the
    /// start of the text.
    pub input: Json,
    pub blob: Option<BlobId>,
    /// The span of the request that brought it.
    pub traceparent: Option<String>,
    /// The leader fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Principal>,
}

/// Why a turn was queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Prompt,
    Plugin,
    Goal,
    /// The turn before was interrupted, and the session's `onInterrupt` is `continue`.
    Continue,
    /// Its pull request has review comments or failed checks.
    Review,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    Failed,
    Cancelled,
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnQueued {
    pub turn_id: TurnId,
    /// ACP content blocks. With `blob`, a link stands for each attachment, or there is only the
    /// start of the text.
    pub input: Json,
    pub origin: Origin,
    /// It goes before the turns that already wait.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub first: bool,
    /// It was meant for the turn before, which could not take it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub steer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<BlobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// Who pays for the turn. With none, the session's owner does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Principal>,
    /// Of the request that brought the prompt, if traces are exported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnSteered {
    pub turn_id: TurnId,
    /// As in `turn.queued`.
    pub input: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<BlobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Principal>,
}

/// How an agent takes words in the middle of a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Steering {
    /// It is sent `_session/steering`.
    Request,
    /// It asks for them between its tool calls, with `craft/drainMidTurnQueue`.
    Drain,
    /// A second prompt joins the first.
    Prompt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelRetrying {
    pub turn_id: TurnId,
    /// Why the last call failed.
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TurnRef {
    pub turn_id: TurnId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnEnded {
    #[serde(rename = "turn_id")]
    pub turn_id: TurnId,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub usage: Usage,
    /// `usage` is the sum of the turn's `model.called` events, and not the agent's own word.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub metered: bool,
    /// The closing message, at most its last 20,000 characters.
    pub final_text: String,
    /// False if what the turn did is in no checkpoint; a fault says why. Absent before 0.2.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved: Option<bool>,
    /// Of the request that brought the prompt, if traces are exported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delta {
    /// Absent when the agent spoke between turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
    pub text: String,
    /// It begins another message of the turn. Its text then begins with the line breaks that part
    /// the two.
    #[serde(rename = "newMessage")]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub new_message: bool,
}

/// A turn in the queue. Its input stays in the log, so that the state stays small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedTurn {
    pub id: TurnId,
    pub origin: Origin,
    /// Where its prompt is.
    pub seq: Seq,
    pub since: Millis,
    pub traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_steer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Principal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningTurn {
    pub id: TurnId,
    pub origin: Origin,
    pub since: Millis,
    pub last_heard: Millis,
    pub traceparent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Principal>,
    pub cancelling: bool,
    pub used_tool: bool,
    pub open_tool_calls: BTreeSet<String>,
    /// The agent's last word on what the turn has cost, in case it never gives a final figure.
    pub cost_usd: Option<f64>,
    /// The sum of its calls to a model, once the proxy has seen one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metered: Option<Usage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steers: Vec<Prompt>,
    /// While its agent is retrying a call to the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Waiting>,
    closing_text: String,
    /// A tool call came after the text, so more text begins a new message.
    message_over: bool,
}

impl Prompt {
    pub fn text(text: &str) -> Self {
        Self {
            input: Json::of(&[text_block(text)]),
            sender: None,
            blob: None,
            traceparent: None,
        }
    }

    pub(crate) fn text_from(sender: Option<Principal>, text: &str) -> Self {
        Self {
            sender,
            ..Self::text(text)
        }
    }

    /// Input that is too large for an event comes back as a blob, which must be stored before the
    /// prompt is used.
    pub fn new(blocks: Vec<Fields>) -> (Self, Option<Blob>) {
        let with_input = |input| Self {
            input,
            sender: None,
            blob: None,
            traceparent: None,
        };
        let bytes: usize = blocks.iter().map(|block| block.size() + 1).sum();
        if bytes < limit::INLINE_BYTES {
            return (with_input(Json::of(&blocks)), None);
        }
        let blob = Blob::of(&Fields::default().with("input", &blocks));
        let mut outline = Vec::new();
        for (place, block) in blocks.into_iter().enumerate() {
            outline.push(match Attachment::of(&block) {
                Some(attachment) => attachment.link(&format!("daybook:{}#{place}", blob.id)),
                None => block,
            });
        }
        let mut prompt = with_input(Json::of(&outline));
        if prompt.input.text().len() > limit::INLINE_BYTES {
            prompt = Self::text(preview_of(&prompt.input).as_str());
        }
        prompt.blob = Some(blob.id.clone());
        (prompt, Some(blob))
    }

    /// The turn that this steer became, if it came too late for its own. `after_end` are the
    /// events that follow that turn's `turn.ended`, of which [`limit::STEERS`] are enough.
    pub fn turn_if_unheard(&self, after_end: impl IntoIterator<Item = Event>) -> Option<TurnId> {
        for event in after_end {
            match event {
                Event::TurnQueued(queued) if queued.steer => {
                    if queued.input == self.input && queued.blob == self.blob {
                        return Some(queued.turn_id);
                    }
                }
                _ => break,
            }
        }
        None
    }
}

impl TurnQueued {
    pub fn new(turn_id: TurnId, prompt: Prompt, origin: Origin) -> Self {
        Self {
            turn_id,
            preview: prompt.blob.is_some().then(|| preview_of(&prompt.input)),
            input: prompt.input,
            origin,
            first: false,
            steer: false,
            blob: prompt.blob,
            sender: prompt.sender,
            traceparent: prompt.traceparent,
        }
    }

    /// Whether `input` lacks some of the text. A prompt can also be in a blob for its images alone.
    pub fn is_text_cut(&self) -> bool {
        let blocks: Vec<Json> = self.input.read().unwrap_or_default();
        let is_long = text_of(&self.input).chars().count() >= limit::PREVIEW_CHARS;
        self.blob.is_some() && blocks.len() == 1 && is_long
    }
}

impl From<TurnSteered> for Prompt {
    fn from(steered: TurnSteered) -> Self {
        Self {
            input: steered.input,
            blob: steered.blob,
            sender: steered.sender,
            traceparent: None,
        }
    }
}

impl Delta {
    pub fn new(turn_id: Option<TurnId>, text: String) -> Self {
        Self {
            turn_id,
            text,
            new_message: false,
        }
    }

    /// In as many as it takes for each to fit in an event.
    pub fn pieces(&self) -> impl Iterator<Item = Self> {
        let pieces = limit::delta_pieces(&self.text).enumerate();
        pieces.map(|(place, piece)| Self {
            new_message: self.new_message && place == 0,
            ..Self::new(self.turn_id, piece.into())
        })
    }
}

fn preview_of(input: &Json) -> String {
    limit::first_chars(&text_of(input), limit::PREVIEW_CHARS).into()
}

/// An ACP content block.
pub fn text_block(text: &str) -> Fields {
    Fields::default().with("type", &"text").with("text", &text)
}

/// The start of the first line that says something.
pub fn title_of(text: &str) -> Option<&str> {
    text.lines()
        .map(str::trim)
        .find(|line| !line.is_empty())
        .map(|line| limit::first_chars(line, 80))
}

/// The text blocks of a prompt's input, one to a line.
pub fn text_of(input: &Json) -> String {
    let blocks: Vec<Fields> = input.read().unwrap_or_default();
    blocks
        .iter()
        .filter_map(|block| block.get::<String>("text"))
        .collect::<Vec<_>>()
        .join("\n")
}

impl RunningTurn {
    pub(crate) fn start(turn: &QueuedTurn, now: Millis) -> Self {
        Self {
            id: turn.id,
            origin: turn.origin,
            since: now,
            last_heard: now,
            traceparent: turn.traceparent.clone(),
            sender: turn.sender.clone(),
            cancelling: false,
            used_tool: false,
            open_tool_calls: BTreeSet::new(),
            cost_usd: None,
            metered: None,
            steers: Vec::new(),
            retry: None,
            closing_text: String::new(),
            message_over: false,
        }
    }

    pub(crate) fn final_text(&self) -> &str {
        limit::last_chars(&self.closing_text, limit::FINAL_TEXT_CHARS)
    }

    pub(crate) fn note_text(&mut self, delta: &Delta) {
        // The most that the final text can take.
        const KEPT: usize = 4 * limit::FINAL_TEXT_CHARS;
        let mut text = delta.text.as_str();
        if delta.new_message {
            self.message_over = true;
            text = text.trim_start_matches('\n');
        }
        if self.message_over && !text.trim().is_empty() {
            self.message_over = false;
            self.closing_text.clear();
        }
        limit::append_keeping(&mut self.closing_text, text, KEPT);
    }

    pub(crate) fn note_tool_call(&mut self, call: &Fields) {
        self.used_tool = true;
        self.message_over = true;
        if self.open_tool_calls.len() < limit::OPEN_TOOL_CALLS
            && !is_final(call)
            && let Some(id) = call.get::<String>("toolCallId")
            && id.len() <= 256
        {
            self.open_tool_calls.insert(id);
        }
    }

    pub(crate) fn note_tool_update(&mut self, update: &Fields) {
        if is_final(update)
            && let Some(id) = update.get::<String>("toolCallId")
        {
            self.open_tool_calls.remove(&id);
        }
    }
}

/// Whether these fields of a tool call say that it is over.
pub fn is_final(tool_call: &Fields) -> bool {
    matches!(
        tool_call.text_of("status"),
        Some(r#""completed""# | r#""failed""# | r#""cancelled""#)
    )
}
