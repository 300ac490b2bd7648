//! Masks what subagents stream, where a secret may be split over several updates, and keeps each
//! one's last message as the result of its call.

use std::collections::{BTreeMap, HashMap};

use daybook_domain::{Fields, limit, text_block};

use crate::mask::{HeldText, Masker};

const MESSAGE: &str = "agent_message_chunk";

#[derive(Default)]
pub struct SubagentText {
    held: BTreeMap<Stream, HeldText>,
    /// What each has said since its last tool call. It is masked before it is cut.
    last_messages: HashMap<String, String>,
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
            && matches!(&*kind, MESSAGE | "agent_thought_chunk")
            && let Some(content) = update.get::<Fields>("content")
            && let Some(text) = content.get("text")
        {
            let stream = Stream { subagent, kind };
            let mut held = self.held.remove(&stream).unwrap_or_default();
            let text = masker.mask_chunk(&mut held, text);
            self.keep(&stream, &text);
            self.held.insert(stream, held);
            update.insert("content", &content.with("text", &text));
        }
    }

    /// A subagent's message ends with a call of its own, or with its own end, which then gets the
    /// message as its result. Returns the updates with what was held back.
    pub fn note_call(&mut self, masker: &Masker, call: &mut Fields, is_new: bool) -> Vec<Fields> {
        if self.held.is_empty() {
            return Vec::new();
        }
        let status: Option<String> = call.get("status");
        let subagent: Option<String> = match status.as_deref() {
            _ if is_new => call.get("subagent"),
            Some("in_progress") | None => None,
            Some(_) => call.get("toolCallId"),
        };
        let Some(subagent) = subagent else {
            return Vec::new();
        };
        let updates = self.release(masker, |stream| stream.subagent == subagent);
        if let Some(text) = self.last_messages.remove(&subagent)
            && !is_new
        {
            let content = text_block(&text);
            let result = Fields::default().with("type", &"content");
            call.insert("content", &[result.with("content", &content)]);
        }
        updates
    }

    /// Returns the updates with what was held back.
    pub fn end_turn(&mut self, masker: &Masker) -> Vec<Fields> {
        let updates = self.release(masker, |_| true);
        self.last_messages.clear();
        updates
    }

    fn release(&mut self, masker: &Masker, which: impl Fn(&Stream) -> bool) -> Vec<Fields> {
        let released: Vec<_> = self.held.extract_if(.., |key, _| which(key)).collect();
        let mut updates = Vec::new();
        for (stream, mut held) in released {
            let text = masker.release(&mut held);
            self.keep(&stream, &text);
            if !text.is_empty() {
                let update = Fields::default()
                    .with("sessionUpdate", &stream.kind)
                    .with("content", &text_block(&text));
                updates.push(update.with("subagent", &stream.subagent));
            }
        }
        updates
    }

    fn keep(&mut self, stream: &Stream, masked: &str) {
        if stream.kind == MESSAGE && !masked.is_empty() {
            let message = self.last_messages.entry(stream.subagent.clone());
            limit::append_keeping(message.or_default(), masked, limit::FINAL_TEXT_CHARS);
        }
    }
}
