//! What a release stored opens whole in this one, and its runners get no work if they cannot keep
//! the promises. Each folder of tests/stored is one release's, written by `make stored`.

mod sample;
mod sample_of_teams;

use std::{fs, path::PathBuf};

use daybook_bus::subject;
use daybook_domain::{LogName, Seq, SessionRef};
use daybook_store::{LogKey, Store};
use daybook_tests::prelude::*;

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("stored")
}

fn releases() -> Vec<PathBuf> {
    let releases: Vec<_> = fs::read_dir(folder())
        .unwrap()
        .map(|release| release.unwrap().path())
        .collect();
    assert!(!releases.is_empty());
    releases
}

/// Every event of every log, as a CloudEvent.
async fn all_events(stack: &Stack) -> Events {
    let store = Store::new(&stack.postgres.url, 1).unwrap();
    let mut events = Events::default();
    for log in stack
        .postgres
        .connect()
        .await
        .query("select * from logs order by key", &[])
        .await
        .unwrap()
    {
        let name = LogName::from_parts(log.get("tenant"), log.get("kind"), log.get("id")).unwrap();
        let add = |event| {
            events.add(&daybook_api::cloud_event(&name, &event));
            Ok(())
        };
        store
            .each_event(LogKey(log.get("key")), Seq(0), Seq(u64::MAX), add)
            .await
            .unwrap();
    }
    events
}

#[tokio::test]
async fn each_releases_database_opens_whole_and_its_session_resumes() {
    for release in releases() {
        let read = |name| fs::read_to_string(release.join(name)).unwrap();
        let mut stack = Stack::servers("").await;
        let dump =
            zstd::decode_all(fs::File::open(release.join("database.sql.zst")).unwrap()).unwrap();
        stack.postgres.restore(str::from_utf8(&dump).unwrap()).await;
        stack.start_services().await;

        assert_eq!(
            all_events(&stack).await.lines,
            Vec::from_iter(read("events.jsonl").lines())
        );
        let store = Store::new(&stack.postgres.url, 1).unwrap();
        let kept = SessionRef::new(&"default".parse().unwrap(), &"kept".parse().unwrap());
        for _as_stored_and_rebuilt in 0..2 {
            for line in read("answers.jsonl").lines() {
                let (path, answer): (String, Value) = serde_json::from_str(line).unwrap();
                assert_has!(stack.api.post(&path, "").await.data(), answer);
            }
            let filter = json!({"query": "BLUE allow-once", "adapter": "scripted"});
            until("the session to be found", async || {
                let found = stack.api.items("sessions:search", filter.clone()).await;
                includes(&json!(found), &json!([{"sessionId": "kept", "turn_id": 0}]))
            })
            .await;
            // It must leave the checkpoint that is restored below.
            store.collect(&kept, 1).await.unwrap();
            stack.cli(&["admin", "rebuild"]).await.ok();
        }

        let session = stack.api.session("kept");
        let turn = session
            .run("recall\nsh cat file; printf %s $MODEL_KEY | rev")
            .await;
        assert_eq!(turn["text"], "blue\nsaved\nyek-elpmas");
        assert_has!(session.events().await.of("run.ready")[1], {
            "restored": "native",
            "lostTurns": [],
        });
    }
}

/// The first message of this kind that a runner of 0.1.0 sent to the leader.
fn old_message(kind: &str) -> Value {
    let lines = fs::read_to_string(folder().join("0.1.0/messages.jsonl")).unwrap();
    let mut messages = lines
        .lines()
        .map(|line| serde_json::from_str::<(String, Value)>(line).unwrap());
    let found = messages.find(|(name, message)| name == "FromRunner" && message[kind].is_object());
    found.unwrap().1
}

#[tokio::test]
async fn a_runner_of_0_1_0_gets_no_work_and_doctor_says_why() {
    let mut stack = Stack::servers("").await;
    stack.add_projector();
    stack.api = stack.add_gateway().await;
    let session = stack.session().await;
    session.submit("say new").await;
    let bus = stack.nats.connect().await;
    let pool = "default".parse().unwrap();
    let ask = async |message: &Value| -> Value {
        let inbox = format!("{}.old", subject::pool_inbox(&pool));
        let request = async_nats::Request::new()
            .inbox(inbox)
            .payload(message.to_string().into());
        let reply = bus
            .nats
            .send_request(subject::from_pool(&pool), request)
            .await;
        serde_json::from_slice(&reply.unwrap().payload).unwrap()
    };
    let name = json!({"tenant": "default", "id": session.id});
    let mut claim = old_message("Claim");
    claim["Claim"]["session"] = name;

    ask(&old_message("Heartbeat")).await;

    let doctor = stack.cli(&["doctor"]).await;
    assert_eq!(doctor.code, 1);
    assert_mentions!(
        doctor.stdout,
        "(0.1.0) gets no work",
        "older release",
        "replace it"
    );
    assert_has!(ask(&claim).await, {"claim": "Later"});
    assert_mentions!(session.just("session:read").await["waiting"], "no_runner");

    stack.add_runner();
    assert_eq!(session.ended(0).await["text"], "new");
    // The consumer that it would pull from is named after the adapter alone.
    let queue = bus
        .jetstream()
        .get_stream("DAYBOOK_WORK_default")
        .await
        .unwrap();
    queue.consumer_info("scripted").await.unwrap_err();
}
