//! The RPC's forms and its errors.

use daybook_tests::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::test]
async fn reads_take_get_and_post_and_the_first_version_still_creates() {
    let stack = Stack::start().await;
    let created = stack
        .api
        .post("/api/v1/sessions", r#"{"title": "one"}"#)
        .await;
    assert!(created.body["request_id"].is_string());
    let session = stack.api.session(created.data()["id"].as_str().unwrap());

    let by_get = stack
        .api
        .get("/api/v2/sessions:list?arg=%7B%22limit%22:1%7D")
        .await
        .data();

    assert_eq!(
        by_get,
        stack.api.post("/api/v2/sessions:list", "").await.data()
    );
    assert_eq!(
        stack.api.get(&session.path("session:status")).await.data(),
        "idle"
    );
    assert_eq!(
        stack
            .api
            .post(&session.path("session:setTitle"), "\u{feff}\"two\"\r\n")
            .await
            .data()["title"],
        "two"
    );
    assert_eq!(
        stack.api.with_token("").get("/api/openapi.json").await.body,
        daybook_api::spec::openapi()
    );
}

#[tokio::test]
async fn each_mistake_has_its_code_and_names_its_cause() {
    let stack = Stack::start().await;
    stack.api.create(json!({"id": "s"})).await;
    let submit = "session/s/agent/main/prompts:submit";

    for (path, body, code, cause) in [
        ("sessions:frobnicate", "", 40001, "unknown action"),
        ("sessions", "", 40001, "RESOURCE:ACTION"),
        ("sessions:create", "{", 40001, "not valid JSON"),
        ("sessions:create", r#"{"titel": "x"}"#, 40001, "titel"),
        (
            "sessions:create",
            r#"{"permissions": "yolo"}"#,
            40001,
            "permissions: unknown variant",
        ),
        ("sessions:create", r#"{"id": "a.b"}"#, 40001, "id: "),
        ("sessions:list", r#"{"cursor": "x"}"#, 40001, "cursor"),
        (submit, "{}", 40001, "input"),
        (
            submit,
            r#"{"input": [{"type": "text"}]}"#,
            40001,
            "input[0].text",
        ),
        ("session/unknown/session:read", "", 40401, "no such session"),
        (
            "session/unknown/agent/main/prompts:cancel",
            "",
            40401,
            "no such session",
        ),
        ("session/s/agent/other/goal:get", "", 40401, "no such agent"),
        (
            "session/s/turns:get",
            r#"{"turn_id": 5}"#,
            40402,
            "no turn 5",
        ),
        (submit, &"x".repeat(33 << 20), 41301, "32 MiB"),
        ("sessions:list", &"x".repeat(2 << 20), 41301, "1 MiB"),
    ] {
        assert_mentions!(
            stack
                .api
                .post(&format!("/api/v2/{path}"), body)
                .await
                .refused(code),
            cause
        );
    }
    assert_mentions!(
        stack
            .api
            .get("/api/v2/sessions:create")
            .await
            .refused(40001),
        "use POST"
    );
    let answer = stack.api.call("sessions:create", json!({"title": 1})).await;
    assert_has!(answer.body["details"], [{"path": "title"}]);
}

#[tokio::test]
async fn a_wrong_token_is_refused_before_the_body_is_read() {
    let stack = Stack::start().await;
    let mut stream = tokio::net::TcpStream::connect(stack.api.url.trim_start_matches("http://"))
        .await
        .unwrap();
    let head = "POST /api/v2/sessions:create HTTP/1.1\r\n\
                host: x\r\n\
                authorization: Bearer no\r\n\
                content-length: 99\r\n\r\n";

    stream.write_all(head.as_bytes()).await.unwrap();

    let mut answer = vec![0; 1_000];
    let length = stream.read(&mut answer).await.unwrap();
    assert_mentions!(
        String::from_utf8_lossy(&answer[..length]),
        "HTTP/1.1 401",
        "40101"
    );
}

#[tokio::test]
async fn an_internal_error_shows_nothing_of_the_server() {
    let stack = Stack::start().await;
    stack.postgres.execute("drop table plugins cascade").await;

    let answer = stack.api.call("plugins:list", json!({})).await;

    assert_mentions!(
        stack.gateways[0].log(),
        answer.body["request_id"].as_str().unwrap(),
        "does not exist"
    );
    assert_eq!(answer.refused(50001), "internal error");
}

#[tokio::test]
async fn a_write_shows_in_the_next_read_through_another_gateway() {
    let mut stack = Stack::start().await;
    let other = stack.add_gateway().await;

    for n in 0..30 {
        let session = stack.session().await;
        other
            .session(&session.id)
            .ok("session:setTitle", json!(n.to_string()))
            .await;
        assert_eq!(session.just("session:read").await["title"], n.to_string());
    }
}

#[tokio::test]
async fn lists_page_by_cursor_and_filter() {
    let stack = Stack::start().await;
    for id in ["a", "b", "c", "d", "e"] {
        stack
            .api
            .with_header("daybook-on-behalf-of", id)
            .create(json!({"id": id}))
            .await;
    }
    stack.api.session("c").just("session:archive").await;
    let ids = async |mut arg: Value| {
        let mut ids = String::new();
        loop {
            let page = stack.api.ok("sessions:list", arg.clone()).await;
            ids.extend(
                page["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|session| session["id"].as_str().unwrap()),
            );
            if page["has_more"] == false {
                return ids;
            }
            arg["cursor"] = page["cursor"].clone();
        }
    };

    assert_eq!(ids(json!({"limit": 3})).await, "edba");
    assert_eq!(
        ids(json!({"owner": "c", "includeArchived": true})).await,
        "c"
    );
    assert_eq!(ids(json!({"status": "running"})).await, "");
    stack
        .api
        .session("c")
        .call("prompts:submit", Session::input("x"))
        .await
        .refused(40903);
    stack.api.session("c").just("session:unarchive").await;
    assert_eq!(ids(json!({"limit": 1})).await, "cedba");
}

#[tokio::test]
async fn the_typed_client_turns_envelopes_into_errors_and_retries_with_one_effect() {
    use daybook_api::{Code, NewPrompt, NewSession, NoArg, action};
    let mut stack = Stack::start().await;
    let client = daybook_client::Client::new(&stack.api.url, &stack.api.token).unwrap();
    let id = client
        .call::<action::CreateSession>(&NewSession::default())
        .await
        .unwrap()
        .session
        .id;
    assert_eq!(
        client
            .call_on::<action::PauseGoal>(&id, &NoArg {})
            .await
            .unwrap_err()
            .code(),
        Some(Code::NoGoal)
    );
    let prompt = NewPrompt {
        wait_ms: Some(60_000),
        ..NewPrompt::text("wait go\nsay once")
    };

    let (turn, ()) = tokio::join!(
        client.call_on::<action::SubmitPrompt>(&id, &prompt),
        async {
            stack.agents.await_prompts(1).await;
            stack.gateways[0].restart();
            stack.open_gate("go");
        }
    );

    assert_eq!(turn.unwrap().text, "once");
    assert_eq!(stack.agents.prompts().len(), 1);
}

#[tokio::test]
async fn one_key_on_two_kinds_of_write_at_once_does_not_stop_the_leader() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    for key in 0..30 {
        let api = stack.api.with_header("idempotency-key", &key.to_string());
        let renamed = api.session(&session.id);
        let (put, set_title) = tokio::join!(
            api.call("roles:put", json!({"name": "r"})),
            renamed.call("session:setTitle", json!("t"))
        );
        assert!(
            put.code() == 0 || set_title.code() == 0,
            "{put:?} {set_title:?}"
        );
    }
    assert!(!stack.projectors[0].log().contains("no longer leading"));
}

#[tokio::test]
async fn a_lock_that_is_held_on_a_tenant_is_not_waited_for() {
    let stack = Stack::start().await;
    let holder = stack.postgres.connect().await;
    holder
        .batch_execute("begin; select from tenants for no key update")
        .await
        .unwrap();
    stack
        .api
        .call("workspaces:createOrTouch", json!(stack.folder("app", &[])))
        .await
        .refused(50301);
}
