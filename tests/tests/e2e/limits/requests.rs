//! The sizes, counts and lifetimes that a caller of the API meets.

use std::io::ErrorKind;

use daybook_telemetry::now;
use daybook_tests::prelude::*;
use futures::{StreamExt, stream};
use reqwest::Method;

use super::{KIB, MIB, not_before, reply, send_head, set_network, silent_server};
use crate::{plugins::archive, schedules::yearly};

/// A string that takes this many bytes as JSON.
fn text_of_size(bytes: usize) -> String {
    "x".repeat(bytes - "\"\"".len())
}

/// The first argument is taken, and the second refused with `code`.
async fn assert_edge(api: &Api, path: &str, args: [Value; 2], code: u64) {
    let [at_limit, past_limit] = args;
    api.post(path, at_limit).await.data();
    api.post(path, past_limit).await.refused(code);
}

fn around(limit: usize, arg: impl Fn(usize) -> Value) -> [Value; 2] {
    [limit, limit + 1].map(arg)
}

#[tokio::test]
async fn each_argument_is_taken_at_its_limit_and_refused_one_past_it() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let session = stack.session().await;

    let padded = async |bytes: usize| {
        let body = "{}".to_owned() + &" ".repeat(bytes - 2);
        api.post("/api/v2/sessions:list", body).await
    };
    padded(MIB).await.data();
    padded(MIB + 1).await.refused(41301);

    let queries = around(KIB, |bytes| json!({"query": text_of_size(bytes)}));
    assert_edge(api, "/api/v2/sessions:search", queries, 41301).await;

    let shares = around(100, |count| {
        let people = (0..count).map(|number| (format!("{number}@example.com"), "view"));
        json!({"people": Value::from_iter(people)})
    });
    assert_edge(api, &session.path("session:share"), shares, 40001).await;

    let role = |options: Value| json!({"name": "fixer", "pullRequest": options});
    let (_forge, address) = silent_server().await;
    set_network(&stack, "public", &[&address]).await;
    let url = format!("https://{address}/team/app");
    let workspace = json!({"git": {"url": url, "credential": "GIT", "forge": "gitea"}});
    api.ok("secrets:put", json!({"name": "GIT", "value": "a-token"}))
        .await;
    let workspace = api.ok("workspaces:createOrTouch", workspace).await["id"].take();
    for (options, code) in [
        (
            around(200, |chars| json!({"title": "é".repeat(chars)})),
            40001,
        ),
        (
            around(16 * KIB, |bytes| json!({"body": text_of_size(bytes)})),
            41301,
        ),
        (around(100, |rounds| json!({"maxRounds": rounds})), 40001),
    ] {
        let mut roles = options.map(role);
        for role in &mut roles {
            role["workspaceId"] = workspace.clone();
        }
        assert_edge(api, "/api/v2/roles:put", roles, code).await;
    }

    let names = around(100, |chars| yearly(&"n".repeat(chars), "hello"));
    assert_edge(api, "/api/v2/schedules:put", names, 40001).await;

    let rules = around(16 * KIB, |bytes| {
        let mut deny: Vec<_> = (10..30)
            .map(|n| format!("Bash({n}{})", "x".repeat(780)))
            .collect();
        let room = bytes - json!({"deny": deny}).to_string().len() - r#","Bash()""#.len();
        deny.push(format!("Bash({})", "x".repeat(room)));
        json!({"rules": {"deny": deny}})
    });
    assert_edge(api, "/api/v2/sessions:create", rules, 41301).await;

    for chars in [200, 201] {
        let renamed = session
            .ok("session:setTitle", json!("é".repeat(chars)))
            .await;
        assert_eq!(renamed["title"], "é".repeat(200));
    }

    let upload = format!("PUT /api/v2/session/{}/files/large", session.id);
    let length = format!("content-length: {}\r\n", 1024 * MIB + 1);
    assert_mentions!(
        reply(&mut send_head(api, &upload, &length).await).await,
        "41301"
    );

    // The message, its three members and `params` with its one are six.
    for (values, status) in [(10_000, 200), (10_001, 400)] {
        let params = json!({"filler": vec![0; values - 6]});
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping", "params": params});
        let request = api.request(Method::POST, "/mcp").json(&ping);
        let request = request.header("accept", "application/json, text/event-stream");
        assert_eq!(Answer::to(request).await.unwrap().status, status);
    }
}

#[tokio::test]
async fn a_plugins_request_has_up_to_32_mib() {
    let stack = Stack::start().await;
    let plugin = archive(&[("kimi.plugin.json", br#"{"name": "kit"}"#)]).to_string();
    let install = async |bytes: usize| {
        let padded = plugin.clone() + &" ".repeat(bytes - plugin.len());
        stack.api.post("/api/v2/plugins:install", padded).await
    };

    install(32 * MIB).await.data();
    install(32 * MIB + 1).await.refused(41301);
}

#[tokio::test]
async fn an_answer_and_a_reason_have_up_to_16_kib() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("question\nask execute").await;

    let id = session.asked().await["id"].take();
    let answer =
        |bytes| json!({"id": id, "answer": {"colour": "red", "note": text_of_size(bytes)}});
    let respond = async |arg| session.call("interactions:respond", arg).await;
    respond(answer(16 * KIB)).await.refused(41301);
    respond(answer(16 * KIB - 100)).await.data();

    let id = session.asked().await["id"].take();
    let refusal = |bytes| json!({"id": id, "decision": "rejected", "reason": text_of_size(bytes)});
    respond(refusal(16 * KIB + 1)).await.refused(41301);
    respond(refusal(16 * KIB)).await.data();
}

#[tokio::test]
async fn a_tenant_has_50_webhooks_and_1000_schedules() {
    let (stack, receiver) = tokio::join!(Stack::start(), Receiver::start());
    let api = &stack.api;
    set_network(&stack, "public", &[&receiver.address]).await;
    let webhook = |number: usize, bytes: usize| {
        let start = format!("http://{}/", receiver.address);
        let url = start.clone() + &text_of_size(bytes - start.len());
        json!({"name": format!("w{number}"), "url": url, "types": ["task.ended"]})
    };
    let urls = around(2 * KIB, |bytes| webhook(1, bytes));
    assert_edge(api, "/api/v2/webhooks:put", urls, 41301).await;
    for number in 2..50 {
        api.ok("webhooks:put", webhook(number, 100)).await;
    }
    let last = around(50, |number| webhook(number, 100));
    assert_edge(api, "/api/v2/webhooks:put", last, 42901).await;

    api.ok("roles:put", json!({"name": "fixer"})).await;
    let schedule = |number: usize| yearly(&format!("s{number}"), "hello");
    let put = async |number| drop(api.ok("schedules:put", schedule(number)).await);
    stream::iter(1..1_000).for_each_concurrent(2, put).await;
    assert_edge(api, "/api/v2/schedules:put", around(1_000, schedule), 42901).await;
    api.ok("schedules:put", schedule(1)).await;
}

#[tokio::test]
async fn a_page_ends_at_its_count_or_its_size() {
    let stack = Stack::start().await;
    let page = async |session: &Session, action, arg| {
        let page = session.ok(action, arg).await;
        assert_eq!(page["has_more"], true, "{action}");
        page["items"].as_array().unwrap().len()
    };

    let many = stack.session().await;
    many.run("tool-stamps 1100 0 0\nsh for n in $(seq 101); do : > $n; done")
        .await;
    assert_eq!(page(&many, "files:list", json!({})).await, 100);
    assert_eq!(page(&many, "events:list", json!({})).await, 1_000);
    assert_eq!(
        page(&many, "events:list", json!({"limit": 1_001})).await,
        1_000
    );

    let large = stack.session().await;
    for bytes in [4 * MIB - 2, 2, 2] {
        large.run(&format!("big-text {bytes}")).await;
    }
    assert_eq!(page(&large, "turns:list", json!({})).await, 2);
    assert_eq!(page(&large, "messages:list", json!({})).await, 2);
    let events = large.just("events:list").await["items"].to_string();
    assert!((MIB..2 * MIB).contains(&events.len()), "{}", events.len());
}

#[tokio::test]
async fn a_key_a_link_and_a_cookie_last_for_their_time() {
    let stack = Stack::start().await;
    let postgres = &stack.postgres;
    let keyed = stack.api.with_header("idempotency-key", "once");
    let browser = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let browser = browser
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    let visit = |path: &str| browser.get(format!("{}{path}", stack.api.url));
    let new_link = async || stack.api.ok("console:createLink", json!({})).await;
    let cookie_from = async |link: Value| {
        let response = visit(link.as_str().unwrap()).send().await.unwrap();
        let cookie = response.headers().get("set-cookie")?.to_str().unwrap();
        cookie.split(';').next().map(String::from)
    };

    let start = now().0;
    let first = keyed.create(json!({})).await.id;
    let unused_link = new_link().await;
    let cookie = cookie_from(new_link().await).await.unwrap();
    let end = now().0;

    for (rows, minutes) in [
        ("receipts where true", 24 * 60),
        ("sign_ins where is_link", 10),
        ("sign_ins where not is_link", 7 * 24 * 60),
    ] {
        let rows = format!("{rows} and expires_at - {minutes} * 60000 between {start} and {end}");
        assert_eq!(postgres.count(&rows).await, 1, "{rows}");
    }
    let me = async || {
        Answer::to(visit("/console/me").header("cookie", &cookie))
            .await
            .unwrap()
    };
    me().await.data();
    assert_eq!(keyed.create(json!({})).await.id, first);

    for table in ["receipts", "sign_ins"] {
        postgres
            .execute(&format!("update {table} set expires_at = {start}"))
            .await;
    }
    assert_eq!(cookie_from(unused_link).await, None);
    me().await.refused(40101);
    until("the key to be new", async || {
        keyed.create(json!({})).await.id != first
    })
    .await;
}

/// A gateway says `100 Continue` once it begins to read a body.
#[tokio::test]
async fn a_fifth_large_hook_is_not_read_until_one_of_four_ends() {
    let stack = Stack::start().await;
    let begin = async |bytes: usize| {
        let headers = format!("expect: 100-continue\r\ncontent-length: {bytes}\r\n");
        send_head(&stack.api, "POST /api/hooks/event", &headers).await
    };
    let mut four = Vec::new();
    for _ in 0..4 {
        let mut hook = begin(MIB + 1).await;
        assert_mentions!(reply(&mut hook).await, "100 Continue");
        four.push(hook);
    }

    let mut fifth = begin(MIB + 1).await;
    for _ in 0..10 {
        assert_mentions!(reply(&mut begin(MIB).await).await, "100 Continue");
    }
    assert_eq!(
        fifth.try_read(&mut [0]).unwrap_err().kind(),
        ErrorKind::WouldBlock
    );

    four.pop();
    assert_mentions!(reply(&mut fifth).await, "100 Continue");
}

#[tokio::test]
async fn a_hook_waits_250_ms_for_a_frozen_gateway_and_arrives_later() {
    let mut stack = Stack::start().await;
    let payload = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "go"});
    stack.gateways[0].signal(Signal::STOP);

    let start = std::time::Instant::now();
    Ran::of(stack.command(&["hook"]), &payload.to_string())
        .await
        .ok();
    assert!(start.elapsed().as_millis() >= 250);

    stack.gateways[0].signal(Signal::CONT);
    until("the hook", async || {
        stack.api.items("sessions:list", json!({})).await.len() == 1
    })
    .await;
    until("the spool to empty", async || {
        stack
            .sh(stack.path("home"), "find . -name '*.hook'")
            .is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_write_waits_ten_seconds_for_a_leader() {
    let mut stack = Stack::start().await;
    stack.projectors[0].kill();

    let answer = not_before(10, stack.api.call("sessions:create", json!({}))).await;

    answer.refused(50301);
}

#[tokio::test]
async fn jetstream_drops_events_past_their_age_and_postgres_keeps_them() {
    let stack = Stack::with("events.max_age = '2s'").await;
    let bus = stack.nats.connect().await;

    let session = not_before(2, async {
        let session = stack.session().await;
        until("the stream to take an event and drop it", async || {
            let Ok(stream) = bus.jetstream().get_stream("DAYBOOK_EVENTS").await else {
                return false;
            };
            let state = &stream.cached_info().state;
            state.last_sequence > 0 && state.messages == 0
        })
        .await;
        session
    })
    .await;

    assert_eq!(session.events().await.kinds(), ["session.created"]);
}
