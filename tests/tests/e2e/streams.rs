//! The same events on every surface, from any cursor, and state that follows from them.

use cloudevents::AttributesReader;
use daybook_tests::prelude::*;

#[tokio::test]
async fn sse_jetstream_and_the_list_carry_the_same_cloud_events() {
    let stack = Stack::start().await;
    let session = stack
        .api
        .create(json!({"id": "ses_1", "permissions": "allow-all"}))
        .await;
    let mut viewer = session.viewer(0);

    session
        .submit("count 2000\nask execute\nbig-update 300000\nsay \"\\u0000é\"")
        .await;
    let (live, _) = tokio::join!(viewer.until("run.ended"), async {
        session.ended(0).await;
        session.just("session:stop").await
    });

    assert_eq!(live.sequences(), (1..=live.head()).collect::<Vec<_>>());
    assert_eq!(live.text(), counted(2000) + "[allow-once]\0é");
    assert!(live == session.events().await && live == session.until("run.ended").await);
    assert!(live == stack.published(&session, live.head()).await);
    let first: cloudevents::Event = serde_json::from_str(&live.lines[0]).unwrap();
    assert_eq!(first.id(), "ses_1:1");
    assert_eq!(first.ty(), "daybook.session.created");
    assert_eq!(first.source(), "/tenants/default/sessions/ses_1");
}

#[tokio::test]
async fn any_cursor_replays_the_rest() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run("count 20 200").await;
    let all = session.until("turn.ended").await;

    for after in 0..all.head() {
        assert_eq!(
            session.viewer(after).until("turn.ended").await.lines,
            all.lines[after as usize..]
        );
    }
    assert_mentions!(
        session.raw_stream("?after=3").await.until("data: {").await,
        "\n\nid: 4\ndata: {"
    );
}

/// The typed client would hide a stream that ends early, by opening another.
#[tokio::test]
async fn one_connection_carries_the_replay_and_then_what_is_live() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let mut stream = session.raw_stream("").await;
    stream.until("session.created").await;

    session.submit("say live").await;

    assert_mentions!(stream.until("turn.ended").await, r#""text":"live""#);
}

#[tokio::test]
async fn a_viewer_that_stops_reading_holds_nothing_up_and_misses_nothing() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let mut viewer = session.viewer(0);
    viewer.until("session.created").await;

    session.run("big-text 24000000\nsay end").await;

    assert!(viewer.until("turn.ended").await.text() == "é".repeat(12_000_000) + "end");
}

#[tokio::test]
async fn a_rebuild_from_nothing_gives_the_same_answers() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let purged = stack.session().await;
    for each in [&session, &purged] {
        each.run("say one\ncost 0.5\ntokens 1 2").await;
    }
    session
        .ok("goal:create", json!({"objective": "later"}))
        .await;
    session.just("session:stop").await;
    purged.just("session:purge").await;
    stack.api.ok("roles:put", json!({"name": "r"})).await;
    stack
        .api
        .ok(
            "tasks:submit",
            json!({"id": "t", "role": "r", "text": "stop refusal"}),
        )
        .await;
    let task = stack
        .api
        .ok("tasks:wait", json!({"id": "t", "waitMs": 60_000}))
        .await;
    stack
        .api
        .session(task["attempts"][0]["sessionId"].as_str().unwrap())
        .until("run.ended")
        .await;
    let workspace = stack
        .api
        .ok("workspaces:createOrTouch", json!(stack.folder("app", &[])))
        .await;
    stack
        .api
        .ok("panes:register", json!({"workspaceId": workspace["id"]}))
        .await;
    stack
        .api
        .post(
            "/api/hooks/event",
            json!({"hook_type": "Stop", "data": {"session_id": "h"}, "run_id": "daybook-lane-1"}),
        )
        .await
        .data();
    let answers = async || {
        let mut answers = Vec::new();
        for list in ["sessions:list", "tasks:list", "panes:list"] {
            answers.push(stack.api.ok(list, json!({})).await);
        }
        answers.push(
            stack
                .api
                .ok("usage:report", json!({"groupBy": "day"}))
                .await,
        );
        for action in [
            "session:read",
            "turns:list",
            "messages:list",
            "goal:get",
            "checkpoint:get",
        ] {
            answers.push(session.just(action).await);
        }
        answers
    };
    let before = answers().await;

    stack
        .postgres
        .execute("truncate sessions, turns, spending, tasks, panes")
        .await;
    assert_mentions!(
        stack.cli(&["admin", "rebuild"]).await.stderr,
        "Rebuilt from"
    );

    assert_eq!(answers().await, before);
    stack
        .api
        .call("sessions:create", json!({"id": purged.id}))
        .await
        .refused(40932);
    assert_has!(session.run("say two").await, {"turn_id": 1, "outcome": "done"});
}

#[tokio::test]
async fn replicas_can_migrate_an_empty_database_at_once() {
    let stack = Stack::servers("").await;

    let replicas =
        futures::future::join_all((0..6).map(|_| stack.cli(&["admin", "migrate"]))).await;

    for replica in replicas {
        replica.ok();
    }
    assert_eq!(stack.postgres.count("leader").await, 1);
}

#[test]
fn the_checked_in_specifications_are_current() {
    for (name, generated) in [
        ("openapi", daybook_api::spec::openapi()),
        ("asyncapi", daybook_api::spec::asyncapi()),
    ] {
        let file = std::fs::read(format!(
            "{}/../docs/{name}.json",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        assert!(
            serde_json::from_slice::<Value>(&file).unwrap() == generated,
            "run `make spec` for docs/{name}.json"
        );
    }
}
