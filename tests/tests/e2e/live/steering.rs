//! Words for a running turn reach the agent once, and a queued prompt can be changed.

use daybook_tests::prelude::*;

use super::{capable, conversation};

async fn steer(session: &Session, script: &str) -> Value {
    let mut prompt = Session::input(script);
    prompt["ifBusy"] = "steer".into();
    session.ok("prompts:submit", prompt).await
}

#[tokio::test]
async fn a_steer_joins_the_running_turn_once_and_a_fork_inherits_it() {
    let stack = Stack::start().await;
    let session = capable(&stack).await;
    session.submit("say one\nsteered\nsay three").await;
    session.until("text.delta").await;
    let repeating = stack
        .api
        .with_header("idempotency-key", "k")
        .session(&session.id);

    for _ in 0..2 {
        assert_has!(steer(&repeating, "say two").await, {"turn_id": 0});
    }

    assert_has!(session.ended(0).await, {"outcome": "done", "text": "onetwothree"});
    let sent = stack.agents.params("_session/steering");
    assert_has!(json!(sent), [{"_meta": {"steering": {"idleBehavior": "promptRequired"}}}]);
    let expected = json!([
        ["user", "say one\nsteered\nsay three"],
        ["assistant", "one"],
        ["user", "say two"],
        ["assistant", "twothree"],
    ]);
    assert_eq!(conversation(&session).await, expected);
    let fork = session.just("session:fork").await;
    let fork = stack.api.session(fork["id"].as_str().unwrap());
    assert_eq!(conversation(&fork).await, expected);
}

#[tokio::test]
async fn an_agent_can_ask_for_its_steers_or_take_them_as_a_second_prompt() {
    let config = "[adapters.asking]\ncommand = ['$AGENT']\nsteering = 'drain'\n\
                  env.GATES = '$DIR/gates'\nread = ['$DIR/gates']\n\
                  [adapters.joining]\ncommand = ['$AGENT']\nsteering = 'prompt'";
    let stack = Stack::with(config).await;
    let asking = stack.api.create(json!({"adapter": "asking"})).await;
    let joining = stack.api.create(json!({"adapter": "joining"})).await;
    asking.submit("drain\nwait go\ndrain\ndrain").await;
    joining.submit("say one\nsteered").await;
    for session in [&asking, &joining] {
        session.until("text.delta").await;
        steer(session, "say two").await;
    }
    // The run has then had the directive with the steer.
    asking.shell("true").await;
    stack.open_gate("go");

    assert_eq!(asking.ended(0).await["text"], r#"[]["say two"][]"#);
    assert_has!(joining.ended(0).await, {"outcome": "done", "text": "onetwo"});
    for session in [asking, joining] {
        assert_eq!(session.events().await.count("turn.queued"), 1);
    }
}

#[tokio::test]
async fn words_that_the_agent_cannot_take_or_takes_too_late_are_its_next_turn() {
    let stack = Stack::start().await;
    for (adapter, answered_turn) in [("scripted", 2), ("capable", 0)] {
        let session = stack.api.create(json!({"adapter": adapter})).await;
        session.submit(&format!("say first\nwait {adapter}")).await;
        session.until("text.delta").await;
        session.submit("say last").await;

        assert_eq!(steer(&session, "say next").await["turn_id"], answered_turn);
        stack.open_gate(adapter);

        session.ended(1).await;
        assert_eq!(session.events().await.text(), "firstnextlast");
    }
}

#[tokio::test]
async fn a_steer_is_not_given_again_when_its_runner_dies() {
    let mut stack = Stack::start().await;
    let session = capable(&stack).await;
    session.submit("say one\nsteered\nhang").await;
    session.until("text.delta").await;
    steer(&session, "say two").await;
    until("its answer", async || {
        session.events().await.text() == "onetwo"
    })
    .await;

    stack.runners[0].kill();
    stack.add_runner();

    assert_eq!(session.ended(0).await["outcome"], "interrupted");
    assert_eq!(session.run("say three").await["turn_id"], 1);
    assert_eq!(stack.agents.params("_session/steering").len(), 1);
}

#[tokio::test]
async fn a_queued_turn_runs_and_reads_as_it_was_edited() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("wait go").await;
    session.submit("say wrong").await;
    session.until("turn.started").await;

    stack
        .cli(&["edit", &session.id, "1", "say right"])
        .await
        .ok();
    let too_late = stack.cli(&["edit", &session.id, "0", "say no"]).await;
    stack.open_gate("go");

    assert_mentions!(too_late.failed(), "no longer waits");
    assert_eq!(session.ended(1).await["text"], "right");
    let expected = json!([
        ["user", "wait go"],
        ["user", "say right"],
        ["assistant", "right"]
    ]);
    assert_eq!(conversation(&session).await, expected);
    stack.cli(&["admin", "rebuild"]).await.ok();
    assert_eq!(conversation(&session).await, expected);
    let fork = session.just("session:fork").await;
    let fork = stack.api.session(fork["id"].as_str().unwrap());
    assert_eq!(conversation(&fork).await, expected);
}

#[tokio::test]
async fn whoever_waits_for_a_late_steer_gets_the_turn_that_it_became() {
    let stack = Stack::start().await;
    let session = capable(&stack).await;
    session.submit("say first\nwait go").await;
    session.until("text.delta").await;
    let mut late = Session::input("say second");
    late["ifBusy"] = "steer".into();
    late["waitMs"] = 60_000.into();
    let steered = async |count| {
        let is_steered = async || session.events().await.count("turn.steered") == count;
        until("the steer", is_steered).await;
    };

    let (answer, sent, ()) = tokio::join!(
        session.ok("prompts:submit", late),
        async {
            steered(1).await;
            stack.cli(&["send", &session.id, "--steer", "fail"]).await
        },
        async {
            steered(2).await;
            stack.open_gate("go");
        },
    );

    assert_has!(answer, {"turn_id": 1, "text": "second"});
    assert_mentions!(sent.failed(), "too late, so they are turn 2");
}

#[tokio::test]
async fn a_steer_that_still_waits_when_its_runner_drains_is_the_next_turn() {
    let config = "[runner]\ndrain_timeout = '1ms'\n\
                  [adapters.asking]\ncommand = ['$AGENT']\nsteering = 'drain'";
    let mut stack = Stack::with(config).await;
    let session = stack.api.create(json!({"adapter": "asking"})).await;
    session.submit("say one\nhang").await;
    session.until("text.delta").await;
    assert_eq!(steer(&session, "say two").await["turn_id"], 0);

    stack.runners[0].signal(Signal::TERM);
    stack.add_runner();

    assert_eq!(session.ended(0).await["outcome"], "interrupted");
    assert_eq!(session.ended(1).await["text"], "two");
}
