//! A gateway's fixed timeouts, waited out, and the limits that take much to reach.

use std::time::Duration;

use async_nats::HeaderMap;
use daybook_tests::prelude::*;
use futures::{StreamExt, stream};
use reqwest::Method;
use tokio::{io::AsyncWriteExt, time::timeout};

use super::{MIB, late_answer, late_call, not_before, reply, send_head};

/// Sends `sent` bytes of a body of `length`, and returns the answer.
async fn stall(api: &Api, method_and_path: &str, length: usize, sent: usize) -> String {
    let length = format!("content-length: {length}\r\n");
    let mut connection = send_head(api, method_and_path, &length).await;
    connection.write_all(&vec![b' '; sent]).await.unwrap();
    reply(&mut connection).await
}

#[tokio::test]
#[ignore = "it waits 75 s; run `make test-limits`"]
async fn a_slow_or_idle_connection_has_its_time_and_no_more() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let session = stack.session().await;
    let upload = format!("PUT /api/v2/session/{}/files/half", session.id);
    let idle = async {
        let mut connection = send_head(api, "GET /healthz", "").await;
        assert_mentions!(reply(&mut connection).await, "200 OK");
        reply(&mut connection).await
    };
    let half_a_head =
        async { reply(&mut send_head(api, "GET /healthz", "more: to come").await).await };

    let (idle, half_a_head, body, file) = tokio::join!(
        not_before(75, idle),
        not_before(75, half_a_head),
        not_before(30, stall(api, "POST /api/v2/sessions:list", 2, 1)),
        not_before(30, stall(api, &upload, 2, 1)),
    );

    assert_eq!([idle, half_a_head], ["", ""]);
    assert_mentions!(body, "40001");
    assert_mentions!(file, "40001");
    assert_eq!(session.shell("ls").await, "");
}

#[tokio::test]
#[ignore = "it waits 154 s; run `make test-limits`"]
async fn a_large_body_has_154_seconds_and_one_that_waits_for_room_gets_50301() {
    let stack = Stack::start().await;
    let submit = format!("POST {}", stack.session().await.path("prompts:submit"));
    // Its time begins first, and it turns out large only after the other has taken all the room.
    let waiting = async {
        let headers = format!("expect: 100-continue\r\ncontent-length: {}\r\n", 2 * MIB);
        let mut waiting = send_head(&stack.api, &submit, &headers).await;
        assert_mentions!(reply(&mut waiting).await, "100 Continue");
        waiting.write_all(b" ").await.unwrap();
        // Their deadlines must not fall in one tick of the gateway's timer.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let length = format!("content-length: {}\r\n", 32 * MIB);
        let mut holding = send_head(&stack.api, &submit, &length).await;
        // This is more than the sockets hold, so the gateway has read most of it.
        holding.write_all(&vec![b' '; 31 * MIB]).await.unwrap();
        waiting.write_all(&vec![b' '; MIB]).await.unwrap();
        (reply(&mut waiting).await, holding)
    };

    let (refusal, mut holding) = not_before(154, waiting).await;

    assert_mentions!(refusal, "50301", "other large bodies");
    assert_mentions!(reply(&mut holding).await, "40001", "154s");
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "it waits a minute; run `make test-limits`"]
async fn a_client_that_reads_nothing_is_closed_after_a_minute() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run(&format!("big-text {}", 8 * MIB)).await;
    let events = format!("GET /api/v2/session/{}/events", session.id);

    not_before(60, async {
        let connection = send_head(&stack.api, &events, "").await;
        // The gateway's kernel drops it without a word, and resets it at the next probe.
        let second = Duration::from_secs(1);
        let probes = socket2::TcpKeepalive::new()
            .with_time(second)
            .with_interval(second);
        socket2::SockRef::from(&connection)
            .set_tcp_keepalive(&probes)
            .unwrap();
        connection.ready(tokio::io::Interest::ERROR).await.unwrap();
    })
    .await;
}

#[tokio::test]
#[ignore = "it holds 1,024 requests; run `make test-limits`"]
async fn the_1025th_nats_request_at_once_is_refused() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("wait go").await;
    let nats = stack.nats.connect().await.nats;
    until("the service", async || {
        nats.request("$SRV.PING.daybook", "".into()).await.is_ok()
    })
    .await;
    let inbox = nats.new_inbox();
    let replies = nats.subscribe(inbox.clone()).await.unwrap();
    let mut codes = replies
        .map(|reply| serde_json::from_slice::<Value>(&reply.payload).unwrap()["code"].take());
    let mut headers = HeaderMap::new();
    headers.insert("Authorization", format!("Bearer {}", stack.api.token));
    let subject = format!("daybook.rpc.session.{}.turns:get", session.id);
    let arg = json!({"turn_id": 0, "waitMs": 600_000}).to_string();

    for _ in 0..1_025 {
        let (subject, inbox, arg) = (subject.clone(), inbox.clone(), arg.clone().into());
        let sent = nats.publish_with_reply_and_headers(subject, inbox, headers.clone(), arg);
        sent.await.unwrap();
    }

    let first = timeout(TIMEOUT, codes.next()).await.unwrap();
    assert_eq!(first.unwrap(), 42901);
    stack.open_gate("go");
    let others: Vec<_> = timeout(TIMEOUT, codes.take(1_024).collect()).await.unwrap();
    assert_eq!(others, [0; 1_024]);
}

#[tokio::test]
#[ignore = "it waits 20 s; run `make test-limits`"]
async fn a_query_has_20_seconds() {
    let stack = Stack::start().await;
    let holder = stack.postgres.connect().await;
    holder
        .batch_execute("begin; lock table secrets")
        .await
        .unwrap();

    let answer = not_before(20, stack.api.call("secrets:list", json!({}))).await;

    answer.refused(50301);
}

#[tokio::test]
#[ignore = "it waits two minutes; run `make test-limits`"]
async fn a_stop_is_waited_for_for_two_minutes_and_then_goes_on() {
    let mut stack = Stack::with("projector.lease = '10m'").await;
    let session = stack.session().await;
    session.run("hello").await;
    stack.runners[0].signal(Signal::STOP);

    let answer = not_before(120, late_call(&session, "session:stop", json!({}))).await;

    assert_mentions!(answer.refused(50301), "has not ended yet");
    stack.runners[0].signal(Signal::CONT);
    assert_eq!(session.until("run.ended").await.last()["reason"], "stopped");
}

#[tokio::test]
#[ignore = "it writes 1 GiB; run `make test-limits`"]
async fn a_file_of_1_gib_is_written() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let mebibytes = stream::repeat_with(|| std::io::Result::Ok(vec![0; MIB])).take(1_024);
    let body = reqwest::Body::wrap_stream(mebibytes);

    late_answer(session.file(Method::PUT, "large").body(body))
        .await
        .data();

    assert_eq!(session.shell("wc -c < large").await.trim(), "1073741824");
}

#[tokio::test]
#[ignore = "it makes thousands of sessions; run `make test-limits`"]
async fn the_leader_loads_a_session_again_after_more_than_its_cache_holds() {
    let stack = Stack::start().await;
    let first = stack.session().await;
    first.run("remember blue").await;
    first.just("session:stop").await;

    let create = async |_| drop(stack.session().await);
    stream::iter(0..4_097).for_each_concurrent(16, create).await;

    assert_has!(first.run("recall").await, {"turn_id": 1, "text": "blue"});
}
