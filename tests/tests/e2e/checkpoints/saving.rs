//! When a checkpoint is taken, and what it costs.

use daybook_tests::prelude::*;

use super::{in_new_clone, skipped};

async fn stored_bytes(stack: &Stack) -> i64 {
    let sql = "select sum(length(bytes) + length(children)) from chunks";
    stack
        .postgres
        .connect()
        .await
        .query_one(sql, &[])
        .await
        .unwrap()
        .get(0)
}

#[tokio::test]
async fn a_turn_that_is_done_outlives_its_runner() {
    let mut stack = Stack::with("projector.lease = '3s'").await;
    let session = stack.session().await;
    session.run("remember blue\nsh echo kept > file").await;

    stack.runners[0].kill();
    stack.add_runner();

    assert_eq!(
        session.run("recall\nsh cat file").await["text"],
        "bluekept\n"
    );
    assert_has!(session.events().await.of("run.ready")[1], {"restored": "native", "lostTurns": []});
}

#[tokio::test]
async fn a_runner_that_comes_back_prefers_its_folder_to_the_checkpoint() {
    let mut stack = Stack::with("projector.lease = '3s'").await;
    let session = stack.session().await;
    session.run("hello").await;
    session.submit("sh echo unsaved | tee file\nhang").await;
    until("the write", async || {
        session.events().await.text().contains("unsaved")
    })
    .await;

    stack.runners[0].restart();

    assert_eq!(session.run("sh cat file").await["text"], "unsaved\n");
    let events = session.events().await;
    assert_has!(events.of("turn.ended")[1], {"outcome": "interrupted", "saved": false});
    assert_mentions!(events.of("fault.recorded"), "turn 1 was not saved");
    assert_has!(events.of("run.ready")[1], {"lostTurns": []});
}

#[tokio::test]
async fn a_turn_that_changes_nothing_reuses_the_last_checkpoint() {
    let stack = Stack::start().await;
    let session = in_new_clone(&stack).await;
    session
        .run("sh for i in $(seq 50); do echo $i > $i; done")
        .await;

    for script in [
        "say nothing",
        "sh git status; cat 1; echo ignored > built",
        "say more",
    ] {
        session.run(script).await;
    }

    let events = session.events().await;
    assert_eq!(events.count("checkpoint.saved"), 1);
    assert_has!(events.of("turn.ended")[3], {"saved": true});
    assert_eq!(skipped(&session).await, [""; 0]);
}

#[tokio::test]
async fn a_change_that_no_tool_call_made_is_saved() {
    let mut stack = Stack::with("projector.lease = '3s'").await;
    let session = stack.session().await;
    let script = "sh for i in $(seq 50); do mkdir $i; echo same > $i/f; done; ln 3/f other-name; \
                  (until [ -e $GATES/go ]; do sleep 0.05; done; \
                   echo SAME > 7/f; echo link > other-name; echo > $TMPDIR/written \
                  ) >/dev/null 2>&1 &";
    session.run(script).await;
    session.run("hello").await;

    stack.open_gate("go");
    session
        .run("sh until [ -e $TMPDIR/written ]; do sleep 0.05; done")
        .await;
    stack.runners[0].kill();
    stack.add_runner();

    assert_eq!(session.run("sh cat 7/f 3/f").await["text"], "SAME\nlink\n");
}

#[tokio::test]
async fn an_edit_beside_large_files_stores_little_and_a_tenant_stores_each_chunk_once() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let fill = "sh seq 1500000 | gzip -1 > large; mkdir many; cd many; seq 2000 | split -l 1 -a 4";
    session.run(fill).await;
    let at_first = stored_bytes(&stack).await;
    assert!(at_first > 1_500_000);

    session
        .run("sh echo edit >> many/xabcd; echo more >> large")
        .await;
    let after_edit = stored_bytes(&stack).await;
    stack.session().await.run(fill).await;

    assert!(
        (1..100_000).contains(&(after_edit - at_first)),
        "{}",
        after_edit - at_first
    );
    assert!(stored_bytes(&stack).await - after_edit < at_first / 5);
}

#[tokio::test]
async fn a_tracker_that_was_killed_is_replaced() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run("sh echo 1 > file").await;

    stack.runners[0].kill_descendant("tracker").await;
    session.run("sh echo 2 > file").await;

    assert_has!(session.events().await.of("turn.ended")[1], {"saved": true});
}
