//! The demo agent, as an ACP client sees it.

use daybook_tests::prelude::*;

#[tokio::test]
async fn it_answers_every_request_that_comes_in_the_middle_of_a_turn() {
    let prompt = |id| json!({"id": id, "method": "session/prompt", "params": {"prompt": []}});
    let cancel = json!({"method": "session/cancel"});
    let messages = [
        prompt(1),
        json!({"id": 2, "method": "session/set_mode"}),
        prompt(3),
        cancel.clone(),
        json!({"id": 4, "method": "session/new"}),
        cancel,
    ];
    let mut demo = tokio::process::Command::new(binary("daybook"));
    demo.args(["internal", "demo"]).kill_on_drop(true);
    let input = messages.map(|message| format!("{message}\n")).concat();

    let output = Ran::of(demo, &input).await.ok();

    let replies: Value = output
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|message| message["method"].is_null())
        .collect();
    assert_has!(replies, [
        {"id": 2, "error": {"code": -32601}},
        {"id": 1, "result": {"stopReason": "cancelled"}},
        {"id": 4, "result": {"sessionId": "demo"}},
        {"id": 3, "result": {"stopReason": "cancelled"}},
    ]);
}
