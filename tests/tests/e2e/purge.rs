//! A purge leaves nothing of a session but its tombstone.

use std::collections::BTreeSet;

use daybook_tests::prelude::*;

const MARKER: &str = "marker-to-be-forgotten";

/// Every place that has the marker.
async fn traces(stack: &Stack) -> Vec<String> {
    let tables = stack.postgres.tables_holding(MARKER).await;
    // Events move to packs in their own time.
    let tables: BTreeSet<_> = tables
        .iter()
        .map(|table| table.replace("packs", "events"))
        .collect();
    let mut traces = Vec::from_iter(tables);
    let bus = stack.nats.connect().await;
    let published = Events::on_jetstream(&bus, "daybook.events.>").await;
    if published.mention(MARKER) {
        traces.push("JetStream".into());
    }
    let search = format!("grep -rl {MARKER} runner-* *.log || true");
    if !stack.sh(stack.path(""), &search).is_empty() {
        traces.push("disk".into());
    }
    traces
}

#[tokio::test]
async fn a_purge_erases_the_content_everywhere_and_spares_other_sessions() {
    let mut stack = Stack::start().await;
    let session = stack.api.create(json!({"title": MARKER})).await;
    let other = stack.session().await;
    other.run("say spared").await;
    let script = format!(
        "say {MARKER}\nremember {MARKER}\nsh echo {MARKER} > file\n{}",
        ".".repeat(300_000)
    );
    session.run(&script).await;
    stack
        .api
        .with_header("idempotency-key", "k")
        .session(&session.id)
        .ok("goal:create", json!({"objective": MARKER}))
        .await;
    session.just("goal:pause").await;
    session.just("workspace:diff").await;
    stack.add_runner();
    stack.api.until_runners(2).await;
    session.submit("hang").await;
    stack
        .published(&session, session.events().await.head())
        .await;
    assert_eq!(
        traces(&stack).await,
        [
            "blobs",
            "checkpoint_parts",
            "events",
            "receipts",
            "sessions",
            "JetStream",
            "disk"
        ]
    );

    session.just("session:purge").await;

    assert_eq!(traces(&stack).await, [""; 0]);
    session.call("session:read", json!({})).await.refused(40401);
    stack
        .api
        .call("sessions:create", json!({"id": session.id}))
        .await
        .refused(40932);
    let subjects = format!("daybook.events.default.{}.>", session.id);
    assert_eq!(
        Events::on_jetstream(&stack.nats.connect().await, &subjects)
            .await
            .kinds(),
        ["session.purged"]
    );
    assert_eq!(
        stack
            .published(&other, other.events().await.head())
            .await
            .text(),
        "spared"
    );
}

#[tokio::test]
async fn retention_purges_by_age_and_only_where_it_is_set() {
    let stack = Stack::start().await;
    let kept = stack
        .api
        .as_member("other", &["read", "write"])
        .await
        .create(json!({}))
        .await;
    let session = stack.session().await;
    session.run(&format!("sh echo {MARKER} | tee file")).await;
    assert_mentions!(traces(&stack).await.join(" "), "events", "disk");

    stack
        .api
        .ok(
            "tenants:put",
            json!({"id": "default", "retentionMs": 1_000}),
        )
        .await;

    until("the purge", async || traces(&stack).await.is_empty()).await;
    session.call("session:read", json!({})).await.refused(40401);
    kept.just("session:read").await;
}
