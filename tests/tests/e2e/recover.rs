//! A restore from backup, followed by `daybook admin recover`.

use async_nats::jetstream::consumer::pull;
use daybook_tests::prelude::*;

use crate::schedules::{miss_years, yearly};

#[tokio::test]
async fn what_ran_after_the_backup_does_not_run_again() {
    let mut stack = Stack::start().await;
    let session = stack.api.create(json!({"onInterrupt": "continue"})).await;
    session.run("remember blue").await;
    session.until("checkpoint.saved").await;
    session.submit("wait go").await;
    session.submit("say queued").await;
    stack
        .api
        .ok("roles:put", json!({"name": "r", "maxAttempts": 3}))
        .await;
    for id in ["running", "queued"] {
        stack
            .api
            .ok(
                "tasks:submit",
                json!({"id": id, "role": "r", "text": "wait go"}),
            )
            .await;
    }
    stack.agents.await_prompts(3).await;
    let bus = stack.nats.connect().await;
    let bot = pull::Config {
        durable_name: Some("bot".into()),
        ..pull::Config::default()
    };
    bus.jetstream()
        .create_consumer_on_stream(bot, "DAYBOOK_EVENTS")
        .await
        .unwrap();
    stack.api.ok("roles:put", json!({"name": "fixer"})).await;
    stack.api.ok("schedules:put", yearly("nightly", "hi")).await;
    let backup = stack.postgres.dump();
    stack.open_gate("go");
    session.ended(2).await;
    stack
        .api
        .ok("tasks:wait", json!({"id": "queued", "waitMs": 60_000}))
        .await;
    let recover = |stack: &Stack| {
        let mut command = stack.command(&["admin", "recover"]);
        command.env("DAYBOOK_NATS_URL", stack.nats.url("daybook"));
        Ran::of(command, "")
    };
    assert_mentions!(recover(&stack).await.failed(), "stop them all first");

    stack.projectors[0].kill();
    stack.gateways[0].kill();
    stack.postgres.restore(&backup).await;
    miss_years(&stack).await;
    assert_mentions!(recover(&stack).await.stderr, "in 4 sessions and tasks");
    stack.projectors[0].restart();
    stack.gateways[0].restart();

    for turn in [1, 2] {
        assert_eq!(session.ended(turn).await["outcome"], "interrupted");
    }
    let failed = json!({"state": "failed", "faults": [{"kind": "recover"}]});
    assert_has!(
        json!(stack.api.items("tasks:list", json!({})).await),
        [failed, failed]
    );
    let schedules = stack.api.items("schedules:list", json!({})).await;
    assert_eq!(schedules[0]["last"]["fault"]["kind"], "recover");
    assert_eq!(session.run("recall").await["text"], "blue");
    assert_eq!(stack.agents.await_prompts(6).await.len(), 6);
    session.just("session:stop").await;
    let stored = session.events().await;
    assert_eq!(
        stack
            .published(&session, stored.head())
            .await
            .without_repeats()
            .lines,
        stored.lines
    );
    bus.jetstream()
        .get_stream("DAYBOOK_EVENTS")
        .await
        .unwrap()
        .consumer_info("bot")
        .await
        .unwrap();
}
