//! A runner dies, freezes or drains, and its sessions go on elsewhere.

use daybook_tests::prelude::*;

const SHORT_LEASE: &str = "[projector]\nlease = '4s'";

/// The sessions that exist so far stay on the first runner.
async fn add_second_runner(stack: &mut Stack) {
    stack.add_runner();
    stack.api.until_runners(2).await;
}

#[tokio::test]
async fn a_killed_runner_interrupts_its_turn_and_the_queue_goes_on_elsewhere() {
    let mut stack = Stack::start().await;
    let session = stack.session().await;
    session.run("remember blue\nsh echo one > one.txt").await;
    session.until("checkpoint.saved").await;
    let doomed = "say so far\ntool build\nask execute";
    session.submit(doomed).await;
    session.submit("recall\nsh cat one.txt").await;
    session.asked().await;
    add_second_runner(&mut stack).await;

    stack.runners[0].kill();

    assert_has!(session.ended(1).await, {"outcome": "interrupted", "text": "so far"});
    assert_has!(session.ended(2).await, {"outcome": "done", "text": "blueone\n"});
    let events = session.events().await;
    assert_has!(events.of("tool.updated"), [{"toolCallId": "build", "status": "failed"}]);
    assert_has!(events.of("interaction.resolved"), [{"decision": "cancelled"}]);
    assert_has!(events.of("run.ended"), [{"reason": "lost"}]);
    assert_has!(events.of("run.ready")[1], {"restored": "native", "lostTurns": [1]});
    let prompts = stack.agents.await_prompts(3).await;
    assert_eq!(prompts.len(), 3);
    assert_eq!(prompts[1], doomed);
    assert_mentions!(prompts[2], "lacks the turns below", "so far");
}

#[tokio::test]
async fn a_prompt_to_an_idle_session_whose_runner_just_died_runs_on_another() {
    let mut stack = Stack::with(SHORT_LEASE).await;
    let session = stack.session().await;
    session.run("hello").await;
    add_second_runner(&mut stack).await;

    stack.runners[0].kill();

    assert_has!(session.run("say moved").await, {"outcome": "done", "text": "moved"});
}

#[tokio::test]
async fn on_interrupt_continue_queues_a_new_turn() {
    let mut stack = Stack::with(SHORT_LEASE).await;
    let session = stack
        .api
        .create(json!({"onInterrupt": "continue", "prompt": "say begun\nhang"}))
        .await;
    session.until("text.delta").await;

    stack.runners[0].restart();

    assert_eq!(session.ended(0).await["outcome"], "interrupted");
    assert_eq!(session.ended(1).await["outcome"], "done");
    assert_mentions!(stack.agents.await_prompts(2).await[1], "was interrupted");
}

#[tokio::test]
async fn a_frozen_runner_loses_its_agents_and_writes_nothing_when_it_thaws() {
    let mut stack = Stack::with(SHORT_LEASE).await;
    let folder = stack.folder("shared", &[]);
    let session = stack.api.create(json!({"metadata": {"cwd": folder}})).await;
    let marker = format!("ticking-{}", session.id);
    session
        .submit(&format!(
            "say old\nsh while :; do echo {marker} >> ticks; sleep 0.05; done"
        ))
        .await;
    until("the tool to run", async || {
        std::fs::exists(format!("{folder}/ticks")).unwrap()
    })
    .await;
    assert_ne!(processes_mentioning(&marker), [""; 0]);
    add_second_runner(&mut stack).await;

    stack.runners[0].signal(Signal::STOP);
    assert_eq!(session.ended(0).await["outcome"], "interrupted");
    let ticks = stack.sh(&folder, "wc -l ticks");
    session.run("count 5 10").await;
    stack.runners[0].signal(Signal::CONT);

    until("the old agent to be killed", async || {
        processes_mentioning(&marker).is_empty()
    })
    .await;
    assert_eq!(stack.sh(&folder, "wc -l ticks"), ticks);
    let events = session.events().await;
    assert_eq!(events.text(), format!("old{}", counted(5)));
    assert_eq!(events.count("run.ended"), 1);
}

#[tokio::test]
async fn a_draining_runner_hands_off_idle_sessions_and_finishes_turns() {
    let mut stack = Stack::start().await;
    let idle = stack.session().await;
    let busy = stack.session().await;
    idle.run("remember blue").await;
    busy.submit("say a\nwait go\nsay b").await;
    busy.submit("say queued").await;
    busy.until("text.delta").await;
    add_second_runner(&mut stack).await;

    stack.runners[0].signal(Signal::TERM);

    assert_eq!(idle.until("run.ended").await.last()["reason"], "drained");
    assert_eq!(idle.run("recall").await["text"], "blue");
    assert!(!stack.runners[0].has_exited());
    stack.open_gate("go");
    assert_has!(busy.ended(0).await, {"outcome": "done", "text": "ab"});
    assert!(stack.runners[0].exit().await.success());
    assert_eq!(busy.ended(1).await["text"], "queued");
    assert_has!(busy.events().await.of("run.ready"), [{}, {"lostTurns": []}]);
}

#[tokio::test]
async fn at_the_drain_deadline_a_turn_is_checkpointed_and_interrupted() {
    let mut stack = Stack::with("[runner]\ndrain_timeout = '500ms'").await;
    let session = stack.session().await;
    session
        .submit("sh echo half > work.txt\nsay working\nhang")
        .await;
    session.until("text.delta").await;

    stack.replace_runner().await;

    assert_eq!(session.ended(0).await["outcome"], "interrupted");
    assert_eq!(session.run("sh cat work.txt").await["text"], "half\n");
}

#[tokio::test]
async fn a_long_turn_is_checkpointed_as_it_goes() {
    let mut stack = Stack::with(&format!(
        "{SHORT_LEASE}\n[runner]\ncheckpoint_interval = '300ms'"
    ))
    .await;
    let session = stack.session().await;
    session.submit("sh echo half > work.txt\nhang").await;
    until("a checkpoint of the file", async || {
        let checkpoints = session.events().await.of("checkpoint.saved");
        let has_file = |saved: &Value| saved["bytes"].as_u64() >= Some(5);
        checkpoints.as_array().unwrap().iter().any(has_file)
    })
    .await;
    add_second_runner(&mut stack).await;

    stack.runners[0].kill();

    assert_eq!(session.run("sh cat work.txt").await["text"], "half\n");
}

#[tokio::test]
async fn a_turn_that_is_overtaken_while_its_start_is_on_the_way_still_ends() {
    let mut stack = Stack::servers("").await;
    let link = Link::default();
    stack.add_projector();
    stack.api = stack.add_gateway().await;
    stack.env.push((
        "DAYBOOK_NATS_URL",
        stack
            .nats
            .url_through("pool-default", link.to(stack.nats.port).await),
    ));
    stack.add_runner();
    let session = stack.session().await;
    session.run("hello").await;

    // The pauses only make the race likely. The turn must end however it goes.
    let pause = async |trouble| {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        link.set(trouble);
    };
    link.set(Some(Trouble::Mute));
    let overtaken = session.submit("say slow").await;
    pause(Some(Trouble::Mute)).await;
    let urgent = json!({"input": [{"type": "text", "text": "say urgent"}], "ifBusy": "interrupt"});
    let urgent = session.ok("prompts:submit", urgent).await["turn_id"].take();
    pause(Some(Trouble::Stall)).await;
    session
        .ok("prompts:cancel", json!({"turn_id": urgent}))
        .await;
    for trouble in [Some(Trouble::Deaf), Some(Trouble::Cut), None] {
        pause(trouble).await;
    }

    assert_ne!(session.ended(overtaken).await["outcome"], "failed");
    assert_eq!(session.run("say next").await["text"], "next");
}
