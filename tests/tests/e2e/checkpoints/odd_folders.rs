//! What an agent or an upstream can do that no checkpoint holds.

use daybook_tests::prelude::*;

use super::{SMALL_LIMIT, fork, in_new_clone, last_prompt, missing, paths, skipped};

#[tokio::test]
async fn what_cannot_be_saved_is_named_to_all_and_costs_nothing_else() {
    let mut stack = Stack::with(SMALL_LIMIT).await;
    let session = in_new_clone(&stack).await;
    session
        .run("sh mkdir closed; echo earlier > closed/file")
        .await;
    let script = "remember blue\n\
                  sh echo edit >> a.txt; head -c 400000 /dev/urandom > big; mkfifo pipe\n\
                  sh echo x > locked; chmod 000 locked closed; head -c 900000 /dev/zero > built";

    session.run(script).await;

    let left_out = ["big", "closed", "locked", "pipe"];
    assert_eq!(skipped(&session).await, left_out);
    assert_has!(session.events().await.of("turn.ended")[1], {"outcome": "done", "saved": true});
    session.run("hello").await;
    assert_mentions!(
        last_prompt(&stack),
        "will be lost",
        "big",
        "max_checkpoint_bytes"
    );
    session.run("hello").await;
    assert!(!last_prompt(&stack).contains("will be lost"));

    stack.replace_runner().await;
    // A run that starts no agent must not swallow the news.
    assert_eq!(
        session.shell("cat a.txt closed/file; ls").await,
        "a\nedit\nearlier\na.txt\nb.txt\nclosed\nrun.sh\n"
    );
    session.just("session:stop").await;
    assert_eq!(session.run("recall").await["text"], "blue");
    assert_mentions!(last_prompt(&stack), "was restored", "big", "locked");
    assert_eq!(
        paths(&session.events().await.of("run.ready")[1]["missing"]),
        left_out
    );
}

#[tokio::test]
async fn a_removed_working_directory_comes_back_from_the_last_checkpoint() {
    let stack = Stack::start().await;
    for session in [stack.session().await, in_new_clone(&stack).await] {
        session.run("sh echo kept > file").await;

        session.run("remember blue\nsh rm -rf $PWD").await;

        assert_eq!(
            session.run("recall\nsh cat file").await["text"],
            "bluekept\n"
        );
        assert_mentions!(last_prompt(&stack), "it was removed");
    }
}

#[tokio::test]
async fn a_session_starts_again_whatever_became_of_its_folder() {
    let stack = Stack::start().await;
    let url = format!("file://{}", crate::workspaces::origin(&stack));
    let clone = json!({"git": {"url": url}});
    let workspace = stack.api.ok("workspaces:createOrTouch", clone).await;
    let survives = async |harm: &str| {
        let session = stack
            .api
            .create(json!({"workspaceId": workspace["id"]}))
            .await;
        session.run("remember blue\nsh echo kept > file").await;
        session.run(&format!("sh {harm}")).await;
        session.just("session:stop").await;
        session
    };
    let harms = [
        "rm -rf ~",
        "rm -rf $TMPDIR",
        "chmod 000 .",
        "chmod 000 ~ $TMPDIR ..",
        "cd ..; mv work elsewhere; ln -s /etc work",
        "rm -rf .git",
        "rm -rf .git/objects",
        "rm -rf .git; git init -q",
        "echo junk > .git/HEAD",
        "echo junk > .git/index",
        "echo '[' > .git/config",
        "touch .git/index.lock",
        "rm .gitignore; mkfifo .gitignore",
        "for i in $(seq 300); do mkdir a-long-name-of-a-folder; cd -P a-long-name-of-a-folder; done",
    ];
    let sessions = futures::future::join_all(harms.map(survives)).await;

    let mut stack = stack;
    for is_moved in [false, true] {
        if is_moved {
            stack.replace_runner().await;
        }
        for (harm, session) in harms.iter().zip(&sessions) {
            let turn = session.run("recall\nsh cat file").await;
            assert_eq!(
                turn["text"], "bluekept\n",
                "after `{harm}`, moved: {is_moved}: {turn}"
            );
        }
    }
}

#[tokio::test]
async fn a_session_goes_on_when_upstream_rewrites_its_base_away() {
    let mut stack = Stack::start().await;
    let session = in_new_clone(&stack).await;
    let work = "remember blue\nsh echo c > c.txt; git add .; git commit -qm own; echo mine >> a.txt; rm b.txt";
    session.run(work).await;
    let rewrite = "echo theirs > run.sh; git commit -qa --amend -m rewritten; git branch -D other; \
                   rm -rf ../origin.git; git clone -q --bare --no-local . ../origin.git";
    stack.sh(stack.path("code/source"), rewrite);

    stack.replace_runner().await;

    let turn = session
        .run("recall\nsh cat a.txt c.txt run.sh; git status --short")
        .await;
    assert_eq!(
        turn["text"],
        "bluea\nmine\nc\ntheirs\n M a.txt\n D b.txt\n?? c.txt\n"
    );
    assert_mentions!(last_prompt(&stack), "no longer has");
    assert_eq!(
        paths(&session.events().await.of("run.ready")[1]["missing"]),
        [".git"]
    );
    session.ok("workspace:push", json!({"branch": "fix"})).await;
    assert_eq!(
        stack.sh(stack.path("code/origin.git"), "git show fix:c.txt"),
        "c\n"
    );
    stack.replace_runner().await;
    assert_eq!(session.shell("cat c.txt; git status --short").await, "c\n");
}

#[tokio::test]
async fn a_merged_branch_outlives_its_deletion_upstream() {
    let mut stack = Stack::start().await;
    let session = in_new_clone(&stack).await;
    session.run("sh git merge -q origin/other").await;
    let delete = "git branch -D other; git reflog expire --expire=all --all; git gc -q --prune=now";
    stack.sh(stack.path("code/origin.git"), delete);

    stack.replace_runner().await;

    assert_eq!(
        session
            .shell("git fsck; git log -1 --format=%s; git status --short")
            .await,
        "other\n"
    );
}

async fn with_small_disk() -> Stack {
    let mut stack = Stack::servers("runner.max_checkpoint_bytes = 1000000").await;
    let runner = Disk::around(&stack.service("runner"), &stack.runner_dir(0));
    stack
        .runners
        .push(Process::start(runner, stack.path("runner-0.log")));
    stack.add_projector();
    stack.api = stack.add_gateway().await;
    stack
}

#[tokio::test]
async fn a_session_that_fills_the_disk_keeps_its_work_and_frees_the_runner() {
    let stack = with_small_disk().await;
    let session = stack.session().await;

    session
        .run("sh echo kept > file; cat /dev/zero > filler")
        .await;
    session.just("session:stop").await;

    assert_eq!(skipped(&session).await, ["filler"]);
    assert_eq!(stack.session().await.run("say room").await["text"], "room");
    assert_eq!(session.shell("ls; cat file").await, "file\nkept\n");
}

#[tokio::test]
async fn a_busy_session_that_fills_the_disk_costs_no_other_its_unsaved_files() {
    let stack = with_small_disk().await;
    let stopped = stack.session().await;
    stopped.run("sh head -c 68000000 /dev/zero > unsaved").await;
    stopped.just("session:stop").await;
    let filler = stack.session().await;

    filler
        .submit("sh cat /dev/zero > filler\nwait seen\nsh rm filler")
        .await;
    until("a sweep", async || {
        stack.runners[0].log().contains("the disk is full of")
    })
    .await;
    stack.open_gate("seen");
    filler.ended(0).await;

    assert_eq!(stopped.shell("ls").await, "unsaved\n");
}

#[tokio::test]
async fn an_ignore_file_that_was_deleted_while_it_was_new_no_longer_holds() {
    let stack = Stack::start().await;
    let session = in_new_clone(&stack).await;
    // Its times are too new for as long as this goes on.
    let write = "sh mkdir out; echo '*' > out/.gitignore\n\
                 sh (until [ -e $TMPDIR/stop ]; do touch -c out/.gitignore; done) \
                 >/dev/null 2>&1 &";
    session.run(write).await;
    session
        .run("sh rm out/.gitignore; touch $TMPDIR/stop; echo work > out/x")
        .await;

    let fork = fork(&session, json!({})).await;

    assert_eq!(fork.shell("cat out/x").await, "work\n");
}

#[tokio::test]
async fn a_file_that_outgrows_the_limit_keeps_its_last_saved_version() {
    let stack = Stack::with(SMALL_LIMIT).await;
    let session = in_new_clone(&stack).await;
    session
        .run("sh echo mine > a.txt; truncate -s 250000 data")
        .await;
    session
        .run("sh truncate -s 400000 a.txt data; truncate -s 250000 new")
        .await;
    session.run("sh echo edit > b.txt").await;

    let fork = fork(&session, json!({})).await;

    let turn = fork
        .run("sh cat a.txt b.txt; wc -c < data; wc -c < new")
        .await;
    assert_eq!(turn["text"], "mine\nedit\n250000\n250000\n");
    assert_eq!(paths(&missing(&fork).await), ["a.txt", "data"]);
}

#[tokio::test]
async fn edits_can_be_committed_and_pushed_after_a_move_without_a_file_that_git_had() {
    let stack = Stack::with(SMALL_LIMIT).await;
    let url = format!("file://{}", crate::workspaces::origin(&stack));
    let commits = "git commit -qm big; echo t >> src; git commit -qam later";
    let cases = [
        (
            "staged",
            "true",
            "true",
            "src\nwhole\nfirst\n",
            "no longer staged",
        ),
        (
            "committed",
            "true",
            commits,
            "src\nwhole\nfirst\n",
            "main was reset",
        ),
        (
            "detached",
            "git checkout -q --detach",
            commits,
            "src\nwhole\nfirst\n",
            "HEAD was reset",
        ),
        (
            "orphan",
            "git checkout -q --orphan new",
            commits,
            "src\n",
            "has no commit",
        ),
    ];
    for (name, before, after, log, told) in cases {
        let session = crate::workspaces::in_clone(&stack, json!({"git": {"url": url}})).await;
        let script = format!(
            "sh git commit -q --allow-empty -m whole; {before}\n\
             sh truncate -s 400000 big; echo s > src; git add -A; {after}"
        );
        session.run(&script).await;
        let source = session.shell("cat src").await;

        let fork = fork(&session, json!({})).await;

        let turn = fork
            .run("sh git commit -qm src src; git log --format=%s")
            .await;
        assert_eq!(turn["text"], log, "{name}");
        assert_mentions!(last_prompt(&stack), told);
        let missing = missing(&fork).await;
        let names_the_file =
            |item: &Value| item["path"] == "big" && item["reason"].to_string().contains(told);
        assert!(
            missing.as_array().unwrap().iter().any(names_the_file),
            "{missing}"
        );
        fork.ok("workspace:push", json!({"branch": name})).await;
        let show = format!("git show {name}:src");
        assert_eq!(stack.sh(stack.path("code/origin.git"), &show), source);
    }
}
