//! A subagent speaks under a session id of its own. It is shown as a tool call of its parent's, and
//! all that it does names that call in `subagent`.

use std::collections::HashMap;

use daybook_domain::{Fields, UpdateKind, limit, text_block};
use serde_json::{Value, json};

use crate::incoming::Incoming;

const MOST_KNOWN: usize = 4_096;

#[derive(Default)]
pub struct Subagents {
    /// By session id, which is also the id of the call.
    known: HashMap<String, Subagent>,
}

#[derive(Default)]
struct Subagent {
    title: Option<String>,
    /// Since its last tool call. It becomes the result of the call.
    closing_text: String,
}

impl Subagents {
    /// `session_id` is JSON. `None` is the agent itself.
    pub fn speaker(&self, session_id: Option<&str>) -> Option<String> {
        if self.known.is_empty() {
            return None;
        }
        let id = serde_json::from_str(session_id?).ok()?;
        self.known.contains_key(&id).then_some(id)
    }

    /// For a `subagent_update`. `None` if it names no session.
    pub fn read_update(&mut self, update: &Fields, parent: Option<&str>) -> Option<Incoming> {
        let id: String = update.get("sessionId")?;
        let is_new = !self.known.contains_key(&id);
        if id.len() > limit::NAME_CHARS || (is_new && self.known.len() == MOST_KNOWN) {
            return None;
        }
        let subagent = self.known.entry(id.clone()).or_default();
        if let Some(mut title) = update.get("title") {
            limit::truncate(&mut title, limit::TITLE_CHARS);
            subagent.title = Some(title);
        }
        let mut call = Fields::default()
            .with("toolCallId", &id)
            .with("title", &subagent.title.as_deref().unwrap_or("a subagent"))
            .with("isSubagent", &true);
        if let Some(description) = update.get::<String>("description") {
            call.insert("rawInput", &json!({"description": description}));
        }
        if let Some(parent) = parent {
            call.insert("subagent", &parent);
        }
        let state: Value = update.get("state").unwrap_or_default();
        if state["state"] == "idle" {
            let is_done = state["stopReason"].is_null() || state["stopReason"] == "end_turn";
            call.insert("status", &if is_done { "completed" } else { "failed" });
            let text = std::mem::take(&mut subagent.closing_text);
            if !text.is_empty() {
                let result = json!({"type": "content", "content": text_block(&text)});
                call.insert("content", &[result]);
            }
        } else if is_new || !state.is_null() {
            call.insert("status", &"in_progress");
        }
        Some(if is_new {
            Incoming::Update(UpdateKind::ToolCall, call.with("kind", &"other"))
        } else {
            Incoming::Update(UpdateKind::ToolUpdate, call)
        })
    }

    /// For any other update of a subagent's.
    pub fn adopt(&mut self, speaker: &str, update: &mut Fields) {
        mark(speaker, update);
        let Some(subagent) = self.known.get_mut(speaker) else {
            return;
        };
        match update.get::<String>("sessionUpdate").as_deref() {
            Some("tool_call") => subagent.closing_text.clear(),
            Some("agent_message_chunk") => {
                let block: Fields = update.get("content").unwrap_or_default();
                let text: String = block.get("text").unwrap_or_default();
                limit::append_keeping(&mut subagent.closing_text, &text, limit::FINAL_TEXT_CHARS);
            }
            Some(_) | None => {}
        }
    }
}

/// The ids of tool calls are unique only within one session.
pub fn mark(speaker: &str, fields: &mut Fields) {
    fields.insert("subagent", &speaker);
    if let Some(id) = fields.get::<String>("toolCallId") {
        fields.insert("toolCallId", &format!("{speaker}/{id}"));
    }
}
