//! What the users that `daybook admin nats-config` makes can and cannot do.

use std::time::Duration;

use async_nats::{Client, ConnectOptions, Event, jetstream::consumer::pull};
use daybook_tests::prelude::*;
use futures::StreamExt;
use tokio::sync::mpsc;

struct User {
    nats: Client,
    errors: mpsc::UnboundedReceiver<String>,
}

impl User {
    async fn connect(stack: &Stack, name: &str, inbox: &str) -> Self {
        let url = url::Url::parse(&stack.nats.url(name)).unwrap();
        let (sender, errors) = mpsc::unbounded_channel();
        let options =
            ConnectOptions::with_user_and_password(name.into(), url.password().unwrap().into());
        let options = options
            .custom_inbox_prefix(inbox)
            .event_callback(move |event| {
                if let Event::ServerError(error) = event {
                    sender.send(error.to_string()).ok();
                }
                std::future::ready(())
            });
        Self {
            nats: options.connect(url.as_str()).await.unwrap(),
            errors,
        }
    }

    async fn cannot_subscribe(&mut self, subject: &'static str) {
        let _subscription = self.nats.subscribe(subject).await.unwrap();
        self.refused(subject).await;
    }

    async fn cannot_publish(&mut self, subject: &'static str) {
        self.nats.publish(subject, "{}".into()).await.unwrap();
        self.refused(subject).await;
    }

    async fn refused(&mut self, subject: &str) {
        let error = tokio::time::timeout(TIMEOUT, self.errors.recv())
            .await
            .expect(subject)
            .unwrap();
        assert_mentions!(
            error.to_lowercase(),
            "permissions violation",
            &subject.to_lowercase()
        );
    }
}

#[tokio::test]
async fn a_pools_user_reads_no_events_and_no_other_pools_work() {
    let stack = Stack::start().await;
    let mut pool = User::connect(&stack, "pool-other", "daybook.v1.pool.other.inbox").await;

    for subject in [
        "daybook.events.>",
        "daybook.v1.live.>",
        "daybook.v1.work.>",
        "daybook.v1.pool.default.>",
        "_INBOX.>",
    ] {
        pool.cannot_subscribe(subject).await;
    }
    for subject in [
        "$JS.API.CONSUMER.MSG.NEXT.DAYBOOK_WORK_default.scripted",
        "$JS.API.CONSUMER.CREATE.DAYBOOK_EVENTS",
        "$JS.API.STREAM.MSG.GET.DAYBOOK_EVENTS",
        "daybook.v1.leader.command",
        "daybook.v1.leader.pool.default",
        "daybook.v1.supply.default",
        "daybook.events.default.s.turn.ended",
    ] {
        pool.cannot_publish(subject).await;
    }
}

#[tokio::test]
async fn another_pool_cannot_speak_for_a_run_or_fetch_its_secrets() {
    let stack = Stack::start().await;
    stack
        .api
        .ok(
            "secrets:put",
            json!({"name": "KEY", "value": "not for other pools"}),
        )
        .await;
    let session = stack.session().await;
    session.run("hello").await;
    let name = json!({"tenant": "default", "id": session.id});
    let run = session.events().await.of("run.claimed")[0]["runId"].take();
    let pool = User::connect(&stack, "pool-other", "daybook.v1.pool.other.inbox").await;
    let ask = async |subject, message: Value| {
        String::from_utf8(
            pool.nats
                .request(subject, message.to_string().into())
                .await
                .unwrap()
                .payload
                .into(),
        )
        .unwrap()
    };

    let reports = json!({"Reports": [{"session": name, "run": run, "first": 1, "reports": []}]});
    assert_mentions!(
        ask("daybook.v1.leader.pool.other", reports).await,
        &format!(r#""revoked":[{run}]"#)
    );
    let secrets = json!({"For": {"session": name, "run": run, "need": {"Secrets": ["KEY"]}}});
    assert_mentions!(
        ask("daybook.v1.supply.other", secrets).await,
        "no longer holds"
    );
}

#[tokio::test]
async fn a_tenants_subscriber_sees_only_its_own_events_and_publishes_none() {
    let stack = Stack::start().await;
    let mut bot = User::connect(&stack, "tenant-default", "_INBOX_default").await;
    let mut plain = bot
        .nats
        .subscribe("daybook.events.default.>")
        .await
        .unwrap();
    let durable = pull::Config {
        durable_name: Some("default~bot".into()),
        filter_subject: "daybook.events.default.>".into(),
        ..pull::Config::default()
    };
    let mut jetstream = async_nats::jetstream::new(bot.nats.clone());
    jetstream.set_timeout(Duration::from_secs(1));
    let create = async || {
        jetstream
            .create_consumer_on_stream(durable.clone(), "DAYBOOK_EVENTS")
            .await
            .ok()
    };
    let mut kept = eventually("the stream", create)
        .await
        .messages()
        .await
        .unwrap();

    stack
        .api
        .as_member("other", &["write"])
        .await
        .create(json!({"id": "theirs"}))
        .await;
    stack.api.create(json!({"id": "ours"})).await;

    assert_eq!(
        plain.next().await.unwrap().subject.as_str(),
        "daybook.events.default.ours.session.created"
    );
    let message = kept.next().await.unwrap().unwrap();
    assert_eq!(
        message.subject.as_str(),
        "daybook.events.default.ours.session.created"
    );
    message.double_ack().await.unwrap();
    for subject in [
        "daybook.events.>",
        "daybook.events.other.>",
        "daybook.v1.>",
        "_INBOX.>",
    ] {
        bot.cannot_subscribe(subject).await;
    }
    for subject in [
        "daybook.events.default.ours.turn.ended",
        "$JS.API.CONSUMER.CREATE.DAYBOOK_EVENTS.default~bot.daybook.events.>",
        "$JS.API.CONSUMER.DURABLE.CREATE.DAYBOOK_EVENTS.default~bot",
        "$JS.API.STREAM.MSG.GET.DAYBOOK_EVENTS",
    ] {
        bot.cannot_publish(subject).await;
    }
}

#[tokio::test]
async fn a_runs_holder_gets_only_the_secrets_of_its_session() {
    let stack = Stack::start().await;
    for name in ["MODEL_KEY", "PAYROLL"] {
        let secret = json!({"name": name, "value": format!("value of {name}")});
        stack.api.ok("secrets:put", secret).await;
    }
    let session = stack.session().await;
    session.run("hello").await;
    let run = session.events().await.of("run.claimed")[0]["runId"].take();
    let pool = User::connect(&stack, "pool-default", "daybook.v1.pool.default.inbox").await;
    let fetch = async |name: &str| {
        let session = json!({"tenant": "default", "id": session.id});
        let request = json!({"For": {"session": session, "run": run, "need": {"Secrets": [name]}}});
        let reply = pool
            .nats
            .request("daybook.v1.supply.default", request.to_string().into())
            .await;
        String::from_utf8(reply.unwrap().payload.into()).unwrap()
    };

    assert_mentions!(fetch("MODEL_KEY").await, "value of MODEL_KEY");
    let refusal = fetch("PAYROLL").await;
    assert_mentions!(refusal, "not for this session");
    assert!(!refusal.contains("value of"));
}
