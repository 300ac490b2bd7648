//! A private repository with submodules and LFS, on a real server, under each sandbox.

use daybook_tests::prelude::*;

use super::{SANDBOXES, in_source, register};

/// `app` has `lib` as a submodule, and that has `deep`. Both `app` and `lib` have a file in LFS.
async fn private_app(stack: &Stack, gitea: &Gitea) -> Value {
    let mut script = gitea.log_in();
    for (name, content) in [
        ("deep", "echo deep > deep.txt"),
        (
            "lib",
            "git submodule -q add ../deep.git deep; echo lib > lib.txt; track; seq 50 > lib.bin",
        ),
        (
            "app",
            "git submodule -q add ../lib.git vendor/lib; echo app > a.txt; track; \
             seq 9000 > big.bin",
        ),
    ] {
        let url = gitea.create_repository(name).await;
        script += &format!(
            "\ntrack() {{ git lfs track '*.bin' >/dev/null; }}\n\
             (git init -qb main {name}; cd {name}; git remote add origin {url}; {content}; \
             git add .; git commit -qm first; git push -q origin main)"
        );
    }
    in_source(stack, &script);
    let credential = format!("{}:{}", Gitea::USER, Gitea::PASSWORD);
    stack
        .api
        .ok("secrets:put", json!({"name": "GIT", "value": credential}))
        .await;
    let url = format!("{}/ada/app.git", gitea.url);
    register(stack, json!({"git": {"url": url, "credential": "GIT"}})).await
}

#[tokio::test]
async fn submodules_and_lfs_files_are_cloned_saved_diffed_and_pushed_whole() {
    let (mut stack, gitea) = tokio::join!(Stack::start(), Gitea::start());
    let workspace = private_app(&stack, &gitea).await;
    for sandbox in SANDBOXES {
        let session = stack
            .api
            .create(json!({"workspaceId": workspace, "sandbox": sandbox}))
            .await;
        let look = "tail -qn1 big.bin new.bin vendor/lib/lib.* vendor/lib/deep/deep.txt \
                    2>/dev/null; git status --short";
        assert_eq!(session.shell(look).await, "9000\n50\nlib\ndeep\n");
        session.run("hello").await;
        assert_eq!(session.just("workspace:diff").await["files"], json!([]));

        let work = "seq 70 > new.bin; echo 9001 >> big.bin; echo edit >> vendor/lib/lib.txt; \
                    cd vendor/lib/deep; echo own >> deep.txt; git commit -qam own";
        session.run(&format!("sh {work}")).await;
        let before = session.shell(look).await;
        stack.replace_runner().await;

        assert_eq!(session.shell(look).await, before);
        let diff = session.just("workspace:diff").await;
        assert_has!(diff, {
            "files": ["big.bin", "new.bin", "vendor/lib/deep/deep.txt", "vendor/lib/lib.txt"],
        });
        assert_mentions!(diff["patch"], " 9000\\n+9001", " lib\\n+edit");
        let pushed = session
            .ok("workspace:push", json!({"branch": sandbox}))
            .await;
        assert_eq!(
            pushed["submodules"],
            json!(["vendor/lib/deep", "vendor/lib"])
        );
        let url = format!("{}/ada/app.git", gitea.url);
        let cloned = in_source(
            &stack,
            &format!(
                "git clone -q --recurse-submodules -b {sandbox} {url} {sandbox}; cd {sandbox}; \
                 {look}; git show HEAD:new.bin | cut -c1-7 | head -1"
            ),
        );
        assert_eq!(cloned, "9001\n70\n50\nedit\nown\nversion\n");
        assert_eq!(session.events().await.of("fault.recorded"), json!([]));

        session.ok("session:rewind", json!({"turn_id": 0})).await;
        assert_eq!(session.shell(look).await, "9000\n50\nlib\ndeep\n");
    }
}

#[tokio::test]
async fn the_agent_pulls_a_reviewers_commit_and_can_neither_see_the_credential_nor_push() {
    let (stack, gitea) = tokio::join!(Stack::start(), Gitea::start());
    let workspace = private_app(&stack, &gitea).await;
    let other = gitea.create_repository("app-secrets").await;
    for sandbox in SANDBOXES {
        let session = stack
            .api
            .create(json!({"workspaceId": workspace, "sandbox": sandbox}))
            .await;
        let push = async || {
            session
                .call("workspace:push", json!({"branch": sandbox}))
                .await
        };
        session.run("sh echo mine > mine.txt").await;
        push().await.data();
        let review = format!(
            "cd app; git fetch -q; git checkout -q {sandbox}; echo {sandbox} > review.bin; \
             git add review.bin; git commit -qm review; git push -q origin {sandbox}"
        );
        in_source(&stack, &review);
        session.run("sh echo more >> mine.txt").await;
        assert_mentions!(push().await.refused(40904), "git pull origin");

        let pull = "sh GIT_TRACE=1 GIT_CURL_VERBOSE=1 GIT_TRACE_REDACT=0 git pull -q --no-edit; \
                    cat review.bin";
        let pulled = session.run(pull).await;

        let seen = pulled["text"].as_str().unwrap();
        assert!(seen.starts_with(sandbox), "{seen}");
        let settings = session.shell("env; git config --list").await;
        for secret in [Gitea::PASSWORD, "YWRhOnBhc3N3b3Jk"] {
            assert!(!seen.contains(secret) && !settings.contains(secret));
        }
        push().await.data();
        assert_mentions!(
            session.shell("git push origin HEAD:own 2>&1; true").await,
            "daybook push"
        );
        let stray = format!("GIT_TERMINAL_PROMPT=0 git ls-remote {other} 2>&1; echo exit $?");
        assert_mentions!(session.shell(&stray).await, "exit 128");
    }
}
