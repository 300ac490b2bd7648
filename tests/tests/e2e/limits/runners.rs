//! What a runner saves, compares and keeps.

use std::{
    fs::File,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use daybook_tests::prelude::*;

use super::MIB;

#[tokio::test]
async fn a_folder_that_is_over_256_deep_is_left_out_and_named() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let skipped_with = async |depth: usize| {
        // The working directory is the first.
        let folder = "d/".repeat(depth - 1);
        session
            .run(&format!("sh mkdir -p {folder}; echo deep > {folder}file"))
            .await;
        let saved = session.events().await.of("checkpoint.saved");
        saved.as_array().unwrap().last().unwrap()["skipped"].clone()
    };

    assert_eq!(skipped_with(256).await.get(0), None);
    assert_mentions!(skipped_with(257).await[0], "d/d/", "nested too deeply");
}

#[tokio::test]
async fn a_directory_outside_git_has_a_diff_up_to_2000_files_or_8_mib() {
    let stack = Stack::start().await;
    let diff_in = async |name: &str, script: String| {
        let cwd = stack.folder(name, &[]);
        stack.sh(&cwd, &script);
        let session = stack.api.create(json!({"metadata": {"cwd": cwd}})).await;
        session.run("sh echo new > new").await;
        session.call("workspace:diff", json!({})).await
    };
    let files = |count: usize| format!("seq {count} | xargs touch");
    let bytes = |size: usize| format!("truncate -s {size} file");

    for (name, script) in [("many", files(2_000)), ("large", bytes(8 * MIB))] {
        assert_eq!(diff_in(name, script).await.data()["files"], json!(["new"]));
    }
    for (name, script) in [("more", files(2_001)), ("larger", bytes(8 * MIB + 1))] {
        assert_mentions!(
            diff_in(name, script).await.refused(40904),
            "nothing to compare"
        );
    }
}

#[tokio::test]
async fn a_stopped_sessions_folder_goes_after_24_hours() {
    let mut stack = Stack::start().await;
    let stopped_for = async |minutes| {
        let session = stack.session().await;
        session.run("sh echo kept > file").await;
        session.just("session:stop").await;
        let find = format!("grep -rl --include=label.json {} $PWD", session.id);
        let label = PathBuf::from(stack.sh(stack.runner_dir(0), &find).trim());
        let stopped_at = SystemTime::now() - Duration::from_mins(minutes);
        File::open(&label)
            .unwrap()
            .set_modified(stopped_at)
            .unwrap();
        (session, label)
    };
    let (_, younger) = stopped_for(24 * 60 - 10).await;
    let (session, older) = stopped_for(24 * 60 + 1).await;

    stack.runners[0].restart();

    until("the sweep", async || !older.exists()).await;
    assert_eq!(session.run("sh cat file").await["text"], "kept\n");
    assert!(younger.exists());
}
