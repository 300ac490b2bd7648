//! A subagent speaks under a session id of its own. It is shown as a tool call of its parent's, and
//! all that it does names that call in `subagent`.

use std::collections::HashSet;

use daybook_domain::{Fields, UpdateKind, limit};
use serde_json::{Value, json};

use crate::incoming::Incoming;

const MOST_KNOWN: usize = 4_096;

#[derive(Default)]
pub struct Subagents {
    /// Their session ids, each of which is also the id of its call.
    known: HashSet<String>,
}

impl Subagents {
    /// `session_id` is JSON. `None` is the agent itself.
    pub fn speaker(&self, session_id: Option<&str>) -> Option<String> {
        if self.known.is_empty() {
            return None;
        }
        let id = serde_json::from_str(session_id?).ok()?;
        self.known.contains(&id).then_some(id)
    }

    /// For a `subagent_update`. `None` if it names no session.
    pub fn read_update(&mut self, update: &Fields, parent: Option<&str>) -> Option<Incoming> {
        let id: String = update.get("sessionId")?;
        let is_new = !self.known.contains(&id);
        if id.len() > limit::NAME_CHARS || (is_new && self.known.len() == MOST_KNOWN) {
            return None;
        }
        let mut call = Fields::default()
            .with("toolCallId", &id)
            .with("isSubagent", &true);
        self.known.insert(id);
        match update.get::<String>("title") {
            Some(title) => call.insert("title", &title),
            None if is_new => call.insert("title", &"a subagent"),
            None => {}
        }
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
        } else if is_new || !state.is_null() {
            call.insert("status", &"in_progress");
        }
        Some(if is_new {
            Incoming::Update(UpdateKind::ToolCall, call.with("kind", &"other"))
        } else {
            Incoming::Update(UpdateKind::ToolUpdate, call)
        })
    }
}

/// The ids of tool calls are unique only within one session.
pub fn mark(speaker: &str, fields: &mut Fields) {
    fields.insert("subagent", &speaker);
    if let Some(id) = fields.get::<String>("toolCallId") {
        fields.insert("toolCallId", &format!("{speaker}/{id}"));
    }
}
