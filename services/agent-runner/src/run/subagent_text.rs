//! Masks what subagents stream, where a secret may be split over several updates.

use std::collections::BTreeMap;

use daybook_domain::{Fields, text_block};

use crate::mask::{HeldText, Masker};

#[derive(Default)]
pub struct SubagentText {
    held: BTreeMap<Stream, HeldText>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stream {
    subagent: String,
    /// The `sessionUpdate` of its chunks.
    kind: String,
}

impl SubagentText {
    /// If the update is a chunk of a subagent's, holds back the end that may begin a secret.
    pub fn mask_chunk(&mut self, masker: &Masker, update: &mut Fields) {
        if let Some(subagent) = update.get("subagent")
            && let Some(kind) = update.get::<String>("sessionUpdate")
            && matches!(&*kind, "agent_message_chunk" | "agent_thought_chunk")
            && let Some(content) = update.get::<Fields>("content")
            && let Some(text) = content.get("text")
        {
            let held = self.held.entry(Stream { subagent, kind }).or_default();
            let text = masker.mask_chunk(held, text);
            update.insert("content", &content.with("text", &text));
        }
    }

    /// The updates with what was held back of one subagent, or of all.
    pub fn release(&mut self, masker: &Masker, only: Option<&str>) -> Vec<Fields> {
        let mut updates = Vec::new();
        self.held.retain(|stream, held| {
            if only.is_some_and(|only| only != stream.subagent) {
                return true;
            }
            let text = masker.release(held);
            if !text.is_empty() {
                let update = Fields::default()
                    .with("sessionUpdate", &stream.kind)
                    .with("content", &text_block(&text));
                updates.push(update.with("subagent", &stream.subagent));
            }
            false
        });
        updates
    }

    /// The subagent whose message this tool call ends: by a call of its own, or by its own end.
    pub fn ended_by(&self, call: &Fields, is_new: bool) -> Option<String> {
        if self.held.is_empty() {
            None
        } else if is_new {
            call.get("subagent")
        } else {
            let status: String = call.get("status")?;
            call.get("toolCallId").filter(|_| status != "in_progress")
        }
    }
}
