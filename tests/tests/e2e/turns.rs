//! Prompts, from acceptance to their one ending.

use daybook_tests::prelude::*;

#[tokio::test]
async fn a_turn_streams_and_can_be_read_back_in_every_form() {
    let stack = Stack::start().await;
    let session = stack.session().await;

    let turn = session
        .run("think hm\nsay Looking.\ntool grep\nsay Found it.\ntokens 7 3")
        .await;

    assert_has!(turn, {
        "turn_id": 0,
        "outcome": "done",
        "stopReason": "end_turn",
        "text": "Looking.Found it.",
    });
    assert_has!(turn["usage"], {
        "inputTokens": 7,
        "outputTokens": 3,
        "cachedTokens": null,
        "costUsd": null,
    });
    let events = session.until("turn.ended").await;
    assert_has!(events.last(), {"finalText": "Found it."});
    assert_has!(events.of("turn.queued"), [{"origin": "prompt", "actor": {"token": "rpc"}}]);
    assert_has!(events.of("reasoning.delta"), [{"turn_id": 0, "text": "hm"}]);
    assert_has!(session.just("messages:list").await["items"], [
        {"role": "user", "turn_id": 0},
        {"role": "assistant", "text": "Looking.Found it.", "toolCalls": [{"toolCallId": "grep"}]},
    ]);
    assert_eq!(session.just("turns:list").await["items"], json!([turn]));
    assert_has!(session.just("session:read").await, {
        "title": "think hm",
        "status": "idle",
        "attached": true,
    });
}

#[tokio::test]
async fn prompts_queue_up_to_sixty_four_and_run_in_order() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("wait go").await;
    session.until("turn.started").await;

    let scripts: Vec<_> = (1..=64).map(|n| format!("say {n}")).collect();
    for script in &scripts {
        session.submit(script).await;
    }
    session
        .call("prompts:submit", Session::input("one too many"))
        .await
        .refused(42901);
    let impatient = json!({"input": [{"type": "text", "text": "x"}], "ifBusy": "reject"});
    session.ok("prompts:cancel", json!({"turn_id": 64})).await;
    session
        .call("prompts:submit", impatient)
        .await
        .refused(40901);
    stack.open_gate("go");

    assert_has!(session.ended(63).await, {"outcome": "done", "text": "63"});
    assert_has!(session.ended(64).await, {"outcome": "cancelled", "text": ""});
    assert_eq!(stack.agents.await_prompts(64).await[1..], scripts[..63]);
}

#[tokio::test]
async fn a_cancel_ends_the_turn_and_keeps_the_agent() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("remember kept\nsay begun\nhang").await;
    session.until("text.delta").await;

    session.just("prompts:cancel").await;

    assert_has!(session.ended(0).await, {"outcome": "cancelled", "text": "begun"});
    assert_eq!(session.run("recall").await["text"], "kept");
    assert_eq!(session.events().await.count("run.claimed"), 1);
}

#[tokio::test]
async fn an_interrupting_prompt_goes_next() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("hang").await;
    session.submit("say later").await;
    stack.agents.await_prompts(1).await;

    let urgent = json!({
        "input": [{"type": "text", "text": "say now"}],
        "ifBusy": "interrupt",
        "waitMs": 60_000,
    });

    assert_has!(session.ok("prompts:submit", urgent).await, {"state": "ended", "text": "now"});
    assert_eq!(
        stack.agents.await_prompts(3).await,
        ["hang", "say now", "say later"]
    );
}

#[tokio::test]
async fn a_repeated_request_has_one_effect_even_across_leaders_and_a_rebuild() {
    let mut stack = Stack::start().await;
    let keyed = |key| stack.api.with_header("idempotency-key", key);
    let first = keyed("a").create(json!({})).await;
    let again = keyed("a").create(json!({})).await;
    assert_eq!(first.id, again.id);
    let session = keyed("b").session(&first.id);

    assert_eq!(
        futures::future::join_all((0..8).map(|_| session.submit("say once"))).await,
        [0; 8]
    );
    session.ended(0).await;
    stack.projectors[0].restart();
    stack.cli(&["admin", "rebuild"]).await.ok();

    assert_eq!(session.submit("say once").await, 0);
    session
        .call("prompts:submit", Session::input("say another"))
        .await
        .refused(40931);
    assert_eq!(stack.agents.prompts(), ["say once"]);
}

#[tokio::test]
async fn a_prompt_near_the_body_limit_reaches_the_agent_whole() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let script = format!("say ok\n{}", "x".repeat(1_000_000));

    assert_has!(session.run(&script).await, {"outcome": "done", "text": "ok"});

    assert!(stack.agents.await_prompts(1).await == [script.clone()]);
    let blob = session.events().await.of("turn.queued")[0]["blob"].clone();
    assert!(session.ok("blobs:get", blob).await["input"][0]["text"] == script);
}

#[tokio::test]
async fn settings_reach_the_agent_and_again_after_a_resume() {
    let mut stack = Stack::start().await;
    let server = json!({"name": "docs", "url": "http://127.0.0.1:1/mcp"});
    let settings = json!({
        "model": "large",
        "mode": "plan",
        "instructions": "Be brief.",
        "mcpServers": [server],
    });
    let session = stack.api.create(settings).await;

    session.run("remember a").await;
    stack.replace_runner().await;
    session.run("recall").await;

    assert_has!(json!(stack.agents.params("session/set_config_option")), [
        {"value": "large"},
        {"value": "large"},
    ]);
    assert_has!(json!(stack.agents.params("session/set_mode")), [
        {"modeId": "plan"},
        {"modeId": "plan"},
    ]);
    for opening in ["session/new", "session/resume"] {
        assert_has!(stack.agents.params(opening)[0]["mcpServers"], [server, {"name": "daybook"}]);
    }
    for prompt in stack.agents.await_prompts(2).await {
        assert_mentions!(prompt, "Be brief.");
    }
}

#[tokio::test]
async fn the_answer_to_a_prompt_that_waits_is_the_turn_as_it_is_stored() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    for script in [
        "hello",
        "say one\ntool t\nsay two\ntokens 3 4",
        "say a\nfail",
        "count 3000",
    ] {
        let mut prompt = Session::input(script);
        prompt["waitMs"] = 60_000.into();

        let answer = session.ok("prompts:submit", prompt).await;

        assert_eq!(
            answer,
            session.ended(answer["turn_id"].as_u64().unwrap()).await
        );
    }
}
