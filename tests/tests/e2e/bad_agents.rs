//! What has broken other ACP hosts. None of it may hang a turn, lose the events around it or harm
//! another session.

use daybook_tests::prelude::*;

/// Runs `script` between two pieces of text, beside another session that is in mid-turn throughout.
async fn survives(script: &str) -> (Value, Events) {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let neighbour = stack.session().await;
    neighbour.submit("say a\nwait go\nsay b").await;

    let turn = session.run(&format!("say <\n{script}\nsay >")).await;

    stack.open_gate("go");
    assert_has!(neighbour.ended(0).await, {"outcome": "done", "text": "ab"});
    assert_has!(session.run("say next").await, {"outcome": "done", "text": "next"});
    (turn, session.events().await)
}

fn chunk(literal: &str) -> String {
    let content = format!(r#"{{"type":"text","text":"{literal}"}}"#);
    format!(r#"update {{"sessionUpdate":"agent_message_chunk","content":{content}}}"#)
}

#[tokio::test]
async fn noise_on_stdout_is_skipped_even_on_a_messages_own_line() {
    let noise = [
        r#"raw "Welcome {v2}!\n\n[1]\n""#,
        r#"raw "\u001b]0;title\u0007""#,
        "say a",
        "bytes [255,254]",
        "say b",
        "bytes [192,10]",
    ];
    assert_has!(survives(&noise.join("\n")).await.0, {"outcome": "done", "text": "<ab>"});
}

#[tokio::test]
async fn nul_and_a_character_cut_in_two_arrive_whole() {
    let script = [r"a\u0000\ud83d", r"\ude00", r"\udc00"]
        .map(chunk)
        .join("\n");
    let tool = r#"update {"sessionUpdate":"tool_call","toolCallId":"t\u0000","title":"\ud83d"}"#;
    let (turn, events) = survives(&format!("{script}\n{tool}")).await;
    assert_eq!(turn["text"], "<a\0😀\u{fffd}>");
    assert_has!(events.of("tool.called"), [{"toolCallId": "t\0", "title": "\u{fffd}"}]);
}

#[tokio::test]
async fn an_update_may_have_its_fields_directly_in_params() {
    let params = json!({
        "sessionUpdate": "agent_message_chunk",
        "content": {"type": "text", "text": "flat"},
    });
    let line = json!(format!(
        "{}\n",
        json!({"method": "session/update", "params": params})
    ));
    assert_eq!(survives(&format!("raw {line}")).await.0["text"], "<flat>");
}

#[tokio::test]
async fn updates_after_the_reply_belong_to_no_turn() {
    let stack = Stack::start().await;
    let session = stack.session().await;

    assert_eq!(session.run("say in\nreply\nsay late").await["text"], "in");

    let events = eventually("late text", async || {
        Some(session.events().await).filter(|e| e.text() == "inlate")
    })
    .await;
    assert_has!(events.of("text.delta"), [{"turn_id": 0}, {"turn_id": null}]);
}

#[tokio::test]
async fn a_line_of_megabytes_becomes_a_blob_that_is_stored_once() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let twin = stack.session().await;

    for each in [&session, &twin] {
        each.run("big-update 3000000").await;
    }

    let call = &session.events().await.of("tool.called")[0];
    assert_has!(call, {"toolCallId": "big", "turn_id": 0, "rawOutput": null});
    assert_mentions!(call["preview"], "xxxx");
    assert!(twin.ok("blobs:get", call["blob"].clone()).await["rawOutput"] == "x".repeat(3_000_000));
    assert_eq!(stack.postgres.count("blobs where part = 0").await, 1);
    stack
        .session()
        .await
        .call("blobs:get", call["blob"].clone())
        .await
        .refused(40406);
}

#[tokio::test]
async fn a_line_past_the_cap_is_a_fault_and_the_turn_goes_on() {
    let (turn, events) = survives("big-update 34000000").await;
    assert_has!(turn, {"outcome": "done", "text": "<>"});
    assert_mentions!(events.of("fault.recorded"), "was dropped");
}

#[tokio::test]
async fn a_line_that_never_ends_fails_the_turn() {
    let (turn, _) = survives("endless").await;
    assert_has!(turn, {"outcome": "failed", "text": "<"});
    assert_mentions!(turn["error"], "without ending the line");
}

#[tokio::test]
async fn a_flood_on_stderr_blocks_nothing() {
    assert_has!(survives("flood-stderr 20").await.0, {"outcome": "done", "text": "<>"});
}

#[tokio::test]
async fn unknown_updates_and_stop_reasons_are_kept_and_unknown_requests_refused() {
    let script = [
        r#"update {"sessionUpdate":"novel","n":1.10}"#,
        "update 7",
        "request fs/read_text_file",
        "stop bored",
    ];
    let (turn, events) = survives(&script.join("\n")).await;
    assert_has!(turn, {"outcome": "failed", "stopReason": "bored", "text": "<-32601>"});
    assert!(events.mention(r#""n":1.10,"sessionUpdate":"novel""#));
}

#[tokio::test]
async fn a_tool_call_with_no_final_status_is_closed_with_its_turn() {
    let (_, events) = survives("tool left-open").await;
    assert_has!(events.of("tool.updated"), [
        {"toolCallId": "left-open", "status": "failed", "turn_id": 0},
    ]);
}

#[tokio::test]
async fn an_exit_fails_the_turn_with_its_status_and_stderr() {
    let (turn, events) = survives("stderr out of memory\nexit 7").await;
    assert_has!(turn, {"outcome": "failed", "text": "<"});
    assert_mentions!(turn["error"], "status 7", "out of memory");
    assert_has!(events.of("run.ended"), [{"reason": "exited"}]);
}

#[tokio::test]
async fn an_error_reply_fails_the_turn_and_keeps_the_run() {
    let stack = Stack::start().await;
    let session = stack.session().await;

    assert_mentions!(session.run("fail").await["error"], "the model is down");

    assert_eq!(session.run("say back").await["text"], "back");
    assert_eq!(session.events().await.count("run.claimed"), 1);
}

#[tokio::test]
async fn three_failed_starts_fail_the_turn() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"adapter": "fails-to-start"})).await;

    assert_mentions!(
        session.run("say never").await["error"],
        "3 times",
        "status 3",
        "no licence found"
    );

    assert_eq!(session.events().await.count("run.ended"), 3);
    assert_mentions!(session.just("session:logs").await, "no licence found");
}

#[tokio::test]
async fn an_ignored_cancel_kills_the_run() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("say deaf\nignore-cancel").await;
    session.until("text.delta").await;

    session.just("prompts:cancel").await;

    assert_eq!(session.ended(0).await["outcome"], "cancelled");
    assert_mentions!(
        session.until("run.ended").await.last()["error"],
        "ignored the cancel for 10s"
    );
    assert_eq!(session.run("say again").await["text"], "again");
}

#[tokio::test]
async fn silence_shows_and_then_fails_the_turn_but_a_long_turn_does_not() {
    let stack = Stack::with("[runner]\nsilence_timeout = '4s'").await;
    let silent = stack.session().await;
    let busy = stack.session().await;
    let asking = stack.session().await;
    asking.submit("ask edit").await;
    let asked = asking.asked().await;
    busy.submit("count 60 10").await;
    silent.submit("hang").await;

    silent
        .until_reads(json!({"waiting": {"reason": "agent_silent"}}))
        .await;

    assert_mentions!(silent.ended(0).await["error"], "was silent");
    assert_has!(busy.ended(0).await, {"outcome": "done", "text": counted(60)});
    asking
        .ok(
            "interactions:respond",
            json!({"id": asked["id"], "decision": "approved"}),
        )
        .await;
    assert_eq!(asking.ended(0).await["outcome"], "done");
}

#[tokio::test]
async fn an_agent_that_demands_it_is_authenticated() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"adapter": "needs-auth"})).await;

    assert_eq!(session.run("say in").await["text"], "in");

    assert_eq!(
        stack.agents.params("authenticate"),
        [json!({"methodId": "key"})]
    );
}

#[tokio::test]
async fn history_that_a_load_replays_is_discarded() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"adapter": "load-only"})).await;
    session.run("remember blue").await;
    session.just("session:stop").await;

    session.run("recall").await;

    assert_eq!(session.events().await.text(), "blue");
}

#[tokio::test]
async fn a_state_that_the_agent_cannot_go_on_from_is_given_up() {
    let stack = Stack::start().await;
    for (adapter, error) in [
        ("spoiled-by-load", Some("the state is corrupt")),
        ("dies-once-loaded", Some("status 5")),
        ("dies-loading", None),
    ] {
        let session = stack.api.create(json!({"adapter": adapter})).await;
        session.run("remember blue\nsay noted").await;
        session.just("session:stop").await;

        if let Some(error) = error {
            assert_mentions!(session.run("say lost").await["error"], error);
        }
        assert_eq!(session.run("say well").await["text"], "well");

        let runs = session.events().await.of("run.ready");
        let last_run = runs.as_array().unwrap().last().unwrap();
        assert_eq!(last_run["restored"], "transcript");
    }
}

#[tokio::test]
async fn a_refused_first_prompt_does_not_cost_the_agent_its_briefing() {
    let stack = Stack::start().await;
    let session = stack
        .api
        .create(json!({"adapter": "forgetful", "instructions": "be brief"}))
        .await;
    session.run("say noted").await;
    session.just("session:stop").await;

    for script in ["fail", "say well", "say again"] {
        session.run(script).await;
    }

    let prompts = stack.agents.await_prompts(4).await;
    assert_mentions!(prompts[2], "noted", "be brief");
    assert_eq!(prompts[3], "say again");
}

#[tokio::test]
async fn a_line_of_a_log_is_not_taken_for_the_message_beside_it() {
    assert_eq!(
        survives("raw {\"method\":\"GET\"}\nsay a").await.0["text"],
        "<a>"
    );
}
