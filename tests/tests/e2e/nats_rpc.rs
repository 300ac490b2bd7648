//! The API by NATS request.

use async_nats::HeaderMap;
use daybook_tests::prelude::*;
use futures::StreamExt;

#[tokio::test]
async fn any_action_answers_with_the_same_envelope_and_the_service_can_be_found() {
    let stack = Stack::start().await;
    let nats = stack.nats.connect().await.nats;
    let call = async |path: &str, arg: Value| {
        let mut headers = HeaderMap::new();
        headers.insert("Authorization", format!("Bearer {}", stack.api.token));
        headers.insert("Idempotency-Key", path);
        let reply = nats
            .request_with_headers(
                format!("daybook.rpc.{path}"),
                headers,
                arg.to_string().into(),
            )
            .await;
        serde_json::from_slice::<Value>(&reply.unwrap().payload).unwrap()
    };
    let info = eventually("discovery", async || {
        nats.request("$SRV.INFO.daybook", "".into()).await.ok()
    })
    .await;
    assert_mentions!(String::from_utf8_lossy(&info.payload), "daybook.rpc.>");
    assert_has!(call("roles:put", json!({"name": "r"})).await, {"code": 0, "msg": "ok"});

    let id = call(
        "tasks:submit",
        json!({"role": "r", "text": "big-text 1200000"}),
    )
    .await["data"]["id"]
        .take();

    assert_eq!(
        call(
            "tasks:submit",
            json!({"role": "r", "text": "big-text 1200000"})
        )
        .await["data"]["id"],
        id
    );
    let task = call("tasks:wait", json!({"id": id, "waitMs": 9_000})).await["data"].take();
    let session = task["attempts"][0]["sessionId"].as_str().unwrap();
    assert_eq!(
        call(&format!("session.{session}.agent.main.goal:get"), json!({})).await["data"],
        json!({"goal": null})
    );
    assert_eq!(
        call(
            &format!("session/{session}/turns:get"),
            json!({"turn_id": 0})
        )
        .await["code"],
        41301
    );
    assert_eq!(call("nothing", json!({})).await["code"], 40001);
}

#[tokio::test]
async fn a_reply_goes_only_to_an_inbox() {
    let stack = Stack::start().await;
    let nats = stack.nats.connect().await.nats;
    let mut events = nats.subscribe("daybook.events.>").await.unwrap();
    eventually("the gateway", async || {
        nats.request("daybook.rpc.sessions:list", "".into())
            .await
            .ok()
    })
    .await;

    nats.publish_with_reply(
        "daybook.rpc.sessions:list",
        "daybook.events.other.s.forged",
        "".into(),
    )
    .await
    .unwrap();
    nats.request("daybook.rpc.sessions:list", "".into())
        .await
        .unwrap();
    stack.api.create(json!({"id": "real"})).await;

    assert_eq!(
        events.next().await.unwrap().subject.as_str(),
        "daybook.events.default.real.session.created"
    );
}
