//! Just under a limit it works. Past it the refusal is clear, and memory stays bounded.
//! `tests/limits.tsv` names the tests of each row of `docs/limits.md`.

mod agents;
mod map;
#[cfg(target_os = "linux")]
mod proxy;
mod requests;
mod runners;
mod slow_clients;
mod slow_gateway;
#[cfg(target_os = "linux")]
mod slow_proxy;
mod slow_runs;

use std::time::{Duration, Instant};

use daybook_tests::prelude::*;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
/// For a debug build, which takes about 50 before it does anything.
const MEGABYTES: u64 = 250;

/// Fails if `work` ends before this many seconds, or does not end. Its clock must start within it.
async fn not_before<T>(seconds: u64, work: impl Future<Output = T>) -> T {
    let limit = Duration::from_secs(seconds);
    let start = Instant::now();
    let ended = tokio::time::timeout(limit + 2 * TIMEOUT, work).await;
    let result = ended.unwrap_or_else(|_| panic!("it goes on long after {limit:?}"));
    // Daybook's deadlines are in whole milliseconds.
    let took = start.elapsed() + Duration::from_millis(1);
    assert!(took >= limit, "it ended after {took:?}, before {limit:?}");
    result
}

/// As [`Answer::to`], for an answer that takes longer than that waits.
async fn late_answer(request: reqwest::RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    Answer {
        status: response.status().as_u16(),
        body: response.json().await.unwrap(),
    }
}

async fn late_call(session: &Session, action: &str, arg: Value) -> Answer {
    let request = session
        .api
        .request(reqwest::Method::POST, &session.path(action));
    late_answer(request.json(&arg)).await
}

/// Sends a request's head, with `headers` that each end their line, and none of its body.
async fn send_head(api: &Api, method_and_path: &str, headers: &str) -> TcpStream {
    let address = api.url.trim_start_matches("http://");
    let mut connection = TcpStream::connect(address).await.unwrap();
    let token = &api.token;
    let head =
        format!("{method_and_path} HTTP/1.1\r\nauthorization: Bearer {token}\r\n{headers}\r\n");
    connection.write_all(head.as_bytes()).await.unwrap();
    connection
}

async fn reply(connection: &mut TcpStream) -> String {
    let mut reply = vec![0; 1_000];
    let read = connection.read(&mut reply).await.unwrap();
    String::from_utf8_lossy(&reply[..read]).into_owned()
}

/// It takes connections, and answers nothing. With it comes its address.
async fn silent_server() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Returns its address.
async fn serve(router: axum::Router) -> String {
    let (listener, address) = silent_server().await;
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

async fn set_network(stack: &Stack, mode: &str, allow: &[&str]) {
    let tenant = json!({"id": "default", "network": {"mode": mode, "allow": allow}});
    stack.api.ok("tenants:put", tenant).await;
}

#[track_caller]
fn assert_bounded(stack: &Stack) {
    assert_under(stack, MEGABYTES);
}

#[track_caller]
fn assert_under(stack: &Stack, megabytes: u64) {
    for service in stack.services() {
        let peak = service.peak_megabytes();
        if cfg!(target_os = "linux") {
            assert!(peak > 0, "a service has died");
        }
        assert!(peak < megabytes, "a service grew to {peak} MB");
    }
}

#[tokio::test]
async fn each_size_works_just_under_its_limit_and_is_refused_just_over() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    stack.api.ok("roles:put", json!({"name": "r"})).await;
    let core = |action| format!("/api/v2/{action}");
    let hook =
        json!({"hook_type": "PostToolUse", "data": {"session_id": "t", "tool_response": "FILL"}});
    for (path, body, bytes, limit) in [
        (
            session.path("shell:run"),
            json!({"command": "#FILL"}),
            16 * KIB,
            "16 KiB",
        ),
        (
            session.path("goal:create"),
            json!({"objective": "FILL"}),
            16 * KIB,
            "16 KiB",
        ),
        (
            core("secrets:put"),
            json!({"name": "KEY", "value": "FILL"}),
            16 * KIB,
            "16 KiB",
        ),
        (
            core("sessions:create"),
            json!({"instructions": "FILL"}),
            128 * KIB,
            "128 KiB",
        ),
        (
            core("roles:put"),
            json!({"name": "other", "instructions": "FILL"}),
            64 * KIB,
            "64 KiB",
        ),
        (
            core("tasks:submit"),
            json!({"role": "r", "text": "FILL"}),
            120 * KIB,
            "120 KiB",
        ),
        ("/api/hooks/event".into(), hook, 32 * 1024 * KIB, "32 MiB"),
    ] {
        let send = async |bytes| {
            stack
                .api
                .post(&path, body.to_string().replace("FILL", &"x".repeat(bytes)))
                .await
        };
        send(bytes - 100).await.data();
        assert_mentions!(send(bytes + 1).await.refused(41301), limit);
    }
    assert_bounded(&stack);
}

#[tokio::test]
async fn a_prompt_works_just_under_its_limit_and_is_refused_just_over() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let send = async |bytes| {
        let body = Session::input(&"x".repeat(bytes));
        session.call("prompts:submit", body).await
    };

    send(32 * 1024 * KIB - 100).await.data();
    assert_mentions!(send(32 * 1024 * KIB + 1).await.refused(41301), "32 MiB");

    assert_eq!(session.ended(0).await["outcome"], "done");
    // A service holds several copies of a prompt while it passes it on.
    assert_under(&stack, 10 * 32);
}

#[tokio::test]
async fn each_count_works_up_to_its_limit() {
    let stack = Stack::start().await;
    let session = stack
        .api
        .create(json!({"id": "i".repeat(128), "prompt": "say busy\nhang"}))
        .await;
    stack
        .api
        .call("sessions:create", json!({"id": "i".repeat(129)}))
        .await
        .refused(40001);
    session.until("text.delta").await;

    for _ in 0..64 {
        session.submit("hello").await;
    }
    assert_mentions!(
        session
            .call("prompts:submit", Session::input("hello"))
            .await
            .refused(42901),
        "64"
    );

    let shell = async |millis| {
        session
            .call("shell:run", json!({"command": "true", "timeoutMs": millis}))
            .await
    };
    shell(600_000).await.data();
    assert_mentions!(shell(600_001).await.refused(40001), "600000");
    let role = async |attempts| {
        stack
            .api
            .call("roles:put", json!({"name": "r", "maxAttempts": attempts}))
            .await
    };
    role(100).await.data();
    assert_mentions!(role(101).await.refused(40001), "100");
}

#[tokio::test]
async fn an_agent_that_writes_without_end_to_a_viewer_that_never_reads_starves_nobody() {
    let stack = Stack::start().await;
    let flood = stack.session().await;
    let _stalled = flood.raw_stream("").await;
    flood.submit("stamps 1000000000 0 30000").await;
    let head = async || flood.just("session:read").await["head"].as_u64().unwrap();
    until("a flood of over 30 MB", async || head().await > 1_200).await;

    assert_eq!(
        stack.session().await.run("say heard").await["text"],
        "heard"
    );

    flood.just("prompts:cancel").await;
    assert_has!(flood.ended(0).await, {"outcome": "cancelled", "truncated": true});
    assert_bounded(&stack);
}

#[tokio::test]
async fn idle_and_slow_connections_hold_up_no_other() {
    let stack = Stack::start().await;
    let connect = async |start: &str| {
        let mut connection = TcpStream::connect(stack.api.url.trim_start_matches("http://"))
            .await
            .unwrap();
        connection.write_all(start.as_bytes()).await.ok();
        connection
    };
    let request = format!(
        "POST /api/v2/sessions:list HTTP/1.1\r\nauthorization: Bearer {}\r\n",
        stack.api.token
    );
    let mut slow_body = connect(&format!("{request}content-length: 9\r\n\r\n{{")).await;
    let mut crowd = Vec::new();
    for start in ["", &request].repeat(2_000) {
        crowd.push(connect(start).await);
    }

    assert_eq!(
        stack.session().await.run("say heard").await["text"],
        "heard"
    );

    let header = |kibibytes| format!("filler: {}", "x".repeat(kibibytes * KIB));
    let mut large_head = connect(&format!("{request}{}\r\n\r\n", header(60))).await;
    assert_mentions!(reply(&mut large_head).await, "200 OK");
    let mut oversized_head = connect(&format!("{request}{}", header(64))).await;
    assert_mentions!(reply(&mut oversized_head).await, "431");
    assert_mentions!(reply(&mut slow_body).await, "40001", "did not arrive whole");
    assert_bounded(&stack);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_runner_with_a_full_disk_says_so_and_leaves_work_to_others() {
    let mut stack = Stack::servers("").await;
    let on_small_disk = Disk::around(&stack.service("runner"), &stack.runner_dir(0));
    stack
        .runners
        .push(Process::start(on_small_disk, stack.path("small.log")));
    stack.add_projector();
    stack.api = stack.add_gateway().await;
    stack.api.until_runners(1).await;
    let filler = stack.session().await;

    filler
        .submit("sh cat /dev/zero > filler\nwait seen\nsh rm filler; echo kept > file")
        .await;
    let faults = async || stack.api.items("runners:list", json!({})).await[0]["faults"].take();
    until("the runner's fault", async || {
        faults().await[0]["kind"] == "disk"
    })
    .await;
    let other = stack.api.create(json!({"prompt": "say elsewhere"})).await;
    stack.add_runner();
    assert_eq!(other.ended(0).await["text"], "elsewhere");

    stack.open_gate("seen");
    assert_eq!(filler.ended(0).await["outcome"], "done");
    assert_eq!(
        filler.just("workspace:diff").await["files"],
        json!(["file"])
    );
}
