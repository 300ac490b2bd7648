//! The CLI and `session:read` name the work that is lost or left out.

use daybook_tests::prelude::*;

/// What `daybook send` says beside the agent's text.
async fn send(stack: &Stack, session: &Session, args: &[&str]) -> String {
    let ran = stack.cli(&[&["send", &session.id], args].concat()).await;
    let stderr = ran.stderr.clone();
    ran.ok();
    stderr
}

#[tokio::test]
async fn each_send_names_a_skipped_file_once_until_it_is_gone() {
    let stack = Stack::start().await;
    let session = stack.session().await;

    for args in [
        &["sh mkfifo pipe"][..],
        &["say nothing changes"],
        &["sh touch other"],
        &["--detach", "say unseen"],
    ] {
        let said = send(&stack, &session, args).await;
        assert_eq!(
            said.matches("not saved: pipe: ").count(),
            1,
            "{args:?}: {said}"
        );
    }

    session.run("sh rm pipe").await;
    assert_eq!(
        send(&stack, &session, &["say clean"]).await,
        "turn 5 done\n"
    );
}

#[tokio::test]
async fn a_file_that_was_skipped_in_the_middle_of_a_turn_is_named() {
    let stack = Stack::with("runner.checkpoint_interval = '1s'").await;
    let session = stack.session().await;
    session.run("hello").await;
    let open_once_saved = async {
        until("a checkpoint without the pipe", async || {
            session.just("checkpoint:get").await["skipped"][0]["path"] == "pipe"
        })
        .await;
        stack.open_gate("go");
    };

    let sending = send(&stack, &session, &["sh mkfifo pipe\nwait go"]);
    let (said, ()) = tokio::join!(sending, open_once_saved);

    assert_mentions!(said, "not saved: pipe: ");
}

#[tokio::test]
async fn a_send_names_what_a_move_has_lost_also_if_a_shell_command_moved_it() {
    let mut stack = Stack::start().await;
    let sessions = [stack.session().await, stack.session().await];
    for session in &sessions {
        session.run(r#"sh mkfifo "$(printf 'a\nb')""#).await;
    }
    stack.replace_runner().await;
    sessions[1].shell("true").await;

    for session in &sessions {
        let said = send(&stack, session, &["say moved"]).await;
        assert_eq!(said.matches(r"not restored: a\nb: ").count(), 1, "{said}");
        assert_eq!(send(&stack, session, &["say again"]).await, "turn 2 done\n");
    }
}

#[tokio::test]
async fn an_unsaved_turn_shows_when_it_ends_in_the_session_and_at_the_next_send() {
    let mut stack = Stack::with("projector.lease = '3s'").await;
    let session = stack.session().await;
    let mut command = stack.command(&["send", &session.id, "sh touch lost\nhang"]);
    let crash = async {
        stack.agents.await_prompts(1).await;
        assert_has!(session.just("session:read").await, {"unsavedTurns": null});
        stack.runners[0].kill();
    };

    let (output, ()) = tokio::join!(command.output(), crash);

    let said = String::from_utf8(output.unwrap().stderr).unwrap();
    assert_mentions!(said, "turn 0 is not saved");
    assert_has!(session.just("session:read").await, {"unsavedTurns": [0]});
    let said = send(&stack, &session, &["--detach", "hang"]).await;
    assert_mentions!(said, "turn 0 is not saved");
    session.ok("prompts:cancel", json!({"turn_id": 1})).await;
    stack.add_runner();
    assert_mentions!(
        send(&stack, &session, &["say moved"]).await,
        "restored without turn 0",
        "restored: transcript, in place of the agent's own memory: the checkpoint has no state"
    );
    assert_has!(session.just("session:read").await, {"unsavedTurns": null});
}
