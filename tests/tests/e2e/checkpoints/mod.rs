//! P11: a turn that is done is saved, and what cannot be saved is named and costs nothing else.

mod collection;
mod diff;
mod fork;
mod kept_folder;
mod losses;
mod odd_folders;
mod on_s3;
mod random_work;
mod rewind;
mod saving;

use daybook_tests::prelude::*;

use crate::workspaces::{in_clone, origin};

const SMALL_LIMIT: &str = "runner.max_checkpoint_bytes = 300000";
const LANDLOCK: &str = "runner.sandboxes = ['landlock']";

async fn in_new_clone(stack: &Stack) -> Session {
    let url = format!("file://{}", origin(stack));
    in_clone(stack, json!({"git": {"url": url}})).await
}

/// The paths that the session's last checkpoint left out.
async fn skipped(session: &Session) -> Vec<String> {
    let checkpoints = session.events().await.of("checkpoint.saved");
    paths(&checkpoints.as_array().unwrap().last().unwrap()["skipped"])
}

fn paths(list: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for item in list.as_array().into_iter().flatten() {
        paths.push(item["path"].as_str().unwrap().to_owned());
    }
    paths.sort();
    paths
}

/// What the last `run.ready` says that the files were restored without.
async fn missing(session: &Session) -> Value {
    let ready = session.events().await.of("run.ready");
    ready.as_array().unwrap().last().unwrap()["missing"].clone()
}

async fn rewind(session: &Session, turn_id: u64) -> Value {
    session
        .ok("session:rewind", json!({"turn_id": turn_id}))
        .await
}

async fn fork(parent: &Session, arg: Value) -> Session {
    let forked = parent.ok("session:fork", arg).await;
    parent.api.session(forked["id"].as_str().unwrap())
}

/// All the text of the last prompt that an agent got.
fn last_prompt(stack: &Stack) -> String {
    stack
        .agents
        .params("session/prompt")
        .last()
        .unwrap()
        .to_string()
}

/// A turn for each word, which the agent remembers, makes a file of, and says.
async fn write_turns(session: &Session, words: &[&str]) {
    for word in words {
        let script = format!("remember {word}\nsh touch {word}\nsay said {word}");
        assert_has!(session.run(&script).await, {"outcome": "done"});
    }
}

/// Asks the agent, in a turn.
async fn memory_and_files(session: &Session) -> String {
    let turn = session.run("recall\nsh echo : *").await;
    turn["text"].as_str().unwrap().trim_end().into()
}

/// The turns that have this mark, on which all reads of turns must agree.
async fn marked(session: &Session, mark: &str) -> Vec<u64> {
    let messages = session.just("messages:list").await;
    let mut ids = Vec::new();
    for turn in session.just("turns:list").await["items"]
        .as_array()
        .unwrap()
    {
        let id = turn["turn_id"].as_u64().unwrap();
        assert_eq!(session.ended(id).await, *turn);
        for message in messages["items"].as_array().unwrap() {
            assert!(message["turn_id"] != id || message[mark] == turn[mark]);
        }
        if turn[mark] == true {
            ids.push(id);
        }
    }
    ids
}

/// Of what [`write_noise`] writes, which no compression shrinks.
const NOISE_BYTES: u64 = 300_000;

/// A turn that fills a file with random bytes. Returns their checksum.
async fn write_noise(session: &Session, file: &str) -> String {
    let script = format!("sh head -c {NOISE_BYTES} /dev/urandom | tee {file} | cksum");
    let turn = session.run(&script).await;
    assert_has!(turn, {"outcome": "done"});
    turn["text"].as_str().unwrap().into()
}

async fn checksum(session: &Session, file: &str) -> String {
    session.shell(&format!("cksum < {file}")).await
}
