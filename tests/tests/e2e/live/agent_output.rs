//! Messages, subagents, a failing model and background jobs are shown as what they are.

use daybook_domain::limit;
use daybook_tests::prelude::*;

fn update(update: &Value) -> String {
    format!("update {update}\n")
}

fn chunk(text: &str) -> Value {
    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})
}

/// A step that writes this line.
fn raw(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    format!("raw {}\n", json!(format!("{message}\n")))
}

fn of_child(update: &Value) -> String {
    raw(json!({"method": "session/update", "params": {"sessionId": "child", "update": update}}))
}

#[tokio::test]
async fn two_messages_are_parted_and_the_last_is_the_final_text() {
    let stack = Stack::start().await;
    let mut script = String::new();
    for (id, text) in [
        ("a", "I will "),
        ("a", "look at it."),
        ("b", "All "),
        ("b", "done."),
    ] {
        let mut chunk = chunk(text);
        chunk["messageId"] = id.into();
        script += &update(&chunk);
    }
    let session = stack.session().await;

    for _ in 0..2 {
        assert_has!(session.run(&script).await, {
            "text": "I will look at it.\n\nAll done.",
            "finalText": "All done.",
        });
    }
}

#[tokio::test]
async fn a_subagent_is_a_call_of_its_parents_with_its_own_calls_and_approvals() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let state = |state: &str| {
        update(&json!({
            "sessionUpdate": "subagent_update",
            "sessionId": "child",
            "title": "Explore",
            "state": {"state": state},
        }))
    };
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "ls"});
    let options = json!([{"optionId": "yes", "kind": "allow_once"}]);
    let ask = json!({"sessionId": "child", "toolCall": {"toolCallId": "t"}, "options": options});
    let script = [
        "tool t\n".into(),
        state("running"),
        of_child(&call),
        raw(json!({"id": 7, "method": "session/request_permission", "params": ask})),
        "steered\n".into(),
        of_child(&chunk("Found it.")),
        state("idle"),
        "say Done.".into(),
    ];
    session.submit(&script.concat()).await;

    let asked = session.asked().await;
    assert_has!(asked, {"title": "ls", "toolCall": {"subagent": "child", "toolCallId": "child/t"}});
    let answer = json!({"id": asked["id"], "decision": "approved"});
    session.ok("interactions:respond", answer).await;

    assert_has!(session.ended(0).await, {"text": "Done."});
    assert_has!(session.just("messages:list").await["items"][1]["toolCalls"], [
        {"toolCallId": "t", "title": "t"},
        {
            "toolCallId": "child",
            "title": "Explore",
            "status": "completed",
            "content": [{"content": {"text": "Found it."}}],
        },
        {"subagent": "child", "title": "ls"},
    ]);
}

#[tokio::test]
async fn a_turn_that_codex_ends_with_a_system_error_has_failed() {
    let stack = Stack::start().await;
    let status = |kind: &str| {
        let meta = json!({"codex": {"threadStatus": {"type": kind}}});
        update(&json!({"sessionUpdate": "session_info_update", "_meta": meta}))
    };
    let script = status("active") + &status("systemError") + "say 429 Too Many Requests";

    let failed = stack
        .cli(&["run", "--id", "s", "--no-workspace", &script])
        .await;

    assert_mentions!(failed.failed(), "model failed: 429 Too Many Requests");
    assert_eq!(
        stack.api.session("s").run("say fine").await["outcome"],
        "done"
    );
}

#[tokio::test]
async fn a_retry_shows_with_its_cause_until_the_model_answers_and_a_refused_key_fails() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let retry = |status: u64| {
        let message = json!({"type": "system", "subtype": "api_retry", "error_status": status});
        raw(json!({"method": "_claude/sdkMessage", "params": {"message": message}}))
    };
    session
        .submit(&(retry(529) + "wait a\nsay back\nwait b"))
        .await;

    let waiting = json!({"reason": "model_retry", "detail": "the model's API answered 529"});
    session.until_reads(json!({"waiting": waiting})).await;
    stack.open_gate("a");
    session.until("model.recovered").await;
    assert_eq!(session.just("session:read").await["waiting"], Value::Null);
    stack.open_gate("b");

    let refused = session.run(&(retry(401).repeat(3) + "hang")).await;
    assert_eq!(refused["outcome"], "failed");
    assert_mentions!(refused["error"], "key is refused", "401");
}

#[tokio::test]
async fn a_refused_key_at_the_first_prompt_after_a_stop_costs_no_memory() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run("remember this").await;
    session.just("session:stop").await;

    assert_mentions!(
        session.run("fail-401").await["error"],
        "401",
        "give it a key"
    );

    session.just("session:stop").await;
    assert_eq!(session.run("recall").await["text"], "this");
}

#[tokio::test]
async fn a_background_job_puts_off_the_idle_stop_and_is_named_if_it_is_ended() {
    let stack = Stack::with("runner.idle_timeout = '1s'").await;
    for sandbox in ["bubblewrap", "landlock"] {
        let new = json!({"sandbox": sandbox});
        let (plain, serving) = (
            stack.api.create(new.clone()).await,
            stack.api.create(new).await,
        );
        plain.run("hello").await;
        let jobs = "sh (sleep 2.5; echo built > out; exec sleep 4242) > /dev/null 2>&1 &";
        serving.run(jobs).await;

        assert_eq!(
            plain.until("run.ended").await.of("run.ended")[0]["error"],
            Value::Null
        );
        let ended = serving.until("run.ended").await.of("run.ended");
        assert_has!(ended, [{"reason": "idle"}]);
        assert_mentions!(ended[0]["error"], "left running: sleep 4242");
        assert_eq!(serving.shell("cat out").await, "built\n");
    }
}

#[tokio::test]
async fn a_secret_that_a_subagent_streams_in_pieces_is_masked() {
    let stack = Stack::start().await;
    let secret = json!({"name": "KEY", "value": "sesame-opens-it"});
    stack.api.ok("secrets:put", secret).await;
    let env = json!([{"name": "KEY", "value": "{secret:KEY}"}]);
    let servers = json!([{"name": "s", "command": "true", "args": [], "env": env}]);
    let session = stack.api.create(json!({"mcpServers": servers})).await;
    let script = [
        update(&json!({"sessionUpdate": "subagent_update", "sessionId": "child"})),
        of_child(&chunk("It is sesame-")),
        of_child(&chunk("opens-it, not sesa")),
    ];

    session.run(&script.concat()).await;

    let events = session.events().await;
    let updates = events.of("agent.update");
    let pieces = updates
        .as_array()
        .unwrap()
        .iter()
        .map(|update| &update["content"]["text"]);
    let text: String = pieces.filter_map(Value::as_str).collect();
    assert!(!text.contains("sesame"), "{text}");
    assert_mentions!(text, "It is ", ", not sesa");
}

#[tokio::test]
async fn no_cut_leaves_a_part_of_a_secret_in_a_subagents_title_or_result() {
    let stack = Stack::start().await;
    let secret = json!({"name": "KEY", "value": "sesame-opens-it-wide"});
    stack.api.ok("secrets:put", secret).await;
    let env = json!([{"name": "KEY", "value": "{secret:KEY}"}]);
    let servers = json!([{"name": "s", "command": "true", "args": [], "env": env}]);
    let session = stack.api.create(json!({"mcpServers": servers})).await;
    let child = |mut fields: Value| {
        fields["sessionUpdate"] = "subagent_update".into();
        fields["sessionId"] = "child".into();
        update(&fields)
    };
    let title = " ".repeat(limit::TITLE_CHARS - 10) + "sesame-opens-it-wide";
    let text = "sesame-opens-it-wide".to_owned() + &" ".repeat(limit::FINAL_TEXT_CHARS - 10);
    let script = [
        child(json!({"title": title})),
        of_child(&chunk(&text.repeat(2))),
        child(json!({"state": {"state": "idle"}})),
    ];

    session.run(&script.concat()).await;

    let events = session.events().await;
    let calls = json!([events.of("tool.called"), events.of("tool.updated")]).to_string();
    assert_mentions!(calls, "completed", "content");
    assert!(
        !calls.contains("sesame") && !calls.contains("it-wide"),
        "{calls}"
    );
}
