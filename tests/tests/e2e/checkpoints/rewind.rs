//! `session:rewind`: the conversation, the memory and the files go back to the end of a turn.

use daybook_tests::prelude::*;

use super::{LANDLOCK, in_new_clone, last_prompt, marked, memory_and_files, rewind, write_turns};

async fn goes_back_and_forth(config: &str) {
    let mut stack = Stack::with(config).await;
    let session = in_new_clone(&stack).await;
    session
        .run("remember red\nsh rm *; touch red built; git add -A; git commit -qm red")
        .await;
    session
        .run("remember green\nsh touch green; git add -A; git commit -qm green; rm red")
        .await;

    assert_eq!(
        rewind(&session, 0).await,
        json!({"turn_id": 0, "files": true, "lostJobs": [], "lostTurns": []})
    );
    // The ignored file shows that it is the same folder.
    assert_eq!(memory_and_files(&session).await, "red: built red");
    assert_eq!(session.shell("git log --format=%s").await, "red\nfirst\n");

    rewind(&session, 1).await;
    assert_eq!(memory_and_files(&session).await, "redgreen: built green");

    rewind(&session, 0).await;
    stack.replace_runner().await;
    assert_eq!(memory_and_files(&session).await, "red: red");
    assert_eq!(session.shell("git status --short").await, "");
    let events = session.events().await;
    assert_has!(events.of("run.ready")[3], {"restored": "native", "lostTurns": []});
    assert_eq!(events.of("fault.recorded"), json!([]));
}

#[tokio::test]
async fn files_and_memory_go_back_and_forth_in_the_kept_folder_and_after_a_move() {
    goes_back_and_forth("").await;
}

#[tokio::test]
async fn they_do_so_under_landlock_too() {
    goes_back_and_forth(LANDLOCK).await;
}

#[tokio::test]
async fn the_conversation_is_exactly_the_line_of_the_turn_that_was_gone_back_to() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"adapter": "forgetful"})).await;
    write_turns(&session, &["red", "green", "blue"]).await;
    rewind(&session, 0).await;
    write_turns(&session, &["black"]).await;
    assert_eq!(marked(&session, "rewound").await, [1, 2]);
    let told = last_prompt(&stack);
    assert!(
        told.contains("said red") && !told.contains("green"),
        "{told}"
    );

    rewind(&session, 1).await;
    write_turns(&session, &["white"]).await;

    let told = last_prompt(&stack);
    assert_mentions!(told, "said red", "said green");
    assert!(!told.contains("blue") && !told.contains("black"), "{told}");
    assert_eq!(session.shell("echo *").await, "green red white\n");
    assert_eq!(marked(&session, "rewound").await, [2, 3]);
    let read = stack
        .api
        .tool("read", json!({"sessionId": session.id}))
        .await;
    assert_has!(read["messages"][5], {"text": "said blue", "rewound": true});

    rewind(&session, 3).await;
    stack.cli(&["admin", "rebuild"]).await.ok();

    assert_eq!(marked(&session, "rewound").await, [1, 2, 4]);
    let read = stack
        .api
        .tool("read", json!({"sessionId": session.id}))
        .await;
    assert_has!(read, {"finalAssistantText": "said black"});
}

#[tokio::test]
async fn spending_stays_and_the_next_turn_counts_on_from_the_earlier_one() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run("remember red\ncost 1").await;
    session.run("cost 3").await;

    rewind(&session, 0).await;

    assert_has!(session.run("cost 5").await, {"usage": {"costUsd": 4.0}});
    assert_has!(session.just("session:read").await, {"usage": {"costUsd": 7.0}});
}

#[tokio::test]
async fn it_waits_for_an_idle_session_and_then_gives_up() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    write_turns(&session, &["red"]).await;
    session.submit("ask edit\nsh touch green").await;
    let asked = session.asked().await;
    session.submit("sh touch blue").await;

    let impatient = json!({"turn_id": 0, "waitMs": 50});
    let refusal = session
        .call("session:rewind", impatient)
        .await
        .refused(40901);
    assert_mentions!(refusal, "still busy", "session:stop");

    let approve = json!({"id": asked["id"], "decision": "approved"});
    tokio::join!(
        rewind(&session, 0),
        session.ok("interactions:respond", approve)
    );

    assert_has!(session.ended(2).await, {"outcome": "done", "rewound": true});
    assert_eq!(session.shell("echo *").await, "red\n");
}

#[tokio::test]
async fn a_turn_without_a_checkpoint_is_refused_with_the_reason() {
    let mut stack = Stack::with("projector.kept_turns = 3\nprojector.lease = '3s'").await;
    let session = stack.session().await;
    write_turns(&session, &["red", "green", "blue"]).await;
    session.submit("say begun\nhang").await;
    let queued = session.submit("never").await;
    session
        .ok("prompts:cancel", json!({"turn_id": queued}))
        .await;
    until("the turn", async || {
        session.events().await.text().contains("begun")
    })
    .await;
    let refusal = async |action, turn_id: u64, code| {
        let answer = session.call(action, json!({"turn_id": turn_id})).await;
        answer.refused(code)
    };
    assert_mentions!(refusal("session:fork", 3, 40907).await, "has not ended");
    stack.runners[0].restart();
    session.ended(3).await;

    for action in ["session:rewind", "session:fork"] {
        assert_mentions!(refusal(action, 0, 40907).await, "no longer kept");
        assert_mentions!(refusal(action, 3, 40907).await, "was not saved");
        assert_mentions!(refusal(action, 4, 40907).await, "never reached");
        assert_mentions!(refusal(action, 5, 40402).await, "no turn 5");
    }
    assert_has!(rewind(&session, 1).await, {"lostTurns": [3]});
    assert_eq!(memory_and_files(&session).await, "redgreen: green red");

    session.just("session:archive").await;
    assert_mentions!(refusal("session:rewind", 2, 40903).await, "archived");
    session.just("session:destroy").await;
    stack.api.create(json!({"id": session.id})).await;
    for action in ["session:rewind", "session:fork"] {
        assert_mentions!(refusal(action, 2, 40907).await, "no longer kept");
    }
}

#[tokio::test]
async fn what_a_shell_command_changed_after_the_last_turn_is_named_as_lost() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    write_turns(&session, &["red"]).await;
    session.shell("touch before").await;
    write_turns(&session, &["green"]).await;
    session.shell("ls").await;
    session.shell("touch after").await;

    assert_has!(rewind(&session, 1).await, {"lostJobs": [2]});

    assert_has!(session.events().await.of("session.rewound"), [{"lostJobs": [2]}]);
    assert_eq!(session.shell("echo *").await, "before green red\n");
}

#[tokio::test]
async fn in_a_directory_only_the_memory_goes_back() {
    let stack = Stack::start().await;
    let root = stack.folder("app", &[]);
    let session = stack.api.create(json!({"metadata": {"cwd": root}})).await;
    write_turns(&session, &["red", "green"]).await;
    session.shell("rm red").await;

    assert_has!(rewind(&session, 0).await, {"files": false, "lostJobs": []});

    assert_eq!(memory_and_files(&session).await, "red: green");
}

#[tokio::test]
async fn the_base_comes_back_under_its_own_attributes() {
    let stack = Stack::start().await;
    // Enough for the tracker to ask git which of them have changed.
    let script = "git init -qb main; for n in $(seq 80); do echo $n > $n; done; \
                  echo '*.bat eol=crlf' > .gitattributes; echo dos > x.bat; \
                  git add .; git commit -qm first";
    let source = stack.folder("source", &[]);
    stack.sh(&source, script);
    let workspace = json!({"git": {"url": format!("file://{source}")}});
    let session = crate::workspaces::in_clone(&stack, workspace).await;
    session.run("hello").await;
    let convert = "sh echo '* text eol=crlf' > .gitattributes; rm *; git checkout -q -- '[0-9]*'\n\
                   sh echo edit > 1; mkdir -p ~/.config/git; \
                   echo '* eol=crlf' > ~/.config/git/attributes";
    session.run(convert).await;

    rewind(&session, 0).await;
    assert_eq!(session.shell("cat 1 2 x.bat").await, "1\n2\ndos\r\n");

    rewind(&session, 1).await;
    assert_eq!(session.shell("cat 1 2").await, "edit\n2\r\n");
}

#[tokio::test]
async fn the_folder_of_a_run_that_a_rewind_ended_is_not_kept_for_ever() {
    let mut stack = Stack::start().await;
    let session = stack.session().await;
    write_turns(&session, &["red", "green"]).await;
    rewind(&session, 0).await;
    let disk = stack.runner_dir(0);

    stack.sh(
        &disk,
        "find sessions -name label.json | xargs touch -d '2 days ago'",
    );
    stack.runners[0].restart();

    until("the sweep", async || {
        stack.sh(&disk, "ls sessions").is_empty()
    })
    .await;
    assert_eq!(memory_and_files(&session).await, "red: red");
}

#[tokio::test]
async fn a_repeat_under_the_same_key_does_not_rewind_again() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    write_turns(&session, &["red", "green"]).await;
    let with_key = stack.api.with_header("idempotency-key", "once");
    let repeated = with_key.session(&session.id);
    let first = rewind(&repeated, 0).await;
    session.submit("hang").await;

    assert_eq!(rewind(&repeated, 0).await, first);

    let other = repeated.call("session:rewind", json!({"turn_id": 1})).await;
    other.refused(40931);
    assert_eq!(session.events().await.count("session.rewound"), 1);
}

#[tokio::test]
async fn the_cli_rewinds_and_shows_what_was_rewound() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let id = session.id.as_str();
    write_turns(&session, &["red", "green"]).await;
    session.shell("touch mine").await;

    let rewound = stack.cli(&["rewind", id, "0"]).await;

    assert_mentions!(rewound.stderr, "end of turn 0", "`daybook shell`");
    assert_mentions!(stack.cli(&["sessions", "turns", id]).await.ok(), "REWOUND");
    assert_mentions!(
        stack.cli(&["sessions", "messages", id]).await.ok(),
        "[assistant]\nsaid red",
        "[assistant, rewound]\nsaid green"
    );
}
