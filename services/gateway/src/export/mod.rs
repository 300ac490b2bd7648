//! Gathers a conversation's events into the records of an export, and writes them out.

mod markdown;

use std::collections::HashMap;

use daybook_api::{ExportFormat, SessionView};
use daybook_domain::{
    Conversation, Delta, Fields, Json, Millis, Speaker, Step, Stored, ToolCallId, ToolCallStep,
    TurnEnded, TurnId, text_of, to_json,
};
use serde::Serialize;

/// Records wait for the end of their turn, since a tool call can change until then. Past this much
/// they are written as they are, and what follows begins new ones.
const WAITING_BYTES: usize = 16 * 1024 * 1024;
/// What an event counts for beside its data, so that many tiny ones are bounded too.
const EVENT_OVERHEAD_BYTES: usize = 64;
const OUTPUT_BYTES: usize = 256 * 1024;

pub struct Exporter {
    format: ExportFormat,
    conversation: Conversation,
    waiting: Vec<Record>,
    waiting_bytes: usize,
    /// Where each call is among the waiting records.
    calls: HashMap<ToolCallId, usize>,
    output: String,
}

#[derive(Serialize)]
pub struct TurnHeading {
    pub turn_id: TurnId,
    pub inherited: bool,
    pub rewound: bool,
}

/// One line of JSON Lines.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Record {
    Session {
        session: Box<SessionView>,
    },
    Turn(TurnHeading),
    Message {
        turn_id: Option<TurnId>,
        time: Millis,
        role: Speaker,
        text: String,
        /// A prompt's content blocks that are not text.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Fields>,
    },
    Reasoning {
        turn_id: Option<TurnId>,
        time: Millis,
        text: String,
    },
    ToolCall {
        turn_id: Option<TurnId>,
        time: Millis,
        call: Fields,
    },
    TurnEnd {
        time: Millis,
        #[serde(flatten)]
        ended: TurnEnded,
    },
    Event {
        time: Millis,
        event: String,
        data: Fields,
    },
}

/// Apart from the event that a turn's prompt is in.
pub fn is_exported(event: &Stored) -> bool {
    match &*event.kind {
        "text.delta"
        | "reasoning.delta"
        | "tool.called"
        | "tool.updated"
        | "turn.steered"
        | "turn.ended"
        | "plan.updated"
        | "interaction.opened"
        | "interaction.resolved"
        | "shell.ran"
        | "file.written"
        | "workspace.pushed"
        | "session.rewound"
        | "session.destroyed" => true,
        // An image, or another part of its message that is not text. A subagent's last message is
        // the result of its call.
        "agent.update" => {
            event.data.contains(r#""agent_message_chunk""#)
                && !event.data.contains(r#""subagent":"#)
        }
        _ => false,
    }
}

impl Exporter {
    pub fn new(format: ExportFormat, session: SessionView) -> Self {
        let session = session.into();
        Self {
            format,
            conversation: Conversation::default(),
            waiting: vec![Record::Session { session }],
            waiting_bytes: 0,
            calls: HashMap::new(),
            output: String::new(),
        }
    }

    pub fn begin_turn(&mut self, heading: TurnHeading) {
        self.write_waiting();
        self.waiting.push(Record::Turn(heading));
    }

    pub fn add_prompt(&mut self, event: &Stored) -> serde_json::Result<()> {
        let data: Fields = serde_json::from_str(&event.data)?;
        let input = Json::from_text(data.text_of("input").unwrap_or("[]"))?;
        let mut attachments: Vec<Fields> = input.read().unwrap_or_default();
        attachments.retain(|block| !block.contains("text"));
        self.waiting.push(Record::Message {
            turn_id: data.get("turn_id"),
            time: event.time,
            role: Speaker::User,
            text: text_of(&input),
            attachments,
        });
        self.count(event);
        Ok(())
    }

    pub fn add(&mut self, event: &Stored) -> serde_json::Result<()> {
        if event.kind == "turn.steered" {
            return self.add_prompt(event);
        }
        let Some(recorded) = event.decode()? else {
            return Ok(());
        };
        let time = event.time;
        match self.conversation.add(event.seq, recorded.event) {
            Step::Text(delta) => self.add_text(time, delta),
            Step::Reasoning(delta) => self.add_reasoning(time, delta),
            Step::ToolCall(step) => self.add_tool_call(time, step),
            Step::Ended { ended, .. } => self.waiting.push(Record::TurnEnd { time, ended }),
            _ => self.waiting.push(Record::Event {
                time,
                event: event.kind.to_string(),
                data: serde_json::from_str(&event.data)?,
            }),
        }
        self.count(event);
        Ok(())
    }

    /// What has been written, once that is worth sending.
    pub fn take_if_large(&mut self) -> Option<String> {
        (self.output.len() >= OUTPUT_BYTES).then(|| std::mem::take(&mut self.output))
    }

    pub fn finish(mut self) -> String {
        self.write_waiting();
        self.output
    }

    fn add_text(&mut self, time: Millis, delta: Delta) {
        match self.waiting.last_mut() {
            Some(Record::Message {
                role: Speaker::Assistant,
                text,
                ..
            }) => text.push_str(&delta.text),
            _ => self.waiting.push(Record::Message {
                turn_id: delta.turn_id,
                time,
                role: Speaker::Assistant,
                text: delta.text,
                attachments: Vec::new(),
            }),
        }
    }

    fn add_reasoning(&mut self, time: Millis, delta: Delta) {
        match self.waiting.last_mut() {
            Some(Record::Reasoning { text, .. }) => text.push_str(&delta.text),
            _ => self.waiting.push(Record::Reasoning {
                turn_id: delta.turn_id,
                time,
                text: delta.text,
            }),
        }
    }

    fn add_tool_call(&mut self, time: Millis, step: ToolCallStep) {
        if let Some(&place) = self.calls.get(&step.id)
            && let Record::ToolCall { call, .. } = &mut self.waiting[place]
        {
            call.apply_update(&step.fields);
            return;
        }
        self.calls.insert(step.id, self.waiting.len());
        self.waiting.push(Record::ToolCall {
            turn_id: step.turn_id,
            time,
            call: step.fields,
        });
    }

    fn count(&mut self, event: &Stored) {
        self.waiting_bytes += event.data.len() + EVENT_OVERHEAD_BYTES;
        if self.waiting_bytes > WAITING_BYTES {
            self.write_waiting();
        }
    }

    fn write_waiting(&mut self) {
        for record in self.waiting.drain(..) {
            match self.format {
                ExportFormat::Markdown => markdown::write(&mut self.output, &record),
                ExportFormat::Jsonl => self.output.extend([&to_json(&record), "\n"]),
            }
        }
        self.waiting_bytes = 0;
        self.calls.clear();
        self.conversation = Conversation::default();
    }
}
