//! Events as a conversation: for readers, and for an agent that must catch up on one.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Event, Fields, Outcome, TurnId, limit, name_of, text_of};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub role: Speaker,
    pub text: String,
    /// Null for what the agent said between turns.
    #[serde(rename = "turn_id")]
    pub turn_id: Option<TurnId>,
    /// Each call's fields, with its updates applied.
    pub tool_calls: Vec<Fields>,
    /// On the agent's message, once its turn has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// It was too large, and lacks the start of its text or its last tool calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    User,
    Assistant,
}

/// Folds events into messages: for each turn, the user's and the agent's.
#[derive(Default)]
pub struct Transcript {
    messages: Vec<Message>,
    /// Where each tool call of the last message is.
    calls: HashMap<String, usize>,
    call_bytes: usize,
}

impl Transcript {
    pub fn add(&mut self, event: Event) {
        match event {
            Event::TurnQueued(queued) => {
                self.begin(Speaker::User, Some(queued.turn_id)).text = text_of(&queued.input);
            }
            Event::Text(delta) => {
                let reply = self.reply(delta.turn_id);
                reply.truncated |=
                    limit::append_keeping(&mut reply.text, &delta.text, limit::READ_TURN_BYTES);
            }
            Event::ToolCalled(call) | Event::ToolUpdated(call) => self.add_call(call),
            Event::TurnEnded(ended) => {
                let theirs = |message: &&mut Message| message.turn_id == Some(ended.turn_id);
                if let Some(reply) = self
                    .messages
                    .iter_mut()
                    .rfind(theirs)
                    .filter(|m| m.role == Speaker::Assistant)
                {
                    reply.outcome = Some(ended.outcome);
                }
            }
            _ => {}
        }
    }

    pub fn into_messages(self) -> Vec<Message> {
        self.messages
    }

    fn add_call(&mut self, mut call: Fields) {
        let turn = call.0.remove("turn_id").and_then(|id| id.read());
        if self.call_bytes > limit::READ_TURN_BYTES {
            return self.reply(turn).truncated = true;
        }
        let next = self.reply(turn).tool_calls.len();
        let place = *self
            .calls
            .entry(call.get("toolCallId").unwrap_or_default())
            .or_insert(next);
        let calls = &mut self.reply(turn).tool_calls;
        calls.resize_with(next.max(place + 1), Fields::default);
        let before = calls[place].size();
        calls[place].0.append(&mut call.0);
        let after = calls[place].size();
        self.call_bytes = self.call_bytes + after - before;
    }

    fn reply(&mut self, turn: Option<TurnId>) -> &mut Message {
        let last = self.messages.len().saturating_sub(1);
        match self.messages.last() {
            Some(message) if message.role == Speaker::Assistant && message.turn_id == turn => {
                &mut self.messages[last]
            }
            _ => self.begin(Speaker::Assistant, turn),
        }
    }

    fn begin(&mut self, role: Speaker, turn_id: Option<TurnId>) -> &mut Message {
        self.calls.clear();
        self.messages.push_mut(Message {
            role,
            text: String::new(),
            turn_id,
            tool_calls: Vec::new(),
            outcome: None,
            truncated: false,
        })
    }
}

/// Messages as plain text for an agent, cut at the front if they are too long.
pub fn recap(messages: &[Message]) -> String {
    const MESSAGE_CHARS: usize = 20_000;
    let mut text = String::new();
    for message in messages {
        let turn = message
            .turn_id
            .map(|id| format!(", turn {id}"))
            .unwrap_or_default();
        let outcome = message
            .outcome
            .map(|outcome| format!(", {}", name_of(&outcome)))
            .unwrap_or_default();
        text += &format!("[{}{turn}{outcome}]\n", name_of(&message.role));
        for call in &message.tool_calls {
            let field = |name| call.get::<String>(name).unwrap_or_default();
            text += &format!(
                "(tool: {}, {})\n",
                limit::first_chars(&field("title"), 200),
                field("status")
            );
        }
        text += &format!("{}\n\n", limit::last_chars(&message.text, MESSAGE_CHARS));
    }
    limit::last_chars(&text, limit::RECAP_CHARS).into()
}
