//! Whatever shows a preview in place of a blob says so.

use daybook_tests::prelude::*;

#[tokio::test]
async fn a_long_prompt_is_marked_wherever_it_is_shown() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let prompt = "x".repeat(300_000);
    session.run(&prompt).await;

    let message = session.just("messages:list").await["items"][0].take();
    assert_has!(message, {"text": prompt[..1_000], "truncated": true});
    let whole = session.ok("blobs:get", message["blob"].clone()).await;
    assert_eq!(whole["input"][0]["text"], prompt);
    let read = stack.api.tool("read", json!({"sessionId": session.id}));
    assert_eq!(read.await["messages"][0]["truncated"], true);
    let blob = message["blob"].as_str().unwrap();
    let printed = stack.cli(&["sessions", "messages", &session.id]).await;
    assert_mentions!(printed.ok(), "too large", blob);
    let watch = Terminal::of(&stack, stack.command(&["watch", &session.id]));
    watch.shows(blob).await;
}

#[tokio::test]
async fn a_short_prompt_with_a_large_image_has_all_its_text() {
    let stack = Stack::start().await;
    let image = json!({"type": "image", "data": "A".repeat(300_000)});
    let input = json!([{"type": "text", "text": "Look"}, image]);
    let session = stack.api.create(json!({"prompt": input})).await;

    let message = session.just("messages:list").await["items"][0].take();

    assert_has!(message, {"text": "Look", "truncated": null});
    assert!(message["blob"].is_string());
}

#[tokio::test]
async fn a_large_tool_call_or_approval_is_marked() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run("tool small").await;
    session.run("big-update 300000").await;
    let params = json!({"toolCall": {"rawInput": "x".repeat(300_000)}, "options": []});
    let ask = json!({"id": 7, "method": "session/request_permission", "params": params});
    let script = format!("raw {}\nhang", json!(format!("{ask}\n")));
    session.submit(&script).await;

    assert_eq!(session.asked().await["truncated"], true);
    let messages = session.just("messages:list").await["items"].take();
    assert_eq!(messages[1]["truncated"], Value::Null);
    assert_eq!(messages[3]["truncated"], true);
    assert!(messages[3]["toolCalls"][0]["preview"].is_string());
    let read = stack.api.tool("read", json!({"sessionId": session.id}));
    assert_has!(read.await["pending"], [{"truncated": true}]);
}
