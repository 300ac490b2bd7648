//! What an agent offers, and changing a session's model, mode and permissions.

use daybook_tests::prelude::*;

use super::capable;

#[tokio::test]
async fn a_new_session_lists_its_options_and_a_stopped_one_remembers_them() {
    let stack = Stack::start().await;
    let session = capable(&stack).await;
    let reader = stack.api.as_member("default", &["read"]).await;
    let as_reader = reader.session(&session.id);
    assert_has!(as_reader.just("session:options").await, {"known": false, "models": []});

    assert_has!(session.just("session:options").await, {
        "known": true,
        "model": "small",
        "models": [{"id": "small"}, {"id": "large"}],
        "mode": "work",
        "modes": [{"id": "work"}, {"id": "plan"}],
    });

    let leaves = r#"update {"sessionUpdate":"current_mode_update","currentModeId":"plan"}"#;
    session.run(leaves).await;
    session.just("session:stop").await;
    let listed = stack.cli(&["options", &session.id]).await.ok();
    assert_mentions!(listed, "* small", "  large", "* plan", "/compact");
    assert_eq!(session.events().await.count("run.claimed"), 1);
}

#[tokio::test]
async fn the_first_listing_waits_for_commands_that_come_late() {
    let adapter = "adapters.late.command = ['$AGENT', '--capable', '--late-commands']";
    let stack = Stack::with(adapter).await;
    let session = stack.api.create(json!({"adapter": "late"})).await;

    assert_has!(session.just("session:options").await, {"commands": [{"name": "compact"}]});
}

#[tokio::test]
async fn a_choice_reaches_the_agent_before_its_next_turn_and_again_in_a_new_run() {
    let stack = Stack::start().await;
    let session = capable(&stack).await;
    let wrong = session
        .call("session:configure", json!({"model": "huge"}))
        .await;
    assert_mentions!(wrong.refused(40001), "huge", "small, large");
    let wrong = stack.cli(&["configure", &session.id, "--mode", "x"]).await;
    assert_mentions!(wrong.failed(), "work, plan");
    session.run("hello").await;

    let change = json!({"model": "large", "mode": "plan"});
    assert_has!(session.ok("session:configure", change).await, {"model": "large"});
    session.run("hello").await;
    session.run("hello").await;
    session.just("session:stop").await;
    session.run("hello").await;

    let mut methods = stack.agents.methods();
    methods.retain(|method| method.contains("set_") || method.contains("prompt"));
    let [model, mode, prompt] = [
        "session/set_config_option",
        "session/set_mode",
        "session/prompt",
    ];
    assert_eq!(
        methods,
        [prompt, model, mode, prompt, prompt, model, mode, prompt]
    );
    assert_has!(session.just("session:options").await, {"model": "large", "mode": "plan"});
}

#[tokio::test]
async fn a_wrong_model_at_creation_fails_the_first_turn_with_the_right_ones() {
    let stack = Stack::start().await;
    let new = json!({"adapter": "capable", "model": "unheard-of"});
    let session = stack.api.create(new).await;

    assert_mentions!(
        session.run("say hi").await["error"],
        "unheard-of",
        "small, large"
    );

    session
        .ok("session:configure", json!({"model": "large"}))
        .await;
    assert_eq!(session.run("say hi").await["text"], "hi");
    assert_eq!(session.events().await.count("run.claimed"), 1);
}

#[tokio::test]
async fn a_change_needs_the_scope_that_the_choice_needs_at_creation() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"maxUsd": 5})).await;
    let writer = stack.api.as_member("default", &["read", "write"]).await;
    let as_writer = writer.session(&session.id);
    for change in [
        json!({"permissions": "allow-all"}),
        json!({"mode": "plan"}),
        json!({"maxUsd": 6}),
        json!({"maxUsd": null}),
        json!({"network": {"mode": "open"}}),
    ] {
        as_writer
            .call("session:configure", change)
            .await
            .refused(40301);
    }
    let narrower = json!({"maxUsd": 4, "network": {"mode": "listed"}});
    assert_has!(as_writer.ok("session:configure", narrower).await, {"maxUsd": 4.0});
    assert_mentions!(
        session.shell("curl -s http://example.test/").await,
        "listed"
    );

    let turn = session.submit("ask execute").await;
    session.asked().await;
    session
        .ok("session:configure", json!({"permissions": "allow-all"}))
        .await;
    assert_eq!(session.ended(turn).await["text"], "[allow-once]");
}

#[tokio::test]
async fn a_slash_command_goes_alone_and_the_instructions_still_arrive() {
    let stack = Stack::start().await;
    let plain = stack.api.create(json!({"instructions": "Be brief."})).await;
    plain.run("/compact").await;
    plain.run("/etc/hosts is wrong").await;
    let new = json!({"adapter": "capable", "instructions": "Be brief."});
    stack.api.create(new).await.run("hello").await;

    let prompts = stack.agents.prompts();
    assert_eq!([&prompts[0], &prompts[2]], ["/compact", "hello"]);
    assert_mentions!(prompts[1], "Be brief.");
    let opened = stack.agents.params("session/new");
    assert_has!(opened[1], {"systemPrompt": {"mode": "append", "content": [{"text": "Be brief."}]}});
}

#[tokio::test]
async fn a_prompt_that_begins_with_a_word_that_the_agent_does_not_list_is_no_command() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"instructions": "Be brief."})).await;
    let commands = json!([{"name": "compact", "description": "Shorten"}]);
    let update =
        json!({"sessionUpdate": "available_commands_update", "availableCommands": commands});
    session.run(&format!("/compact\nupdate {update}")).await;

    session.run("/login returns 500").await;

    assert_mentions!(stack.agents.prompts()[1], "Be brief.", "/login returns 500");
}

#[tokio::test]
async fn a_session_can_go_back_to_its_first_model_though_that_is_not_listed() {
    let stack = Stack::start().await;
    let new = json!({"adapter": "capable", "model": "preview"});
    let session = stack.api.create(new).await;

    for model in ["large", "small", "preview"] {
        let change = json!({"model": model});
        assert_has!(session.ok("session:configure", change).await, {"model": model});
    }
}
