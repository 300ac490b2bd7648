//! Reads `session/update`. Text is decoded; everything else keeps the agent's own fields.

use daybook_domain::{Fields, UpdateKind};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    chunk::{Chunk, ChunkKind},
    incoming::Incoming,
    meter::Meter,
    repair::repair,
    request::RecentCalls,
    subagents::Subagents,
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    #[serde(borrow)]
    session_id: Option<&'a RawValue>,
    #[serde(borrow)]
    update: &'a RawValue,
}

impl Updates {
    pub fn begin_turn(&mut self) {
        self.meter.begin_turn();
        self.text_messages = Messages::default();
        self.reasoning_messages = Messages::default();
    }

    /// Some agents put an update's fields directly in `params`.
    pub fn read(&mut self, params: &str) -> Incoming {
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
        if name.as_ref().is_some_and(|name| name.ends_with("_chunk"))
            && let Some(chunk) = Chunk::in_params(params)
            && let Some(incoming) = self.read_text(&chunk)
        {
            return incoming;
        }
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

    /// `None` for a subagent's, and for a text that is no string.
    pub fn read_text(&mut self, chunk: &Chunk) -> Option<Incoming> {
        if self.subagents.speaker(chunk.session_id).is_some() {
            return None;
        }
        let mut text = match chunk.kind {
            ChunkKind::AgentMessageChunk => self.text.decode(chunk.text)?,
            ChunkKind::AgentThoughtChunk => self.reasoning.decode(chunk.text)?,
        };
        if text.is_empty()
            && let Some(meta) = chunk.meta
        {
            self.meter.note_model_call(meta);
        }
        let id = chunk.message_id;
        Some(match chunk.kind {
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
