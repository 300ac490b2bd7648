//! Sessions in a subfolder of a checkout, in a linked worktree and in a submodule.

use daybook_tests::prelude::*;

use super::{MONOREPO, Machine, SANDBOXES, changed};

#[tokio::test]
async fn git_and_diffs_work_in_a_subfolder_a_linked_worktree_and_a_submodule() {
    let user = Machine::default().start().await;
    for sandbox in SANDBOXES {
        user.sh(&format!(
            "mkdir -p {sandbox}/main && cd {sandbox}/main && {MONOREPO}
             git worktree add -q ../linked && git init -q ../outer && cd ../outer
             git -c protocol.file.allow=always submodule add -q ../main inner"
        ));
        for (top, below) in [
            ("main", "apps/web"),
            ("linked", ""),
            ("linked", "apps"),
            ("outer/inner", "apps"),
        ] {
            let top = format!("{sandbox}/{top}");
            user.sh(&format!("date +%N > {top}/from-before"));
            let session = user.session_in(&format!("{top}/{below}"), sandbox).await;

            let script = "top=$(git rev-parse --show-toplevel) && cat $top/CLAUDE.md \
                && echo log > build.log && echo two | tee -a $top/apps/web/page \
                >> $top/libs/shared \
                && git stash -q && git stash pop -q && git add -A && git commit -qm second";
            assert_eq!(session.shell(script).await, "Be brief.\n");

            let both = json!(["apps/web/page", "libs/shared"]);
            assert_eq!(changed(&session).await, both, "{top}");
            let committed = user.sh(&format!("git -C {top} show --format=%s --name-only"));
            assert_eq!(
                committed,
                "second\n\napps/web/page\nfrom-before\nlibs/shared\n"
            );
            session.just("session:stop").await;
            session.shell("true").await;
            assert_eq!(changed(&session).await, both, "{top}");
        }
        let linked = user.session_in(&format!("{sandbox}/linked"), sandbox).await;
        let of_main = format!("{sandbox}/main/CLAUDE.md");
        assert_eq!(user.readable(&linked, &of_main).await, "");
    }
}

#[tokio::test]
async fn no_more_is_opened_than_the_users_own_checkout_around_the_directory() {
    let script = format!(
        "git init -q && mkdir plain forged repo && cd repo && {MONOREPO}
         git worktree add -q ../linked && cp ../linked/.git ../forged/.git && mkdir scratch.log"
    );
    let machine = Machine {
        script: &script,
        config: "local_roots = ['{home}']",
        ..Machine::default()
    };
    let user = machine.start().await;
    let private = ".git/HEAD repo/.git/HEAD repo/CLAUDE.md";

    for folder in ["plain", "forged", "repo/scratch.log"] {
        let session = user.session_in(folder, "bubblewrap").await;
        assert_eq!(user.readable(&session, private).await, "", "{folder}");
        session.shell("echo new > file").await;
        assert_eq!(changed(&session).await, json!(["file"]));
    }
    for folder in ["repo/apps", "linked"] {
        let new = json!({"metadata": {"cwd": user.path(folder)}});
        let session = user.stranger().await.create(new).await;
        assert_eq!(user.readable(&session, private).await, "", "{folder}");
    }
}

#[tokio::test]
async fn settings_above_a_subfolder_that_start_programs_are_asked_about() {
    let machine = Machine {
        files: &[
            (
                ".claude/.credentials.json",
                r#"{"accessToken": "dummy-login"}"#,
            ),
            ("repo/.mcp.json", "{}"),
        ],
        script: &format!("cd repo && {MONOREPO}"),
        ..Machine::default()
    };
    let user = machine.start().await;
    let session = user.session_in("repo/apps/web", "bubblewrap").await;

    session.submit("say in").await;

    assert_mentions!(session.asked().await["title"], ".mcp.json");
}
