//! P11: a turn that is done is saved, and what cannot be saved is named and costs nothing else.

mod odd_folders;
mod random_work;
mod saving;

use daybook_tests::prelude::*;

use crate::workspaces::{in_clone, origin};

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

/// All the text of the last prompt that an agent got.
fn last_prompt(stack: &Stack) -> String {
    stack
        .agents
        .params("session/prompt")
        .last()
        .unwrap()
        .to_string()
}
