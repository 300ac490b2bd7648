//! Chunks stay for as long as a kept checkpoint or a save under way needs them, and no longer.

use daybook_checkpoint::Chunk;
use daybook_domain::{ChunkId, SessionRef};
use daybook_store::Store;
use daybook_tests::prelude::*;

use super::{NOISE_BYTES, checksum, fork, rewind, write_noise, write_turns};

/// How many files of noise the chunks add up to, once the collector has caught up.
async fn files_stored(stack: &Stack) -> u64 {
    until("the collector", async || {
        stack.postgres.count("uncollected").await == 0
    })
    .await;
    let sql = "select coalesce(sum(size), 0) from chunks";
    let row = stack.postgres.connect().await.query_one(sql, &[]).await;
    row.unwrap().get::<_, i64>(0).cast_unsigned() / NOISE_BYTES
}

#[tokio::test]
async fn only_the_last_turns_keep_their_chunks() {
    let mut stack = Stack::with("projector.kept_turns = 2").await;
    let session = stack.session().await;
    let mut sums = Vec::new();
    for _ in 0..6 {
        sums.push(write_noise(&session, "file").await);
    }

    // The ends of two turns, and the start of the first, which its diff needs.
    assert_eq!(files_stored(&stack).await, 3);
    session.ok("session:rewind", json!({"turn_id": 4})).await;
    for _ in 0..3 {
        session.run("say nothing changes").await;
    }

    assert_eq!(files_stored(&stack).await, 1);
    stack.replace_runner().await;
    assert_eq!(checksum(&session, "file").await, sums[4]);
}

#[tokio::test]
async fn a_file_that_comes_back_after_it_was_collected_is_stored_again() {
    let mut stack = Stack::with("projector.kept_turns = 1").await;
    let session = stack.session().await;
    let sum = write_noise(&session, "file").await;
    session.run("sh mv file $TMPDIR").await;
    write_turns(&session, &["red"]).await;
    assert_eq!(files_stored(&stack).await, 0);

    session.run("sh mv $TMPDIR/file .").await;

    assert_eq!(files_stored(&stack).await, 1);
    stack.replace_runner().await;
    assert_eq!(checksum(&session, "file").await, sum);
}

#[tokio::test]
async fn a_chunk_that_a_run_was_told_of_stays_until_its_next_checkpoint() {
    let stack = Stack::start().await;
    let store = Store::new(&stack.postgres.url, 1).unwrap();
    let name_of = |session: &Session| SessionRef {
        tenant: "default".parse().unwrap(),
        id: session.id.parse().unwrap(),
    };
    let sender = stack.session().await;
    let told = stack.session().await;
    write_turns(&sender, &["red"]).await;
    write_turns(&told, &["green"]).await;
    let chunk = Chunk {
        id: ChunkId([7; 32]),
        children: Vec::new(),
        compressed: "on its way".into(),
    };
    let asked = [(chunk.id, chunk.proof())];
    let is_stored = async || {
        stack
            .postgres
            .count("chunks where bytes = 'on its way'")
            .await
            == 1
    };
    store
        .put_chunks(&name_of(&sender), vec![chunk])
        .await
        .unwrap();
    assert_eq!(
        store.hold_chunks(&name_of(&told), &asked).await.unwrap(),
        []
    );

    sender.just("session:destroy").await;
    store.collect(&name_of(&told), 1).await.unwrap();
    assert!(is_stored().await);

    write_turns(&told, &["blue"]).await;
    until("its collection", async || !is_stored().await).await;
}

#[tokio::test]
async fn a_fork_keeps_what_it_shares_when_its_parent_is_erased() {
    let mut stack = Stack::start().await;
    for action in ["session:destroy", "session:purge"] {
        let parent = stack.session().await;
        let shared = write_noise(&parent, "shared").await;
        write_noise(&parent, "own").await;
        let forked = parent.ok("session:fork", json!({"turn_id": 0})).await;
        let fork = stack.api.session(forked["id"].as_str().unwrap());
        assert_eq!(files_stored(&stack).await, 2);

        parent.just(action).await;

        assert_eq!(files_stored(&stack).await, 1);
        stack.replace_runner().await;
        assert_eq!(checksum(&fork, "shared").await, shared);
        fork.just(action).await;
        for table in ["chunks", "chunk_holders", "chunk_marks"] {
            assert_eq!(stack.postgres.count(table).await, 0, "{table}");
        }
    }
}

#[tokio::test]
async fn collecting_after_a_small_change_leaves_most_rows_alone() {
    let stack = Stack::with("projector.kept_turns = 1").await;
    let session = stack.session().await;
    session
        .run("sh for n in $(seq 3000); do seq $n $((n + 400)) > $n; done")
        .await;
    write_turns(&session, &["red", "green"]).await;
    files_stored(&stack).await;
    let versions = "(select xmin::text as version, id from chunk_marks
                     union all select xmin::text, id from chunk_holders) versions";
    let copy = format!("create table earlier as select * from {versions}");
    stack.postgres.execute(&copy).await;

    session.run("sh echo more >> 1500").await;
    write_turns(&session, &["blue"]).await;
    files_stored(&stack).await;

    let all = stack.postgres.count("earlier").await;
    let changed = format!("(select * from {versions} except select * from earlier) changed");
    let changed = stack.postgres.count(&changed).await;
    // Those of the files on the pages of the manifest that changed.
    assert!(all > 6_000 && changed < all / 5, "{changed} of {all}");
}

#[tokio::test]
async fn a_fork_keeps_the_turn_that_it_was_forked_at_until_it_has_enough_of_its_own() {
    let stack = Stack::with("projector.kept_turns = 2").await;
    let parent = stack.session().await;
    let sum = write_noise(&parent, "file").await;
    let child = fork(&parent, json!({})).await;
    parent.just("session:destroy").await;
    child.shell("rm file").await;
    write_turns(&child, &["red"]).await;
    assert_eq!(files_stored(&stack).await, 1);

    rewind(&child, 0).await;
    assert_eq!(checksum(&child, "file").await, sum);

    child.shell("rm file").await;
    write_turns(&child, &["green", "blue"]).await;
    assert_eq!(files_stored(&stack).await, 0);
}
