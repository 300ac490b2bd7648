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
    until("the index", async || {
        traces(&stack).await.contains(&"passages".into())
    })
    .await;
    assert_eq!(
        traces(&stack).await,
        [
            "blobs",
            "chunks",
            "events",
            "passages",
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

/// Holds every insert into `table` until the returned connection commits.
async fn hold_inserts(stack: &Stack, table: &str) -> tokio_postgres::Client {
    let holder = stack.postgres.connect().await;
    let sql = format!(
        "create function hold() returns trigger language plpgsql
             as 'begin perform pg_advisory_xact_lock_shared(7); return new; end';
         create trigger hold before insert on {table} for each row execute function hold()"
    );
    holder.batch_execute(&sql).await.unwrap();
    holder
        .batch_execute("begin; select pg_advisory_xact_lock(7)")
        .await
        .unwrap();
    holder
}

/// Purges while `write` is on its way into `table`, and lets it go on once the purge is committed.
async fn purge_during(stack: &Stack, session: &Session, table: &str, write: impl Future) {
    let holder = hold_inserts(stack, table).await;
    let purge = async {
        let held = "pg_locks where locktype = 'advisory' and objid = 7 and not granted";
        until("the write", async || stack.postgres.count(held).await > 0).await;
        let release = async {
            until("the purge", async || {
                stack.postgres.count("sessions where purged").await > 0
            })
            .await;
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            holder.batch_execute("commit").await.unwrap();
        };
        tokio::join!(session.just("session:purge"), release);
    };
    tokio::join!(write, purge);
    for table in [
        "blobs",
        "blob_holders",
        "chunks",
        "chunk_holders",
        "chunk_marks",
    ] {
        assert_eq!(stack.postgres.count(table).await, 0, "{table}");
    }
}

#[tokio::test]
async fn a_checkpoint_that_is_going_up_does_not_outlast_a_purge() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let turn = session.submit("sh head -c 3000000 /dev/urandom > file");
    purge_during(&stack, &session, "chunks", turn).await;
}

#[tokio::test]
async fn an_agents_large_output_does_not_outlast_a_purge() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    purge_during(
        &stack,
        &session,
        "blobs",
        session.submit("big-update 2000000"),
    )
    .await;
}

#[tokio::test]
async fn a_large_prompt_that_is_arriving_does_not_outlast_a_purge() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let prompt = session.call("prompts:submit", Session::input(&".".repeat(900_000)));
    purge_during(&stack, &session, "blobs", prompt).await;
}

#[tokio::test]
async fn a_refused_prompt_leaves_no_blob_and_takes_none_from_an_accepted_one() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let large = |word: &str| format!("hang\n{word}{}", ".".repeat(300_000));
    session.submit(&large("accepted")).await;

    for word in ["accepted", MARKER] {
        let mut prompt = Session::input(&large(word));
        prompt["ifBusy"] = json!("reject");
        session.call("prompts:submit", prompt).await.refused(40901);
    }
    let nobody = stack.api.session("nobody");
    nobody
        .call("prompts:submit", Session::input(&large(MARKER)))
        .await
        .refused(40401);

    assert_eq!(traces(&stack).await, [""; 0]);
    let blob = session.events().await.of("turn.queued")[0]["blob"].take();
    assert_mentions!(session.ok("blobs:get", blob).await, "accepted");
}

#[tokio::test]
async fn the_upload_of_a_gateway_that_died_is_released() {
    let mut stack = Stack::start().await;
    let session = stack.session().await;
    stack.projectors[0].kill();
    let prompt = Session::input(&format!("{MARKER}{}", ".".repeat(300_000)));
    let path = session.path("prompts:submit");
    let api = stack.api.clone();
    let die = async {
        until("the upload", async || {
            stack.postgres.count("blobs").await > 0
        })
        .await;
        stack.gateways[0].kill();
    };
    let (answer, ()) = tokio::join!(api.try_post(&path, &prompt), die);
    answer.unwrap_err();

    stack
        .postgres
        .execute("update uploads set began = began - interval '2 hours'")
        .await;
    stack.projectors[0].restart();

    until("the release", async || {
        stack.postgres.count("blobs").await == 0
    })
    .await;
}
