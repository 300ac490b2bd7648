//! Turns what an agent says into reports: masked, cut to size, and with large payloads moved to
//! blobs.

use daybook_domain::{Ask, Blob, Delta, Fields, Report, RequestNo, TurnId, UpdateKind, limit};

use super::subagent_text::SubagentText;
use crate::{
    mask::{HeldText, Masker},
    uplink::{Outbox, RunStore},
};

pub struct Output {
    outbox: Outbox,
    store: RunStore,
    masker: Masker,
    /// The turn that the agent has been prompted for.
    turn: Option<TurnId>,
    held_text: HeldText,
    held_reasoning: HeldText,
    subagent_text: SubagentText,
    /// The next text that goes out begins another message.
    is_new_message: bool,
}

impl Output {
    pub fn new(outbox: Outbox, store: RunStore, masker: Masker) -> Self {
        Self {
            outbox,
            store,
            masker,
            turn: None,
            held_text: HeldText::default(),
            held_reasoning: HeldText::default(),
            subagent_text: SubagentText::default(),
            is_new_message: false,
        }
    }

    /// What the agent says from now on belongs to this turn, or to none.
    pub fn set_turn(&mut self, turn: Option<TurnId>) {
        self.end_message();
        let held_back = self.subagent_text.end_turn(&self.masker);
        self.push_subagent_text(held_back);
        self.turn = turn;
        self.is_new_message = false;
    }

    pub fn text(&mut self, chunk: String) {
        let text = self.masker.mask_chunk(&mut self.held_text, chunk);
        self.push_text(text);
    }

    pub fn next_message(&mut self, chunk: String) {
        self.end_message();
        self.is_new_message = true;
        self.text(chunk);
    }

    pub fn reasoning(&mut self, chunk: String) {
        let text = self.masker.mask_chunk(&mut self.held_reasoning, chunk);
        self.push_deltas(Report::Reasoning, Delta::new(self.turn, text));
    }

    pub async fn update(&mut self, kind: UpdateKind, mut fields: Fields) {
        if kind == UpdateKind::ToolCall {
            self.end_message();
        }

        if kind == UpdateKind::Other {
            self.subagent_text.mask_chunk(&self.masker, &mut fields);
        } else {
            let is_new = kind == UpdateKind::ToolCall;
            let held_back = self
                .subagent_text
                .note_call(&self.masker, &mut fields, is_new);
            self.push_subagent_text(held_back);
        }
        self.masker.mask_fields(&mut fields);
        if let Some(blob) = fields.spill() {
            self.upload(blob).await;
        }
        self.outbox.push(Report::Update {
            turn: self.turn,
            kind,
            fields,
        });
    }

    /// `outstanding` are the agent's other open requests.
    pub async fn ask(&mut self, request: RequestNo, outstanding: Vec<RequestNo>, mut ask: Ask) {
        self.end_message();
        ask.title = self.masker.mask(&ask.title);
        for option in &mut ask.options {
            option.name = self.masker.mask(&option.name);
        }
        if let Some(tool_call) = &mut ask.tool_call {
            self.masker.mask_fields(tool_call);
        }
        if let Some(schema) = &mut ask.schema {
            self.masker.mask_fields(schema);
        }
        if let Some(blob) = ask.spill() {
            self.upload(blob).await;
        }
        self.outbox.push(Report::Asked {
            request,
            outstanding,
            ask,
        });
    }

    pub fn withdrawn(&self, request: RequestNo) {
        self.outbox.push(Report::Withdrawn(request));
    }

    pub fn fault(&self, kind: &str, reason: &str) {
        self.outbox.push(self.masker.fault(kind, reason));
    }

    /// Lets out the text that was held back in case it began a secret.
    pub fn end_message(&mut self) {
        let reasoning = self.masker.release(&mut self.held_reasoning);
        self.push_deltas(Report::Reasoning, Delta::new(self.turn, reasoning));
        let text = self.masker.release(&mut self.held_text);
        self.push_text(text);
    }

    fn push_subagent_text(&self, updates: Vec<Fields>) {
        for fields in updates {
            self.outbox.push(Report::Update {
                turn: self.turn,
                kind: UpdateKind::Other,
                fields,
            });
        }
    }

    fn push_text(&mut self, text: String) {
        let mut delta = Delta::new(self.turn, text);
        delta.new_message = !delta.text.is_empty() && std::mem::take(&mut self.is_new_message);
        self.push_deltas(Report::Text, delta);
    }

    fn push_deltas(&self, report: fn(Delta) -> Report, delta: Delta) {
        // Nearly every chunk fits, and goes on without a copy.
        if (1..=limit::DELTA_BYTES).contains(&delta.text.len()) {
            self.outbox.push(report(delta));
            return;
        }
        for piece in delta.pieces() {
            self.outbox.push(report(piece));
        }
    }

    /// A blob is stored before the report that names it.
    async fn upload(&self, Blob { id, json }: Blob) {
        if let Err(error) = self.store.upload_blob(&id, json.as_bytes()).await {
            self.fault("blob", &format!("the payload {id} was not stored: {error}"));
        }
    }
}
