//! The gateway, the projector, NATS or Postgres fails in mid-turn, and the turn finishes whole.

use std::time::Duration;

use daybook_tests::prelude::*;

/// Does `harm` in the middle of a message, and checks every surface afterwards.
async fn rides_out(
    mut stack: Stack,
    harm: impl AsyncFnOnce(&mut Stack, &Session),
) -> (Stack, Session, Events) {
    let session = stack.session().await;
    let mut viewer = session.viewer(0);
    session.submit("count 400 200\nwait go\nsay end").await;
    let start = viewer.until("text.delta").await;

    harm(&mut stack, &session).await;
    stack.open_gate("go");

    let rest = viewer.until("turn.ended").await;
    assert_eq!(rest.last()["outcome"], "done");
    assert_eq!(start.text() + &rest.text(), counted(400) + "end");
    session.just("session:stop").await;
    let stored = session.events().await;
    assert_eq!(
        stored.lines[..rest.head() as usize],
        [start.lines, rest.lines].concat()
    );
    assert_eq!(stored.sequences(), (1..=stored.head()).collect::<Vec<_>>());
    assert_eq!(stack.agents.prompts().len(), 1);
    assert_eq!(stored.count("run.claimed"), 1);
    (stack, session, stored)
}

/// As [`rides_out`], and JetStream has every event, in order.
async fn loses_nothing(stack: Stack, harm: impl AsyncFnOnce(&mut Stack, &Session)) {
    let (stack, session, stored) = rides_out(stack, harm).await;
    assert_eq!(
        stack
            .published(&session, stored.head())
            .await
            .without_repeats()
            .lines,
        stored.lines
    );
}

async fn with_standby() -> Stack {
    let mut stack = Stack::start().await;
    stack.add_projector();
    until("the standby", async || {
        stack.projectors[1].log().contains("connected to NATS")
    })
    .await;
    stack
}

#[tokio::test]
async fn the_gateway_is_killed() {
    loses_nothing(Stack::start().await, async |stack, _| {
        stack.gateways[0].restart();
    })
    .await;
}

#[tokio::test]
async fn the_leader_is_killed_and_the_standby_takes_over() {
    loses_nothing(with_standby().await, async |stack, _| {
        stack.projectors[0].kill();
    })
    .await;
}

#[tokio::test]
async fn a_leader_that_exits_cleanly_resigns() {
    loses_nothing(Stack::start().await, async |stack, _| {
        stack.projectors[0].signal(Signal::TERM);
        assert!(stack.projectors[0].exit().await.success());
        assert_eq!(
            stack
                .postgres
                .count("leader where renewed_at = '-infinity'")
                .await,
            1
        );
        stack.add_projector();
    })
    .await;
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_and_writes_nothing_when_it_thaws() {
    loses_nothing(with_standby().await, async |stack, session| {
        stack.projectors[0].signal(Signal::STOP);
        session
            .ok("session:setTitle", json!("by the standby"))
            .await;
        stack.projectors[0].signal(Signal::CONT);
        until("it to step down", async || {
            stack.projectors[0].log().contains("no longer leading")
        })
        .await;
        assert_eq!(session.events().await.count("session.updated"), 2);
    })
    .await;
}

#[tokio::test]
async fn nats_is_killed() {
    loses_nothing(Stack::start().await, async |stack, _| {
        stack.nats.server.restart();
    })
    .await;
}

#[tokio::test]
async fn postgres_is_killed() {
    loses_nothing(with_standby().await, async |stack, _| {
        stack.postgres.restart().await;
    })
    .await;
}

#[tokio::test]
async fn nats_is_wiped() {
    let (stack, session, _) = rides_out(Stack::start().await, async |stack, _| {
        stack.nats.wipe();
        stack.nats.server.restart();
    })
    .await;

    assert_eq!(session.run("say after").await["text"], "after");
    assert!(
        stack
            .published(&session, session.events().await.head())
            .await
            .text()
            .ends_with("after")
    );
}

/// `DAYBOOK_OUTAGE_SECONDS=300` makes it as long as a real one.
#[tokio::test]
async fn an_outage_longer_than_the_lease_costs_no_turn() {
    let outage = Duration::from_secs(
        std::env::var("DAYBOOK_OUTAGE_SECONDS").map_or(9, |text| text.parse().unwrap()),
    );
    let during = async |set_frozen: fn(&mut Stack, bool)| {
        loses_nothing(
            Stack::with("[projector]\nlease = '4s'").await,
            async |stack, _| {
                set_frozen(stack, true);
                tokio::time::sleep(outage).await;
                set_frozen(stack, false);
            },
        )
        .await;
    };
    tokio::join!(
        during(|stack, frozen| stack.postgres.server.set_frozen(frozen)),
        during(|stack, frozen| stack.nats.server.set_frozen(frozen)),
        during(|stack, frozen| stack.projectors[0].signal(if frozen {
            Signal::STOP
        } else {
            Signal::CONT
        })),
    );
}

#[tokio::test]
async fn services_start_in_any_order_and_readiness_tells_the_truth() {
    let mut stack = Stack::servers("").await;
    stack.nats.server.kill();
    stack.postgres.server.kill();
    stack.add_runner();
    stack.add_projector();
    stack.postgres.restart().await;
    stack.nats.server.restart();
    stack.api = stack.add_gateway().await;
    assert_eq!(stack.session().await.run("say up").await["text"], "up");

    stack.nats.server.kill();
    until("unreadiness", async || {
        stack.api.get("/readyz").await.body == "NATS is unreachable"
    })
    .await;
    stack.postgres.server.kill();

    assert_eq!(stack.api.get("/readyz").await.status, 503);
    assert_eq!(stack.api.get("/healthz").await.status, 200);
    assert_eq!(
        stack
            .api
            .call("sessions:list", json!({}))
            .await
            .refused(50301),
        "a dependency is unavailable; retry"
    );
}

#[tokio::test]
async fn a_work_queue_that_has_wedged_is_replaced() {
    let mut stack = Stack::servers("").await;
    let bus = stack.nats.connect().await;
    bus.ensure_work_queue(&"default".parse().unwrap(), &"quiet".parse().unwrap(), 1)
        .await
        .unwrap();
    let deaf = async_nats::jetstream::consumer::pull::Config {
        durable_name: Some(daybook_bus::subject::work_queue(
            &"scripted".parse().unwrap(),
        )),
        filter_subject: "daybook.v1.work.default.nothing".into(),
        ..Default::default()
    };
    bus.jetstream()
        .create_consumer_on_stream(deaf, "DAYBOOK_WORK_default")
        .await
        .unwrap();
    stack.start_services().await;
    let start = std::time::Instant::now();

    assert_eq!(
        stack.session().await.run("say through").await["text"],
        "through"
    );

    assert!(start.elapsed().as_secs() >= 15);
    assert_mentions!(stack.projectors[0].log(), "its stream is replaced");
}

#[tokio::test]
async fn a_service_that_loses_postgres_while_it_checks_the_migrations_tries_again() {
    const WAITING: &str = "pg_stat_activity where wait_event_type = 'Lock'";
    let mut stack = Stack::start().await;

    for service in ["projector", "gateway"] {
        let holder = stack.postgres.connect().await;
        let lock = "begin; lock table refinery_schema_history";
        holder.batch_execute(lock).await.unwrap();
        match service {
            "projector" => stack.projectors[0].restart(),
            _ => stack.gateways[0].restart(),
        }
        until("it to read the migrations", async || {
            stack.postgres.count(WAITING).await == 1
        })
        .await;

        let end_connection = format!("select pg_terminate_backend(pid, 10000) from {WAITING}");
        stack.postgres.execute(&end_connection).await;
        holder.batch_execute("commit").await.unwrap();

        Stack::until_ready(&stack.api).await;
        assert_has!(stack.session().await.run("hello").await, {"outcome": "done"});
    }
}
