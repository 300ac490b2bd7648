//! Tokens, scopes, and the wall between tenants.

use daybook_api::action::{self, Level};
use daybook_domain::{Scope, name_of};
use daybook_tests::prelude::*;

/// The name of each thing that the first tenant owns, and the text in it.
const OURS: &str = "ours";

/// An argument for each action, about the things named `id`. An action that is missing here fails the test.
fn argument(action: &str, id: &str, workspace: &Value, token: &Value) -> Value {
    match action {
        "sessions:create" => json!({"workspaceId": workspace}),
        "sessions:countActive" | "workspaces:get" | "workspaces:delete" => workspace.clone(),
        "workspaces:update" => json!([workspace, {"name": "x"}]),
        "workspaces:createOrTouch" => {
            json!({"git": {"url": "http://127.0.0.1:1/r", "credential": id}})
        }
        "plugins:install" => json!({}),
        "plugins:getInfo" | "plugins:listCommands" | "plugins:remove" => json!({"id": id}),
        "plugins:setEnabled" => json!({"id": id, "enabled": false}),
        "plugins:activateCommand" => json!({"pluginId": id, "commandName": "c"}),
        "roles:put" => json!({"name": "r", "workspaceId": workspace}),
        "tasks:submit" => json!({"role": id, "text": "x"}),
        "tasks:wait" => json!({"id": id, "waitMs": 1}),
        "roles:get" | "roles:delete" | "tasks:get" | "tasks:retry" | "tasks:cancel"
        | "tasks:purge" | "secrets:delete" | "blobs:get" | "session:setTitle" => json!(id),
        "panes:register" => json!({"workspaceId": workspace}),
        "panes:get" | "panes:remove" => json!(if id == OURS { "daybook-lane-1" } else { id }),
        "secrets:put" => json!({"name": id, "value": ""}),
        "tokens:create" => {
            json!({"name": "x", "scopes": ["read"], "tenant": if id == OURS { "default" } else { id }})
        }
        "tokens:revoke" => token.clone(),
        "tenants:put" => json!({"id": "default"}),
        "turns:get" => json!({"turn_id": 0}),
        "interactions:respond" => json!({"id": "int_0", "decision": "approved"}),
        "workspace:push" => json!({"branch": "b"}),
        "prompts:submit" => Session::input("x"),
        "shell:run" => json!({"command": "true"}),
        "goal:create" => json!({"objective": "x"}),
        "sessions:list"
        | "workspaces:list"
        | "adapters:list"
        | "runners:list"
        | "interactions:listPending"
        | "usage:report"
        | "plugins:list"
        | "roles:list"
        | "tasks:list"
        | "panes:list"
        | "hooks:createToken"
        | "secrets:list"
        | "tokens:list"
        | "tenants:list"
        | "console:createLink"
        | "session:read"
        | "session:status"
        | "session:logs"
        | "session:stop"
        | "session:archive"
        | "session:unarchive"
        | "session:destroy"
        | "session:purge"
        | "events:list"
        | "messages:list"
        | "turns:list"
        | "checkpoint:get"
        | "workspace:diff"
        | "prompts:cancel"
        | "goal:get"
        | "goal:pause"
        | "goal:resume"
        | "goal:cancel" => json!({}),
        other => panic!("{other} has no case"),
    }
}

/// One of everything. Returns the workspace's id and a token's.
async fn furnish(stack: &Stack) -> (Value, Value) {
    let api = &stack.api;
    let folder = stack.folder(
        OURS,
        &[
            ("kimi.plugin.json", r#"{"name": "ours"}"#),
            ("commands/c.md", OURS),
        ],
    );
    let workspace = api.ok("workspaces:createOrTouch", json!(folder)).await["id"].take();
    api.ok("plugins:install", json!({"source": folder})).await;
    api.ok("secrets:put", json!({"name": OURS, "value": OURS}))
        .await;
    api.ok("roles:put", json!({"name": OURS})).await;
    api.ok(
        "tasks:submit",
        json!({"id": OURS, "role": OURS, "text": "hang"}),
    )
    .await;
    api.ok(
        "panes:register",
        json!({"workspaceId": workspace, "sessionId": OURS}),
    )
    .await;
    let session = api
        .create(json!({"id": OURS, "workspaceId": workspace}))
        .await;
    session.run("tokens 1 1").await;
    session.submit("ask edit").await;
    session.asked().await;
    (
        workspace,
        api.ok("tokens:create", json!({"name": OURS, "scopes": ["read"]}))
            .await["id"]
            .take(),
    )
}

#[tokio::test]
async fn every_action_refuses_no_token_and_the_wrong_scope_and_hides_other_tenants() {
    let stack = Stack::start().await;
    let (workspace, token) = furnish(&stack).await;
    let all_but = |left_out: &[Scope]| {
        Scope::ALL
            .iter()
            .filter(|scope| !left_out.contains(scope))
            .map(name_of)
            .collect::<Vec<_>>()
    };
    let member = async |tenant, scopes: Vec<String>| {
        stack
            .api
            .as_member(
                tenant,
                &scopes.iter().map(String::as_str).collect::<Vec<_>>(),
            )
            .await
    };
    let stranger = member("other", all_but(&[Scope::Operator])).await;

    for info in action::ALL {
        let (path, arg) = (
            info.path(OURS),
            argument(info.name, OURS, &workspace, &token),
        );
        stack
            .api
            .with_token("")
            .post(&path, &arg)
            .await
            .refused(40101);
        // An operator manages any tenant's tokens.
        member("default", all_but(&[info.scope, Scope::Operator]))
            .await
            .post(&path, &arg)
            .await
            .refused(40301);

        let mut theirs = stranger.post(&path, &arg).await.body;
        let mut unknown = stranger
            .post(
                &info.path("none"),
                argument(info.name, "none", &json!("none"), &json!("none")),
            )
            .await
            .body;
        for answer in [&mut theirs, &mut unknown] {
            answer["request_id"].take();
        }
        assert!(
            !theirs.to_string().contains(OURS),
            "{}: {theirs}",
            info.name
        );
        assert!(
            info.level == Level::Core || theirs["code"] == 40401,
            "{}: {theirs}",
            info.name
        );
        assert!(
            theirs == unknown || ["console:createLink", "runners:list"].contains(&info.name),
            "{theirs} {unknown}"
        );
    }
    assert_eq!(stranger.ok("usage:report", json!({})).await[0]["turns"], 0);
    assert_eq!(
        stack.api.session(OURS).just("session:status").await,
        "awaiting_approval"
    );
}

#[tokio::test]
async fn the_other_surfaces_hide_other_tenants_too() {
    let stack = Stack::start().await;
    furnish(&stack).await;
    let stranger = stack
        .api
        .as_member("other", &["read", "write", "hook"])
        .await;
    let (nobody, hooks_only) = (
        stack.api.with_token("wrong"),
        stack.api.as_member("default", &["hook"]).await,
    );
    let (events, lane) = ("/api/v2/session/ours/events", "/api/sessions?lane=1");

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
        let (secret, id) = (token["token"].as_str().unwrap(), token["id"].clone());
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
