//! Roles and tasks, and what a runner answers to each delivery of work.

use async_nats::jetstream::consumer::Info;
use daybook_tests::prelude::*;

const QUEUE: &str = "DAYBOOK_WORK_default";

async fn with_role(config: &str, mut role: Value) -> Stack {
    let stack = Stack::with(config).await;
    role["name"] = json!("fixer");
    stack.api.ok("roles:put", role).await;
    stack
}

async fn submit(stack: &Stack, id: &str, text: &str) -> Value {
    stack
        .api
        .ok(
            "tasks:submit",
            json!({"id": id, "role": "fixer", "text": text}),
        )
        .await
}

async fn ended(stack: &Stack, id: &str) -> Value {
    let wait = async || {
        stack
            .api
            .call("tasks:wait", json!({"id": id, "waitMs": 5_000}))
            .await
            .body["data"]
            .take()
    };
    let has_ended = |task: &Value| {
        ["done", "failed", "cancelled"]
            .iter()
            .any(|state| task["state"] == *state)
    };
    eventually("the task to end", async || {
        Some(wait().await).filter(has_ended)
    })
    .await
}

fn session_of(stack: &Stack, task: &Value) -> Session {
    let attempt = task["attempts"].as_array().unwrap().last().unwrap();
    stack.api.session(attempt["sessionId"].as_str().unwrap())
}

fn consumer() -> String {
    daybook_bus::subject::work_queue(&"scripted".parse().unwrap())
}

async fn deliver(stack: &Stack, session: &str, payload: Value) {
    let subject = format!("daybook.v1.work.default.{}.default.{session}", consumer());
    let jetstream = stack.nats.connect().await.jetstream();
    let acknowledged = jetstream.publish(subject, payload.to_string().into()).await;
    acknowledged.unwrap().await.unwrap();
}

async fn queue(stack: &Stack) -> Info {
    let jetstream = stack.nats.connect().await.jetstream();
    let stream = jetstream.get_stream(QUEUE).await.unwrap();
    stream.consumer_info(consumer()).await.unwrap()
}

async fn until_all_are_answered(stack: &Stack) {
    until("an empty queue", async || {
        let queue = queue(stack).await;
        queue.num_pending == 0 && queue.num_ack_pending == 0
    })
    .await;
}

#[tokio::test]
async fn a_refused_permission_and_a_refusal_leave_a_failed_task_with_two_faults() {
    let stack = with_role(
        "",
        json!({"adapter": "quiet", "instructions": "Be careful."}),
    )
    .await;
    let text = "ask execute\nsay \"permission denied\\n\"\nstop refusal";

    submit(&stack, "t", text).await;

    let task = ended(&stack, "t").await;
    assert_has!(task, {
        "state": "failed",
        "head": "permission denied",
        "attempts": [{"outcome": "failed"}],
        "faults": [
            {"kind": "permission"},
            {"kind": "acp", "reason": "agent stopped the turn: refusal"},
        ],
    });
    assert_mentions!(task["faults"][0]["reason"], "\"1 permission ask(s) refused");
    let session = session_of(&stack, &task);
    let events = session.until("run.ended").await;
    assert!(
        events
            .kinds()
            .windows(2)
            .any(|pair| pair == ["run.ready", "turn.started"])
    );
    assert_has!(events.of("interaction.resolved"), [{"optionId": "reject-once"}]);
    assert_has!(session.just("session:read").await, {
        "status": "idle",
        "attached": false,
        "taskId": "t",
    });
    until("the end of input", async || {
        stack
            .agents
            .methods()
            .ends_with(&["session/close".into(), "EOF".into()])
    })
    .await;
    assert_eq!(
        stack.agents.params("session/close")[0]["sessionId"],
        stack.agents.params("session/prompt")[0]["sessionId"]
    );
    assert!(
        stack.agents.prompts()[0].starts_with(text)
            && stack.agents.prompts()[0].contains("Be careful.")
    );
    let bus = stack.nats.connect().await;
    let published = async || {
        Some(Events::on_jetstream(&bus, "daybook.tasks.default.t.>").await)
            .filter(|events| events.head() == 5)
    };
    let kinds = [
        "task.queued",
        "task.started",
        "fault.recorded",
        "fault.recorded",
        "task.ended",
    ];
    assert_eq!(eventually("its events", published).await.kinds(), kinds);
    assert_eq!(
        bus.jetstream()
            .get_stream(QUEUE)
            .await
            .unwrap()
            .cached_info()
            .state
            .messages,
        0
    );
}

#[tokio::test]
async fn a_role_runs_no_more_than_its_limit_across_runners_and_leaders_and_the_rest_in_order() {
    let mut stack = with_role("", json!({"maxSessions": 2})).await;
    stack.add_runner();
    for id in ["a", "b", "c", "d", "e"] {
        submit(&stack, id, &format!("wait {id}")).await;
    }
    stack.agents.await_prompts(2).await;
    stack.projectors[0].restart();
    assert_eq!(
        stack.api.ok("tasks:cancel", json!("c")).await["state"],
        "cancelled"
    );

    stack.open_gate("a");

    assert_eq!(stack.agents.await_prompts(3).await[2..], ["wait d"]);
    assert_has!(json!(stack.api.items("tasks:list", json!({"state": "queued"})).await), [
        {"id": "e"},
    ]);
    stack
        .api
        .ok("roles:put", json!({"name": "fixer", "maxSessions": 3}))
        .await;
    assert_eq!(stack.agents.await_prompts(4).await[3], "wait e");
    assert_has!(stack.api.ok("tasks:cancel", json!("b")).await, {
        "state": "cancelled",
        "attempts": [{"outcome": "cancelled"}],
    });
}

#[tokio::test]
async fn a_failed_task_runs_again_in_a_new_session_and_a_done_one_does_not() {
    let stack = with_role("", json!({})).await;
    submit(&stack, "t", "fail").await;
    ended(&stack, "t").await;

    stack.api.ok("tasks:retry", json!("t")).await;
    assert_eq!(ended(&stack, "t").await["state"], "failed");
    submit(&stack, "t", "say fixed").await;

    let mut done = ended(&stack, "t").await;
    assert_has!(done, {"state": "done", "head": "fixed", "faults": []});
    done["isRepeat"] = true.into();
    assert_eq!(submit(&stack, "t", "say again").await, done);
    stack
        .api
        .call("tasks:retry", json!("t"))
        .await
        .refused(40916);
    assert_eq!(stack.agents.prompts(), ["fail", "fail", "say fixed"]);
    assert_eq!(stack.agents.params("session/new").len(), 3);
    stack
        .api
        .call("tasks:submit", json!({"role": "nobody", "text": "x"}))
        .await
        .refused(40410);
}

#[tokio::test]
async fn a_lost_run_starts_another_attempt() {
    let mut stack = with_role("[projector]\nlease = '4s'", json!({"maxAttempts": 2})).await;
    submit(&stack, "t", "wait go\nsay done").await;
    stack.agents.await_prompts(1).await;

    stack.runners[0].restart();
    stack.agents.await_prompts(2).await;
    stack.open_gate("go");

    assert_has!(ended(&stack, "t").await, {
        "state": "done",
        "attempts": [{"outcome": "interrupted"}, {"outcome": "done"}],
    });
}

#[tokio::test]
async fn a_verdict_reached_while_nats_and_the_projector_are_down_arrives_when_they_return() {
    let mut stack = Stack::start().await;
    let folder = stack.folder("app", &[]);
    let workspace = stack
        .api
        .ok("workspaces:createOrTouch", json!(folder))
        .await;
    stack
        .api
        .ok(
            "roles:put",
            json!({"name": "fixer", "workspaceId": workspace["id"]}),
        )
        .await;
    submit(&stack, "t", "wait go\nsay late\nreply\nsh touch replied").await;
    stack.agents.await_prompts(1).await;
    stack.nats.server.kill();
    stack.projectors[0].kill();

    stack.open_gate("go");
    until("the reply", async || {
        std::fs::exists(format!("{folder}/replied")).unwrap()
    })
    .await;
    stack.nats.server.restart();
    stack.projectors[0].restart();

    assert_has!(ended(&stack, "t").await, {"state": "done", "head": "late"});
}

#[tokio::test]
async fn a_delivery_for_a_done_task_is_acknowledged_even_by_a_full_runner() {
    let stack = with_role("[runner]\nmax_runs = 1", json!({})).await;
    submit(&stack, "t", "say once").await;
    let session = session_of(&stack, &ended(&stack, "t").await);
    stack.session().await.submit("hang").await;
    stack.agents.await_prompts(2).await;

    deliver(
        &stack,
        &session.id,
        json!({"session": {"tenant": "default", "id": session.id}}),
    )
    .await;

    until_all_are_answered(&stack).await;
    assert_eq!(session.events().await.count("run.claimed"), 1);
    assert_eq!(stack.agents.prompts().len(), 2);
    assert_has!(json!(stack.api.items("runners:list", json!({})).await), [{"faults": []}]);
}

#[tokio::test]
async fn a_delivery_that_cannot_run_yet_is_left_unanswered_and_runs_later() {
    let mut stack = with_role("[runner]\nmax_runs = 1", json!({})).await;
    stack.session().await.submit("wait go").await;
    stack.agents.await_prompts(1).await;
    submit(&stack, "t", "say at last").await;

    until("redeliveries to the full runner", async || {
        queue(&stack).await.delivered.consumer_sequence >= 4
    })
    .await;
    stack.runners[0].signal(Signal::TERM);
    stack.open_gate("go");
    stack.runners[0].exit().await;
    assert_eq!(stack.agents.prompts().len(), 1);
    stack.add_runner();

    assert_has!(ended(&stack, "t").await, {
        "state": "done",
        "faults": [],
        "attempts": [{"outcome": "done"}],
    });
}

#[tokio::test]
async fn a_delivery_that_is_withheld_is_offered_again() {
    let mut stack = with_role("", json!({})).await;
    stack.runners[0].signal(Signal::TERM);
    stack.runners[0].exit().await;
    submit(&stack, "t", "say found").await;
    let bus = stack.nats.connect().await;
    let pool = "default".parse().unwrap();
    let adapter = "scripted".parse().unwrap();
    let taken = eventually("the delivery", async || {
        bus.pull_work(&pool, &adapter, TIMEOUT / 60).await.ok()?
    })
    .await;

    bus.reply(&taken, "+ACK".into()).await;
    stack.add_runner();

    assert_eq!(ended(&stack, "t").await["head"], "found");
}

#[tokio::test]
async fn a_delivery_that_can_never_be_served_is_refused_with_a_fault() {
    let stack = with_role("", json!({})).await;
    stack.session().await.run("hello").await;

    deliver(&stack, "a", json!({"task": null})).await;
    deliver(
        &stack,
        "b",
        json!({"session": {"tenant": "default", "id": "nobody"}}),
    )
    .await;

    until_all_are_answered(&stack).await;
    let faults = json!({"items": [{"faults": [{"kind": "delivery"}, {"kind": "delivery"}]}]});
    until("the faults", async || {
        includes(&stack.api.ok("runners:list", json!({})).await, &faults)
    })
    .await;
    assert_mentions!(stack.cli(&["doctor"]).await.stdout, "names no task");
}

#[tokio::test]
async fn a_purge_of_a_task_or_of_its_session_takes_both() {
    let stack = with_role("", json!({})).await;
    submit(&stack, "a", "say private words").await;
    let done = session_of(&stack, &ended(&stack, "a").await);
    submit(&stack, "b", "say private words\nhang").await;
    stack.agents.await_prompts(2).await;
    let bus = stack.nats.connect().await;
    let is_published = async |subjects| {
        let events = Events::on_jetstream(&bus, subjects).await;
        events.mention("private words")
    };
    let feeds = ["daybook.events.default.>", "daybook.tasks.default.>"];
    for subjects in feeds {
        until(subjects, async || is_published(subjects).await).await;
    }
    assert_ne!(
        stack.postgres.tables_holding("private words").await,
        [""; 0]
    );

    done.just("session:purge").await;
    stack.api.ok("tasks:purge", json!("b")).await;

    assert_eq!(
        stack.postgres.tables_holding("private words").await,
        [""; 0]
    );
    for subjects in feeds {
        assert!(!is_published(subjects).await, "{subjects}");
    }
    // No crash can come between a task's purge and its attempt's: each pair has one transaction.
    let transactions = "(select distinct xmin::text from logs) commits";
    assert_eq!(stack.postgres.count("logs").await, 4);
    assert_eq!(stack.postgres.count(transactions).await, 2);
    stack.api.call("tasks:get", json!("a")).await.refused(40411);
    stack
        .api
        .call(
            "tasks:submit",
            json!({"id": "b", "role": "fixer", "text": "x"}),
        )
        .await
        .refused(40932);
    submit(&stack, "c", "say the slot is free").await;
    assert_eq!(ended(&stack, "c").await["state"], "done");
}

#[tokio::test]
async fn the_command_line_submits_and_waits() {
    let stack = Stack::start().await;
    stack
        .cli(&["roles", "put", "fixer", "--max-sessions", "2"])
        .await
        .ok();

    assert_eq!(
        stack
            .cli(&["task", "submit", "--wait", "-r", "fixer", "say fixed"])
            .await
            .ok(),
        "fixed\n"
    );

    assert_mentions!(
        stack
            .cli(&["task", "submit", "--wait", "-r", "fixer", "fail"])
            .await
            .failed(),
        "the model is down"
    );
    assert_mentions!(
        stack.cli(&["task", "list"]).await.ok(),
        "failed",
        "say fixed"
    );
    assert_mentions!(stack.cli(&["roles", "list"]).await.ok(), "fixer", "reject");
}
