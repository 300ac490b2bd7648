//! The MCP tools. tests/python tries the protocol itself, with the official client.

use daybook_tests::*;

fn request(api: &Api, tool: &str, arguments: Value) -> reqwest::RequestBuilder {
    let params = json!({"name": format!("remote_session_{tool}"), "arguments": arguments});
    let request = api.request(reqwest::Method::POST, "/mcp").header("accept", "application/json, text/event-stream");
    request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
}

pub async fn tool(api: &Api, tool: &str, arguments: Value) -> Value {
    let result = Answer::to(request(api, tool, arguments)).await.unwrap().body["result"].take();
    let data: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(result["isError"] == true, data["error"].is_string(), "{result}");
    data
}

#[tokio::test]
async fn an_agent_hands_work_to_an_ordinary_session() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let workspace = api.ok("workspaces:createOrTouch", json!(stack.folder("app", &[]))).await;
    let created = tool(api, "create", json!({"title": "Delegated", "prompt": "say first"})).await;
    let id = &created["sessionId"];
    assert_eq!(created["workspaceId"], workspace["id"]);
    assert_has!(json!(api.items("sessions:list", json!({})).await), [{"id": id, "title": "Delegated"}]);
    let read = async || tool(api, "read", json!({"sessionId": id, "waitMs": 60_000})).await;
    assert_eq!(read().await["finalAssistantText"], "first");

    let prompt = json!({"sessionId": id, "prompt": "ask edit\nbig-text 50000", "messageId": "m"});
    for _ in 0..2 {
        assert_eq!(tool(api, "send", prompt.clone()).await, json!({"state": "accepted", "turn_id": 1}));
    }

    let asking = read().await;
    assert_has!(asking, {"status": "awaiting_approval", "finalAssistantText": null});
    assert_has!(asking["messages"], [{"role": "user"}, {"role": "assistant", "text": "first"}, {"role": "user"}]);
    tool(api, "answer", json!({"sessionId": id, "id": asking["pending"][0]["id"], "decision": "approved"})).await;
    let answered = read().await;
    assert_has!(answered, {"status": "idle", "finalAssistantTextTruncated": true, "pending": []});
    assert_eq!(answered["messages"][3]["truncated"], true);
    tool(api, "send", json!({"sessionId": id, "prompt": "hang"})).await;
    assert_eq!(tool(api, "cancel", json!({"sessionId": id})).await["turn_id"], 2);
    assert_has!(read().await, {"finalAssistantText": null, "outcome": "cancelled"});
    assert_has!(tool(api, "list", json!({})).await["sessions"], [{"sessionId": id}]);
}

#[tokio::test]
async fn each_failure_has_its_name() {
    let mut stack = Stack::start().await;
    let send = json!({"sessionId": stack.session().await.id, "prompt": "x"});
    let reader = stack.api.as_member("default", &["read"]).await;

    assert_has!(tool(&reader, "send", send.clone()).await, {"error": "insufficient_mcp_scope", "retryable": false});
    assert_eq!(tool(&reader, "read", json!({"sessionId": "no such"})).await["error"], "unknown_session");
    assert_eq!(tool(&reader, "read", json!({})).await["error"], "invalid_capability_arguments");
    let from =
        async |origin| Answer::to(request(&reader, "list", json!({})).header("origin", origin)).await.unwrap().status;
    assert_eq!((from("http://elsewhere.example").await, from(&reader.url).await), (403, 200));
    stack.projectors[0].signal(Signal::TERM);
    stack.projectors[0].exit().await;
    assert_has!(tool(&stack.api, "send", send).await, {"error": "cloud_runtime_waking", "retryable": true});
}
