//! Webhooks get every event that they ask for, in order, whatever they or Daybook go through.

use daybook_tests::prelude::*;

async fn allow(stack: &Stack, receivers: &[&Receiver]) {
    let allow: Vec<_> = receivers.iter().map(|each| &each.address).collect();
    let tenant = json!({"id": "default", "network": {"mode": "public", "allow": allow}});
    stack.api.ok("tenants:put", tenant).await;
}

async fn put(stack: &Stack, name: &str, receiver: &Receiver, types: &[&str]) -> Value {
    let new = json!({"name": name, "url": receiver.url, "types": types});
    stack.api.ok("webhooks:put", new).await
}

async fn with_webhook(config: &str, types: &[&str]) -> (Stack, Receiver) {
    let (stack, receiver) = tokio::join!(Stack::with(config), Receiver::start());
    allow(&stack, &[&receiver]).await;
    put(&stack, "bot", &receiver, types).await;
    (stack, receiver)
}

async fn until_listed(stack: &Stack, fields: Value) -> Value {
    eventually(&fields.to_string(), async || {
        let listed = stack.api.items("webhooks:list", json!({})).await;
        listed
            .into_iter()
            .find(|webhook| includes(webhook, &fields))
    })
    .await
}

pub async fn until_delivered(stack: &Stack) {
    let behind = "(select from outbox where batch > (select batch from readers where name = \
                  'webhooks') union all select from webhook_backlog) behind";
    until("deliveries", async || {
        stack.postgres.count(behind).await == 0
    })
    .await;
}

#[tokio::test]
async fn every_event_arrives_in_order_through_failures_and_a_killed_leader() {
    const FAILING: &str = r#""finalText":"one""#;
    let (mut stack, receiver) = with_webhook("", &["*"]).await;
    receiver.answer(|body| if body.contains(FAILING) { 500 } else { 200 });
    let (stuck, other) = (stack.session().await, stack.session().await);
    stuck.run("say one").await;
    stuck.run("count 20").await;
    other.run("say hello").await;

    until("the other session's turn", async || {
        receiver.events_of(&other.id).count("turn.ended") == 1
    })
    .await;
    let second_try = json!({"ok": false, "status": 500, "attempt": 2, "type": "turn.ended"});
    until("a second try", async || {
        let tries = stack.api.items("webhooks:deliveries", json!("bot")).await;
        tries.iter().any(|each| includes(each, &second_try))
    })
    .await;
    assert_eq!(receiver.events_of(&stuck.id).text(), "one");
    stack.projectors[0].kill();
    receiver.answer(|_| 200);
    stack.add_projector();
    until_delivered(&stack).await;

    for session in [&stuck, &other] {
        let delivered = receiver.events_of(&session.id).without_repeats();
        assert_eq!(delivered.lines, session.events().await.lines);
    }
    let mut tries = receiver.posts();
    tries.retain(|post| post.body.contains(FAILING));
    let id = &tries[0].headers["webhook-id"];
    assert!(tries.len() >= 3 && tries.iter().all(|post| post.headers["webhook-id"] == id));
    let with_that_id = |post: &&Posted| post.headers["webhook-id"] == id;
    assert_eq!(
        receiver.posts().iter().filter(with_that_id).count(),
        tries.len()
    );
}

#[tokio::test]
async fn it_gets_only_its_types_of_its_tenant_from_now_on_and_no_private_session() {
    let (stack, receiver) = tokio::join!(Stack::start(), Receiver::start());
    let earlier = stack.session().await;
    earlier.run("say before").await;
    allow(&stack, &[&receiver]).await;
    put(&stack, "bot", &receiver, &["turn.ended", "task.*"]).await;

    let private = stack.api.create(json!({"access": "private"})).await;
    private.run("say hush").await;
    let stranger = stack.api.as_member("other", &["read", "write"]).await;
    stranger.create(json!({})).await.run("say theirs").await;
    earlier.run("say after").await;
    until_delivered(&stack).await;

    let posts: Vec<_> = receiver.posts().iter().map(Posted::json).collect();
    assert_has!(json!(posts), [{"type": "daybook.turn.ended", "data": {"finalText": "after"}}]);
}

#[tokio::test]
async fn an_endpoint_that_never_answers_delays_no_other() {
    let (stack, silent) = with_webhook("", &["*"]).await;
    silent.answer(|_| 0);
    let lively = Receiver::start().await;
    allow(&stack, &[&silent, &lively]).await;
    put(&stack, "lively", &lively, &["session.created"]).await;

    for _ in 0..30 {
        stack.session().await;
    }

    lively.until_posts(30).await;
    // None of its tries has timed out yet.
    assert_eq!(silent.until_posts(8).await.len(), 8);
}

#[tokio::test]
async fn a_dead_endpoint_is_disabled_with_a_fault_and_misses_nothing_once_it_is_put_again() {
    let config = "[projector]\nwebhook_failure_timeout = '1s'";
    let (stack, receiver) = with_webhook(config, &["session.created"]).await;
    receiver.answer(|_| 307);
    let first = stack.session().await;

    let disabled = until_listed(&stack, json!({"disabled": true})).await;
    assert_mentions!(
        disabled["fault"]["reason"],
        "307",
        "no redirect is followed"
    );
    let tries = stack.api.items("webhooks:deliveries", json!("bot")).await;
    assert_eq!(receiver.posts().len(), tries.len());
    let audited = json!({"action": "webhooks:disable"});
    assert_has!(json!(stack.api.items("audit:list", audited).await), [{"target": "bot"}]);

    let second = stack.session().await;
    receiver.answer(|_| 200);
    let again = put(&stack, "bot", &receiver, &["session.created"]).await;
    assert_eq!(again, json!({"name": "bot"}));
    until_delivered(&stack).await;
    for session in [first, second] {
        assert_eq!(receiver.events_of(&session.id).kinds(), ["session.created"]);
    }

    receiver.answer(|_| 410);
    stack.session().await;
    let gone = until_listed(&stack, json!({"disabled": true})).await;
    assert_eq!(gone["fault"]["reason"], "it answered 410 Gone");
}

#[tokio::test]
async fn the_tenants_network_holds_when_it_is_put_and_at_each_delivery() {
    let (stack, receiver) = tokio::join!(Stack::start(), Receiver::start());
    let by_name = receiver.url.replace("127.0.0.1", "localhost");
    for url in [&receiver.url, &by_name] {
        let new = json!({"name": "bot", "url": url, "types": ["*"]});
        let refusal = stack.api.call("webhooks:put", new).await.refused(40301);
        assert_mentions!(refusal, "is a private address");
    }
    allow(&stack, &[&receiver]).await;
    put(&stack, "bot", &receiver, &["*"]).await;
    allow(&stack, &[]).await;

    stack.session().await;

    let refused = eventually("a try", async || {
        let tries = stack
            .api
            .items("webhooks:deliveries", json!({"name": "bot"}));
        tries.await.pop()
    })
    .await;
    assert_mentions!(refused["error"], "is a private address");
    assert!(receiver.posts().is_empty());
}

#[tokio::test]
async fn what_a_purge_erases_is_not_delivered_later() {
    let (stack, receiver) = with_webhook("", &["*"]).await;
    receiver.answer(|_| 503);
    let session = stack.session().await;
    session.run("say forget-me").await;
    receiver.until_posts(1).await;

    session.just("session:purge").await;
    receiver.answer(|body| {
        if body.contains("session.created") {
            503
        } else {
            200
        }
    });
    until_delivered(&stack).await;

    assert_eq!(receiver.events_of(&session.id).kinds(), ["session.purged"]);
    assert!(stack.postgres.tables_holding("forget-me").await.is_empty());
}

#[tokio::test]
async fn it_is_no_longer_failing_once_what_it_failed_at_is_purged() {
    let (stack, receiver) = with_webhook("", &["session.created"]).await;
    receiver.answer(|_| 503);
    let session = stack.session().await;
    receiver.until_posts(2).await;

    session.just("session:purge").await;
    until_delivered(&stack).await;

    let listed = stack.api.items("webhooks:list", json!({})).await;
    assert_eq!(listed[0]["failingSince"], Value::Null);
}

#[tokio::test]
async fn its_secret_is_given_once_and_neither_that_nor_its_url_is_stored_in_the_clear() {
    let (stack, receiver) = tokio::join!(Stack::start(), Receiver::start());
    allow(&stack, &[&receiver]).await;
    let url = format!("{}/T0-password", receiver.url);
    let new = json!({"name": "bot", "url": url, "types": ["*"]});
    let api = stack.api.with_header("Idempotency-Key", "k");

    let stored = api.ok("webhooks:put", new.clone()).await;

    assert_eq!(api.ok("webhooks:put", new).await, stored);
    let secret = stored["secret"].as_str().unwrap();
    for text in [secret.strip_prefix("whsec_").unwrap(), "T0-password"] {
        assert!(stack.postgres.tables_holding(text).await.is_empty());
    }
    let rotate = [
        "webhooks",
        "put",
        "bot",
        &url,
        "--types=*",
        "--rotate-secret",
    ];
    let rotated = stack.cli(&rotate).await.ok();
    assert!(rotated.starts_with("whsec_") && rotated.trim() != secret);
    let listed = stack.cli(&["webhooks", "list"]).await.ok();
    assert!(
        listed.contains(&url) && !listed.contains("whsec_"),
        "{listed}"
    );

    for (field, value, cause) in [
        ("types", json!([]), "at least one"),
        ("types", json!(["daybook.turn.ended"]), "no event's type"),
        ("url", json!("ftp://example.test"), "https://"),
        ("url", json!("https://ada:pw@example.test"), "password"),
    ] {
        let mut bad = json!({"name": "bad", "url": url, "types": ["*"]});
        bad[field] = value;
        let refusal = stack.api.call("webhooks:put", bad).await.refused(40001);
        assert_mentions!(refusal, field, cause);
    }
    stack.cli(&["webhooks", "delete", "bot"]).await.ok();
    let deliveries = stack.api.call("webhooks:deliveries", json!("bot")).await;
    deliveries.refused(40415);
}

#[tokio::test]
async fn a_chat_gets_a_link_to_the_approval_that_waits_and_none_that_a_policy_answers() {
    let config = "console_url = 'https://daybook.test/'";
    let (stack, chat) = tokio::join!(Stack::with(config), Receiver::start());
    allow(&stack, &[&chat]).await;
    let types = "--types=interaction.opened";
    let put = [
        "webhooks",
        "put",
        "chat",
        &chat.url,
        types,
        "--format=slack",
    ];
    stack.cli(&put).await.ok();

    let unasked = stack.api.create(json!({"permissions": "allow-all"})).await;
    unasked.run("ask edit").await;
    let session = stack.api.create(json!({"title": "<!here>"})).await;
    session.submit("ask edit").await;
    session.asked().await;
    until_delivered(&stack).await;

    let text = format!(
        "An approval waits in `&lt;!here&gt;`: `edit something`\n\
         https://daybook.test/#/sessions/{}",
        session.id
    );
    let posts: Vec<_> = chat.posts().iter().map(Posted::json).collect();
    assert_has!(json!(posts), [{"text": text}]);
    let listed = stack.api.items("webhooks:list", json!({})).await;
    assert_eq!(listed[0]["url"], format!("http://{}", chat.address));
}

#[tokio::test]
async fn the_outbox_is_emptied_when_the_webhooks_are_its_last_reader() {
    let stack = Stack::servers("").await;
    stack.cli(&["admin", "migrate"]).await.ok();
    let commit = "insert into outbox (logs, firsts, lasts) values ('{1}', '{1}', '{1}');
                  update readers set batch = 1 where name <> 'webhooks'";
    stack.postgres.execute(commit).await;
    assert_eq!(stack.postgres.count("outbox").await, 1);

    stack.postgres.execute("select feed_webhooks(0)").await;

    assert_eq!(stack.postgres.count("outbox").await, 0);
}
