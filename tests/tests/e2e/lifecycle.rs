//! Stopping, resuming, idling and destroying.

use daybook_tests::prelude::*;

#[tokio::test]
async fn adapters_claim_only_what_is_true() {
    let stack = Stack::start().await;
    let offer = async |name: &str| {
        let all = stack.api.ok("adapters:list", json!({})).await;
        all.as_array()
            .unwrap()
            .iter()
            .find(|info| info["adapter"] == name)
            .unwrap()
            .clone()
    };
    let scripted = offer("scripted").await;
    assert_has!(scripted, {
        "structuredOutput": false,
        "sessionResume": "persistent",
        "turnContinuation": false,
    });
    assert_eq!(scripted.as_object().unwrap().len(), 5);
    assert_eq!(offer("demo").await["sessionResume"], "live-process");

    stack
        .api
        .create(json!({"adapter": "forgetful"}))
        .await
        .run("hello")
        .await;

    until("the claim to be withdrawn", async || {
        offer("forgetful").await["sessionResume"] == "live-process"
    })
    .await;
}

#[tokio::test]
async fn a_missing_agent_names_its_package() {
    let stack = Stack::with("[adapters.gemini]\ncommand = ['no-such-gemini']").await;
    let refusal = stack
        .api
        .call("sessions:create", json!({"adapter": "gemini"}))
        .await
        .refused(40403);
    assert_mentions!(refusal, "npm install -g @google/gemini-cli");
}

#[tokio::test]
async fn a_stopped_session_is_resumed_by_its_id_with_its_own_adapter_only() {
    let stack = Stack::start().await;
    let create = async |adapter| {
        stack
            .api
            .call("sessions:create", json!({"id": "mine", "adapter": adapter}))
            .await
    };
    let session = stack.api.session("mine");
    assert_eq!(create("scripted").await.data()["isResume"], false);
    session.just("session:stop").await;
    assert_eq!(create("scripted").await.data()["isResume"], true);
    let stricter = stack
        .api
        .call(
            "sessions:create",
            json!({"id": "mine", "permissions": "reject"}),
        )
        .await;
    assert_mentions!(stricter.refused(40001), "permissions", "keeps ask");
    session.run("remember blue").await;

    assert_eq!(session.just("session:stop").await["attached"], false);

    until("the end of input", async || {
        stack
            .agents
            .methods()
            .ends_with(&["session/close".into(), "EOF".into()])
    })
    .await;
    let own_id = &stack.agents.params("session/close")[0]["sessionId"];
    assert_has!(session.just("checkpoint:get").await, {
        "type": "resume-session", "harnessId": "scripted", "specificationVersion": "harness-v1",
        "data": {"sessionId": own_id},
    });
    let before = session.events().await;
    assert_mentions!(create("demo").await.refused(40930), "belongs to scripted");
    assert_eq!(session.events().await, before);
    assert_eq!(session.run("recall").await["text"], "blue");
}

#[tokio::test]
async fn an_agent_that_outstays_the_end_of_its_input_is_signalled() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"adapter": "stubborn"})).await;
    session.run("hello").await;
    let folder = stack.path("");
    let arguments = format!("--stubborn {}", folder.components().as_path().display());
    assert_ne!(processes_mentioning(&arguments), [""; 0]);

    session.just("session:stop").await;

    assert_eq!(processes_mentioning(&arguments), [""; 0]);
}

#[tokio::test]
async fn destroying_removes_the_checkpoint_and_the_files() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"id": "mine"})).await;
    session.run("remember blue\nsh echo x > left.txt").await;
    session.until("checkpoint.saved").await;
    assert!(stack.postgres.count("chunks").await > 0);
    assert_ne!(stack.sh(stack.runner_dir(0), "ls sessions"), "");

    session.just("session:destroy").await;

    assert_eq!(session.just("checkpoint:get").await, Value::Null);
    assert_eq!(stack.postgres.count("chunks").await, 0);
    assert_eq!(stack.sh(stack.runner_dir(0), "ls sessions"), "");
    assert_eq!(
        stack.api.ok("sessions:create", json!({"id": "mine"})).await["isResume"],
        false
    );
    assert_has!(session.run("recall\nsh ls").await, {"outcome": "done", "text": ""});
}

#[tokio::test]
async fn an_idle_run_ends_and_the_next_prompt_wakes_the_session() {
    let stack = Stack::with("[runner]\nidle_timeout = '300ms'").await;
    let session = stack.session().await;
    session.run("remember blue").await;

    assert_eq!(session.until("run.ended").await.last()["reason"], "idle");

    assert_eq!(session.run("recall").await["text"], "blue");
}

#[tokio::test]
async fn a_full_runner_makes_room_only_once_a_run_is_idle() {
    let stack = Stack::with("[runner]\nmax_runs = 1").await;
    let first = stack.session().await;
    let second = stack.session().await;
    first.submit("wait go").await;
    first.until("turn.started").await;

    second.submit("say my turn").await;
    second
        .until_reads(json!({"waiting": {"reason": "pool_full"}}))
        .await;
    stack.open_gate("go");

    assert_eq!(second.ended(0).await["text"], "my turn");
    assert_has!(first.events().await.of("run.ended"), [{"reason": "idle"}]);
}

#[tokio::test]
async fn a_session_says_that_it_has_no_runner_and_waits_for_one() {
    let mut stack = Stack::servers("").await;
    stack.api = stack.add_gateway().await;
    stack.add_projector();
    let session = stack.api.create(json!({"prompt": "say here"})).await;
    assert_has!(session.just("session:read").await, {
        "status": "running",
        "waiting": {"reason": "no_runner"},
    });

    stack.add_runner();

    assert_eq!(session.ended(0).await["text"], "here");
}

#[tokio::test]
async fn an_agent_that_cannot_load_gets_a_transcript() {
    let mut stack = Stack::start().await;
    let session = stack.api.create(json!({"adapter": "forgetful"})).await;
    session
        .run("say the sky is blue\nsh echo kept > note.txt")
        .await;

    stack.replace_runner().await;

    assert_eq!(session.run("sh cat note.txt").await["text"], "kept\n");
    assert_has!(session.events().await.of("run.ready"), [
        {"restored": "none"},
        {"restored": "transcript", "lostTurns": []},
    ]);
    assert_mentions!(
        stack.agents.await_prompts(2).await[1],
        "<daybook-history>",
        "the sky is blue"
    );
}
