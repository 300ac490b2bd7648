//! A conversation gathered into messages: for readers, and for an agent that must catch up on one.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    BlobId, Conversation, Event, Fields, Outcome, Seq, Step, ToolCallId, ToolCallStep, TurnEnded,
    TurnId, TurnQueued, limit, name_of, text_of,
};

/// What a tool call counts for beside its fields, so that many tiny ones are bounded too.
const CALL_OVERHEAD_BYTES: usize = 64;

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
    /// Its content blocks that are not text. A large one of the agent's has only its `blob`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Fields>,
    /// The user said it while its turn ran.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub steered: bool,
    /// On the agent's message, once its turn has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// It was too large. A prompt lacks the end of its text. A reply lacks the start of its text or
    /// its last tool calls, or has a call with only a `preview`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// Holds the whole of a prompt that was too large for its event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<BlobId>,
    /// A rewind has taken its turn out of the conversation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rewound: bool,
    /// Its turn ran in a session that this one was forked from.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    User,
    Assistant,
}

/// What the agent wrote in one turn, and how the turn ended.
#[derive(Debug, Default, PartialEq)]
pub struct TurnText {
    pub text: String,
    /// The text was too large, and lacks its start.
    pub truncated: bool,
    pub ended: Option<TurnEnded>,
}

/// Gathers events into messages: for each turn, the user's and the agent's.
#[derive(Default)]
pub struct Transcript {
    conversation: Conversation,
    messages: Vec<Message>,
    calls: HashMap<ToolCallId, CallPosition>,
    call_bytes: usize,
    endings: HashMap<TurnId, TurnEnded>,
}

#[derive(Clone, Copy)]
struct CallPosition {
    message: usize,
    call: usize,
}

impl Transcript {
    pub fn add(&mut self, seq: Seq, event: Event) {
        // This comes before the conversation sees the call, so that its memory is bounded too.
        if let Event::ToolCalled(call) | Event::ToolUpdated(call) = &event
            && self.call_bytes > limit::READ_TURN_BYTES
        {
            self.reply(call.get("turn_id")).truncated = true;
            return;
        }
        match self.conversation.add(seq, event) {
            Step::Queued(queued) => {
                let prompt = Message::of_user(queued);
                let mut earlier = self.messages.iter_mut();
                match earlier.rfind(|message| message.turn_id == prompt.turn_id) {
                    Some(before_edit) => *before_edit = prompt,
                    None => self.messages.push(prompt),
                }
            }
            Step::Steered(words) => self.messages.push(Message {
                steered: true,
                ..Message::of_user(words)
            }),
            Step::Media { turn_id, block } => {
                self.call_bytes += block.size();
                let fits = self.call_bytes <= limit::READ_TURN_BYTES;
                let reply = self.reply(turn_id);
                reply.truncated |= !fits;
                reply.attachments.extend(fits.then_some(block));
            }
            Step::Text(delta) => {
                let reply = self.reply(delta.turn_id);
                reply.truncated |=
                    limit::append_keeping(&mut reply.text, &delta.text, limit::READ_TURN_BYTES);
            }
            Step::ToolCall(step) => self.add_tool_call(step),
            Step::Ended { ended, .. } => self.end_turn(ended),
            Step::Started { .. } | Step::Reasoning(_) | Step::Other(_) => {}
        }
    }

    pub fn into_messages(self) -> Vec<Message> {
        self.messages
    }

    /// Needs only the turn's `text.delta` and `turn.ended` events.
    pub fn into_turn(mut self, turn_id: TurnId) -> TurnText {
        let mut turn = TurnText {
            ended: self.endings.remove(&turn_id),
            ..TurnText::default()
        };
        for message in self.messages {
            if message.is_reply_in(Some(turn_id)) {
                let was_cut =
                    limit::append_keeping(&mut turn.text, &message.text, limit::READ_TURN_BYTES);
                turn.truncated |= was_cut || message.truncated;
            }
        }
        turn
    }

    fn add_tool_call(&mut self, step: ToolCallStep) {
        if step.is_new {
            let calls = &mut self.reply(step.turn_id).tool_calls;
            calls.push(Fields::default());
            let position = CallPosition {
                call: calls.len() - 1,
                message: self.messages.len() - 1,
            };
            self.calls.insert(step.id.clone(), position);
            self.call_bytes += CALL_OVERHEAD_BYTES;
        }
        let position = self.calls[&step.id];
        let message = &mut self.messages[position.message];
        message.truncated |= step.fields.is_preview();
        let call = &mut message.tool_calls[position.call];
        self.call_bytes -= call.size();
        call.apply_update(&step.fields);
        self.call_bytes += call.size();
    }

    fn end_turn(&mut self, ended: TurnEnded) {
        let mut messages = self.messages.iter_mut();
        if let Some(reply) = messages.rfind(|message| message.is_reply_in(Some(ended.turn_id))) {
            reply.outcome = Some(ended.outcome);
        }
        self.endings.insert(ended.turn_id, ended);
    }

    /// The last message, which is begun now unless it is already the agent's in this turn.
    fn reply(&mut self, turn: Option<TurnId>) -> &mut Message {
        let is_begun = self
            .messages
            .last()
            .is_some_and(|last| last.is_reply_in(turn));
        if !is_begun {
            self.messages.push(Message::empty(Speaker::Assistant, turn));
        }
        self.messages.last_mut().expect("there is a reply")
    }
}

impl Message {
    fn empty(role: Speaker, turn_id: Option<TurnId>) -> Self {
        Self {
            role,
            text: String::new(),
            turn_id,
            tool_calls: Vec::new(),
            attachments: Vec::new(),
            steered: false,
            outcome: None,
            truncated: false,
            blob: None,
            rewound: false,
            inherited: false,
        }
    }

    fn of_user(prompt: TurnQueued) -> Self {
        let mut attachments: Vec<Fields> = prompt.input.read().unwrap_or_default();
        attachments.retain(|block| !block.contains("text"));
        Self {
            text: text_of(&prompt.input),
            attachments,
            truncated: prompt.is_text_cut(),
            blob: prompt.blob,
            ..Self::empty(Speaker::User, Some(prompt.turn_id))
        }
    }

    fn is_reply_in(&self, turn: Option<TurnId>) -> bool {
        self.role == Speaker::Assistant && self.turn_id == turn
    }
}

/// Messages as plain text for an agent, cut at the front if they are too long.
pub fn recap(messages: &[Message]) -> String {
    const MESSAGE_CHARS: usize = 20_000;
    let mut text = String::new();
    for message in messages {
        let mut heading = name_of(&message.role);
        if let Some(id) = message.turn_id {
            heading += &format!(", turn {id}");
        }
        if let Some(outcome) = message.outcome {
            heading += &format!(", {}", name_of(&outcome));
        }
        if message.role == Speaker::User && message.truncated {
            heading += ", only its start";
        }
        text += &format!("[{heading}]\n");
        for call in &message.tool_calls {
            let title: String = call.get("title").unwrap_or_default();
            let status: String = call.get("status").unwrap_or_default();
            let title = limit::first_chars(&title, limit::TITLE_CHARS);
            text += &format!("(tool: {title}, {status})\n");
        }
        text += &format!("{}\n\n", limit::last_chars(&message.text, MESSAGE_CHARS));
    }
    limit::last_chars(&text, limit::RECAP_CHARS).into()
}
