//! Events that have been packed read as they did before.

use daybook_tests::prelude::*;

async fn until_packed(stack: &Stack) {
    until("every event to be packed", async || {
        stack.postgres.count("events").await == 0
    })
    .await;
}

#[tokio::test]
async fn packed_turns_replay_the_same_bytes_from_any_cursor() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let mut live = session.viewer(0);
    session
        .submit("count 50 500\ntool-stamps 6000 0 100\nsay \"a\\u0000\\n\u{2028}b\"")
        .await;
    let seen = live.until("turn.ended").await;
    let messages = session.just("messages:list").await;
    let turns = session.just("turns:list").await;

    until_packed(&stack).await;

    assert!(stack.postgres.count("packs").await > 2);
    assert_eq!(session.events().await.lines[..seen.lines.len()], seen.lines);
    assert_eq!(session.just("messages:list").await, messages);
    assert_eq!(session.just("turns:list").await, turns);
    for cursor in [0, 1, 30, 2_000, seen.lines.len() - 1] {
        assert_eq!(
            session
                .viewer(cursor as u64)
                .until("turn.ended")
                .await
                .lines,
            seen.lines[cursor..]
        );
    }

    assert_has!(session.ok("events:list", json!({"after": 1_000_000})).await, {
        "items": [],
        "has_more": false,
    });

    session.run("say more").await;
    assert_eq!(
        session.events().await.text(),
        seen.text() + "more",
        "packed and unpacked events read as one"
    );
    stack.cli(&["admin", "rebuild"]).await.ok();
    assert_eq!(
        session.just("turns:list").await["items"][0],
        turns["items"][0]
    );
}

#[tokio::test]
async fn a_purge_erases_packs_and_its_tombstone_can_be_packed() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run("say words-to-forget\ntool-stamps 6000").await;
    until_packed(&stack).await;
    assert_mentions!(
        stack
            .postgres
            .tables_holding("words-to-forget")
            .await
            .join(" "),
        "packs"
    );

    session.just("session:purge").await;
    until_packed(&stack).await;
    stack.cli(&["admin", "rebuild"]).await.ok();

    assert_eq!(
        stack.postgres.tables_holding("words-to-forget").await,
        [""; 0]
    );
    stack
        .api
        .call("sessions:create", json!({"id": session.id}))
        .await
        .refused(40932);
}

#[tokio::test]
async fn plans_that_are_made_while_no_event_is_unpacked_do_not_read_the_whole_table() {
    let stack = Stack::servers("").await;
    stack.cli(&["admin", "migrate"]).await.ok();
    stack.postgres.execute("vacuum analyze events").await;
    let postgres = stack.postgres.connect().await;

    let reads = "begin;
                 select logs_to_pack(0, 0, 1, 1);
                 select oldest_spans(1, 1, 1);
                 select read_spans(1, 0, 1, 1, 1);
                 select erase_spans(1, 1);
                 select pack_spans((1, 1, 1, 0, ''), 0)";
    postgres.batch_execute(reads).await.unwrap();

    let sql = "select seq_scan, idx_scan from pg_stat_xact_user_tables where relname = 'events'";
    let scans = postgres.query_one(sql, &[]).await.unwrap();
    assert_eq!(scans.get::<_, i64>("seq_scan"), 0);
    assert!(scans.get::<_, i64>("idx_scan") >= 5);
}
