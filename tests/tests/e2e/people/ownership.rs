//! Whose a session is, whose rights a bot has, and who pays.

use daybook_tests::prelude::*;

use super::{MEMBER, person, trail};
use crate::{plugins, workspaces};

#[tokio::test]
async fn words_for_anothers_session_that_approves_in_advance_need_approve_however_they_come() {
    let stack = Stack::start().await;
    let plugin = [
        ("kimi.plugin.json", &br#"{"name": "kit"}"#[..]),
        ("commands/c.md", b"hi"),
    ];
    stack
        .api
        .ok("plugins:install", plugins::archive(&plugin))
        .await;
    // Both tokens have the same name.
    let owner = stack.api.as_member("default", &MEMBER).await;
    let writer = stack.api.as_member("default", &["read", "write"]).await;
    let own = owner.create(json!({"permissions": "allow-all"})).await;
    own.run("hello").await;
    own.submit("hang").await;
    let mut edit = Session::input("x");
    edit["turn_id"] = own.submit("queued").await.into();

    let as_writer = writer.session(&own.id);
    for (action, arg) in [
        ("prompts:submit", Session::input("x")),
        ("prompts:edit", edit),
        ("goal:create", json!({"objective": "x"})),
        (
            "plugins:activateCommand",
            json!({"pluginId": "kit", "commandName": "c"}),
        ),
        ("session:fork", json!({})),
    ] {
        assert_mentions!(as_writer.call(action, arg).await.refused(40301), "approve");
    }
    let resume = json!({"id": own.id, "prompt": "x"});
    writer.call("sessions:create", resume).await.refused(40301);

    stack.api.session(&own.id).submit("by an approver").await;
    as_writer
        .call("session:destroy", json!({}))
        .await
        .refused(40301);
    as_writer.just("session:stop").await;
}

#[tokio::test]
async fn a_task_needs_only_write_and_its_session_is_its_submitters() {
    let stack = Stack::start().await;
    let role = json!({"name": "r", "permissions": "allow-all"});
    stack.api.ok("roles:put", role).await;
    let ada = person(&stack, "ada", &["read", "write"]).await;

    ada.ok(
        "tasks:submit",
        json!({"id": "t", "role": "r", "text": "hello"}),
    )
    .await;

    let task = ada
        .ok("tasks:wait", json!({"id": "t", "waitMs": 60_000}))
        .await;
    let attempt = ada.session(task["attempts"][0]["sessionId"].as_str().unwrap());
    assert_has!(attempt.just("session:read").await, {"owner": "ada@example.com", "access": "view"});
    assert_eq!(attempt.run("say more").await["text"], "more");
    assert_mentions!(
        attempt.call("session:fork", json!({})).await.refused(40301),
        "approve"
    );
}

#[tokio::test]
async fn a_bot_has_no_more_rights_than_the_person_and_none_once_they_are_disabled() {
    let stack = Stack::start().await;
    let ada = person(&stack, "ada", &["read", "write"]).await;
    let spelled = stack
        .api
        .with_header("daybook-on-behalf-of", "Ada L <ADA@example.com>");
    let session = ada.create(json!({})).await;
    let mut stream = session.raw_stream("").await;
    stream.until("session.created").await;

    for bot in [&ada, &spelled] {
        let allow_all = json!({"permissions": "allow-all"});
        bot.call("sessions:create", allow_all).await.refused(40301);
        bot.call("console:createLink", json!({}))
            .await
            .refused(40301);
        bot.post("/console/sign-in", "{}").await.refused(40301);
        bot.session(&session.id)
            .ok("session:setTitle", json!("Hers"))
            .await;
    }
    let bots_own = stack.api.session(&session.id);
    bots_own
        .call("session:setTitle", json!("x"))
        .await
        .refused(40301);

    stack
        .cli(&["people", "disable", "ada@example.com"])
        .await
        .ok();

    while stream.next().await.is_some() {}
    assert_mentions!(
        ada.call("sessions:list", json!({})).await.refused(40301),
        "disabled"
    );
    assert_has!(trail(&stack.api, json!({"action": "tokens:use"})).await, [
        {"actor": {"token": "rpc", "onBehalfOf": "ada@example.com"}, "code": 40301},
    ]);
}

#[tokio::test]
async fn the_tokens_that_a_person_made_end_with_them() {
    let stack = Stack::start().await;
    let ada = person(&stack, "ada", &["read", "write", "admin", "delegate"]).await;
    let anonymous = Api::new(&stack.api.url, "");
    let made = ada
        .as_member("default", &["read", "admin", "delegate"])
        .await
        .token;
    let made = anonymous.with_token(&made);
    let made_by_that = made.as_member("default", &["read"]).await;
    made_by_that.ok("sessions:list", json!({})).await;
    person(&stack, "bob", &["read", "admin"]).await;
    let for_bob = made.with_header("daybook-on-behalf-of", "bob@example.com");
    let token = json!({"name": "lasting", "scopes": ["read"]});
    for_bob.call("tokens:create", token).await.refused(40301);

    let disable = json!({"email": "ada@example.com", "disabled": true});
    stack.api.ok("people:put", disable).await;

    for api in [made, made_by_that] {
        api.call("sessions:list", json!({})).await.refused(40101);
    }
}

#[tokio::test]
async fn a_turn_is_charged_to_its_sender_whose_cap_stops_only_them() {
    let stack = Stack::with("[prices.small]\ninput = 1.0\noutput = 1.0").await;
    let ada = person(&stack, "ada", &MEMBER).await;
    let bob = person(&stack, "bob", &MEMBER).await;
    stack
        .cli(&["people", "put", "bob@example.com", "--monthly-usd", "2"])
        .await
        .ok();
    stack.api.ok("roles:put", json!({"name": "r"})).await;
    let hers = ada.create(json!({"access": "edit"})).await;
    let as_bob = bob.session(&hers.id);

    as_bob.submit("wait go\ntokens 2000000 0").await;
    let late = as_bob.submit("hello").await;
    stack.open_gate("go");

    assert_mentions!(
        hers.ended(late).await["error"],
        "monthlyUsd",
        "bob@example.com"
    );
    as_bob
        .call("prompts:submit", Session::input("x"))
        .await
        .refused(42902);
    bob.call("tasks:submit", json!({"role": "r", "text": "x"}))
        .await
        .refused(42902);
    assert_eq!(hers.run("tokens 1000000 0").await["outcome"], "done");
    for _ in ["as committed", "as rebuilt"] {
        assert_has!(stack.api.ok("usage:report", json!({"groupBy": "person"})).await, [
            {"key": "ada@example.com", "turns": 1, "usage": {"costUsd": 1.0}},
            {"key": "bob@example.com", "turns": 1, "usage": {"costUsd": 2.0}},
        ]);
        stack.cli(&["admin", "rebuild"]).await.ok();
    }
}

#[tokio::test]
async fn commits_credit_whoever_sent_the_prompt() {
    let stack = Stack::start().await;
    let ada = person(&stack, "ada", &MEMBER).await;
    let bob = person(&stack, "bob", &MEMBER).await;
    let origin = workspaces::origin(&stack);
    let clone = json!({"git": {"url": format!("file://{origin}")}});
    let workspace = ada.ok("workspaces:createOrTouch", clone).await["id"].take();
    let hers = ada
        .create(json!({"workspaceId": workspace, "access": "edit"}))
        .await;
    let commit = "sh git commit -q --allow-empty -m empty; echo more >> new";

    hers.run(commit).await;
    bob.session(&hers.id).run(commit).await;
    hers.ok("workspace:push", json!({"branch": "work"})).await;

    let log = "git log -3 --format='%an <%ae>;%(trailers:key=Co-authored-by,separator=)' work";
    assert_eq!(
        stack.sh(origin, log),
        "ADA <ada@example.com>;Co-authored-by: BOB <bob@example.com>\n\
         BOB <bob@example.com>;\nADA <ada@example.com>;\n"
    );
}
