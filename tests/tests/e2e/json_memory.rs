//! JSON of many small values takes a gateway about five times its size, and no more.

use daybook_tests::prelude::*;
use reqwest::Method;

use crate::plugins::archive;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
/// For code that is paged in, and for buffers.
const SLACK_MEGABYTES: u64 = 8;

/// An object of about this size.
type Shape = fn(usize) -> String;

fn small_arrays(bytes: usize) -> String {
    format!(r#"{{"a":[{}[]]}}"#, "[0],".repeat(bytes / 4))
}

fn small_keys(bytes: usize) -> String {
    let members: Vec<_> = (0..bytes / 10).map(|n| format!(r#""{n:x}":0"#)).collect();
    format!("{{{}}}", members.join(","))
}

fn small_objects(bytes: usize) -> String {
    format!(r#"{{"a":[{}0]}}"#, r#"{"b":0},"#.repeat(bytes / 8))
}

const SHAPES: [Shape; 3] = [small_arrays, small_keys, small_objects];

/// Makes a request of a gateway that has yet to serve a large one, and returns the status.
async fn within_bound(stack: &mut Stack, method: Method, path: &str, body: String) -> u16 {
    stack.gateways[0].restart();
    Stack::until_ready(&stack.api).await;
    let api = &stack.api;
    api.create(json!({})).await.run("say warm").await;
    api.tool("list", json!({"limit": 1})).await;
    let before = stack.gateways[0].peak_megabytes();

    let sent = body.len();
    let request = api
        .request(method, path)
        .header("accept", "application/json, text/event-stream")
        .header("content-type", "application/json")
        .header("idempotency-key", rand::random::<u64>());
    let response = request.body(body).send().await.unwrap();
    let status = response.status().as_u16();
    let bytes = sent.max(response.bytes().await.unwrap().len()) as u64;

    let growth = stack.gateways[0].peak_megabytes().saturating_sub(before);
    println!("{path}: {growth} MB for {bytes} bytes");
    assert!(growth <= 5 * bytes / 1_000_000 + SLACK_MEGABYTES);
    status
}

async fn post(stack: &mut Stack, path: &str, body: String) -> u16 {
    within_bound(stack, Method::POST, path, body).await
}

#[tokio::test]
async fn in_a_hook() {
    let mut stack = Stack::start().await;
    let in_field = |json| format!(r#"{{"session_id":"s","tool_response":{json}}}"#);
    // Each is small enough not to be cut.
    let fields: Vec<_> = (0..64)
        .map(|n| format!(r#""{n}":{}"#, small_arrays(96 * KIB)))
        .collect();
    for data in [
        in_field(small_arrays(6 * MIB)),
        format!(r#"{{"session_id":"s",{}}}"#, fields.join(",")),
        small_keys(6 * MIB).replacen('{', r#"{"session_id":"s","#, 1),
    ] {
        let hook = format!(r#"{{"hook_type":"PostToolUse","data":{data}}}"#);
        assert_eq!(post(&mut stack, "/api/hooks/event", hook).await, 200);
    }
}

#[tokio::test]
async fn in_an_argument() {
    let mut stack = Stack::start().await;
    let submit = stack.session().await.path("prompts:submit");
    for shape in SHAPES {
        let block = shape(1_000 * KIB).replacen('{', r#"{"type":"x","#, 1);
        let prompt = format!(r#"{{"input":[{block}]}}"#);
        assert_eq!(post(&mut stack, &submit, prompt).await, 200);
    }
    let blocks = r#"{"type":"x"},"#.repeat(75_000);
    let prompt = format!(r#"{{"input":[{blocks}{{"type":"x"}}]}}"#);
    assert_eq!(post(&mut stack, &submit, prompt).await, 200);
}

#[tokio::test]
async fn in_an_mcp_call_or_a_plugin() {
    let mut stack = Stack::start().await;
    let json = small_arrays(1_000 * KIB);
    let params = format!(r#"{{"name":"remote_session_answer","arguments":{{"answer":{json}}}}}"#);
    let call = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    assert_eq!(post(&mut stack, "/mcp", call).await, 400);

    let manifest = format!(
        r#"{{"name":"kit","mcpServers":{}}}"#,
        small_arrays(500 * KIB)
    );
    let plugin = archive(&[("kimi.plugin.json", manifest.as_bytes())]).to_string();
    // The bound is on its size when unpacked.
    let plugin = plugin + &" ".repeat(manifest.len());
    assert_eq!(
        post(&mut stack, "/api/v2/plugins:install", plugin).await,
        400
    );
}

#[tokio::test]
async fn in_a_page_of_sessions() {
    let mut stack = Stack::start().await;
    for shape in SHAPES {
        let create = format!(r#"{{"metadata":{}}}"#, shape(120 * KIB));
        for _ in 0..20 {
            let created = stack.api.post("/api/v2/sessions:create", &create).await;
            assert_eq!(created.status, 200);
        }
    }
    for path in ["/api/v2/sessions:list", "/api/sessions"] {
        let status = within_bound(&mut stack, Method::GET, path, String::new());
        assert_eq!(status.await, 200);
    }
}

#[tokio::test]
async fn in_what_an_agent_wrote() {
    let mut stack = Stack::start().await;
    let session = stack.session().await;
    for shape in SHAPES {
        let updates: String = (0..4)
            .map(|id| {
                let start = format!(r#"{{"sessionUpdate":"tool_call","toolCallId":"{id}","#);
                format!("update {}\n", shape(180 * KIB).replacen('{', &start, 1))
            })
            .collect();
        session.run(&updates).await;
    }
    let messages = session.path("messages:list");
    assert_eq!(post(&mut stack, &messages, String::new()).await, 200);

    let call = small_arrays(240 * KIB);
    let params = format!(r#"{{"toolCall":{call},"options":[]}}"#);
    let ask = format!(r#"{{"id":7,"method":"session/request_permission","params":{params}}}"#);
    let asking = stack.session().await;
    asking
        .submit(&format!("raw {}\nhang", json!(ask + "\n")))
        .await;
    asking.asked().await;
    let params = json!({"name": "remote_session_read", "arguments": {"sessionId": asking.id}});
    let read = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    assert_eq!(post(&mut stack, "/mcp", read.to_string()).await, 200);
}
