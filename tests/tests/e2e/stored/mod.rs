//! What a release stored opens whole in this one, and its runners are still understood. Each folder
//! of tests/stored is one release's, written by `make stored`.

mod sample;

use std::{fs, path::PathBuf};

use daybook_bus::{Confirmation, DirectiveMessage, FromRunner, RunnerRequest, StoreRequest, Work};
use daybook_domain::{LogName, Report, Seq, decide::Claim};
use daybook_store::{LogKey, Store};
use daybook_tests::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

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
        for _as_stored_and_rebuilt in 0..2 {
            for line in read("answers.jsonl").lines() {
                let (path, answer): (String, Value) = serde_json::from_str(line).unwrap();
                assert_has!(stack.api.post(&path, "").await.data(), answer);
            }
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

#[test]
fn each_releases_runner_messages_are_read_and_written_with_nothing_lost() {
    fn again<T: Serialize + DeserializeOwned>(message: &Value) -> Value {
        json!(
            serde_json::from_str::<T>(&message.to_string())
                .unwrap_or_else(|error| panic!("{error} in {message}"))
        )
    }
    for release in releases() {
        for line in fs::read_to_string(release.join("messages.jsonl"))
            .unwrap()
            .lines()
        {
            let (kind, message): (String, Value) = serde_json::from_str(line).unwrap();
            let read: fn(&Value) -> Value = match kind.as_str() {
                "FromRunner" => again::<FromRunner>,
                "Report" => again::<Report>,
                "Supply" => again::<StoreRequest>,
                "Order" => again::<DirectiveMessage>,
                "Inquiry" => again::<RunnerRequest>,
                "Work" => again::<Work>,
                "Claim" => again::<(Claim, u64)>,
                "Confirmation" => again::<Confirmation>,
                other => panic!("no message is a {other}"),
            };
            assert_has!(read(&message), message);
        }
    }
}
