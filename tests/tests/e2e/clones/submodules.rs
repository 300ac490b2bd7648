//! A push neither drops work in a submodule, nor links to a commit that nobody can fetch.

use daybook_tests::prelude::*;

use super::{in_source, in_upstream, register, session_in, upstream};

/// A session in a repository with the submodule `lib`.
async fn with_submodule(stack: &Stack, setup: &str) -> Session {
    let script = "git init -qb main; git add .; git commit -qm first; \
                  git clone -q --bare . ../lib.git";
    stack.sh(stack.folder("library", &[("l.txt", "1\n")]), script);
    let url = upstream(stack, &[("a.txt", "a\n")]);
    in_source(
        stack,
        "git -c protocol.file.allow=always submodule add -q ../lib.git lib; \
         git commit -qm lib; git push -q origin main",
    );
    let workspace = register(stack, json!({"git": {"url": url}, "setup": setup})).await;
    session_in(stack, &workspace).await
}

#[tokio::test]
async fn a_link_whose_repository_was_removed_is_pushed_as_its_files() {
    let stack = Stack::start().await;
    let session = with_submodule(&stack, "echo made > lib/generated").await;
    let scaffold = "git init -q app; echo x > app/x; git -C app add x; git -C app commit -qm x; \
                    git add app; git commit -qm link; rm -rf app/.git";
    session.shell(scaffold).await;

    let pushed = session.ok("workspace:push", json!({"branch": "w"})).await;

    assert_eq!(in_upstream(&stack, "git show w:app/x"), "x\n");
    assert_has!(pushed["skipped"], [{"path": "lib/generated"}]);
    let library = stack.folder("lib.git", &[]);
    assert_eq!(stack.sh(library, "git branch"), "* main\n");
}

#[tokio::test]
async fn work_in_a_submodule_that_is_not_checked_out_is_refused() {
    let stack = Stack::start().await;
    let session = with_submodule(&stack, "true").await;
    let push = async || session.call("workspace:push", json!({})).await;

    let hide = "git -C lib commit -qm own --allow-empty; git commit -qam link; \
                git submodule -q deinit lib";
    session.shell(hide).await;
    assert_mentions!(push().await.refused(40904), "lib has commits");

    session
        .shell("git reset -q --hard origin/main; echo z > lib/z")
        .await;
    assert_mentions!(push().await.refused(40904), "lib has files and no .git");
}

#[tokio::test]
async fn a_commit_that_only_another_remote_has_is_pushed() {
    let stack = Stack::start().await;
    let session = with_submodule(&stack, "true").await;
    let fetch = "cd lib; git commit -qm theirs --allow-empty; \
                 git update-ref refs/remotes/upstream/main HEAD";
    session.shell(fetch).await;

    let pushed = session.ok("workspace:push", json!({"branch": "w"})).await;

    assert_eq!(pushed["submodules"], json!(["lib"]));
}

#[tokio::test]
async fn a_push_after_a_pull_keeps_the_commit_that_a_reviewer_moved_a_submodule_to() {
    let stack = Stack::start().await;
    let session = with_submodule(&stack, "true").await;
    session.shell("true").await;
    in_source(
        &stack,
        "git -C lib commit -qm newer --allow-empty; git -C lib push -q origin HEAD:main; \
         git commit -qam bump; git push -q origin main",
    );
    session.shell("git pull -q && echo b >> a.txt").await;

    let pushed = session.ok("workspace:push", json!({"branch": "w"})).await;

    assert_has!(pushed["skipped"], [{"path": "lib"}]);
    assert_eq!(
        in_upstream(&stack, "git diff --name-only main w"),
        "a.txt\n"
    );
    session.shell("echo 2 > lib/l.txt").await;
    let refusal = session.call("workspace:push", json!({})).await;
    assert_mentions!(refusal.refused(40904), "git submodule update");
}

#[tokio::test]
async fn a_submodule_on_a_private_host_is_fetched_only_once_the_tenant_lists_it() {
    for sandbox in super::SANDBOXES {
        let stack = Stack::start().await;
        let other = crate::git_server::serve(stack.path("code"), None).await;
        with_submodule(&stack, "true").await;
        let repoint = format!(
            "git config -f .gitmodules submodule.lib.url {other}/lib.git; \
             git commit -qam move; git push -q origin main"
        );
        in_source(&stack, &repoint);
        let git = json!({"git": {"url": format!("file://{}", stack.folder("upstream.git", &[]))}});
        let workspace = register(&stack, git).await;
        let new = json!({"workspaceId": workspace, "sandbox": sandbox});

        let session = stack.api.create(new.clone()).await;
        assert_eq!(session.shell("cat a.txt; ls lib").await, "a\n");
        let refused = &session.events().await.of("network.refused")[0];
        assert_eq!(format!("http://127.0.0.1:{}", refused["port"]), other);

        let network = json!({"mode": "listed", "allow": [other.strip_prefix("http://")]});
        let tenant = json!({"id": "default", "network": network});
        stack.api.ok("tenants:put", tenant).await;
        let session = stack.api.create(new).await;
        assert_eq!(session.shell("cat lib/l.txt").await, "1\n");
    }
}
