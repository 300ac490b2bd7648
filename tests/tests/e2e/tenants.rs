//! The wall between tenants.

use daybook_api::action::{self, Info, Level};
use daybook_domain::Scope;
use daybook_tests::prelude::*;

use crate::{
    every_action::{OURS, Things, argument, in_workable_order, member_without},
    workspaces,
};

/// These create what their argument names, so they succeed for anyone, and repeat the name.
const CREATE_BY_NAME: [&str; 2] = ["secrets:put", "plugins:install"];

/// These give another answer each time.
const NEVER_THE_SAME: &[&str] = &["console:createLink", "runners:list"];

async fn call(api: &Api, action: &Info, things: &Things) -> Answer {
    let arg = argument(action.name, things);
    api.post(&action.path(things.session), arg).await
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
