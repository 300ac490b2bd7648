//! The AsyncAPI document: a channel for each kind of log, with its events.

use daybook_domain::{AuditEntry, Event, EventType};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{VERSION, generator};
use crate::cloud_event::AUDIT_KIND;

pub fn asyncapi() -> Value {
    let mut schemas = generator(SchemaSettings::draft07());
    let types = Event::catalog(&mut schemas);
    let mut channels = Map::new();
    let mut operations = Map::new();
    let mut add = |name: &str, channel| {
        channels.insert(format!("{name}s"), channel);
        let send = json!({"action": "send", "channel": {"$ref": format!("#/channels/{name}s")}});
        operations.insert(format!("{name}Events"), send);
    };
    for (log, subjects) in [("session", "events"), ("task", "tasks"), ("pane", "panes")] {
        add(log, channel(log, subjects, &types));
    }
    let mut private = channel("session", "private", &types);
    for (kind, message) in private["messages"].as_object_mut().into_iter().flatten() {
        *message = json!({"$ref": format!("#/channels/sessions/messages/{kind}")});
    }
    add("privateSession", private);
    add("audit", audit_channel(&mut schemas));
    json!({
        "asyncapi": "3.0.0",
        "info": {"title": "Daybook events", "version": VERSION},
        "defaultContentType": "application/cloudevents+json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": schemas.take_definitions(true)},
    })
}

fn channel(log: &str, subjects: &str, types: &[EventType]) -> Value {
    let mut messages = Map::new();
    for event in types.iter().filter(|event| is_in_log(event.kind, log)) {
        messages.insert(event.kind.into(), message(event));
    }
    json!({
        "address": format!("daybook.{subjects}.{{tenant}}.{{{log}}}.{{type}}"),
        "description": "In the JetStream stream DAYBOOK_EVENTS. An event that a caller caused has \
                        `actor` in its data.",
        "parameters": {
            "tenant": {},
            log: {},
            "type": {"description": "The event's type, without `daybook.`."},
        },
        "messages": messages,
    })
}

fn audit_channel(schemas: &mut SchemaGenerator) -> Value {
    let recorded = EventType {
        kind: AUDIT_KIND,
        meaning: "An entry of the audit trail, as it was first written.",
        schema: schemas.subschema_for::<AuditEntry>(),
    };
    json!({
        "address": "daybook.audit.{tenant}.{action}",
        "description": "In the JetStream stream DAYBOOK_EVENTS.",
        "parameters": {
            "tenant": {},
            "action": {"description": "The entry's action, with a dot for its colon."},
        },
        "messages": {AUDIT_KIND: message(&recorded)},
    })
}

fn is_in_log(kind: &str, log: &str) -> bool {
    match kind.split('.').next() {
        Some(own @ ("task" | "pane")) => own == log,
        Some("fault") => log != "pane",
        _ => log == "session",
    }
}

fn message(event: &EventType) -> Value {
    let name = format!("daybook.{}", event.kind);
    json!({
        "name": name,
        "summary": event.meaning,
        "payload": {
            "type": "object",
            "required": ["specversion", "id", "source", "type", "time", "sequence", "data"],
            "properties": {
                "specversion": {"const": "1.0"},
                "id": {"type": "string"},
                "source": {"type": "string"},
                "type": {"const": name},
                "time": {"type": "string", "format": "date-time"},
                "sequence": {"type": "string", "pattern": "^[0-9]{20}$"},
                "data": event.schema,
            },
        },
    })
}
