//! The leader keeps working, or comes back by itself, when its servers or its clock misbehave.

use std::time::{Duration, Instant};

use daybook_tests::prelude::*;
use futures::{StreamExt, stream};

async fn until_not_ready(probed: &Api, why: &str) {
    until(why, async || {
        let readiness = probed.get("/readyz").await;
        readiness.status == 503 && readiness.body.to_string().contains(why)
    })
    .await;
}

#[tokio::test]
async fn writes_and_turns_go_on_after_the_disk_of_nats_was_full() {
    let mut stack = Stack::servers("").await;
    stack.nats.server.kill();
    let disk = Disk::under(&stack.nats.store, Disk::SMALL_MEGABYTES).await;
    stack.nats.server.restart();
    stack.start_services().await;
    let session = stack.session().await;
    session.run("say before").await;
    stack.until_all_is_published().await;

    disk.fill();
    session.run("big-update 100000").await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    disk.free();

    assert_eq!(session.run("say after").await["text"], "after");
    assert_eq!(stack.session().await.run("say new").await["text"], "new");
    // Some versions of NATS give a stream up until they are restarted.
    stack.nats.server.restart();
    session.just("session:stop").await;
    let stored = session.events().await;
    let published = stack.published(&session, stored.head()).await;
    assert_eq!(published.without_repeats().lines, stored.lines);
}

#[tokio::test]
async fn probes_and_doctor_say_that_the_database_is_read_only() {
    let mut stack = Stack::servers("").await;
    let projector = stack.add_probed_projector();
    stack.add_runner();
    stack.api = stack.add_gateway().await;
    let session = stack.session().await;

    stack.postgres.set_read_only(true).await;

    let why = "writes fail: Postgres is read-only";
    until_not_ready(&projector, why).await;
    until_not_ready(&stack.api, why).await;
    assert_eq!(stack.api.get("/readyz?check=connections").await.status, 200);
    session.just("session:read").await;
    assert_mentions!(stack.cli(&["doctor"]).await.stdout, why);
    let trouble = r#"daybook_trouble{part=\"writes\",cause=\"postgres_read_only\"} 1"#;
    until("the metric", async || {
        projector
            .get("/metrics")
            .await
            .body
            .to_string()
            .contains(trouble)
    })
    .await;

    stack.postgres.set_read_only(false).await;
    assert_eq!(session.run("say back").await["text"], "back");
    Stack::until_ready(&stack.api).await;

    stack.projectors[0].kill();
    until_not_ready(&stack.api, "writes fail: no projector is heard").await;
}

#[tokio::test]
async fn probes_say_that_the_disk_of_postgres_is_full() {
    let mut stack = Stack::servers("").await;
    let disk = stack.postgres_on_disk(Disk::SMALL_MEGABYTES).await;
    stack.start_services().await;
    let session = stack.session().await;
    session.submit("wait go\ntool-stamps 20 0 20000").await;
    session.until("turn.started").await;

    disk.fill();
    stack.open_gate("go");

    until_not_ready(&stack.api, "Postgres").await;
    disk.free();
    stack.postgres.revive().await;
    assert_eq!(session.ended(0).await["outcome"], "done");
    Stack::until_ready(&stack.api).await;
}

#[tokio::test]
async fn a_clock_that_is_set_back_keeps_nobody_from_leading_or_spending() {
    let mut stack = Stack::start().await;
    stack.projectors[0].kill();
    stack.runners[0].kill();
    let written_under_a_later_clock = "
        update leader set renewed_at = now() + interval '1 hour';
        update runners set
            heard_at = heard_at + interval '1 hour', expires_at = expires_at + interval '1 hour';
        insert into spending (tenant, day, adapter, workspace, owner, turns, cost_usd)
        select 'default', (extract(epoch from now()) / 86400 + 400)::bigint * 86400000,
            'a', '', '', 1, 9";
    stack.postgres.execute(written_under_a_later_clock).await;
    stack
        .api
        .ok("tenants:put", json!({"id": "default", "monthlyUsd": 5}))
        .await;
    assert_eq!(stack.api.items("runners:list", json!({})).await.len(), 0);

    stack.projectors[0].restart();
    stack.runners[0].restart();

    assert_eq!(stack.session().await.run("say on").await["text"], "on");
}

#[tokio::test]
async fn a_leader_that_is_slow_to_load_is_not_deposed() {
    let mut stack = Stack::servers("").await;
    stack.api = stack.add_gateway().await;
    let blocker = stack.postgres.connect().await;
    blocker
        .batch_execute("begin; lock table tasks")
        .await
        .unwrap();
    stack.add_projector();
    stack.add_projector();
    until("an election", async || {
        stack.postgres.count("leader where epoch = 1").await == 1
    })
    .await;

    tokio::time::sleep(Duration::from_secs(5)).await;
    blocker.batch_execute("commit").await.unwrap();

    stack.session().await;
    assert_eq!(stack.postgres.count("leader where epoch = 1").await, 1);
}

#[tokio::test]
async fn waiting_tasks_cost_no_query_for_each_role() {
    const ROLES: usize = 200;
    let mut stack = Stack::servers("").await;
    stack.add_projector();
    stack.api = stack.add_gateway().await;
    let api = &stack.api;
    let put_role = async |number: usize, max_sessions: u32| {
        let role = json!({"name": format!("role-{number}"), "maxSessions": max_sessions});
        api.ok("roles:put", role).await;
    };
    let fill = async |number| {
        put_role(number, 1).await;
        for _ in 0..2 {
            api.ok(
                "tasks:submit",
                json!({"role": format!("role-{number}"), "text": "x"}),
            )
            .await;
        }
    };
    stream::iter(0..ROLES).for_each_concurrent(8, fill).await;
    let postgres = stack.postgres.connect().await;
    let transactions = async || -> i64 {
        let sql = "select sum(xact_commit)::bigint from pg_stat_database";
        postgres.query_one(sql, &[]).await.unwrap().get(0)
    };

    // Postgres counts late, so the first seconds may still show the work above.
    until("a quiet database", async || {
        let (before, began) = (transactions().await, Instant::now());
        tokio::time::sleep(Duration::from_secs(3)).await;
        let per_second = (transactions().await - before) / began.elapsed().as_secs() as i64;
        (1..ROLES as i64 / 2).contains(&per_second)
    })
    .await;

    for number in [0, 99] {
        put_role(number, 2).await;
    }
    until("the tasks that now have room", async || {
        stack.postgres.count("tasks where status = 'running'").await == ROLES as i64 + 2
    })
    .await;
}

#[tokio::test]
async fn probes_and_doctor_say_that_a_checkpoint_finds_no_room() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let refuse_chunks_alone = "
        create function refuse() returns trigger language plpgsql as 'begin raise disk_full; end';
        create trigger refuse before insert on chunks execute function refuse()";
    stack.postgres.execute(refuse_chunks_alone).await;

    session.submit("sh echo work > file").await;

    until_not_ready(&stack.api, "disk is full").await;
    assert_mentions!(stack.cli(&["doctor"]).await.stdout, "disk is full");
    stack
        .postgres
        .execute("drop trigger refuse on chunks")
        .await;
    session.ended(0).await;
    assert_has!(session.events().await.of("turn.ended"), [{"saved": true}]);
    Stack::until_ready(&stack.api).await;
}
