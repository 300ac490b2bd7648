//! What a push holds, where it may go, and whom it credits.

use daybook_tests::prelude::*;

use super::{SANDBOXES, in_source, in_upstream, register, session_in, upstream};

async fn in_new_clone(stack: &Stack) -> Session {
    let url = upstream(stack, &[("a.txt", "a\n"), (".gitignore", "*.log\n")]);
    session_in(stack, &register(stack, json!({"git": {"url": url}})).await).await
}

#[tokio::test]
async fn a_nested_repository_is_pushed_as_its_files_and_a_worktree_is_named() {
    let stack = Stack::start().await;
    let session = in_new_clone(&stack).await;
    let scaffold = "git init -q app; echo x > app/x; echo l > app/x.log; \
                    git init -q app/inner; echo y > app/inner/y; \
                    git init -q added; echo z > added/z; git -C added add z; \
                    git -C added commit -qm z; git add added; git commit -qm link; \
                    git worktree add -q .claude/worktrees/w";
    session.run(&format!("sh {scaffold}")).await;

    let pushed = session
        .ok("workspace:push", json!({"branch": "work"}))
        .await;

    assert_has!(pushed["skipped"], [{"path": ".claude/worktrees/w"}]);
    assert_eq!(
        in_upstream(
            &stack,
            "git ls-tree -r --format='%(objecttype) %(path)' work"
        ),
        "blob .gitignore\nblob a.txt\nblob added/z\nblob app/inner/y\nblob app/x\n"
    );
}

#[tokio::test]
async fn what_nobody_could_clone_or_git_would_not_commit_is_refused() {
    let stack = Stack::start().await;
    let session = in_new_clone(&stack).await;
    let push = async || {
        session
            .call("workspace:push", json!({}))
            .await
            .refused(40904)
    };
    let conflict = "git checkout -qb side; echo 1 > a.txt; git commit -qam 1; \
                    git checkout -q main; echo 2 > a.txt; git commit -qam 2; git merge side";
    session.run(&format!("sh {conflict}")).await;
    assert_mentions!(push().await, "a.txt has a conflict");

    let submodule = "git merge --abort; git init -q sub; git -C sub commit -qm s --allow-empty; \
                     git submodule add https://example.com/sub.git sub";
    session.run(&format!("sh {submodule}")).await;
    assert_mentions!(push().await, "the submodule sub has changes");
    assert_eq!(in_upstream(&stack, "git branch"), "* main\n");
}

#[tokio::test]
async fn the_default_branch_and_the_base_take_a_push_only_if_an_admin_allows_it() {
    let stack = Stack::start().await;
    let url = upstream(&stack, &[("a.txt", "a\n")]);
    in_upstream(&stack, "git branch release");
    let workspace = register(&stack, json!({"git": {"url": url}})).await;
    let on_release = json!({"workspaceId": workspace, "ref": "refs/heads/release"});
    let session = stack.api.create(on_release.clone()).await;
    session.shell("echo b > b.txt").await;
    for branch in ["main", "release"] {
        let refusal = session
            .call("workspace:push", json!({"branch": branch}))
            .await;
        assert_mentions!(refusal.refused(40904), branch, "pushToBase");
    }

    let allow = json!([workspace, {"pushToBase": true}]);
    let member = stack
        .api
        .as_member("default", &["read", "write", "exec"])
        .await;
    member
        .call("workspaces:update", allow.clone())
        .await
        .refused(40301);
    stack.api.ok("workspaces:update", allow).await;
    let session = stack.api.create(on_release).await;
    session.shell("echo b > b.txt").await;
    session
        .ok("workspace:push", json!({"branch": "main"}))
        .await;
    assert_eq!(in_upstream(&stack, "git show main:b.txt"), "b\n");
}

#[tokio::test]
async fn a_commit_credits_the_person_and_says_what_changed_less_what_setup_made() {
    let stack = Stack::start().await;
    let url = upstream(&stack, &[("a.txt", "a\n"), ("lock", "1\n")]);
    let setup = "echo 2 > lock; echo made > generated";
    let workspace = register(&stack, json!({"git": {"url": url}, "setup": setup})).await;
    let for_ada = stack
        .api
        .with_header("daybook-on-behalf-of", "ada@example.com");
    let session = for_ada.create(json!({"workspaceId": workspace})).await;
    session
        .run("sh echo own > own; git add own; git commit -qm own; echo b >> a.txt")
        .await;

    let for_bob = stack
        .api
        .with_header("daybook-on-behalf-of", "Bob <bob@example.com>");
    let pushed = for_bob
        .session(&session.id)
        .ok("workspace:push", json!({"branch": "w"}))
        .await;

    assert_has!(pushed["skipped"], [{"path": "generated"}]);
    assert_eq!(
        in_upstream(&stack, "git log --format='%an %ae: %s' --name-only main..w"),
        "Bob bob@example.com: Change a.txt\n\na.txt\nada ada@example.com: own\n\nown\n"
    );
}

#[tokio::test]
async fn a_session_fetches_from_a_remote_that_only_the_runner_can_read() {
    let stack = Stack::start().await;
    let url = upstream(&stack, &[("a.txt", "a\n")]);
    let workspace = register(&stack, json!({"git": {"url": url}})).await;
    for sandbox in SANDBOXES {
        let session = stack
            .api
            .create(json!({"workspaceId": workspace, "sandbox": sandbox}))
            .await;
        session.shell("true").await;
        in_source(
            &stack,
            &format!("echo {sandbox} > a.txt; git commit -qam new; git push -q origin main"),
        );

        assert_eq!(
            session.shell("git pull -q 2>&1; cat a.txt").await,
            format!("{sandbox}\n")
        );
        assert_mentions!(
            session.shell("git push origin HEAD:own 2>&1; true").await,
            "daybook push"
        );
    }
}

#[tokio::test]
async fn a_submodule_that_cannot_be_had_is_named_and_costs_nothing_else() {
    let stack = Stack::start().await;
    let listed = "[submodule \"gone\"]\npath = gone\nurl = ../gone.git\n";
    let url = upstream(&stack, &[("a.txt", "a\n"), (".gitmodules", listed)]);
    let link = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),gone";
    in_source(
        &stack,
        &format!("{link}; git commit -qm link; git push -q origin main"),
    );
    let session = session_in(
        &stack,
        &register(&stack, json!({"git": {"url": url}})).await,
    )
    .await;

    assert_eq!(session.run("sh cat a.txt").await["text"], "a\n");

    assert_has!(session.events().await.of("run.ready")[0]["missing"], [{"path": "gone"}]);
}

#[tokio::test]
async fn a_task_starts_from_its_ref_also_when_it_is_retried() {
    let stack = Stack::start().await;
    let url = upstream(&stack, &[("a.txt", "main\n")]);
    in_source(
        &stack,
        "echo side > a.txt; git commit -qam side; git push -q origin HEAD:side",
    );
    let workspace = register(&stack, json!({"git": {"url": url}})).await;
    stack
        .api
        .ok("roles:put", json!({"name": "r", "workspaceId": workspace}))
        .await;
    let task = json!({"id": "t", "role": "r", "ref": "side", "text": "sh cat a.txt\nstop refusal"});
    let ended = async || {
        stack
            .api
            .ok("tasks:wait", json!({"id": "t", "waitMs": 60_000}))
            .await
    };

    stack.api.ok("tasks:submit", task).await;
    assert_has!(ended().await, {"state": "failed", "head": "side"});
    stack.api.ok("tasks:retry", json!("t")).await;
    assert_has!(ended().await, {"head": "side", "attempts": [{}, {}]});
}

#[tokio::test]
async fn naming_a_repository_again_does_not_replace_its_setup() {
    let stack = Stack::start().await;
    let git = json!({"url": upstream(&stack, &[("a.txt", "a\n")])});
    let workspace = register(&stack, json!({"git": git, "setup": "make"})).await;

    let again = stack.api.call(
        "workspaces:createOrTouch",
        json!({"git": git, "setup": "true"}),
    );

    assert_mentions!(again.await.refused(40934), "workspaces update");
    assert_eq!(
        register(&stack, json!({"git": git, "setup": "make"})).await,
        workspace
    );
    let id = workspace.as_str().unwrap();
    let changed = stack
        .cli(&["workspaces", "update", id, "--setup", "true", "--json"])
        .await;
    assert_eq!(changed.json()["setup"], "true");
}
