//! The result of `setup` is reused only where it is the same, and never holds a session's work.

use daybook_tests::prelude::*;

use super::{in_source, register, session_in, upstream};

/// Each run of it leaves another number.
const SETUP: &str =
    "mkdir deps; cat lock > deps/lock; od -An -N8 -tx /dev/urandom | tee deps/run > ~/run";

fn repository(stack: &Stack) -> Value {
    let files = [("a.txt", "1\n"), ("lock", "1\n"), (".gitignore", "deps\n")];
    json!({"url": upstream(stack, &files)})
}

/// Which run of `setup` a new session has the result of.
async fn run_of(session: &Session) -> String {
    let run = session
        .shell("cmp deps/run ~/run && cmp lock deps/lock && git status -s && cat deps/run")
        .await;
    assert_eq!(run.lines().count(), 1, "{run}");
    run
}

fn commit(stack: &Stack, change: &str) {
    in_source(
        stack,
        &format!("{change}; git add .; git commit -qm new; git push -q origin main"),
    );
}

#[tokio::test]
async fn a_result_serves_the_same_commit_and_never_has_another_sessions_changes() {
    let stack = Stack::start().await;
    let workspace = register(&stack, json!({"git": repository(&stack), "setup": SETUP})).await;
    let first = session_in(&stack, &workspace).await;
    let run = run_of(&first).await;
    let spoil = "echo x | tee a.txt deps/run ~/run new; git tag mine; \
                 for f in /base.git/objects/pack/*; do chmod u+w $f; echo >> $f; done; true";
    first.shell(spoil).await;
    in_source(&stack, "git push -q origin main:later");

    for _ in 0..3 {
        let next = session_in(&stack, &workspace).await;
        assert_eq!(run_of(&next).await, run);
        assert_eq!(
            next.shell("git tag; git fsck; git branch -r --list '*/later'")
                .await,
            "  origin/later\n"
        );
        next.shell(spoil).await;
    }

    commit(&stack, "echo 2 > a.txt");
    let newer = session_in(&stack, &workspace).await;
    assert_ne!(run_of(&newer).await, run);
    assert_eq!(newer.shell("cat a.txt").await, "2\n");
}

#[tokio::test]
async fn with_its_inputs_named_a_result_serves_later_commits_until_they_change() {
    let stack = Stack::start().await;
    let new = json!({"git": repository(&stack), "setup": SETUP, "setupInputs": ["**/lock"]});
    let workspace = register(&stack, new).await;
    in_source(
        &stack,
        "git checkout -qb side; git commit -qm s --allow-empty; git push -q origin side; \
         git checkout -q main",
    );
    let on_side = stack
        .api
        .create(json!({"workspaceId": workspace, "ref": "side"}))
        .await;
    let of_side = run_of(&on_side).await;
    let of_main = run_of(&session_in(&stack, &workspace).await).await;
    assert_ne!(of_main, of_side, "anyone can push a side branch");

    commit(&stack, "git rm -q a.txt; echo b > b.txt");
    let later = session_in(&stack, &workspace).await;
    assert_eq!(run_of(&later).await, of_main);
    assert_eq!(
        later.shell("ls; git log --format=%s -1").await,
        "b.txt\ndeps\nlock\nnew\n"
    );

    commit(&stack, "echo 2 > lock");
    assert_ne!(run_of(&session_in(&stack, &workspace).await).await, of_main);
}

#[tokio::test]
async fn a_result_is_not_reused_across_tenants_paths_or_against_the_workspaces_wish() {
    let stack = Stack::start().await;
    let new = json!({"git": repository(&stack), "setup": SETUP});
    let workspace = register(&stack, new.clone()).await;
    let mut runs = vec![run_of(&session_in(&stack, &workspace).await).await];

    let other = stack
        .api
        .as_member("other", &["read", "write", "exec"])
        .await;
    let theirs = other.ok("workspaces:createOrTouch", new).await["id"].take();
    runs.push(run_of(&other.create(json!({"workspaceId": theirs})).await).await);
    for _ in 0..2 {
        let elsewhere = json!({"workspaceId": workspace, "sandbox": "landlock"});
        runs.push(run_of(&stack.api.create(elsewhere).await).await);
    }
    stack
        .api
        .ok(
            "workspaces:update",
            json!([workspace, {"cacheSetup": false}]),
        )
        .await;
    runs.push(run_of(&session_in(&stack, &workspace).await).await);

    runs.sort();
    runs.dedup();
    assert_eq!(runs.len(), 5);
}

#[tokio::test]
async fn a_fork_gets_its_work_over_the_cached_result() {
    let stack = Stack::start().await;
    let workspace = register(&stack, json!({"git": repository(&stack), "setup": SETUP})).await;
    let session = session_in(&stack, &workspace).await;
    let run = run_of(&session).await;
    session
        .run("sh echo work > a.txt; git commit -qam work; echo loose > b")
        .await;
    commit(&stack, "echo 2 > a.txt");

    let fork = stack
        .api
        .session(session.just("session:fork").await["id"].as_str().unwrap());

    let look = "cat deps/run a.txt b; git log --format=%s";
    assert_eq!(
        fork.shell(look).await,
        format!("{run}work\nloose\nwork\nfirst\n")
    );
}

#[tokio::test]
async fn a_setup_that_leaves_its_secret_behind_fails_and_names_the_file() {
    let stack = Stack::start().await;
    stack
        .api
        .ok(
            "secrets:put",
            json!({"name": "NPM", "value": "registry-token"}),
        )
        .await;
    let setup = "echo $TOKEN > $TMPDIR/used; echo token=$TOKEN > ~/.npmrc";
    let new = json!({"git": repository(&stack), "setup": setup, "env": {"TOKEN": "{secret:NPM}"}});
    let workspace = register(&stack, new).await;

    let turn = session_in(&stack, &workspace)
        .await
        .run("sh cat ~/.npmrc")
        .await;

    assert_mentions!(turn["error"], "home/.npmrc");
    let tidy = json!({"setup": format!("{setup}; rm ~/.npmrc")});
    stack
        .api
        .ok("workspaces:update", json!([workspace, tidy]))
        .await;
    let session = session_in(&stack, &workspace).await;
    assert_eq!(
        session.shell("echo ${TOKEN-none}; ls $TMPDIR").await,
        "none\n"
    );
    let data = stack.runner_dir(0).join("cache");
    assert_eq!(stack.sh(data, "grep -rl registry-token . || true"), "");
}

#[tokio::test]
async fn the_cache_keeps_to_its_bound() {
    let stack = Stack::with("runner.max_cache_bytes = 5000000").await;
    let setup = "head -c 1500000 /dev/urandom > deps";
    let workspace = register(&stack, json!({"git": repository(&stack), "setup": setup})).await;
    for number in 2..6 {
        commit(&stack, &format!("echo {number} > a.txt"));
        session_in(&stack, &workspace).await.shell("true").await;
    }

    let cache = stack.runner_dir(0).join("cache");
    until("the cache to be trimmed", async || {
        let kilobytes = stack.sh(&cache, "du -sk . 2>/dev/null | cut -f1");
        (3_000..5_000).contains(&kilobytes.trim().parse::<u64>().unwrap())
    })
    .await;
}

#[tokio::test]
async fn a_setup_that_makes_a_branch_and_a_commit_makes_them_for_every_session() {
    let stack = Stack::start().await;
    let setup = "git checkout -qb work; echo 2 > a.txt; git commit -qam patched";
    let workspace = register(&stack, json!({"git": repository(&stack), "setup": setup})).await;
    for _ in 0..2 {
        let session = session_in(&stack, &workspace).await;
        let state = "git branch --show-current; git log -1 --format=%s; git status -s";
        assert_eq!(session.shell(state).await, "work\npatched\n");
    }
}
