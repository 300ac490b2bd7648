//! What an agent or a shell command may write, ask and take.

use daybook_tests::prelude::*;

use super::{KIB, not_before};

#[tokio::test]
async fn output_is_whole_at_its_limit_and_cut_one_past_it() {
    let stack = Stack::start().await;
    let session = stack.session().await;

    for (bytes, is_cut) in [(112 * KIB, false), (112 * KIB + 1, true)] {
        for (name, descriptor) in [("stdout", 1), ("stderr", 2)] {
            let command = format!("head -c {bytes} /dev/zero | tr '\\0' x >&{descriptor}");
            let output = session.ok("shell:run", json!({"command": command})).await;
            assert_eq!(output[name].as_str().unwrap().len(), 112 * KIB);
            assert_eq!(output["truncated"] == true, is_cut, "{name}");
        }
    }

    for (chars, is_cut) in [(8_000, false), (8_001, true)] {
        session.run(&format!("big-text {}", 2 * chars)).await;
        let read = stack
            .api
            .tool("read", json!({"sessionId": session.id}))
            .await;
        let last = read["messages"].as_array().unwrap().last().unwrap();
        assert_has!(last, {"text": "é".repeat(8_000), "truncated": is_cut});
    }

    session
        .run(&format!("stderr <[{}]", "é".repeat(7_998)))
        .await;
    let logs = eventually("its stderr", async || {
        Some(session.just("session:logs").await.to_string()).filter(|logs| logs.contains("é]"))
    })
    .await;
    // With its line break, that is two characters too many.
    assert_eq!(logs.matches('é').count(), 7_998);
    assert!(!logs.contains("[é"));
}

#[tokio::test]
async fn an_agents_33rd_open_request_gets_an_error() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let params = json!({"toolCall": {"title": "make"}, "options": []});
    let ask = |id| json!({"id": id, "method": "session/request_permission", "params": params});
    let lines: String = (1..=33).map(|id| format!("{}\n", ask(id))).collect();

    session
        .submit(&format!("raw {}\nignore-cancel", json!(lines)))
        .await;

    let events = session.until("fault.recorded").await;
    assert_eq!(events.count("interaction.opened"), 32);
    assert_mentions!(
        events.last()["reason"],
        "session/request_permission was refused"
    );
}

#[tokio::test]
async fn an_agent_that_does_not_answer_in_time_fails_its_start() {
    let config = "runner.start_timeout = '300ms'\n[adapters.mute]\ncommand = ['sleep', '1000']";
    let stack = Stack::with(config).await;
    let session = stack.api.create(json!({"adapter": "mute"})).await;

    assert_mentions!(
        session.run("hello").await["error"],
        "did not start in 300ms"
    );
}

#[tokio::test]
async fn an_agent_that_obeys_no_step_of_a_stop_has_two_seconds_for_each() {
    let config = r#"
        runner.drain_timeout = '1ms'
        [adapters.deaf]
        command = ['sh', '-c', 'trap "" TERM; exec $AGENT']
        read = ['$AGENT', '$DIR/gates']
        env = { JOURNAL = '$DIR/gates/journal' }
    "#;
    let mut stack = Stack::with(config).await;
    let session = stack.api.create(json!({"adapter": "deaf"})).await;
    session.submit("say deaf\nignore-cancel").await;
    session.until("text.delta").await;

    not_before(8, async {
        stack.runners[0].signal(Signal::TERM);
        session.until("run.ended").await
    })
    .await;

    let methods = stack.agents.methods();
    assert_eq!(
        methods[methods.len() - 3..],
        ["session/cancel", "session/close", "EOF"]
    );
}

#[tokio::test]
async fn a_transcript_has_the_newest_50_turns_and_100000_characters() {
    let stack = Stack::start().await;
    let transcript_after = async |scripts: Vec<String>| {
        let session = stack.api.create(json!({"adapter": "forgetful"})).await;
        for script in scripts {
            session.run(&script).await;
        }
        session.just("session:stop").await;
        session.run("hello").await;
        let prompt = stack.agents.prompts().pop().unwrap();
        let (_opening, rest) = prompt.split_once("\n\n").unwrap();
        rest.split_once("</daybook-history>").unwrap().0.to_owned()
    };

    let short = transcript_after((0..51).map(|turn| format!("words {turn}.")).collect()).await;
    assert_mentions!(short, "words 1.", "words 50.");
    assert!(!short.contains("words 0."));

    let long = (0..6).map(|turn| format!("{} {turn}.", "é".repeat(19_000)));
    let long = transcript_after(long.collect()).await;
    assert_eq!(long.chars().count(), 100_000);
    assert_mentions!(long, "é 5.");
}
