//! Turns what an agent says into reports: masked, cut to size, and with large payloads moved to blobs.

use std::sync::Arc;

use daybook_bus::BlobKind;
use daybook_domain::{Ask, Blob, Delta, Fields, Report, RequestNo, TurnId, UpdateKind, limit};

use super::place::Place;
use crate::mask::StreamMask;

pub struct Output {
    place: Arc<Place>,
    /// The turn that the agent has been prompted for.
    pub turn: Option<TurnId>,
    text: StreamMask,
    reasoning: StreamMask,
}

impl Output {
    pub fn new(place: Arc<Place>) -> Self {
        Self {
            place,
            turn: None,
            text: StreamMask::default(),
            reasoning: StreamMask::default(),
        }
    }

    pub fn text(&mut self, chunk: String) {
        let text = self.place.masker().chunk(&mut self.text, chunk);
        self.deltas(Report::Text, text);
    }

    pub fn reasoning(&mut self, chunk: String) {
        let text = self.place.masker().chunk(&mut self.reasoning, chunk);
        self.deltas(Report::Reasoning, text);
    }

    pub async fn update(&mut self, kind: UpdateKind, mut fields: Fields) {
        if kind == UpdateKind::ToolCall {
            self.end_message();
        }
        self.place.masker().fields(&mut fields);
        self.store(fields.spill()).await;
        self.place.outbox.push(Report::Update {
            turn: self.turn,
            kind,
            fields,
        });
    }

    pub async fn ask(&mut self, request: RequestNo, outstanding: Vec<RequestNo>, mut ask: Ask) {
        self.end_message();
        let masker = self.place.masker();
        ask.title = masker.text(&ask.title);
        ask.options
            .iter_mut()
            .for_each(|option| option.name = masker.text(&option.name));
        ask.tool_call
            .iter_mut()
            .chain(&mut ask.schema)
            .for_each(|details| masker.fields(details));
        self.store(ask.spill()).await;
        self.place.outbox.push(Report::Asked {
            request,
            outstanding,
            ask,
        });
    }

    /// Lets out the text that was held back in case it began a secret.
    pub fn end_message(&mut self) {
        let masker = self.place.masker();
        let (reasoning, text) = (
            masker.rest(&mut self.reasoning),
            masker.rest(&mut self.text),
        );
        self.deltas(Report::Reasoning, reasoning);
        self.deltas(Report::Text, text);
    }

    fn deltas(&self, report: fn(Delta) -> Report, text: String) {
        let push = |text: String| {
            self.place.outbox.push(report(Delta {
                turn_id: self.turn,
                text,
            }));
        };
        match text.len() {
            0 => {}
            1..=limit::DELTA_BYTES => push(text),
            _ => {
                let mut rest = text.as_str();
                while !rest.is_empty() {
                    let piece;
                    (piece, rest) = rest.split_at(rest.floor_char_boundary(limit::DELTA_BYTES));
                    push(piece.into());
                }
            }
        }
    }

    /// A blob is stored before the report that names it.
    async fn store(&self, blob: Option<Blob>) {
        if let Some(blob) = blob
            && let Err(error) = self
                .place
                .supplier
                .upload(BlobKind::Payload, &blob.id, blob.json.as_bytes())
                .await
        {
            self.place.fault(
                "blob",
                &format!("the payload {} was not stored: {error}", blob.id),
            );
        }
    }
}
