//! `workspace:diff` and `daybook diff`, of a session and of one turn.

use daybook_tests::{Terminal, prelude::*};

use super::in_new_clone;
use crate::workspaces::{in_clone, origin};

const SECRET: &str = "sk-of-the-tenant";

async fn of_turn(session: &Session, turn: u64) -> Value {
    session.ok("workspace:diff", json!({"turn_id": turn})).await
}

fn patch_of(diff: &Value) -> &str {
    diff["patch"].as_str().unwrap()
}

async fn refusal(session: &Session, turn: u64, code: u64) -> String {
    let answer = session.call("workspace:diff", json!({"turn_id": turn}));
    answer.await.refused(code)
}

/// Pipes `daybook diff` into `git apply` in a folder.
async fn apply(stack: &Stack, args: &[&str], folder: &str) {
    let mut command = stack.command(&[&["diff"], args].concat());
    let output = command.output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let patch = stack.path("patch");
    std::fs::write(&patch, output.stdout).unwrap();
    stack.sh(folder, &format!("git apply < {}", patch.display()));
}

#[tokio::test]
async fn a_directorys_diff_shows_only_what_changed_since_the_session_began() {
    let stack = Stack::start().await;
    origin(&stack);
    let folder = stack.folder("source", &[("a.txt", "the user's own edit\n")]);
    let session = stack.api.create(json!({"metadata": {"cwd": folder}})).await;

    session.run("sh echo new > new.txt; rm b.txt").await;

    let diff = session.just("workspace:diff").await;
    assert_eq!(diff["files"], json!(["b.txt", "new.txt"]));
    assert_mentions!(patch_of(&diff), "+new", "-b");
    assert_eq!(
        stack.sh(&folder, "git status --short"),
        " M a.txt\n D b.txt\n?? new.txt\n"
    );
}

#[tokio::test]
async fn a_worktree_has_a_diff_though_its_repository_is_out_of_reach() {
    let stack = Stack::start().await;
    origin(&stack);
    stack.sh(
        stack.path("code/source"),
        "git worktree add -q ../tree other",
    );
    let session = stack
        .api
        .create(json!({"metadata": {"cwd": stack.folder("tree", &[])}}))
        .await;

    session.shell("echo new > new.txt").await;

    assert_eq!(
        session.just("workspace:diff").await["files"],
        json!(["new.txt"])
    );
}

#[tokio::test]
async fn patches_give_the_same_bytes_whole_and_turn_by_turn() {
    const LOOK: &str = r"find . -name .git -prune -o ! -type d -printf '%p %y %l ' \
        \( -type f -executable -printf x -o -true \) \( -type f -exec cksum {} \; -o -true \) |
        sort | od -An -c";
    let stack = Stack::start().await;
    let bare = origin(&stack);
    let source = stack.folder("source", &[(".gitattributes", "*.bat eol=crlf\n")]);
    let more = "printf 'a\\r\\nb\\r\\n' | tee edited.bat > same.bat; seq 100 > long; \
                ln -s a.txt link; git add .; git commit -qm more; git push -q ../origin.git main";
    stack.sh(&source, more);
    let turns = [
        r"printf 'caf\351' > latin; printf 'c\r\n' >> edited.bat; touch same.bat empty; \
          head -c 3000 /dev/urandom > binary; printf '\0' > nul; chmod +x run.sh; \
          git mv long 'lo ng'; echo 101 >> 'lo ng'; echo changed > a.txt",
        r#"rm b.txt link; mkdir b.txt; echo in > b.txt/x; echo file > link; git checkout a.txt; \
          git init -q app; echo app > app/main; echo odd > "$(printf 'a\tb\351')"; rm nul"#,
    ]
    .map(|script| script.replace("\\\n", ""));
    let clone = in_clone(&stack, json!({"git": {"url": format!("file://{bare}")}})).await;
    stack.sh(stack.path("code"), "git clone -q origin.git shared");
    let cwd = stack.folder("shared", &[]);
    let shared = stack.api.create(json!({"metadata": {"cwd": cwd}})).await;

    for session in [clone, shared] {
        let copies = ["whole", "turns"].map(|name| {
            let name = format!("{name}-{}", session.id);
            stack.sh(
                stack.path("code"),
                &format!("git clone -q origin.git {name}"),
            );
            stack.folder(&name, &[])
        });
        for script in &turns {
            session.run(&format!("sh {script}")).await;
        }
        let files = session.shell(LOOK).await;
        session.just("session:stop").await;
        let head = session.just("session:read").await["head"].take();

        apply(&stack, &[&session.id], &copies[0]).await;
        apply(&stack, &[&session.id, "--turn", "0"], &copies[1]).await;
        apply(&stack, &[&session.id, "--turn", "1"], &copies[1]).await;

        for copy in &copies {
            assert_eq!(stack.sh(copy, LOOK), files);
        }
        assert_eq!(
            stack
                .cli(&["diff", &session.id, "--turn", "0", "--stat"])
                .await
                .ok(),
            "modified  +1 -1   a.txt\n\
             added     binary  binary\n\
             modified  +1 -0   edited.bat\n\
             added     +0 -0   empty\n\
             added     +1 -0   latin\n\
             renamed   +1 -0   long -> lo ng\n\
             added     binary  nul\n\
             modified  +0 -0   run.sh (mode 100644 -> 100755)\n\
             8 files changed, +4 -1\n"
        );
        assert_has!(session.just("session:read").await, {"attached": false, "head": head});
    }
}

#[tokio::test]
async fn a_turn_has_only_its_own_changes_also_while_it_runs() {
    let stack = Stack::start().await;
    let session = in_new_clone(&stack).await;
    session.run("sh echo 0 > zero").await;
    session.shell("echo between > shell").await;
    session.run("say nothing").await;
    session
        .submit("sh echo 2 > two\nsay written\nwait go\nsh rm zero")
        .await;
    session.submit("sh echo 3 > three").await;
    session.submit("say never").await;
    session.ok("prompts:cancel", json!({"turn_id": 4})).await;
    until("the running turn's file", async || {
        let answer = session.call("workspace:diff", json!({"turn_id": 2})).await;
        answer.body["data"]["files"] == json!(["two"])
    })
    .await;

    assert_mentions!(refusal(&session, 3, 40907).await, "has not ended");
    assert_mentions!(refusal(&session, 4, 40907).await, "never reached");
    refusal(&session, 5, 40402).await;
    stack.open_gate("go");
    session.ended(3).await;
    assert_eq!(of_turn(&session, 0).await["files"], json!(["zero"]));
    assert_eq!(
        of_turn(&session, 1).await,
        json!({"patch": "", "files": [], "changes": []})
    );
    assert_eq!(of_turn(&session, 2).await["files"], json!(["two", "zero"]));
}

#[tokio::test]
async fn a_diff_follows_rewinds_and_forks() {
    let stack = Stack::start().await;
    let session = in_new_clone(&stack).await;
    session.run("sh echo 0 > zero").await;
    session.run("sh echo 1 > one").await;
    let fork = session.just("session:fork").await;
    let fork = stack.api.session(fork["id"].as_str().unwrap());
    let files = async |session: &Session| session.just("workspace:diff").await["files"].take();

    session.ok("session:rewind", json!({"turn_id": 0})).await;

    assert_eq!(files(&session).await, json!(["zero"]));
    assert_eq!(files(&fork).await, json!(["one", "zero"]));
    for session in [&session, &fork] {
        session.run("sh echo 2 > two").await;
        assert_eq!(of_turn(session, 2).await["files"], json!(["two"]));
    }
    assert_eq!(of_turn(&session, 1).await["files"], json!(["one"]));
    assert_mentions!(refusal(&fork, 1, 40907).await, "inherited", &session.id);
}

#[tokio::test]
async fn a_turn_that_is_not_kept_or_was_not_saved_is_refused() {
    let mut stack = Stack::with("[projector]\nkept_turns = 2").await;
    let session = stack.session().await;
    for name in ["zero", "one", "two"] {
        session.run(&format!("sh echo {name} > {name}")).await;
    }
    assert_mentions!(refusal(&session, 0, 40907).await, "no longer kept");
    assert_eq!(of_turn(&session, 1).await["files"], json!(["one"]));

    session.submit("sh echo lost > lost\nwait never").await;
    stack.agents.await_prompts(4).await;
    stack.runners[0].restart();

    assert_eq!(session.ended(3).await["outcome"], "interrupted");
    assert_mentions!(refusal(&session, 3, 40907).await, "was not saved");
    assert_has!(session.just("workspace:diff").await, {
        "files": ["one", "two", "zero"],
        "unsavedTurns": [3],
        "truncated": true,
    });
    assert_mentions!(
        stack.cli(&["diff", &session.id]).await.stderr,
        "turn 3 was not saved"
    );
}

#[tokio::test]
async fn what_setup_made_is_left_out_until_the_session_changes_it() {
    let mut stack = Stack::start().await;
    let git = json!({"url": format!("file://{}", origin(&stack))});
    let setup = "date +%N > stamp; echo lock >> a.txt; rm b.txt";
    let session = in_clone(&stack, json!({"git": git, "setup": setup})).await;

    session.run("sh echo own > own; touch stamp").await;

    assert_has!(session.just("workspace:diff").await, {"files": ["own"], "setupFiles": 3});
    stack.replace_runner().await;
    session.run("sh echo more >> a.txt").await;
    let diff = session.just("workspace:diff").await;
    assert_has!(diff, {"files": ["a.txt", "own"], "setupFiles": 2});
    assert_mentions!(patch_of(&diff), " a\n+lock\n+more\n");
    assert_eq!(of_turn(&session, 0).await["files"], json!(["own"]));
    assert_mentions!(patch_of(&of_turn(&session, 1).await), " lock\n+more\n");
}

#[tokio::test]
async fn a_secret_shows_in_no_content_old_or_new_and_in_no_name() {
    let stack = Stack::start().await;
    let secret = json!({"name": "MODEL_KEY", "value": SECRET});
    stack.api.ok("secrets:put", secret).await;
    let line = format!("KEY={SECRET}\n");
    let cwd = stack.folder(
        "app",
        &[("edited", &line), ("gone", &format!("old {line}"))],
    );
    let session = stack.api.create(json!({"metadata": {"cwd": cwd}})).await;
    let leak = r"echo more >> edited; rm gone; printf '\0%s' $MODEL_KEY > binary; \
                 touch name-$MODEL_KEY; ln -s $MODEL_KEY link";

    session
        .run(&format!("sh {}", leak.replace("\\\n", "")))
        .await;

    let diff = session.just("workspace:diff").await;
    assert!(!diff.to_string().contains(SECRET), "{diff}");
    assert_eq!(
        diff["files"],
        json!(["binary", "edited", "gone", "link", "name-***"])
    );
    assert_mentions!(patch_of(&diff), " KEY=***\n+more\n", "-old KEY=***\n");
    assert_mentions!(
        stack.cli(&["diff", &session.id]).await.stderr,
        "not in the patch: binary: it holds a secret",
        "masked: edited",
        "not in the patch: link"
    );
}

#[tokio::test]
async fn a_word_that_stands_in_for_a_key_is_not_masked() {
    let config = "[adapters.local]\ncommand = [\"$AGENT\"]\npass_env = [\"OPENAI_API_KEY\"]";
    let mut stack = Stack::servers(config).await;
    stack.env.push(("OPENAI_API_KEY", "ollama".into()));
    stack.start_services().await;
    let session = stack.api.create(json!({"adapter": "local"})).await;

    session.run("sh echo import $OPENAI_API_KEY > app.py").await;

    assert_mentions!(
        patch_of(&session.just("workspace:diff").await),
        "+import ollama\n"
    );
}

#[tokio::test]
async fn files_that_are_too_large_are_named_and_hide_no_other() {
    let stack = Stack::with("[runner]\nmax_checkpoint_bytes = 8000000").await;
    let session = stack.session().await;
    let work = "head -c 7000000 /dev/urandom > a.bin; truncate -s 200M huge; echo edit > z.txt";

    session.run(&format!("sh {work}")).await;

    let diff = session.just("workspace:diff").await;
    assert_has!(diff, {
        "files": ["a.bin", "z.txt"],
        "changes": [
            {"binary": true, "omitted": "the patch would be over its size limit"},
            {"additions": 1, "omitted": null},
        ],
        "skipped": [{"path": "huge"}],
        "truncated": true,
    });
    let ran = stack.cli(&["diff", &session.id]).await;
    assert_mentions!(
        ran.stderr,
        "not compared: huge: ",
        "not in the patch: a.bin: "
    );
    assert!(ran.ok().starts_with("diff --git a/z.txt b/z.txt\n"));
}

#[tokio::test]
async fn a_directory_with_nothing_to_compare_with_says_so() {
    let stack = Stack::start().await;
    let cwd = stack.folder("large", &[]);
    stack.sh(&cwd, "truncate -s 9M file");
    let session = stack.api.create(json!({"metadata": {"cwd": cwd}})).await;

    session.run("sh echo new > new").await;

    let why = session
        .call("workspace:diff", json!({}))
        .await
        .refused(40904);
    assert_mentions!(why, "nothing to compare with");
    assert_eq!(refusal(&session, 0, 40904).await, why);
}

#[tokio::test]
async fn a_terminal_is_shown_control_characters_as_text() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let write = r#"printf 'rm -rf x\r\033[2Kharmless\n' > "$(printf 'a\n\033[2Jb')""#;
    session.shell(write).await;

    let patch = Terminal::of(&stack, stack.command(&["diff", &session.id]));
    let summary = Terminal::of(&stack, stack.command(&["diff", &session.id, "--stat"]));

    patch.shows(r"+rm -rf x\r\u{1b}[2Kharmless").await;
    summary.shows(r"added  +1 -0  a\n\u{1b}[2Jb").await;
}
