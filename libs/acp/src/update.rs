//! Reads `session/update`. Text is decoded; everything else keeps the agent's own fields.

use daybook_domain::{Fields, UpdateKind};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    incoming::Incoming, meter::Meter, repair::repair, request::RecentCalls, subagents::Subagents,
    surrogates::Joiner,
};

#[derive(Default)]
pub struct Updates {
    pub text: Joiner,
    pub reasoning: Joiner,
    pub meter: Meter,
    pub calls: RecentCalls,
    pub subagents: Subagents,
    text_messages: Messages,
    reasoning_messages: Messages,
}

/// Tells where one message of a turn ends and the next begins.
#[derive(Default)]
struct Messages {
    /// As JSON.
    last_id: Option<String>,
    line_breaks_at_end: usize,
}

/// As much of an update as a chunk of text needs, read in one pass since text is most of what
/// agents send.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    update: Option<Box<Chunk<'a>>>,
    #[serde(borrow)]
    session_id: Option<&'a RawValue>,
    session_update: Option<ChunkKind>,
    #[serde(borrow)]
    message_id: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<TextBlock<'a>>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ChunkKind {
    AgentMessageChunk,
    AgentThoughtChunk,
}

#[derive(Deserialize)]
struct TextBlock<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    #[serde(borrow)]
    session_id: Option<&'a RawValue>,
    #[serde(borrow)]
    update: &'a RawValue,
}

#[derive(Deserialize)]
struct Notification<'a> {
    method: &'a str,
    #[serde(borrow)]
    params: Chunk<'a>,
}

impl Updates {
    pub fn begin_turn(&mut self) {
        self.meter.begin_turn();
        self.text_messages = Messages::default();
        self.reasoning_messages = Messages::default();
    }
    /// Reads a line that is a chunk of text and nothing else, without first looking for the message
    /// in it.
    pub fn read_plain_chunk(&mut self, line: &str) -> Option<Incoming> {
        let Notification { method, params } = serde_json::from_str(line).ok()?;
        if method == "session/update" {
            self.read_text(&params)
        } else {
            None
        }
    }

    /// Some agents put an update's fields directly in `params`.
    pub fn read(&mut self, params: &str) -> Incoming {
        if let Ok(chunk) = serde_json::from_str(params)
            && let Some(incoming) = self.read_text(&chunk)
        {
            return incoming;
        }
        let (session_id, update) = match serde_json::from_str(params) {
            Ok(Params { session_id, update }) => (session_id, update.get()),
            Err(_) => (None, params),
        };
        let Ok(mut fields) = serde_json::from_str::<Fields>(&repair(update)) else {
            return Incoming::Fault("an update was not a JSON object".into());
        };
        // In an event, this name means that the rest was moved to a blob.
        fields.remove("blob");
        let name = fields.get::<String>("sessionUpdate");
        let speaker = self.subagents.speaker(session_id.map(RawValue::get));
        if name.as_deref() == Some("subagent_update")
            && let Some(call) = self.subagents.read_update(&fields, speaker.as_deref())
        {
            return call;
        }
        if let Some(speaker) = &speaker {
            crate::subagents::mark(speaker, &mut fields);
        }
        let kind = match name.as_deref() {
            Some("tool_call") => UpdateKind::ToolCall,
            Some("tool_call_update") => UpdateKind::ToolUpdate,
            Some("plan") if speaker.is_none() => UpdateKind::Plan,
            Some("usage_update") if speaker.is_none() => UpdateKind::Usage,
            _ => return Incoming::Update(UpdateKind::Other, fields),
        };
        fields.remove("sessionUpdate");
        match kind {
            UpdateKind::ToolCall => self.calls.note(&fields),
            UpdateKind::Usage => fields = self.meter.note_update(fields),
            UpdateKind::ToolUpdate => {
                self.calls.note_target(&fields);
                crate::tool_status::correct(&mut fields);
            }
            UpdateKind::Plan | UpdateKind::Other => {}
        }
        Incoming::Update(kind, fields)
    }

    fn read_text(&mut self, params: &Chunk) -> Option<Incoming> {
        let chunk = params.update.as_deref().unwrap_or(params);
        let kind = chunk.session_update?;
        let literal = chunk.content.as_ref()?.text.get();
        let session_id = params.session_id.map(RawValue::get);
        if self.subagents.speaker(session_id).is_some() {
            return None;
        }
        let mut text = match kind {
            ChunkKind::AgentMessageChunk => self.text.decode(literal)?,
            ChunkKind::AgentThoughtChunk => self.reasoning.decode(literal)?,
        };
        if text.is_empty()
            && let Some(meta) = chunk.meta
        {
            self.meter.note_model_call(meta.get());
        }
        let id = chunk.message_id.map(RawValue::get);
        Some(match kind {
            ChunkKind::AgentMessageChunk if self.text_messages.part(id, &mut text) => {
                Incoming::NextMessage(text)
            }
            ChunkKind::AgentMessageChunk => Incoming::Text(text),
            ChunkKind::AgentThoughtChunk => {
                self.reasoning_messages.part(id, &mut text);
                Incoming::Reasoning(text)
            }
        })
    }
}

impl Messages {
    /// Puts a blank line before `text` if it begins another message, and returns whether it does.
    fn part(&mut self, id: Option<&str>, text: &mut String) -> bool {
        let Some(id) = id.filter(|_| !text.is_empty()) else {
            return false;
        };
        let mut is_next = false;
        if self.last_id.as_deref() != Some(id) {
            is_next = self.last_id.replace(id.into()).is_some();
        }
        if is_next {
            let leading = text.len() - text.trim_start_matches('\n').len();
            let lacking = 2_usize.saturating_sub(self.line_breaks_at_end + leading);
            text.insert_str(0, &"\n".repeat(lacking));
        }
        self.line_breaks_at_end = text.len() - text.trim_end_matches('\n').len();
        is_next
    }
}
