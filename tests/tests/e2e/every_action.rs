//! One of everything that a tenant can own, and a valid argument about it for every action.

use daybook_api::action::{self, Info};
use daybook_domain::{Scope, name_of};
use daybook_tests::prelude::*;

use crate::{plugins, workspaces};

/// The name of each thing that the first tenant owns, and the text in it.
pub const OURS: &str = "ours";

/// These take away what other actions need, so a tour of all actions ends with them, in this order.
const DESTRUCTIVE: [&str; 18] = [
    "webhooks:delete",
    "schedules:delete",
    "tasks:cancel",
    "tasks:retry",
    "tasks:purge",
    "session:stop",
    "session:rewind",
    "session:archive",
    "session:unarchive",
    "session:destroy",
    "session:purge",
    "plugins:setEnabled",
    "plugins:remove",
    "roles:delete",
    "panes:remove",
    "workspaces:delete",
    "secrets:delete",
    "tokens:revoke",
];

/// These take `{}`. Every other action needs a case in [`argument`].
const NEED_NO_ARGUMENT: &[&str] = &[
    "webhooks:list",
    "schedules:list",
    "pullRequest:open",
    "people:list",
    "audit:list",
    "sessions:list",
    "sessions:listFilters",
    "workspaces:list",
    "adapters:list",
    "runners:list",
    "interactions:listPending",
    "usage:report",
    "plugins:list",
    "roles:list",
    "tasks:list",
    "panes:list",
    "hooks:createToken",
    "secrets:list",
    "tokens:list",
    "tenants:list",
    "console:createLink",
    "session:read",
    "session:status",
    "session:logs",
    "session:stop",
    "session:archive",
    "session:unarchive",
    "session:destroy",
    "session:purge",
    "events:list",
    "messages:list",
    "turns:list",
    "checkpoint:get",
    "workspace:diff",
    "prompts:cancel",
    "goal:get",
    "goal:pause",
    "goal:resume",
    "goal:cancel",
];

/// The names of one of everything in a tenant.
#[derive(Clone)]
pub struct Things {
    tenant: &'static str,
    pub session: &'static str,
    /// Of the plugin, the secret, the role, the task, the webhook and the schedule.
    pub name: &'static str,
    pane: &'static str,
    workspace: Value,
    token: Value,
    blob: Value,
}

impl Things {
    /// Creates them, all named [`OURS`] in any tenant. `content` is the text in each.
    pub async fn create(api: &Api, tenant: &'static str, repository: &str, content: &str) -> Self {
        let clone = json!({"git": {"url": format!("file://{repository}")}, "name": content});
        let workspace = api.ok("workspaces:createOrTouch", clone).await["id"].take();
        api.ok("plugins:install", plugin(OURS, content)).await;
        let secret = json!({"name": OURS, "value": format!("secret-of-{content}")});
        api.ok("secrets:put", secret).await;
        let role = json!({"name": OURS, "instructions": content});
        api.ok("roles:put", role).await;
        api.ok("schedules:put", schedule(OURS, content)).await;
        api.ok("webhooks:put", webhook(OURS)).await;
        let task = json!({"id": OURS, "role": OURS, "text": format!("say {content}\nhang")});
        api.ok("tasks:submit", task).await;
        until("the task to run", async || {
            api.ok("tasks:get", json!(OURS)).await["state"] == "running"
        })
        .await;
        let pane = json!({"workspaceId": workspace, "sessionId": OURS});
        api.ok("panes:register", pane).await;
        let token = json!({"name": content, "scopes": ["read"]});
        let token = api.ok("tokens:create", token).await["id"].take();

        let things = Self {
            tenant,
            name: OURS,
            pane: "daybook-lane-1",
            workspace,
            token,
            ..Self::unknown()
        };
        things.with_session(api, OURS, "edit", content).await
    }

    /// The same things, with a new session that has a file, a blob, an approval and a queued turn.
    pub async fn with_session(
        &self,
        api: &Api,
        id: &'static str,
        access: &str,
        title: &str,
    ) -> Self {
        let new =
            json!({"id": id, "title": title, "workspaceId": self.workspace, "access": access});
        let session = api.create(new).await;
        session
            .run("tokens 1 1\nbig-update 300000\nsh echo x > note")
            .await;
        session.submit("ask edit").await;
        session.asked().await;
        session.submit("hello").await;
        Self {
            session: id,
            blob: session.events().await.of("tool.called")[0]["blob"].take(),
            ..self.clone()
        }
    }

    pub async fn of_first_tenant(stack: &Stack) -> Self {
        Self::create(&stack.api, "default", &workspaces::origin(stack), OURS).await
    }

    /// Valid names that nothing has.
    pub fn unknown() -> Self {
        Self {
            tenant: "none",
            session: "none",
            name: "none",
            pane: "none",
            workspace: json!("none"),
            token: json!("none"),
            blob: json!("0".repeat(64)),
        }
    }
}

/// The argument that installs a plugin with the one command `c`.
fn plugin(name: &str, description: &str) -> Value {
    let manifest = json!({"name": name, "description": description}).to_string();
    plugins::archive(&[
        ("kimi.plugin.json", manifest.as_bytes()),
        ("commands/c.md", b"hello"),
    ])
}

fn schedule(name: &str, text: &str) -> Value {
    let mut schedule = crate::schedules::yearly(name, text);
    schedule["role"] = json!(name);
    schedule
}

/// For a type that these tests never cause, at a name that no host has.
fn webhook(name: &str) -> Value {
    json!({"name": name, "url": "https://hooks.invalid/", "types": ["pullRequest.answered"]})
}

/// A valid argument about `things`. An action that has none here fails the tests.
pub fn argument(action: &str, things: &Things) -> Value {
    let Things {
        tenant,
        session,
        name,
        pane,
        workspace,
        token,
        blob,
    } = things;
    match action {
        "sessions:create" | "panes:register" => json!({"workspaceId": workspace}),
        "sessions:countActive" | "workspaces:get" | "workspaces:delete" => workspace.clone(),
        "workspaces:update" => json!([workspace, {"name": "x"}]),
        "workspaces:createOrTouch" => {
            json!({"git": {"url": "http://127.0.0.1:1/r", "credential": name}})
        }
        "plugins:install" => plugin(name, "replaced"),
        "plugins:getInfo" | "plugins:listCommands" | "plugins:remove" => json!({"id": name}),
        "plugins:setEnabled" => json!({"id": name, "enabled": false}),
        "plugins:activateCommand" => json!({"pluginId": name, "commandName": "c"}),
        "rules:check" => json!({"command": "ls"}),
        "roles:put" => json!({"name": name, "workspaceId": workspace}),
        "roles:get" | "roles:delete" => json!(name),
        "schedules:put" => schedule(name, "replaced"),
        "webhooks:put" => webhook("another"),
        "schedules:delete" | "webhooks:delete" | "webhooks:deliveries" => json!(name),
        "tasks:submit" => json!({"role": name, "text": "x"}),
        "tasks:wait" => json!({"id": name, "waitMs": 1}),
        "tasks:get" | "tasks:retry" | "tasks:cancel" | "tasks:purge" => json!(name),
        "panes:get" | "panes:remove" => json!(pane),
        "secrets:put" => json!({"name": name, "value": "replaced"}),
        "secrets:delete" => json!(name),
        "tokens:create" => json!({"name": "x", "scopes": ["read"], "tenant": tenant}),
        "tokens:revoke" => token.clone(),
        "tenants:put" | "tenants:get" => json!({"id": tenant}),
        "session:configure" => json!({"model": "large"}),
        "session:options" => json!({}),
        "prompts:edit" => json!({"turn_id": 2, "input": [{"type": "text", "text": "x"}]}),
        "session:setTitle" => json!("replaced"),
        "turns:get" | "session:fork" | "session:rewind" => json!({"turn_id": 0}),
        "interactions:respond" => json!({"id": "int_0", "decision": "approved"}),
        "workspace:push" => json!({"branch": "b"}),
        "blobs:get" => blob.clone(),
        // It waits, because a turn that ended later would change the goal's status.
        "prompts:submit" => json!({"input": [{"type": "text", "text": "x"}], "waitMs": 50_000}),
        "sessions:search" => json!({"query": session}),
        "people:put" => json!({"email": "ada@example.com", "monthlyUsd": 100}),
        "session:share" => json!({"people": {"ada@example.com": "edit"}}),
        "files:list" => json!({"path": "."}),
        "shell:run" => json!({"command": "true"}),
        "goal:create" => json!({"objective": "x"}),
        other if NEED_NO_ARGUMENT.contains(&other) => json!({}),
        other => panic!("{other} has no case"),
    }
}

/// So that each finds what it needs.
pub fn in_workable_order() -> Vec<Info> {
    let mut actions = action::ALL.to_vec();
    // It needs a forge, and has tests of its own.
    actions.retain(|action| action.name != "pullRequest:open");
    // It needs the turn that waits behind the approval.
    actions.sort_by_key(|action| action.name != "prompts:edit");
    // `None` sorts first, and the sort is stable.
    actions.sort_by_key(|action| DESTRUCTIVE.iter().position(|name| *name == action.name));
    actions
}

pub async fn member_without(stack: &Stack, tenant: &str, left_out: &[Scope]) -> Api {
    let scopes = Scope::ALL.iter().filter(|scope| !left_out.contains(scope));
    let scopes: Vec<String> = scopes.map(name_of).collect();
    let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
    stack.api.as_member(tenant, &scopes).await
}
