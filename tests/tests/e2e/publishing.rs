//! Every event reaches JetStream in its log's order, whatever happens on the way.

use daybook_tests::prelude::*;
use futures::{StreamExt, future::join_all};

async fn assert_published_whole(stack: &Stack, session: &Session) {
    session.just("session:stop").await;
    stack.until_all_is_published().await;
    let stored = session.events().await;
    let published = stack.published(session, stored.head()).await;
    assert_eq!(published.without_repeats().lines, stored.lines);
}

/// JetStream refuses every event until the stream is let grow again.
async fn set_stream_refusing(stack: &Stack, refusing: bool) {
    // The projector would undo a change to the stream, but it cannot delete another's.
    let jetstream = stack.nats.connect().await.jetstream();
    if !refusing {
        jetstream.delete_stream("IN_THE_WAY").await.unwrap();
        return;
    }
    stack.until_all_is_published().await;
    jetstream.delete_stream("DAYBOOK_EVENTS").await.unwrap();
    let config = async_nats::jetstream::stream::Config {
        name: "IN_THE_WAY".into(),
        subjects: vec!["daybook.events.>".into()],
        max_message_size: 1,
        ..Default::default()
    };
    jetstream.create_stream(config).await.unwrap();
}

async fn with_one_event() -> Stack {
    let stack = Stack::start().await;
    stack.session().await;
    stack
}

#[tokio::test]
async fn a_replicated_stream_loses_nothing_when_connections_are_reset_in_a_burst() {
    let mut stack = Stack::servers("events.replicas = 3").await;
    let _other_nodes = stack.make_nats_a_cluster().await;
    let link = Link::default();
    let through_link = stack
        .nats
        .url_through("daybook", link.to(stack.nats.port).await);
    stack.env.push(("DAYBOOK_NATS_URL", through_link));
    stack.add_projector();
    stack.env.pop();
    stack.add_runner();
    stack.api = stack.add_gateway().await;
    let script = json!({"prompt": "say ready\nwait go\ntool-stamps 60 0 4000"});
    let sessions = join_all((0..6).map(|_| stack.api.create(script.clone()))).await;
    join_all(sessions.iter().map(|session| session.until("text.delta"))).await;
    stack.until_all_is_published().await;

    link.set(Some(Trouble::ResetAfter(400_000)));
    stack.open_gate("go");
    for session in &sessions {
        assert_eq!(session.ended(0).await["outcome"], "done");
    }
    stack.until_all_is_published().await;
    link.set(None);

    assert_mentions!(stack.projectors[0].log(), "disconnected");
    for session in &sessions {
        assert_published_whole(&stack, session).await;
    }
}

#[tokio::test]
async fn a_messages_headers_name_only_its_own_event() {
    let stack = Stack::start().await;
    let bus = stack.nats.connect().await;
    let mut messages = bus
        .nats
        .subscribe("daybook.events.default.>")
        .await
        .unwrap();
    bus.nats.flush().await.unwrap();
    let other = stack.api.as_member("other", &["read", "write"]).await;
    let script = json!({"prompt": "tool-stamps 200 0 10"});

    let (own, _) = tokio::join!(stack.api.create(script.clone()), other.create(script));

    for sequence in 1..=200 {
        let headers = messages.next().await.unwrap().headers.unwrap();
        let id = headers.get("Nats-Msg-Id").unwrap().as_str();
        assert!(id.ends_with(&format!("{}:{sequence}", own.id)), "{id}");
        assert_eq!(headers.len(), 2, "{headers:?}");
    }
}

#[tokio::test]
async fn the_next_leader_publishes_a_backlog_less_what_was_purged() {
    let mut stack = with_one_event().await;
    set_stream_refusing(&stack, true).await;
    let kept = stack.session().await;
    let purged = stack.session().await;
    kept.run("tool-stamps 3000 0 400").await;
    purged.run("say private words").await;
    assert_ne!(
        stack.postgres.tables_holding("private words").await,
        [""; 0]
    );

    let meanwhile = async {
        // Postgres is not kept waiting by JetStream.
        until("the erasure", async || {
            stack
                .postgres
                .tables_holding("private words")
                .await
                .is_empty()
        })
        .await;
        stack.projectors[0].kill();
        set_stream_refusing(&stack, false).await;
        stack.projectors[0].restart();
    };
    tokio::join!(purged.just("session:purge"), meanwhile);

    let subjects = format!("daybook.events.default.{}.>", purged.id);
    let published = Events::on_jetstream(&stack.nats.connect().await, &subjects).await;
    assert_eq!(published.kinds(), ["session.purged"]);
    assert_published_whole(&stack, &kept).await;
}

#[tokio::test]
async fn a_stored_event_that_is_too_large_for_nats_holds_up_nothing() {
    let mut stack = Stack::start().await;
    let session = stack.session().await;
    stack.projectors[0].kill();
    let append = r#"
        with moved as (update logs set head = head + 1 returning key, head, last_event_at),
            noted as (insert into outbox (logs, firsts, lasts)
                      select array[key], array[head], array[head] from moved)
        insert into events select key, head, head, convert_to(last_event_at
            || ' fault.recorded {"kind":"x","reason":"' || repeat('x', 1100000) || E'"}\n', 'utf8')
        from moved"#;
    stack.postgres.execute(append).await;
    stack.projectors[0].restart();

    session.run("say after").await;

    let published = stack
        .published(&session, session.events().await.head())
        .await;
    assert_eq!(published.of("fault.recorded"), json!([{"truncated": true}]));
    assert_eq!(published.text(), "after");
}

#[tokio::test]
async fn probes_metrics_and_doctor_say_why_publishing_is_held_up() {
    let mut stack = Stack::servers("").await;
    let projector = stack.add_probed_projector();
    stack.add_runner();
    stack.api = stack.add_gateway().await;
    stack.session().await;
    set_stream_refusing(&stack, true).await;

    let session = stack.session().await;

    for probed in [&projector, &stack.api] {
        let check = async || probed.get("/readyz?check=publishing").await.status == 503;
        until("trouble", check).await;
    }
    let why = "publishing is held up: JetStream refuses";
    for (probed, status) in [(&projector, 503), (&stack.api, 200)] {
        let readiness = probed.get("/readyz").await;
        assert_eq!(readiness.status, status);
        assert_mentions!(readiness.body, why);
    }
    let trouble = r#"daybook_trouble{part=\"publishing\",cause=\"jetstream_refuses\"} 1"#;
    assert_mentions!(projector.get("/metrics").await.body, trouble);
    let doctor = stack.cli(&["doctor"]).await;
    assert_eq!(doctor.code, 1);
    assert_mentions!(doctor.stdout, why);

    set_stream_refusing(&stack, false).await;
    until("health", async || {
        projector.get("/readyz").await.body == "ok"
    })
    .await;
    assert_published_whole(&stack, &session).await;
}
