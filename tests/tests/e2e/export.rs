//! Exporting a session as Markdown and as JSON Lines.

use daybook_tests::prelude::*;

async fn records(stack: &Stack, id: &str) -> Vec<Value> {
    let args = ["sessions", "export", id, "--format", "jsonl"];
    let lines = stack.cli(&args).await.ok();
    Vec::from_iter(
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap()),
    )
}

#[tokio::test]
async fn an_export_has_the_whole_conversation_in_its_order() {
    let stack = Stack::start().await;
    let settings = json!({"id": "s", "title": "A *title*", "permissions": "allow-all"});
    let session = stack.api.create(settings).await;
    session.shell("echo before").await;
    let update = json!({"sessionUpdate": "tool_call_update", "toolCallId": "big",
        "title": "Big\n# one", "status": "completed"});
    let script = format!(
        "think so\nsay a\nsay b\nbig-update 300000\nwait go\nupdate {update}\n\
         say \"```\\n## Turn 9\\n\"\n{}",
        "long ".repeat(60_000)
    );
    session.submit(&script).await;
    session.until("tool.called").await;
    session.submit("never runs").await;
    session.ok("prompts:cancel", json!({"turn_id": 1})).await;
    stack.open_gate("go");
    session.ended(0).await;
    let output = "x".repeat(300_000);

    let expected = json!([
        {"type": "session", "session": {"id": "s"}},
        {"type": "event", "event": "shell.ran", "data": {"stdout": "before\n"}},
        {"type": "turn", "turn_id": 0},
        {"type": "message", "role": "user", "text": script},
        {"type": "reasoning", "text": "so"},
        {"type": "message", "role": "assistant", "text": "ab"},
        {"type": "tool_call", "turn_id": 0,
            "call": {"status": "completed", "rawOutput": output, "blob": null, "preview": null}},
        {"type": "message", "text": "```\n## Turn 9\n"},
        {"type": "turn_end", "turn_id": 0, "outcome": "done"},
        {"type": "turn", "turn_id": 1},
        {"type": "message", "text": "never runs"},
        {"type": "turn_end", "turn_id": 1, "outcome": "cancelled"},
    ]);
    assert_has!(json!(records(&stack, "s").await), expected);
    let markdown = stack.cli(&["sessions", "export", "s"]).await.ok();
    assert_mentions!(
        markdown,
        "# `A *title*`\n",
        "### Tool `Big # one`\n",
        "````markdown\n```\n## Turn 9\n````\n",
        &script,
        &output
    );

    let path = "/api/v2/session/s/export";
    assert_eq!(stack.api.get(path).await.body, markdown);
    stack
        .api
        .get(&format!("{path}?format=pdf"))
        .await
        .refused(40001);
    let stranger = stack.api.as_member("other", &["read"]).await;
    stranger.get(path).await.refused(40401);
    let writer = stack.api.as_member("default", &["write"]).await;
    writer.get(path).await.refused(40301);
}

#[tokio::test]
async fn inherited_and_rewound_turns_are_there_and_marked() {
    let stack = Stack::start().await;
    let parent = stack.session().await;
    parent.run("say zero\nbig-update 300000").await;
    parent.ok("session:fork", json!({"id": "fork"})).await;
    parent.just("session:purge").await;
    let fork = stack.api.session("fork");
    fork.run("say one").await;
    fork.run("say two").await;
    fork.ok("session:rewind", json!({"turn_id": 1})).await;

    let mut records = records(&stack, "fork").await;

    records.retain(|record| record["role"] != "user" && record["type"] != "turn_end");
    assert_has!(json!(records), [
        {"type": "session"},
        {"turn_id": 0, "inherited": true, "rewound": false},
        {"text": "zero"},
        {"call": {"rawOutput": "x".repeat(300_000)}},
        {"turn_id": 1, "inherited": false, "rewound": false},
        {"text": "one"},
        {"turn_id": 2, "inherited": false, "rewound": true},
        {"text": "two"},
        {"event": "session.rewound"},
    ]);
    let markdown = stack.cli(&["sessions", "export", "fork"]).await.ok();
    assert_mentions!(markdown, "## Turn 0 (inherited)\n", "## Turn 2 (rewound)\n");
}

#[tokio::test]
async fn a_turn_too_long_for_a_list_of_messages_is_whole_and_a_purge_cuts_its_export_off() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run(&"big-text 8500000\n".repeat(2)).await;

    let records = records(&stack, &session.id).await;

    let said = records
        .iter()
        .filter(|record| record["role"] == "assistant");
    let lengths = Vec::from_iter(said.map(|record| record["text"].as_str().unwrap().len()));
    assert_eq!(lengths.iter().sum::<usize>(), 17_000_000);
    assert!(lengths.len() > 1, "it was all held at once");

    let path = session.export_path();
    let request = stack.api.request(reqwest::Method::GET, &path);
    let begun = request.send().await.unwrap();
    session.just("session:purge").await;
    assert!(begun.bytes().await.is_err());
}
