//! A turn: its events, and what the session remembers of it while it waits and runs.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Blob, BlobId, Fields, Json, Millis, Seq, TurnId, Usage, limit};

/// What a turn says to the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    /// ACP content blocks. With `blob`, only a preview of their text.
    pub input: Json,
    pub blob: Option<BlobId>,
    /// The span of the request that brought it.
    pub traceparent: Option<String>,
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
    /// ACP content blocks. With `blob`, only a preview of their text.
    pub input: Json,
    pub origin: Origin,
    /// It goes before the turns that already wait.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub first: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<BlobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// Of the request that brought the prompt, if traces are exported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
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
}

/// A turn in the queue. Its input stays in the log, so that the state stays small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedTurn {
    pub id: TurnId,
    pub origin: Origin,
    pub seq: Seq,
    pub since: Millis,
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningTurn {
    pub id: TurnId,
    pub origin: Origin,
    pub since: Millis,
    pub last_heard: Millis,
    pub traceparent: Option<String>,
    pub cancelling: bool,
    pub used_tool: bool,
    pub open_tool_calls: BTreeSet<String>,
    /// The agent's last word on what the turn has cost, in case it never gives a final figure.
    pub cost_usd: Option<f64>,
    /// The sum of its calls to a model, once the proxy has seen one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metered: Option<Usage>,
    closing_text: String,
    /// A tool call came after the text, so more text begins a new message.
    message_over: bool,
}

impl Prompt {
    pub fn text(text: &str) -> Self {
        Self {
            input: Json::of(&[text_block(text)]),
            blob: None,
            traceparent: None,
        }
    }

    /// Input that is too large for an event comes back as a blob, which must be stored before the
    /// prompt is used.
    pub fn new(input: Json) -> (Self, Option<Blob>) {
        if input.text().len() <= limit::INLINE_BYTES {
            return (
                Self {
                    input,
                    blob: None,
                    traceparent: None,
                },
                None,
            );
        }
        let preview = Self::text(limit::first_chars(&text_of(&input), limit::PREVIEW_CHARS));
        let blob = Blob::of(&Fields::default().with("input", &input));
        (
            Self {
                blob: Some(blob.id.clone()),
                ..preview
            },
            Some(blob),
        )
    }
}

impl TurnQueued {
    /// Whether `input` lacks some of the text. A prompt can also be in a blob for its images alone.
    pub fn is_text_cut(&self) -> bool {
        self.blob.is_some() && text_of(&self.input).chars().count() >= limit::PREVIEW_CHARS
    }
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
            cancelling: false,
            used_tool: false,
            open_tool_calls: BTreeSet::new(),
            cost_usd: None,
            metered: None,
            closing_text: String::new(),
            message_over: false,
        }
    }

    pub(crate) fn final_text(&self) -> &str {
        limit::last_chars(&self.closing_text, limit::FINAL_TEXT_CHARS)
    }

    pub(crate) fn note_text(&mut self, text: &str) {
        // The most that the final text can take.
        const KEPT: usize = 4 * limit::FINAL_TEXT_CHARS;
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
