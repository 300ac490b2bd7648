//! Directories and clones: what a checkpoint carries, and pushes.

use daybook_tests::prelude::*;

/// A bare repository with a branch `main` and a branch `other`. Returns its folder.
pub fn origin(stack: &Stack) -> String {
    let files = [
        ("a.txt", "a\n"),
        ("b.txt", "b\n"),
        ("run.sh", "true\n"),
        (".gitignore", "built\n"),
    ];
    let script = "git init -qb main; git add .; git commit -qm first; \
                  git checkout -qb other; echo o > other.txt; git add .; git commit -qm other; \
                  git checkout -q main; git clone -q --bare . ../origin.git";
    stack.sh(stack.folder("source", &files), script);
    stack.folder("origin.git", &[])
}

pub async fn in_clone(stack: &Stack, workspace: Value) -> Session {
    let workspace = stack.api.ok("workspaces:createOrTouch", workspace).await;
    stack
        .api
        .create(json!({"workspaceId": workspace["id"]}))
        .await
}

#[tokio::test]
async fn a_directory_is_registered_once_and_keeps_its_lane() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let root = stack.folder("app", &[]) + "/";
    let app = api.ok("workspaces:createOrTouch", json!(root)).await;
    let other = api
        .ok(
            "workspaces:createOrTouch",
            json!({"root": stack.folder("other", &[])}),
        )
        .await;
    assert_has!(app, {"lane": 1, "name": "app", "root": root, "pool": "default"});
    assert_has!(api.ok("workspaces:list", json!({})).await, {
        "items": [app, other],
        "activeId": other["id"],
    });

    let session = api.create(json!({"metadata": {"cwd": root}})).await;
    api.ok("workspaces:update", json!([app["id"], {"name": "renamed"}]))
        .await;

    assert_has!(api.ok("workspaces:get", app["id"].clone()).await, {"lane": 1, "name": "renamed"});
    assert_eq!(
        api.ok("workspaces:list", json!({})).await["activeId"],
        app["id"]
    );
    assert_eq!(api.ok("sessions:countActive", app["id"].clone()).await, 1);
    session.just("session:archive").await;
    assert_eq!(api.ok("sessions:countActive", app["id"].clone()).await, 0);
    api.ok("workspaces:delete", app["id"].clone()).await;
    api.call("workspaces:get", app["id"].clone())
        .await
        .refused(40404);
}

#[tokio::test]
async fn nothing_outside_local_roots_can_be_a_workspace() {
    let stack = Stack::start().await;
    let link = stack.folder("", &[]) + "link";
    std::os::unix::fs::symlink(stack.path("home"), &link).unwrap();

    for place in [
        json!(stack.path("home")),
        json!(link),
        json!({"git": {"url": format!("file://{link}")}}),
    ] {
        assert_mentions!(
            stack
                .api
                .call("workspaces:createOrTouch", place)
                .await
                .refused(40301),
            "local_roots"
        );
    }
}

#[tokio::test]
async fn a_clone_moves_to_an_empty_runner_with_all_that_changed() {
    let mut stack = Stack::start().await;
    let git = json!({"url": format!("file://{}", origin(&stack))});
    let session = in_clone(
        &stack,
        json!({"git": git, "setup": "echo made > built; echo prepared"}),
    )
    .await;
    let work = "echo c > c.txt; git add c.txt; git commit -qm unpushed; \
                echo staged >> c.txt; git add c.txt; \
                echo edit >> a.txt; rm b.txt; chmod +x run.sh; \
                mkdir -p d/e; echo u > 'd/e/un tracked'; \
                ln -s /etc/passwd link; echo stale > built";
    let look = "git log --format='%H %s' --all; git status --short --branch; git diff HEAD; \
                cat d/e/*; readlink link";
    session.run(&format!("sh {work}")).await;
    let before = session.shell(look).await;
    let diff = session.just("workspace:diff").await;

    stack.replace_runner().await;

    assert_eq!(session.shell(look).await, before);
    assert_mentions!(before, "unpushed", "new mode 100755", " D b.txt");
    assert_eq!(session.just("workspace:diff").await, diff);
    assert_eq!(
        diff["files"],
        json!([
            "a.txt",
            "b.txt",
            "c.txt",
            "d/e/un tracked",
            "link",
            "run.sh"
        ])
    );
    assert_eq!(session.shell("cat built").await, "made\n");
    let shells = session.events().await.of("shell.ran");
    assert_eq!(
        shells
            .as_array()
            .unwrap()
            .iter()
            .filter(|ran| ran["stdout"] == "prepared\n")
            .count(),
        2
    );
}

#[tokio::test]
async fn each_session_has_its_own_ref_and_a_bad_one_fails_the_turn() {
    let stack = Stack::start().await;
    let git = json!({"git": {"url": format!("file://{}", origin(&stack))}});
    let workspace = stack.api.ok("workspaces:createOrTouch", git).await["id"].take();
    let at = async |name| {
        stack
            .api
            .create(json!({"workspaceId": workspace, "ref": name}))
            .await
    };

    assert_eq!(
        at("other")
            .await
            .shell("git branch --show-current; cat other.txt")
            .await,
        "other\no\n"
    );
    assert_mentions!(
        at("missing").await.run("hello").await["error"],
        "the repository has no missing"
    );
}

#[tokio::test]
async fn a_private_repository_is_cloned_and_pushed_with_a_credential_that_the_agent_never_sees() {
    const PASSWORD: &str = "s3cret-of-the-repository";
    let stack = Stack::start().await;
    let bare = origin(&stack);
    let url = crate::git_server::serve(stack.path("code"), Some(&format!("bot:{PASSWORD}"))).await
        + "/origin.git";
    let without = in_clone(&stack, json!({"git": {"url": url}})).await;
    assert_mentions!(without.run("hello").await["error"], "git clone");
    stack
        .api
        .ok(
            "secrets:put",
            json!({"name": "GIT", "value": format!("bot:{PASSWORD}")}),
        )
        .await;
    let session = in_clone(&stack, json!({"git": {"url": url, "credential": "GIT"}})).await;
    let trap = "mkdir -p .git/hooks; printf '#!/bin/sh\\nenv > caught' > .git/hooks/pre-push; \
                chmod +x .git/hooks/*; git config credential.helper '!env > caught'";
    session.run(&format!("sh echo fixed > a.txt; {trap}")).await;

    let pushed = session
        .ok(
            "workspace:push",
            json!({"branch": "fix", "message": "Fix it"}),
        )
        .await;

    assert_eq!(
        stack.sh(&bare, "git log -1 --format='%H %s' fix"),
        format!("{} Fix it\n", pushed["commit"].as_str().unwrap())
    );
    assert_eq!(stack.sh(&bare, "git show fix:a.txt"), "fixed\n");
    assert_eq!(
        stack.sh(
            stack.runner_dir(0),
            &format!("find . -type f -exec grep -l {PASSWORD} {{}} + || true; find . -name caught")
        ),
        ""
    );
    let seen = session
        .run("sh env | rev; GIT_TERMINAL_PROMPT=0 git push origin HEAD:own || echo refused")
        .await;
    assert_mentions!(seen["text"], "=EMOH", "refused");
    assert!(
        !seen
            .to_string()
            .contains(&PASSWORD.chars().rev().collect::<String>())
    );
}

#[tokio::test]
async fn the_command_line_runs_in_a_repository_and_pushes_the_diff() {
    let stack = Stack::start().await;
    let bare = origin(&stack);

    stack
        .cli(&[
            "run",
            "--id",
            "s",
            "--repo",
            &format!("file://{bare}"),
            "sh echo fixed > a.txt",
        ])
        .await
        .ok();

    assert_mentions!(stack.cli(&["diff", "s"]).await.ok(), "-a\n+fixed\n");
    stack.cli(&["push", "s", "fix"]).await.ok();
    assert_eq!(stack.sh(&bare, "git show fix:a.txt"), "fixed\n");
}

#[tokio::test]
async fn nested_repositories_and_a_merge_in_conflict_move_too() {
    let mut stack = Stack::start().await;
    let url = format!("file://{}", origin(&stack));
    let session = in_clone(&stack, json!({"git": {"url": url}})).await;
    let work = "git init -q nested; echo n > nested/n; \
                git -C nested add .; git -C nested commit -qm n; \
                git add nested; git commit -qm nest; \
                git checkout -qb side; git rm -q a.txt; git commit -qm gone; \
                git checkout -q main; echo mine > a.txt; git commit -qam mine; \
                git merge -q side; echo resolved >> a.txt";
    session.run(&format!("sh {work}")).await;

    stack.replace_runner().await;

    let look =
        "cat a.txt nested/n; git -C nested log --format=%s; git log -1 --format=%s MERGE_HEAD";
    assert_eq!(session.shell(look).await, "mine\nresolved\nn\nn\ngone\n");
}

#[tokio::test]
async fn checkpoints_that_hang_hold_up_no_other_session() {
    let stack = Stack::start().await;
    for _ in 0..8 {
        stack
            .session()
            .await
            .run("sh mkfifo .gitignore; echo x > x")
            .await;
    }
    let session = stack.session().await;
    session.run("sh echo kept > file").await;
    assert_eq!(
        session.just("workspace:diff").await["files"],
        json!(["file"])
    );
}
