//! Reads `session/update`. Text is decoded; everything else keeps the agent's own fields.

use std::borrow::Cow;

use daybook_domain::{Fields, UpdateKind};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    Incoming,
    meter::Meter,
    request::RecentCalls,
    surrogates::{Joiner, mend},
};

#[derive(Default)]
pub struct Updates {
    pub text: Joiner,
    pub reasoning: Joiner,
    pub meter: Meter,
    pub calls: RecentCalls,
}

/// As much of an update as a chunk of text needs. Some agents put these fields directly in `params`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    update: Option<&'a RawValue>,
    #[serde(borrow)]
    session_update: Option<Cow<'a, str>>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct TextBlock<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

impl Updates {
    pub fn read(&mut self, params: &str) -> Incoming {
        let outer = serde_json::from_str::<Chunk>(params).ok();
        let (update, chunk) = match outer.as_ref().and_then(|outer| outer.update) {
            Some(inner) => (inner.get(), serde_json::from_str(inner.get()).ok()),
            None => (params, outer),
        };
        if let Some(incoming) = chunk.and_then(|chunk| self.read_text(&chunk)) {
            return incoming;
        }
        let Ok(mut fields) = serde_json::from_str::<Fields>(&mend(update)) else {
            return Incoming::Fault("an update was not a JSON object".into());
        };
        // In an event, this name means that the rest was moved to a blob.
        fields.0.remove("blob");
        let kind = match fields.get::<String>("sessionUpdate").as_deref() {
            Some("tool_call") => UpdateKind::ToolCall,
            Some("tool_call_update") => UpdateKind::ToolUpdate,
            Some("plan") => UpdateKind::Plan,
            Some("usage_update") => UpdateKind::Usage,
            _ => return Incoming::Update(UpdateKind::Other, fields),
        };
        fields.0.remove("sessionUpdate");
        match kind {
            UpdateKind::ToolCall => self.calls.note(&fields),
            UpdateKind::Usage => fields = self.meter.note_update(fields),
            UpdateKind::ToolUpdate | UpdateKind::Plan | UpdateKind::Other => {}
        }
        Incoming::Update(kind, fields)
    }

    fn read_text(&mut self, chunk: &Chunk) -> Option<Incoming> {
        let (joiner, incoming): (_, fn(String) -> Incoming) = match chunk.session_update.as_deref()? {
            "agent_message_chunk" => (&mut self.text, Incoming::Text),
            "agent_thought_chunk" => (&mut self.reasoning, Incoming::Reasoning),
            _ => return None,
        };
        let block: TextBlock = serde_json::from_str(chunk.content?.get()).ok()?;
        let text = joiner.decode(block.text.get())?;
        if let Some(meta) = chunk.meta.filter(|_| text.is_empty()) {
            self.meter.note_model_call(meta.get());
        }
        Some(incoming(text))
    }
}
