//! Checkpoints and blobs in S3, as SeaweedFS serves it.

use daybook_tests::prelude::*;

use super::{NOISE_BYTES, checksum, write_noise};

const IN_POSTGRES: &str = "(select bytes from chunks union all select bytes from blobs) stored
                           where bytes is not null";

async fn with_seaweed(config: &str) -> (Stack, Seaweed) {
    let mut stack = Stack::servers(config).await;
    let seaweed = Seaweed::start(&stack.path("seaweed")).await;
    stack.object_store = seaweed.settings();
    stack.start_services().await;
    (stack, seaweed)
}

/// With the settings that the stack now has.
async fn replace_gateway_and_projector(stack: &mut Stack) {
    stack.gateways.last_mut().unwrap().kill();
    let projector = stack.projectors.last_mut().unwrap();
    projector.signal(Signal::TERM);
    projector.exit().await;
    stack.add_projector();
    stack.api = stack.add_gateway().await;
    // A write, so that it leads.
    stack.session().await;
}

/// How many files of noise the objects add up to.
async fn files_stored(seaweed: &Seaweed) -> u64 {
    let objects = seaweed.objects("default").await;
    objects.iter().map(|(_, size)| size).sum::<u64>() / NOISE_BYTES
}

/// Runs a prompt that is stored as a blob.
async fn run_large_prompt(session: &Session) {
    let turn = session
        .run(&format!("say large\n{}", ".".repeat(300_000)))
        .await;
    assert_mentions!(turn["text"], "large");
}

async fn read_large_prompt(session: &Session) -> Answer {
    let queued = session.events().await.of("turn.queued");
    let mut turns = queued.as_array().unwrap().iter();
    let large = turns.find(|turn| !turn["blob"].is_null()).unwrap();
    session.call("blobs:get", large["blob"].clone()).await
}

async fn until_objects_say(api: &Api, words: &str) {
    until(words, async || {
        let readiness = api.get("/readyz?check=objects").await;
        readiness.body.to_string().contains(words)
    })
    .await;
}

async fn until_objects_work(api: &Api) {
    until("the object store", async || {
        api.get("/readyz?check=objects").await.status == 200
    })
    .await;
}

#[tokio::test]
async fn bytes_go_to_the_bucket_and_leave_it_with_their_last_holder() {
    let (mut stack, seaweed) = with_seaweed("projector.kept_turns = 1").await;
    let parent = stack.session().await;
    write_noise(&parent, "shared").await;
    let shared = write_noise(&parent, "shared").await;
    let forked = parent.ok("session:fork", json!({})).await;
    let fork = stack.api.session(forked["id"].as_str().unwrap());
    write_noise(&parent, "own").await;
    until("the first file to go", async || {
        files_stored(&seaweed).await == 2
    })
    .await;
    run_large_prompt(&parent).await;
    parent.run("big-update 700000").await;
    until("the agent's blob to move", async || {
        stack.postgres.count(IN_POSTGRES).await == 0
    })
    .await;
    assert_mentions!(read_large_prompt(&parent).await.data(), "say large");

    parent.just("session:purge").await;

    assert_eq!(files_stored(&seaweed).await, 1);
    stack.replace_runner().await;
    assert_eq!(checksum(&fork, "shared").await, shared);
    fork.just("session:destroy").await;
    assert_eq!(seaweed.objects("default").await, []);
}

#[tokio::test]
async fn while_it_is_down_turns_go_on_and_are_saved_afterwards() {
    let (mut stack, mut seaweed) = with_seaweed("").await;
    let session = stack.session().await;
    let stopped = stack.session().await;
    let purged = stack.session().await;
    let before = write_noise(&stopped, "file").await;
    stopped.just("session:stop").await;
    write_noise(&purged, "file").await;
    stack.replace_runner().await;
    session.run("say started").await;

    seaweed.server.kill();

    let (during, unrestored) =
        tokio::join!(write_noise(&session, "file"), stopped.submit("say on"));
    let events = session.events().await;
    assert_has!(events.of("turn.ended")[1], {"saved": false});
    assert_mentions!(events.of("fault.recorded"), "object store is unreachable");
    until_objects_say(&stack.api, "unreachable").await;
    assert_eq!(stack.api.get("/readyz").await.status, 200);
    let doctor = stack.cli(&["doctor"]).await;
    assert_eq!(doctor.code, 1);
    assert_mentions!(doctor.stdout, "object store is unreachable");
    let large = session.call("prompts:submit", Session::input(&".".repeat(300_000)));
    assert_mentions!(large.await.refused(50301), "object store");
    let purge = purged.call("session:purge", json!({})).await;
    assert_mentions!(purge.refused(50301), "erased later");
    // It does not start without its files.
    until("a failed start", async || {
        stopped.events().await.count("run.ended") > 1
    })
    .await;
    assert_eq!(stopped.events().await.count("run.ready"), 1);

    seaweed.restart().await;

    stopped.ended(unrestored).await;
    assert_eq!(checksum(&stopped, "file").await, before);
    stack.replace_runner().await;
    assert_eq!(checksum(&session, "file").await, during);
    until_objects_work(&stack.api).await;
    until("the purge", async || files_stored(&seaweed).await == 2).await;
}

#[tokio::test]
async fn when_it_hangs_the_turn_ends_and_the_run_stays_until_its_work_is_saved() {
    let config = "[runner]\nidle_timeout = '300ms'\ncheckpoint_interval = '1s'";
    let (mut stack, mut seaweed) = with_seaweed(config).await;
    let session = stack.session().await;
    seaweed.server.signal(Signal::STOP);

    let sum = write_noise(&session, "file").await;

    let failures = stack.projectors[0].log().matches("no answer in").count();
    until(
        "time for the idle timeout and a last save to pass",
        async || stack.projectors[0].log().matches("no answer in").count() > failures + 12,
    )
    .await;
    assert_eq!(session.events().await.count("run.ended"), 0);
    seaweed.server.signal(Signal::CONT);
    let events = session.until("run.ended").await;
    assert_has!(events.of("turn.ended"), [{"saved": false}]);
    assert_has!(events.last(), {"reason": "idle"});
    stack.replace_runner().await;
    assert_eq!(checksum(&session, "file").await, sum);
}

#[tokio::test]
async fn bytes_move_there_and_back_and_a_wrong_setting_is_named() {
    let mut stack = Stack::start().await;
    let seaweed = Seaweed::start(&stack.path("seaweed")).await;
    let id = stack.session().await.id;
    let sum = write_noise(&stack.api.session(&id), "file").await;
    run_large_prompt(&stack.api.session(&id)).await;
    let is_whole = async |stack: &mut Stack| {
        stack.replace_runner().await;
        let session = stack.api.session(&id);
        assert_eq!(checksum(&session, "file").await, sum);
        assert_mentions!(read_large_prompt(&session).await.data(), "say large");
    };
    let to_s3 = ["admin", "objects", "move", "--to", "s3"];
    assert_mentions!(
        stack.cli(&to_s3).await.failed(),
        "DAYBOOK_OBJECT_STORE_URL is not set"
    );
    stack.object_store = vec![("DAYBOOK_OBJECT_STORE_URL", "bucket/prefix".into())];
    assert_mentions!(stack.cli(&to_s3).await.failed(), "s3://BUCKET/PREFIX");
    stack.object_store = seaweed.settings();
    assert_mentions!(stack.cli(&to_s3).await.failed(), "Restart every projector");

    replace_gateway_and_projector(&mut stack).await;
    stack.cli(&to_s3).await.ok();

    assert_eq!(stack.postgres.count(IN_POSTGRES).await, 0);
    is_whole(&mut stack).await;

    stack
        .object_store
        .push(("AWS_SECRET_ACCESS_KEY", "wrong".into()));
    until_objects_say(&stack.add_gateway().await, "denies access").await;
    stack.gateways.pop();
    stack.object_store.clear();
    until_objects_say(&stack.add_gateway().await, "is not set").await;
    stack.gateways.pop();

    stack.object_store = seaweed.settings();
    stack
        .cli(&["admin", "objects", "move", "--to", "postgres"])
        .await
        .ok();

    write_noise(&stack.api.session(&id), "later").await;
    assert_eq!(seaweed.objects("default").await, []);
    stack.object_store.clear();
    replace_gateway_and_projector(&mut stack).await;
    is_whole(&mut stack).await;
}

#[tokio::test]
async fn a_pause_keeps_objects_for_a_backup_and_a_check_finds_what_differs() {
    let (stack, seaweed) = with_seaweed("").await;
    let objects = async |args: &[&str]| stack.cli(&[&["admin", "objects"], args].concat()).await;
    let session = stack.session().await;
    write_noise(&session, "file").await;

    let (key, _) = seaweed.objects("default").await.remove(0);
    let bytes = seaweed.take(&key).await;
    let check = objects(&["check"]).await;
    assert_eq!((check.code, check.stdout.trim()), (1, key.as_str()));
    seaweed.put(&key, bytes).await;
    seaweed.put(&format!("other/{:032x}", 1), vec![1]).await;
    seaweed.put("other/notes.txt", vec![1]).await;
    assert_mentions!(
        objects(&["check"]).await.stderr,
        "unknown to the database: 1"
    );
    objects(&["check", "--erase-unknown"]).await.ok();
    assert_eq!(
        seaweed.objects("other").await,
        [("other/notes.txt".into(), 1)]
    );

    objects(&["pause", "1h"]).await.ok();
    let purge = session.call("session:purge", json!({})).await;
    assert_mentions!(purge.refused(50301), "paused for a backup");
    assert_eq!(files_stored(&seaweed).await, 1);
    objects(&["resume"]).await.ok();
    until("the erasure", async || {
        seaweed.objects("default").await.is_empty()
    })
    .await;
}
