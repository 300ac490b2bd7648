//! `--repo` with a checkout of this machine.

use daybook_tests::prelude::*;

use super::{MONOREPO, changed};

const EDIT: &str = r"echo two >> apps/web/page && git add apps && echo three >> apps/web/page \
    && rm libs/shared && printf '\0\377' > new.bin && echo log > build.log && git init -q inner";
const FILES: &str = "cat apps/web/page; ls . libs 2>/dev/null; od -An -tx1 new.bin; true";
const STATE: &str = "git status --short --branch; git stash list; git rev-parse HEAD";

async fn create(stack: &Stack, folder: &str, options: &[&str]) -> Ran {
    let mut command = stack.command(&[&["sessions", "create", "--repo", "."], options].concat());
    command.current_dir(folder);
    Ran::of(command, "").await
}

#[tokio::test]
async fn it_clones_the_checkout_around_a_subfolder_or_a_linked_worktree() {
    let stack = Stack::start().await;
    let main = stack.folder("main", &[]);
    stack.sh(
        &main,
        &format!("{MONOREPO} && git worktree add -q ../linked"),
    );

    for (id, folder, branch) in [
        ("sub", "apps/web", "main\n"),
        ("linked", "../linked/apps", "linked\n"),
    ] {
        let created = create(&stack, &format!("{main}/{folder}"), &["--id", id]).await;
        assert!(!created.stderr.contains("uncommitted"), "{created:?}");
        created.ok();
        let session = stack.api.session(id);
        assert_eq!(
            session
                .shell("test -f CLAUDE.md && git branch --show-current")
                .await,
            branch
        );
    }
    let refused = create(&stack, &stack.folder("plain", &[]), &[])
        .await
        .failed();
    assert_mentions!(refused, "not a git repository");
}

#[tokio::test]
async fn uncommitted_changes_are_named_and_brought_if_asked() {
    let mut stack = Stack::start().await;
    let main = stack.folder("main", &[]);
    stack.sh(&main, &format!("{MONOREPO} && {EDIT}"));
    let before = stack.sh(&main, STATE);

    let left = create(&stack, &main, &["--id", "left"]).await;
    assert_mentions!(
        left.stderr,
        "apps/web/page, libs/shared, new.bin",
        "inner/",
        "--uncommitted bring"
    );
    assert_eq!(
        stack.api.session("left").shell("cat apps/web/page").await,
        "one\n"
    );

    let options = ["--id", "brought", "--uncommitted", "bring"];
    create(&stack, &format!("{main}/apps"), &options).await.ok();
    let asking = stack.command(&["sessions", "create", "--id", "asked", "--repo", &main]);
    let terminal = Terminal::of(&stack, asking);
    terminal.shows("Bring them?").await;
    terminal.press(&["y", "Enter"]);
    terminal.shows("exit 0").await;

    let expected = "one\ntwo\nthree\n.:\nCLAUDE.md\napps\nnew.bin\n 00 ff\n";
    assert_eq!(stack.api.session("asked").shell(FILES).await, expected);
    let brought = stack.api.session("brought");
    assert_eq!(
        brought.shell(&format!("{FILES}; touch own")).await,
        expected
    );
    assert_eq!(changed(&brought).await, json!(["own"]));
    assert_eq!(stack.sh(&main, STATE), before);

    brought.just("session:stop").await;
    stack.sh(&main, "git gc -q --prune=now");
    stack.replace_runner().await;
    assert_eq!(brought.shell(&format!("rm own; {FILES}")).await, expected);
}
