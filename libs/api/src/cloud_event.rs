//! Events as CloudEvents. One function writes them for SSE, NATS and `events:list`, so the bytes
//! are the same.

use cloudevents::{EventBuilder, EventBuilderV10};
use daybook_domain::{
    AuditEntry, Event, Json, LogName, Millis, Seq, Stored, TenantId, json_text::rename_reserved,
};
use serde::Deserialize;

const TYPE_PREFIX: &str = "daybook.";
pub(crate) const AUDIT_KIND: &str = "audit.recorded";

#[derive(Deserialize)]
struct Traced<'a> {
    traceparent: &'a str,
}

/// One line of structured JSON.
pub fn cloud_event(log: &LogName, event: &Stored) -> String {
    with_data(attributes(log, event.seq, event.time, &event.kind), event)
}

/// For an event that a fork has inherited. Those are numbered apart, so they have their own source.
pub fn inherited_cloud_event(fork: &LogName, event: &Stored) -> String {
    let attributes = attributes(fork, event.seq, event.time, &event.kind)
        .id(format!("{}:inherited:{}", fork.id(), event.seq))
        .source(format!("{}/inherited", source(fork)));
    with_data(attributes, event)
}

/// `number` tells a repeat from a new entry.
pub fn audit_cloud_event(tenant: &TenantId, number: i64, entry: &AuditEntry) -> String {
    let event = EventBuilderV10::new()
        .id(format!("audit:{number}"))
        .source(format!("/tenants/{tenant}/audit"))
        .ty(format!("{TYPE_PREFIX}{AUDIT_KIND}"))
        .time(chrono::DateTime::from_timestamp_millis(entry.time.0).unwrap_or_default())
        .extension("sequence", format!("{number:020}"))
        .data("application/json", serde_json::json!(entry))
        .build();
    daybook_domain::to_json(&event.expect("every required attribute is set"))
}

fn with_data(attributes: EventBuilderV10, event: &Stored) -> String {
    let attributes = attributes.build().expect("every required attribute is set");
    // The SDK holds data as a parsed tree, which would change the stored bytes. They are joined on
    // instead.
    let mut line = Vec::with_capacity(event.data.len() + 320);
    serde_json::to_writer(&mut line, &attributes).expect("attributes are strings");
    // Reopens the object, to add members.
    line.pop();
    let mut line = String::from_utf8(line).expect("JSON is UTF-8");
    // This is appended too: the SDK would write a second extension before or after the first, at
    // random.
    if matches!(&*event.kind, "turn.queued" | "turn.ended")
        && let Ok(Traced { traceparent }) = serde_json::from_str(&event.data)
    {
        line.extend([",\"traceparent\":", &daybook_domain::to_json(traceparent)]);
    }
    line.extend([",\"data\":", &event.data, "}"]);
    // 0.1.0 took reserved names in a session's metadata.
    if event.kind == "session.created" {
        return rename_reserved(&line).unwrap_or(line);
    }
    line
}

/// In place of an event that is too large for NATS, as 0.1.0 could store.
pub fn cloud_event_without_data(log: &LogName, seq: Seq, time: Millis, kind: &str) -> String {
    let event = attributes(log, seq, time, kind)
        .data("application/json", serde_json::json!({"truncated": true}))
        .build();
    daybook_domain::to_json(&event.expect("every required attribute is set"))
}

fn attributes(log: &LogName, seq: Seq, time: Millis, kind: &str) -> EventBuilderV10 {
    EventBuilderV10::new()
        .id(format!("{}:{seq}", log.id()))
        .source(source(log))
        .ty(format!("{TYPE_PREFIX}{kind}"))
        .time(chrono::DateTime::from_timestamp_millis(time.0).unwrap_or_default())
        .extension("sequence", format!("{:020}", seq.0))
}

fn source(log: &LogName) -> String {
    format!("/tenants/{}/{}s/{}", log.tenant(), log.kind(), log.id())
}

/// An event as a client receives it.
#[derive(Clone, Debug, PartialEq)]
pub struct Received {
    pub seq: Seq,
    /// Its type, without `daybook.`.
    pub kind: String,
    pub data: Json,
    /// The whole CloudEvent, as it was sent.
    pub line: String,
}

impl Received {
    pub fn parse(line: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Attributes<'a> {
            r#type: &'a str,
            sequence: &'a str,
            data: Json,
        }
        let Attributes {
            r#type,
            sequence,
            data,
        } = serde_json::from_str(line)?;
        let seq = Seq(sequence.parse().map_err(serde::de::Error::custom)?);
        Ok(Self {
            seq,
            kind: r#type.trim_start_matches(TYPE_PREFIX).into(),
            data,
            line: line.into(),
        })
    }

    /// `None` for a type that this version does not know.
    pub fn event(&self) -> Option<Event> {
        Event::decode(&self.kind, self.data.text()).ok()?
    }
}

#[cfg(test)]
mod tests {
    use daybook_domain::{Millis, limit};

    use super::*;

    #[test]
    fn the_largest_event_leaves_room_in_a_nats_message() {
        let id = "i".repeat(128);
        let log = LogName::from_parts(&id, "session", &id).unwrap();
        let event = Stored {
            seq: Seq(u64::MAX),
            time: Millis(0),
            kind: "interaction.resolved".into(),
            data: "0".repeat(limit::EVENT_BYTES),
        };
        assert!(cloud_event(&log, &event).len() < 600 * 1024);
    }
}
