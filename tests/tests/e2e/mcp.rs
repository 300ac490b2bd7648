//! The MCP tools. tests/python tries the protocol itself, with the official client.

use daybook_tests::prelude::*;

#[tokio::test]
async fn an_agent_hands_work_to_an_ordinary_session() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let workspace = api
        .ok("workspaces:createOrTouch", json!(stack.folder("app", &[])))
        .await;
    let created = api
        .tool(
            "create",
            json!({"title": "Delegated", "prompt": "say first"}),
        )
        .await;
    let id = &created["sessionId"];
    assert_eq!(created["workspaceId"], workspace["id"]);
    assert_has!(json!(api.items("sessions:list", json!({})).await), [
        {"id": id, "title": "Delegated"},
    ]);
    let read = async || {
        api.tool("read", json!({"sessionId": id, "waitMs": 60_000}))
            .await
    };
    assert_eq!(read().await["finalAssistantText"], "first");

    let prompt = json!({"sessionId": id, "prompt": "ask edit\nbig-text 50000", "messageId": "m"});
    for _ in 0..2 {
        assert_eq!(
            api.tool("send", prompt.clone()).await,
            json!({"state": "accepted", "turn_id": 1})
        );
    }

    let asking = read().await;
    assert_has!(asking, {"status": "awaiting_approval", "finalAssistantText": null});
    assert_has!(asking["messages"], [
        {"role": "user"},
        {"role": "assistant", "text": "first"},
        {"role": "user"},
    ]);
    api.tool(
        "answer",
        json!({"sessionId": id, "id": asking["pending"][0]["id"], "decision": "approved"}),
    )
    .await;
    let answered = read().await;
    assert_has!(answered, {"status": "idle", "finalAssistantTextTruncated": true, "pending": []});
    assert_eq!(answered["messages"][3]["truncated"], true);
    api.tool("send", json!({"sessionId": id, "prompt": "hang"}))
        .await;
    assert_eq!(
        api.tool("cancel", json!({"sessionId": id})).await["turn_id"],
        2
    );
    assert_has!(read().await, {"finalAssistantText": null, "outcome": "cancelled"});
    assert_has!(api.tool("list", json!({})).await["sessions"], [{"sessionId": id}]);
}

#[tokio::test]
async fn each_failure_has_its_name() {
    let mut stack = Stack::start().await;
    let send = json!({"sessionId": stack.session().await.id, "prompt": "x"});
    let reader = stack.api.as_member("default", &["read"]).await;

    assert_has!(reader.tool("send", send.clone()).await, {
        "error": "insufficient_mcp_scope",
        "retryable": false,
    });
    assert_eq!(
        reader.tool("read", json!({"sessionId": "no such"})).await["error"],
        "unknown_session"
    );
    assert_eq!(
        reader.tool("read", json!({})).await["error"],
        "invalid_capability_arguments"
    );
    let from = async |origin| {
        Answer::to(
            reader
                .tool_request("list", json!({}))
                .header("origin", origin),
        )
        .await
        .unwrap()
        .status
    };
    assert_eq!(from("http://elsewhere.example").await, 403);
    assert_eq!(from(&reader.url).await, 200);
    stack.projectors[0].signal(Signal::TERM);
    stack.projectors[0].exit().await;
    assert_has!(stack.api.tool("send", send).await, {
        "error": "cloud_runtime_waking",
        "retryable": true,
    });
}

#[tokio::test]
async fn the_final_answer_is_that_of_the_turn_that_ran_last() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"prompt": "say busy\nhang"})).await;
    session.until("text.delta").await;
    session.submit("say ran last").await;
    session
        .ok(
            "prompts:submit",
            json!({"input": [{"type": "text", "text": "say ran first"}], "ifBusy": "interrupt"}),
        )
        .await;

    let read = stack
        .api
        .tool("read", json!({"sessionId": session.id, "waitMs": 60_000}))
        .await;

    assert_eq!(read["finalAssistantText"], "ran last");
}
