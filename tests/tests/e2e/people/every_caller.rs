//! Every action, route and MCP tool, against every kind of caller who must be refused.

use std::collections::BTreeSet;

use daybook_api::action::{self, Level};
use daybook_domain::Scope;
use daybook_tests::prelude::*;
use reqwest::{Method, RequestBuilder};

use super::person;
use crate::every_action::{Things, argument, member_without};

/// The private session's id, its title and its words.
const HUSH: &str = "hush";
const SHOWN: &str = "shown";
const EVERY_SCOPE: [&str; 6] = ["read", "write", "approve", "exec", "hook", "delegate"];

/// Of those on a session. Anything else that is added must be refused to a viewer.
const OPEN_TO_VIEWERS: &[&str] = &[
    "session:read",
    "session:status",
    "session:options",
    "session:logs",
    "session:fork",
    "events:list",
    "messages:list",
    "turns:get",
    "turns:list",
    "interactions:listPending",
    "rules:check",
    "checkpoint:get",
    "workspace:diff",
    "files:list",
    "blobs:get",
    "goal:get",
    "GET /api/v2/session/{id}/events",
    "GET /api/v2/session/{id}/export",
    "GET /api/v2/session/{id}/files/{path}",
    "read",
    "options",
    "fork",
    "files_list",
    "file_read",
];

/// One way to ask for something.
struct Row {
    name: String,
    scope: Scope,
    is_on_session: bool,
    way: Way,
}

enum Way {
    Http(Method, String, Value),
    Tool(Value),
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Allowed,
    Unauthenticated,
    Forbidden,
    Unknown,
}

fn route(name: &str, things: &Things) -> Row {
    let (method, path) = name.split_once(' ').unwrap();
    let (scope, body) = match name {
        "POST /api/v1/sessions" => (Scope::Write, json!({})),
        "POST /api/hooks/event" => {
            let data = json!({"session_id": "terminal"});
            (Scope::Hook, json!({"hook_type": "Stop", "data": data}))
        }
        "PUT /api/v2/session/{id}/files/{path}" => (Scope::Exec, json!("new")),
        "GET /api/sessions"
        | "GET /api/v2/session/{id}/events"
        | "GET /api/v2/session/{id}/export"
        | "GET /api/v2/session/{id}/files/{path}" => (Scope::Read, json!({})),
        other => panic!("{other} has no row"),
    };
    let filled = path
        .replace("{id}", things.session)
        .replace("{path}", "note");
    Row {
        name: name.into(),
        scope,
        is_on_session: path.contains("{id}"),
        way: Way::Http(method.parse().unwrap(), filled, body),
    }
}

fn tool(name: &str, things: &Things) -> Row {
    let id = things.session;
    let (scope, arguments) = match name {
        "create" => (Scope::Write, json!({})),
        "list" => (Scope::Read, json!({})),
        "search" => (Scope::Read, json!({"query": id})),
        "read" | "options" | "files_list" => (Scope::Read, json!({"sessionId": id})),
        "file_read" => (Scope::Read, json!({"sessionId": id, "path": "note"})),
        "fork" | "cancel" => (Scope::Write, json!({"sessionId": id})),
        "send" => (Scope::Write, json!({"sessionId": id, "prompt": "x"})),
        "configure" => (Scope::Write, json!({"sessionId": id, "model": "large"})),
        "answer" => (
            Scope::Approve,
            json!({"sessionId": id, "id": "int_0", "decision": "approved"}),
        ),
        other => panic!("the tool {other} has no row"),
    };
    Row {
        name: name.into(),
        scope,
        is_on_session: arguments["sessionId"].is_string(),
        way: Way::Tool(arguments),
    }
}

/// From what the server says that it has, so that nothing new is missed.
async fn rows(api: &Api, things: &Things) -> Vec<Row> {
    let mut rows = Vec::new();
    for action in action::ALL {
        rows.push(Row {
            name: action.name.into(),
            scope: action.scope,
            is_on_session: action.level != Level::Core,
            way: Way::Http(
                Method::POST,
                action.path(things.session),
                argument(action.name, things),
            ),
        });
    }
    let openapi = api.get("/api/openapi.json").await.body;
    for (path, item) in openapi["paths"].as_object().unwrap() {
        let methods = item.as_object().unwrap().keys();
        for method in methods.filter(|key| *key != "parameters" && !path.contains(':')) {
            rows.push(route(&format!("{} {path}", method.to_uppercase()), things));
        }
    }
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let request = api.request(Method::POST, "/mcp").json(&list);
    let request = request.header("accept", "application/json, text/event-stream");
    let listed = Answer::to(request).await.unwrap().body;
    for one in listed["result"]["tools"].as_array().unwrap() {
        let name = one["name"].as_str().unwrap();
        rows.push(tool(name.strip_prefix("remote_session_").unwrap(), things));
    }
    rows
}

impl Row {
    fn request(&self, api: &Api) -> RequestBuilder {
        match &self.way {
            Way::Http(method, path, body) => {
                api.request(method.clone(), path).body(body.to_string())
            }
            Way::Tool(arguments) => api.tool_request(&self.name, arguments.clone()),
        }
    }

    /// Returns the answer's text too.
    async fn try_as(&self, api: &Api) -> (Verdict, String) {
        let response = self.request(api).send().await.unwrap();
        let status = response.status().as_u16();
        let is_endless = self.name.ends_with("/events") && status == 200;
        let text = if is_endless {
            String::new()
        } else {
            response.text().await.unwrap()
        };
        let verdict = match status {
            200 if text.contains("insufficient_mcp_scope") => Verdict::Forbidden,
            200 if text.contains("unknown_session") => Verdict::Unknown,
            200 if !text.contains(r#""isError":true"#) => Verdict::Allowed,
            401 => Verdict::Unauthenticated,
            403 => Verdict::Forbidden,
            404 => Verdict::Unknown,
            _ => panic!("{}: {status} {text}", self.name),
        };
        (verdict, text)
    }

    async fn expect(&self, caller: &str, api: &Api, expected: Verdict) {
        let (verdict, text) = self.try_as(api).await;
        assert_eq!(verdict, expected, "{} by {caller}: {text}", self.name);
    }
}

#[tokio::test]
async fn every_action_route_and_tool_refuses_each_kind_of_caller_who_may_not() {
    let stack = Stack::start().await;
    let things = Things::of_first_tenant(&stack).await;
    let ada = person(&stack, "ada", &EVERY_SCOPE).await;
    let bob = person(&stack, "bob", &EVERY_SCOPE).await;
    let nobody = stack.api.with_token("");
    let stranger = member_without(&stack, "other", &[Scope::Operator]).await;
    let private = things.with_session(&ada, HUSH, "private", HUSH).await;
    let view_only = things.with_session(&ada, SHOWN, "view", SHOWN).await;
    until("the private session to be found by its owner", async || {
        ada.items("sessions:search", json!({"query": HUSH}))
            .await
            .len()
            == 1
    })
    .await;
    let heads = async || {
        let head = async |id| ada.session(id).just("session:read").await["head"].take();
        [head(HUSH).await, head(SHOWN).await]
    };
    let heads_before = heads().await;

    for row in rows(&stack.api, &private).await {
        row.expect("nobody", &nobody, Verdict::Unauthenticated)
            .await;
        // An operator manages any tenant's tokens, and `write` answers a question.
        let lacking = [row.scope, Scope::Operator, Scope::Write];
        let member = member_without(&stack, "default", &lacking).await;
        row.expect("the wrong scope", &member, Verdict::Forbidden)
            .await;
        if row.is_on_session {
            let hidden = || {
                if row.scope == Scope::Admin {
                    Verdict::Forbidden
                } else {
                    Verdict::Unknown
                }
            };
            row.expect("another tenant", &stranger, Verdict::Unknown)
                .await;
            row.expect("another person", &bob, hidden()).await;
        } else if row.scope == Scope::Read {
            for caller in [&bob, &stranger, &stack.api] {
                let (_, text) = row.try_as(caller).await;
                assert!(!text.contains(HUSH), "{}: {text}", row.name);
            }
        }
    }

    let mut allowed = BTreeSet::new();
    for row in rows(&stack.api, &view_only).await {
        if !row.is_on_session {
            continue;
        }
        if OPEN_TO_VIEWERS.contains(&&*row.name) {
            row.expect("a viewer", &bob, Verdict::Allowed).await;
            allowed.insert(row.name);
        } else {
            row.expect("a viewer", &bob, Verdict::Forbidden).await;
        }
    }
    assert_eq!(allowed.len(), OPEN_TO_VIEWERS.len());
    assert_eq!(heads().await, heads_before);
}
