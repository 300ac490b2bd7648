//! Tokens, scopes, and the wall between tenants.

use daybook_api::action::{self, Info, Level};
use daybook_domain::{Scope, name_of};
use daybook_tests::prelude::*;

use crate::{plugins, workspaces};

/// The name of each thing that the first tenant owns, and the text in it.
const OURS: &str = "ours";

/// These create what their argument names, so they succeed for anyone, and repeat the name.
const CREATE_BY_NAME: [&str; 2] = ["secrets:put", "plugins:install"];

/// These give another answer each time.
const NEVER_THE_SAME: &[&str] = &["console:createLink", "runners:list"];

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
    name: &'static str,
    pane: &'static str,
    workspace: Value,
    token: Value,
    blob: Value,
}

impl Things {
    /// Creates them, all named [`OURS`] in any tenant. `content` is the text in each.
    async fn create(api: &Api, tenant: &'static str, repository: &str, content: &str) -> Self {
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
    fn unknown() -> Self {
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

async fn call(api: &Api, action: &Info, things: &Things) -> Answer {
    let arg = argument(action.name, things);
    api.post(&action.path(things.session), arg).await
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

/// What the first tenant reads of its things, but for what changes with time alone.
async fn first_tenants_view(stack: &Stack) -> Vec<Value> {
    let mut view = Vec::new();
    for kind in [
        "workspaces",
        "plugins",
        "secrets",
        "roles",
        "tasks",
        "panes",
        "tokens",
        "webhooks",
        "schedules",
    ] {
        view.push(stack.api.ok(&format!("{kind}:list"), json!({})).await);
    }
    let session = stack.api.session(OURS);
    for action in [
        "session:status",
        "turns:list",
        "interactions:listPending",
        "goal:get",
    ] {
        view.push(session.just(action).await);
    }
    view.push(session.just("session:read").await["title"].take());
    view
}

/// No action gives a secret's value, so an agent is given it.
async fn first_tenants_secret(stack: &Stack) -> Value {
    let server = json!({
        "name": "docs",
        "url": "http://127.0.0.1:1",
        "headers": [{"name": "key", "value": "{secret:ours}"}],
    });
    let session = stack.api.create(json!({"mcpServers": [server]})).await;
    assert_has!(session.run("hello").await, {"outcome": "done"});
    let mut opened = stack.agents.params("session/new").pop().unwrap();
    opened["mcpServers"][0]["headers"][0]["value"].take()
}

/// An answer as text, without what differs between any two requests.
fn comparable(mut answer: Answer) -> String {
    answer.body["request_id"].take();
    if let Some(data) = answer.body["data"].as_object_mut() {
        data.remove("updatedAt");
        data.remove("secret");
    }
    answer.body.to_string()
}

#[tokio::test]
async fn every_action_treats_another_tenants_things_as_unknown_and_leaves_them_alone() {
    let stack = Stack::start().await;
    let ours = Things::of_first_tenant(&stack).await;
    let before = first_tenants_view(&stack).await;

    for (number, action) in action::ALL.iter().enumerate() {
        let name = action.name;
        // In a tenant of its own, which holds nothing from earlier actions.
        let stranger = member_without(&stack, &format!("other-{number}"), &[Scope::Operator]).await;

        let about_ours = call(&stranger, action, &ours).await;
        let about_unknown = call(&stranger, action, &Things::unknown()).await;

        assert_ne!(about_ours.code(), 40001, "{name}: {about_ours:?}");
        if action.level != Level::Core {
            assert_eq!(about_ours.code(), 40401, "{name}: {about_ours:?}");
        }
        let mut about_ours = comparable(about_ours);
        if CREATE_BY_NAME.contains(&name) {
            about_ours = about_ours.replacen(OURS, Things::unknown().name, 1);
        }
        assert!(!about_ours.contains(OURS), "{name}: {about_ours}");
        if !NEVER_THE_SAME.contains(&name) {
            assert_eq!(about_ours, comparable(about_unknown), "{name}");
        }
        assert_eq!(stranger.ok("usage:report", json!({})).await[0]["turns"], 0);
        assert_eq!(first_tenants_view(&stack).await, before, "{name}");
    }
    let status = stack.api.session(OURS).just("session:status").await;
    assert_eq!(status, "awaiting_approval");
    assert_eq!(first_tenants_secret(&stack).await, "secret-of-ours");
}

/// This also proves that each argument is valid and names something real. Otherwise the test above
/// would pass on refusals that have nothing to do with tenants.
#[tokio::test]
async fn every_action_works_on_a_tenants_own_things_and_spares_those_of_the_same_name() {
    let stack = Stack::start().await;
    let repository = workspaces::origin(&stack);
    Things::create(&stack.api, "default", &repository, OURS).await;
    let before = first_tenants_view(&stack).await;
    let other = member_without(&stack, "other", &[]).await;
    let theirs = Things::create(&other, "other", &repository, "theirs").await;
    assert_eq!(first_tenants_view(&stack).await, before);

    for action in &in_workable_order() {
        let answer = call(&other, action, &theirs).await;

        assert_eq!(answer.code(), 0, "{}: {answer:?}", action.name);
        assert_eq!(first_tenants_view(&stack).await, before, "{}", action.name);
    }
    assert_eq!(first_tenants_secret(&stack).await, "secret-of-ours");
}

#[tokio::test]
async fn the_other_surfaces_hide_other_tenants_too() {
    let stack = Stack::start().await;
    Things::of_first_tenant(&stack).await;
    let stranger = stack
        .api
        .as_member("other", &["read", "write", "hook"])
        .await;
    let nobody = stack.api.with_token("wrong");
    let hooks_only = stack.api.as_member("default", &["hook"]).await;
    let events = "/api/v2/session/ours/events";
    let lane = "/api/sessions?lane=1";

    assert_has!(stack.api.get(lane).await.body, {"sessions": [{"id": OURS}]});
    let read = stack.api.tool("read", json!({"sessionId": OURS})).await;
    assert_eq!(read["status"], "awaiting_approval");

    stranger.get(events).await.refused(40401);
    assert_eq!(stranger.get(lane).await.body, json!({"sessions": []}));
    assert_eq!(
        stranger.tool("read", json!({"sessionId": OURS})).await["error"],
        "unknown_session"
    );
    for path in [events, lane] {
        nobody.get(path).await.refused(40101);
        hooks_only.get(path).await.refused(40301);
    }
    for path in [
        "/mcp",
        "/api/hooks/event",
        "/console/markdown",
        "/console/sign-in",
    ] {
        nobody.post(path, "{}").await.refused(40101);
    }
    stack
        .api
        .as_member("default", &["write"])
        .await
        .post("/api/hooks/event", "{}")
        .await
        .refused(40301);
    assert_eq!(
        stranger.ok("sessions:create", json!({"id": OURS})).await["isResume"],
        false
    );
}

#[tokio::test]
async fn what_approves_or_executes_needs_its_own_scope() {
    let stack = Stack::start().await;
    let writer = stack.api.as_member("default", &["read", "write"]).await;

    for (arg, scope) in [
        (json!({"permissions": "allow-reads"}), "approve"),
        (json!({"mode": "yolo"}), "approve"),
        (
            json!({"mcpServers": [{"name": "x", "command": "sh"}]}),
            "exec",
        ),
    ] {
        assert_mentions!(
            writer.call("sessions:create", arg).await.refused(40301),
            scope
        );
    }
    let setup = json!({"git": {"url": "http://127.0.0.1:1/r"}, "setup": "make"});
    assert_mentions!(
        writer
            .call("workspaces:createOrTouch", setup)
            .await
            .refused(40301),
        "exec"
    );
    writer
        .with_header("daybook-on-behalf-of", "ada")
        .call("sessions:list", json!({}))
        .await
        .refused(40301);
    let admin = stack.api.as_member("default", &["admin"]).await;
    admin
        .call("tokens:create", json!({"name": "more", "scopes": ["exec"]}))
        .await
        .refused(40301);
    let elsewhere = json!({"git": {"url": "http://127.0.0.1:1/r"}, "pool": "other"});
    stack
        .api
        .call("workspaces:createOrTouch", elsewhere)
        .await
        .refused(40301);
}

#[tokio::test]
async fn a_token_is_stored_hashed_and_ends_with_its_streams_when_revoked_or_expired() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let soon = session.just("session:read").await["createdAt"]
        .as_i64()
        .unwrap()
        + 5_000;

    for expires_at in [Some(soon), None] {
        let token = stack
            .api
            .ok(
                "tokens:create",
                json!({"name": "bot", "scopes": ["read", "write"], "expiresAt": expires_at}),
            )
            .await;
        let secret = token["token"].as_str().unwrap();
        let id = token["id"].clone();
        let holder = stack.api.with_token(secret);
        let mut stream = holder.session(&session.id).raw_stream("").await;
        let hook_token = holder.ok("hooks:createToken", json!({})).await;
        stream.until("session.created").await;
        assert_eq!(stack.postgres.tables_holding(secret).await, [""; 0]);

        if expires_at.is_none() {
            stack.api.ok("tokens:revoke", id).await;
        }

        while stream.next().await.is_some() {}
        holder.call("sessions:list", json!({})).await.refused(40101);
        holder
            .with_token(hook_token.as_str().unwrap())
            .post("/api/hooks/event", "{}")
            .await
            .refused(40101);
    }
}
