//! The OpenAPI and AsyncAPI documents, generated from the tables of actions, errors and events.

use daybook_domain::{Event, name_of};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::{
    Action, Code, Envelope, Level,
    action::{self, Access, Info},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn openapi() -> Value {
    let mut schemas = generator(SchemaSettings::draft2020_12());
    let mut paths: Map<_, _> = action::ALL
        .iter()
        .map(|info| (info.path("{id}"), path_item(info, &mut schemas)))
        .collect();
    let mut v1 = path_item(&action::CreateSession::INFO, &mut schemas);
    v1["post"]["operationId"] = json!("sessions_create_v1");
    paths.insert("/api/v1/sessions".into(), v1);
    paths.insert("/api/v2/session/{id}/events".into(), event_stream());
    paths.extend(terminal_paths(&mut schemas));

    let codes: Vec<_> = Code::ALL
        .iter()
        .map(|(code, meaning)| format!("- {code}: {meaning}"))
        .collect();
    let error = json!({"description": codes.join("\n"), "content": json_of(json!(schemas.subschema_for::<Envelope<()>>()))});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Daybook", "version": VERSION, "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"}},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": error},
            "parameters": {
                "Session": {"name": "id", "in": "path", "required": true, "schema": {"$ref": "#/components/schemas/Id"}},
                "IdempotencyKey": {
                    "name": "Idempotency-Key", "in": "header", "schema": {"type": "string"},
                    "description": "For 24 hours, a repeat of the request with this key has no further effect."
                },
            },
            "schemas": schemas.take_definitions(true),
        },
    })
}

pub fn asyncapi() -> Value {
    let mut schemas = generator(SchemaSettings::draft07());
    let mut messages = Map::new();
    for (kind, meaning, data) in Event::catalog(&mut schemas) {
        let payload = json!({
            "type": "object",
            "required": ["specversion", "id", "source", "type", "time", "sequence", "data"],
            "properties": {
                "specversion": {"const": "1.0"},
                "id": {"type": "string"},
                "source": {"type": "string"},
                "type": {"const": format!("daybook.{kind}")},
                "time": {"type": "string", "format": "date-time"},
                "sequence": {"type": "string", "pattern": "^[0-9]{20}$"},
                "data": data,
            },
        });
        messages.insert(
            kind.into(),
            json!({"name": format!("daybook.{kind}"), "summary": meaning, "payload": payload}),
        );
    }
    let (mut channels, mut operations) = (Map::new(), Map::new());
    for (log, subjects) in [("session", "events"), ("task", "tasks"), ("pane", "panes")] {
        let is_in_log = |kind: &str| match kind.split('.').next() {
            Some(own @ ("task" | "pane")) => own == log,
            Some("fault") => log != "pane",
            _ => log == "session",
        };
        let own: Map<_, _> = messages
            .clone()
            .into_iter()
            .filter(|(kind, _)| is_in_log(kind))
            .collect();
        let channel = json!({
            "address": format!("daybook.{subjects}.{{tenant}}.{{{log}}}.{{type}}"),
            "description": "In the JetStream stream DAYBOOK_EVENTS. An event that a caller caused has `actor` in its data.",
            "parameters": {"tenant": {}, log: {}, "type": {"description": "The event's type, without `daybook.`."}},
            "messages": own,
        });
        channels.insert(format!("{log}s"), channel);
        operations.insert(
            format!("{log}Events"),
            json!({"action": "send", "channel": {"$ref": format!("#/channels/{log}s")}}),
        );
    }
    json!({
        "asyncapi": "3.0.0",
        "info": {"title": "Daybook events", "version": VERSION},
        "defaultContentType": "application/cloudevents+json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": schemas.take_definitions(true)},
    })
}

fn generator(mut settings: SchemaSettings) -> SchemaGenerator {
    settings.definitions_path = "/components/schemas".into();
    settings.into_generator()
}

fn path_item(info: &Info, schemas: &mut SchemaGenerator) -> Value {
    let (arg, data) = (info.schemas)(schemas);
    let success = json!({
        "type": "object",
        "required": ["code", "msg", "data", "request_id"],
        "properties": {"code": {"const": 0}, "msg": {"type": "string"}, "data": data, "request_id": {"type": "string"}},
    });
    let id = format!(
        "{}_{}",
        format!("{:?}", info.level).to_lowercase(),
        info.name.replace(':', "_")
    );
    let operation = |id: String, parameters: Value| {
        json!({
            "operationId": id,
            "summary": info.summary,
            "description": format!("Needs the scope `{}`.", name_of(&info.scope)),
            "tags": [info.name.split(':').next()],
            "parameters": parameters,
            "responses": responses(json!({"description": "Done.", "content": json_of(success.clone())})),
        })
    };
    let mut item = match info.access {
        Access::Writes => {
            json!({"post": operation(id, json!([{"$ref": "#/components/parameters/IdempotencyKey"}]))})
        }
        Access::Reads => json!({
            "get": operation(format!("{id}_by_get"), json!([{"name": "arg", "in": "query", "content": json_of(json!(arg))}])),
            "post": operation(id, json!([])),
        }),
    };
    item["post"]["requestBody"] = json!({"content": json_of(json!(arg))});
    if info.level != Level::Core {
        item["parameters"] = json!([{"$ref": "#/components/parameters/Session"}]);
    }
    item
}

fn event_stream() -> Value {
    let cursor = json!({"type": "integer", "minimum": 0});
    json!({"get": {
        "operationId": "session_events",
        "summary": "Streams the session's events from a cursor on. The SSE id is the sequence.",
        "tags": ["events"],
        "parameters": [
            {"$ref": "#/components/parameters/Session"},
            {"name": "after", "in": "query", "schema": cursor},
            {"name": "Last-Event-ID", "in": "header", "schema": cursor},
        ],
        "responses": responses(json!({"description": "One CloudEvent a message.", "content": {"text/event-stream": {}}})),
    }})
}

fn terminal_paths(schemas: &mut SchemaGenerator) -> [(String, Value); 2] {
    let recorded = json!({"description": "Recorded.", "content": json_of(json!(schemas.subschema_for::<Envelope<()>>()))});
    let hook = json!({"post": {
        "operationId": "hooks_event",
        "summary": "Records a hook from a terminal. Needs the scope `hook`.",
        "tags": ["hooks"],
        "parameters": [{"$ref": "#/components/parameters/IdempotencyKey"}],
        "requestBody": {"content": json_of(json!(schemas.subschema_for::<crate::HookEvent>()))},
        "responses": responses(recorded),
    }});
    let sessions = json!({"type": "object", "properties": {"sessions": schemas.subschema_for::<Vec<crate::SessionView>>()}});
    let lane = json!({"get": {
        "operationId": "lane_sessions",
        "summary": "Lists a lane's last 1,000 sessions, or with no lane the tenant's, with no envelope.",
        "tags": ["panes"],
        "parameters": [{"name": "lane", "in": "query", "schema": {"type": "integer", "minimum": 0}}],
        "responses": responses(json!({"description": "Last updated first.", "content": json_of(sessions)})),
    }});
    [
        (crate::HOOK_PATH.into(), hook),
        ("/api/sessions".into(), lane),
    ]
}

fn responses(success: Value) -> Value {
    json!({"200": success, "default": {"$ref": "#/components/responses/Error"}})
}

fn json_of(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}
