//! The OpenAPI document: a path for each action, and the few routes that are not actions.

use daybook_domain::{FileWritten, name_of};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{VERSION, generator};
use crate::{
    Action, Code, Envelope, ExportFormat, HOOK_PATH, HookEvent, Level, SessionView,
    action::{self, Access, Info},
};

pub fn openapi() -> Value {
    let mut schemas = generator(SchemaSettings::draft2020_12());
    let mut paths = Map::new();
    for info in action::ALL {
        paths.insert(info.path("{id}"), action_path(info, &mut schemas));
    }
    let mut v1 = action_path(&action::CreateSession::INFO, &mut schemas);
    v1["post"]["operationId"] = json!("sessions_create_v1");
    paths.insert("/api/v1/sessions".into(), v1);
    paths.insert("/api/v2/session/{id}/events".into(), event_stream());
    paths.insert("/api/v2/session/{id}/export".into(), export(&mut schemas));
    paths.insert(
        "/api/v2/session/{id}/files/{path}".into(),
        file(&mut schemas),
    );
    paths.insert(HOOK_PATH.into(), hook(&mut schemas));
    paths.insert("/api/sessions".into(), lane_sessions(&mut schemas));

    let codes: Vec<_> = Code::ALL
        .iter()
        .map(|(code, meaning)| format!("- {code}: {meaning}"))
        .collect();
    let error = json!({"description": codes.join("\n"), "content": empty_envelope(&mut schemas)});
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Daybook",
            "version": VERSION,
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": error},
            "parameters": shared_parameters(),
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn shared_parameters() -> Value {
    json!({
        "Session": {
            "name": "id",
            "in": "path",
            "required": true,
            "schema": {"$ref": "#/components/schemas/Id"},
        },
        "IdempotencyKey": {
            "name": "Idempotency-Key",
            "in": "header",
            "schema": {"type": "string"},
            "description":
                "For 24 hours, a repeat of the request with this key has no further effect.",
        },
    })
}

fn action_path(info: &Info, schemas: &mut SchemaGenerator) -> Value {
    let argument = json_content(json!((info.arg_schema)(schemas)));
    let success = json_content(json!({
        "type": "object",
        "required": ["code", "msg", "data", "request_id"],
        "properties": {
            "code": {"const": 0},
            "msg": {"type": "string"},
            "data": (info.data_schema)(schemas),
            "request_id": {"type": "string"},
        },
    }));
    let operation = |id: &str, parameters: Value| {
        json!({
            "operationId": id,
            "summary": info.summary,
            "description": format!("Needs the scope `{}`.", name_of(&info.scope)),
            "tags": [info.name.split(':').next()],
            "parameters": parameters,
            "responses": responses(json!({"description": "Done.", "content": success})),
        })
    };
    let level = format!("{:?}", info.level).to_lowercase();
    let id = format!("{level}_{}", info.name.replace(':', "_"));
    let mut path = json!({});
    match info.access {
        Access::Writes | Access::Configures => {
            path["post"] = operation(&id, json!([parameter("IdempotencyKey")]));
        }
        Access::Reads => {
            let in_query = json!([{"name": "arg", "in": "query", "content": argument}]);
            path["get"] = operation(&format!("{id}_by_get"), in_query);
            path["post"] = operation(&id, json!([]));
        }
    }
    path["post"]["requestBody"] = json!({"content": argument});
    if info.level != Level::Core {
        path["parameters"] = json!([parameter("Session")]);
    }
    path
}

fn event_stream() -> Value {
    let cursor = json!({"type": "integer", "minimum": 0});
    json!({"get": {
        "operationId": "session_events",
        "summary": "Streams the session's events from a cursor on. The SSE id is the sequence.",
        "tags": ["events"],
        "parameters": [
            parameter("Session"),
            {"name": "after", "in": "query", "schema": cursor},
            {"name": "Last-Event-ID", "in": "header", "schema": cursor},
        ],
        "responses": responses(json!({
            "description": "One CloudEvent a message.",
            "content": {"text/event-stream": {}},
        })),
    }})
}

fn export(schemas: &mut SchemaGenerator) -> Value {
    json!({"get": {
        "operationId": "session_export",
        "summary": "Streams the whole conversation, with its tool calls. Needs the scope `read`.",
        "tags": ["session"],
        "parameters": [
            parameter("Session"),
            {"name": "format", "in": "query", "schema": schemas.subschema_for::<ExportFormat>()},
        ],
        "responses": responses(json!({
            "description": "If it cannot be finished, the connection is cut.",
            "content": {"text/markdown": {}, "application/jsonl": {}},
        })),
    }})
}

fn file(schemas: &mut SchemaGenerator) -> Value {
    let bytes = json!({"application/octet-stream": {}});
    let written = json_content(json!(schemas.subschema_for::<Envelope<FileWritten>>()));
    json!({
        "parameters": [
            parameter("Session"),
            {
                "name": "path",
                "in": "path",
                "required": true,
                "schema": {"type": "string"},
                "description": "From the working directory. Its slashes need no encoding.",
            },
        ],
        "get": {
            "operationId": "session_files_get",
            "summary": "Streams a file. Needs the scope `read`, and `exec` if it holds a secret.",
            "tags": ["files"],
            "responses": responses(json!({"description": "Its exact bytes.", "content": bytes})),
        },
        "put": {
            "operationId": "session_files_put",
            "summary": "Writes a file in one step, and saves it. Needs the scope `exec`.",
            "tags": ["files"],
            "parameters": [parameter("IdempotencyKey")],
            "requestBody": {"content": bytes},
            "responses": responses(json!({"description": "Written.", "content": written})),
        },
    })
}

fn hook(schemas: &mut SchemaGenerator) -> Value {
    let recorded = json!({"description": "Recorded.", "content": empty_envelope(schemas)});
    json!({"post": {
        "operationId": "hooks_event",
        "summary": "Records a hook from a terminal. Needs the scope `hook`.",
        "tags": ["hooks"],
        "parameters": [parameter("IdempotencyKey")],
        "requestBody": {"content": json_content(json!(schemas.subschema_for::<HookEvent>()))},
        "responses": responses(recorded),
    }})
}

fn lane_sessions(schemas: &mut SchemaGenerator) -> Value {
    let sessions = json_content(json!({
        "type": "object",
        "properties": {"sessions": schemas.subschema_for::<Vec<SessionView>>()},
    }));
    json!({"get": {
        "operationId": "lane_sessions",
        "summary":
            "Lists a lane's last 1,000 sessions, or with no lane the tenant's, with no envelope.",
        "tags": ["panes"],
        "parameters": [
            {"name": "lane", "in": "query", "schema": {"type": "integer", "minimum": 0}},
        ],
        "responses": responses(json!({"description": "Last updated first.", "content": sessions})),
    }})
}

fn parameter(name: &str) -> Value {
    json!({"$ref": format!("#/components/parameters/{name}")})
}

fn responses(success: Value) -> Value {
    json!({"200": success, "default": {"$ref": "#/components/responses/Error"}})
}

fn empty_envelope(schemas: &mut SchemaGenerator) -> Value {
    json_content(json!(schemas.subschema_for::<Envelope<()>>()))
}

fn json_content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}
