//! Reads `session/update`. Text is decoded; everything else keeps the agent's own fields.

use daybook_domain::{Fields, UpdateKind};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    incoming::Incoming, meter::Meter, repair::repair, request::RecentCalls, surrogates::Joiner,
};

#[derive(Default)]
pub struct Updates {
    pub text: Joiner,
    pub reasoning: Joiner,
    pub meter: Meter,
    pub calls: RecentCalls,
}

/// As much of an update as a chunk of text needs, read in one pass since text is most of what
/// agents send.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    update: Option<Box<Chunk<'a>>>,
    session_update: Option<ChunkKind>,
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
struct Params<'a> {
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
        let update = match serde_json::from_str(params) {
            Ok(Params { update }) => update.get(),
            Err(_) => params,
        };
        let Ok(mut fields) = serde_json::from_str::<Fields>(&repair(update)) else {
            return Incoming::Fault("an update was not a JSON object".into());
        };
        // In an event, this name means that the rest was moved to a blob.
        fields.remove("blob");
        let kind = match fields.get::<String>("sessionUpdate").as_deref() {
            Some("tool_call") => UpdateKind::ToolCall,
            Some("tool_call_update") => UpdateKind::ToolUpdate,
            Some("plan") => UpdateKind::Plan,
            Some("usage_update") => UpdateKind::Usage,
            _ => return Incoming::Update(UpdateKind::Other, fields),
        };
        fields.remove("sessionUpdate");
        match kind {
            UpdateKind::ToolCall => self.calls.note(&fields),
            UpdateKind::Usage => fields = self.meter.note_update(fields),
            UpdateKind::ToolUpdate => crate::tool_status::correct(&mut fields),
            UpdateKind::Plan | UpdateKind::Other => {}
        }
        Incoming::Update(kind, fields)
    }

    fn read_text(&mut self, params: &Chunk) -> Option<Incoming> {
        let chunk = params.update.as_deref().unwrap_or(params);
        let kind = chunk.session_update?;
        let literal = chunk.content.as_ref()?.text.get();
        let text = match kind {
            ChunkKind::AgentMessageChunk => self.text.decode(literal)?,
            ChunkKind::AgentThoughtChunk => self.reasoning.decode(literal)?,
        };
        if text.is_empty()
            && let Some(meta) = chunk.meta
        {
            self.meter.note_model_call(meta.get());
        }
        Some(match kind {
            ChunkKind::AgentMessageChunk => Incoming::Text(text),
            ChunkKind::AgentThoughtChunk => Incoming::Reasoning(text),
        })
    }
}
