//! JSON that parsers stumble over. A caller's is refused with its place, an agent's or a hook's is
//! repaired, and neither breaks a read.

use async_nats::HeaderMap;
use daybook_tests::prelude::*;
use reqwest::Method;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::plugins::archive;

const RESERVED: &str = "$serde_json::private::RawValue";

struct Oddity {
    json: String,
    /// Part of the refusal.
    cause: &'static str,
    repaired: Value,
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

fn oddities() -> Vec<Oddity> {
    let odd = |json: &str, cause, repaired| Oddity {
        json: json.replace("RESERVED", RESERVED),
        cause,
        repaired,
    };
    let renamed = format!("_{RESERVED}");
    vec![
        odd(r#"{"RESERVED":"1"}"#, "a name", json!({&renamed: "1"})),
        odd(r#"{"a":1,"RESERVED":2}"#, "a name", json!({&renamed: 2})),
        odd(
            r#"{"\u0024serde_json::private::Number":"x"}"#,
            "a name",
            json!({"_$serde_json::private::Number": "x"}),
        ),
        odd(r#"{"a":"\ud83d"}"#, "not valid", json!({"a": "\u{fffd}"})),
        odd(r#"{"a":1e999}"#, "out of range", json!({"a": "1e999"})),
        odd(
            &format!(r#"{{"a":{},"b":1}}"#, nested(5_000)),
            "100 deep",
            json!({"b": 1}),
        ),
    ]
}

#[tokio::test]
async fn a_callers_is_refused_on_every_way_in() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let session = stack.session().await;
    let nats = stack.nats.connect().await.nats;
    for Oddity { json, cause, .. } in oddities() {
        let create = format!(r#"{{"metadata":{json}}}"#);
        let refusal = api.post("/api/v2/sessions:create", &create).await;
        assert_mentions!(refusal.refused(40001), "metadata", cause);

        let prompt = format!(r#"{{"input":[{{"type":"x","data":{json}}}]}}"#);
        let refusal = api.post(&session.path("prompts:submit"), prompt).await;
        assert_mentions!(refusal.refused(40001), "input[0].data", cause);

        let mut headers = HeaderMap::new();
        headers.insert("Authorization", format!("Bearer {}", api.token));
        let reply =
            nats.request_with_headers("daybook.rpc.sessions:create", headers, create.into());
        let reply: Value = serde_json::from_slice(&reply.await.unwrap().payload).unwrap();
        assert_mentions!(reply["msg"], "metadata", cause);

        let params =
            format!(r#"{{"name":"remote_session_answer","arguments":{{"answer":{json}}}}}"#);
        let call = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
        let refusal = Answer::to(api.request(Method::POST, "/mcp").body(call));
        let refusal = refusal.await.unwrap();
        assert_eq!(refusal.status, 400);
        assert_mentions!(refusal.body["error"]["message"], "arguments.answer", cause);

        let manifest = format!(r#"{{"name":"kit","mcpServers":{json}}}"#);
        let plugin = archive(&[("kimi.plugin.json", manifest.as_bytes())]);
        let refusal = api.call("plugins:install", plugin).await;
        assert_mentions!(refusal.refused(40001), "mcpServers", cause);
    }
    assert_eq!(api.items("sessions:list", json!({})).await.len(), 1);
}

#[tokio::test]
async fn the_deepest_metadata_and_the_longest_number_come_back_as_they_went_in() {
    let stack = Stack::start().await;
    let metadata = format!(r#"{{"a":{},"b":{}}}"#, nested(98), "9".repeat(40));
    let create = format!(r#"{{"metadata":{metadata}}}"#);
    let created = stack.api.post("/api/v2/sessions:create", create).await;

    let id = created.data()["id"].as_str().unwrap().to_owned();
    assert_mentions!(stack.cli(&["api", "sessions:list"]).await.ok(), &metadata);
    assert!(stack.api.session(&id).events().await.mention(&metadata));
}

#[tokio::test]
async fn a_hooks_is_repaired_whoever_posts_it() {
    let stack = Stack::start().await;
    for (number, oddity) in oddities().into_iter().enumerate() {
        let session = stack.api.session(&format!("s{number}"));
        let data = format!(
            r#"{{"hook_event_name":"PreToolUse","session_id":"{}","tool_input":{}}}"#,
            session.id, oddity.json
        );
        let hook = format!(r#"{{"hook_type":"PreToolUse","data":{data}}}"#);
        stack.api.post("/api/hooks/event", hook).await.data();
        Ran::of(stack.command(&["hook"]), &data).await.ok();

        let calls = eventually("both hooks", async || {
            let calls = session.events().await.of("tool.called");
            calls.get(1).is_some().then_some(calls)
        })
        .await;
        assert_has!(calls, [{"rawInput": oddity.repaired}, {"rawInput": oddity.repaired}]);
    }
}

#[tokio::test]
async fn an_agents_is_repaired_and_shown() {
    let stack = Stack::start().await;
    for Oddity { json, repaired, .. } in oddities() {
        let call = format!(r#"{{"toolCallId":"t","rawInput":{{"command":"rm it","x":{json}}}}}"#);
        let update = call.replacen('{', r#"{"sessionUpdate":"tool_call","#, 1);
        let params = format!(r#"{{"toolCall":{call},"options":[]}}"#);
        let ask = format!(r#"{{"id":7,"method":"session/request_permission","params":{params}}}"#);
        let script = format!("update {update}\nraw {}\nwait never", json!(ask + "\n"));
        let session = stack.api.create(json!({"prompt": script})).await;

        let expected = json!({"rawInput": {"x": repaired}});
        assert_has!(session.asked().await["toolCall"], expected);
        let messages = session.just("messages:list").await;
        assert_has!(messages["items"][1]["toolCalls"], [expected]);
        let read = stack.api.tool("read", json!({"sessionId": session.id}));
        assert_has!(read.await["pending"][0]["toolCall"], expected);
        let watch = Terminal::of(&stack, stack.command(&["watch", &session.id]));
        watch.shows("To answer").await;
    }
}

#[tokio::test]
async fn an_editors_is_repaired() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let mut command = stack.command(&["acp"]);
    let piped = std::process::Stdio::piped;
    let mut bridge = command.stdin(piped()).stdout(piped()).spawn().unwrap();
    let mut stdin = bridge.stdin.take().unwrap();
    let mut lines = BufReader::new(bridge.stdout.take().unwrap()).lines();
    let mut call = async |method: &str, more: &str| {
        let params = format!(r#"{{"sessionId":"{}"{more}}}"#, session.id);
        let request = format!("{{\"id\":1,\"method\":\"{method}\",\"params\":{params}}}\n");
        stdin.write_all(request.as_bytes()).await.unwrap();
        loop {
            let line = tokio::time::timeout(TIMEOUT, lines.next_line()).await;
            let message: Value = serde_json::from_str(&line.unwrap().unwrap().unwrap()).unwrap();
            if message["id"] == 1 {
                return message;
            }
        }
    };
    call("session/load", "").await;

    for (turn, oddity) in oddities().into_iter().enumerate() {
        let prompt = format!(r#","prompt":[{{"type":"x","_meta":{}}}]"#, oddity.json);
        assert_has!(call("session/prompt", &prompt).await, {"result": {"stopReason": "end_turn"}});
        let queued = session.events().await.of("turn.queued");
        assert_has!(queued[turn]["input"], [{"_meta": oddity.repaired}]);
    }
}

/// Gives a session the event and the snapshot that 0.1.0 wrote for this metadata.
async fn store_as_before(stack: &Stack, id: &str, metadata: &str) {
    let placeholder = json!({"placeholder": id});
    stack
        .api
        .create(json!({"id": id, "metadata": placeholder}))
        .await;
    let replaced = |text| format!("replace({text}, '{placeholder}', '{metadata}')");
    let state = replaced("state");
    let lines = replaced("convert_from(lines, 'UTF8')");
    for sql in [
        format!("update sessions set state = {state}"),
        format!("update events set lines = convert_to({lines}, 'UTF8')"),
    ] {
        stack.postgres.execute(&sql).await;
    }
}

#[tokio::test]
async fn sessions_that_the_first_release_stored_with_such_metadata_open() {
    let mut stack = Stack::start().await;
    store_as_before(&stack, "old", &format!(r#"{{"{RESERVED}":"1"}}"#)).await;
    stack.projectors[0].restart();
    let session = stack.api.session("old");
    let metadata = json!({format!("_{RESERVED}"): "1"});

    let listed = stack.api.items("sessions:list", json!({})).await;
    assert_eq!(listed[0]["metadata"], metadata);
    assert_has!(stack.api.get("/api/sessions").await.body["sessions"], [{"metadata": metadata}]);
    assert_eq!(session.run("say hello").await["text"], "hello");
    let streamed = session.until("turn.ended").await;
    assert_eq!(streamed.parsed[0]["data"]["settings"]["metadata"], metadata);
    assert_eq!(session.events().await.lines[0], streamed.lines[0]);

    store_as_before(&stack, "deep", &format!(r#"{{"a":{}}}"#, nested(125))).await;
    assert_mentions!(stack.cli(&["sessions", "list"]).await.ok(), "old", "deep");
    assert_mentions!(stack.cli(&["sessions", "show", "deep"]).await.ok(), "idle");
}
