//! `shell:run`.

use daybook_tests::prelude::*;

#[tokio::test]
async fn a_command_runs_in_the_workspace_with_no_agent_and_is_recorded() {
    let stack = Stack::start().await;
    let session = stack
        .api
        .create(json!({"metadata": {"cwd": stack.folder("app", &[("f", "in f")])}}))
        .await;
    let run = async |command| session.ok("shell:run", json!({"command": command})).await;

    assert_eq!(
        run("printf hello").await,
        json!({"stdout": "hello", "stderr": "", "exitCode": 0, "isError": false})
    );
    assert_has!(run("cat f >&2; exit 3").await, {"stderr": "in f", "exitCode": 3, "isError": true});

    assert_has!(session.events().await.of("shell.ran"), [
        {"command": "printf hello"},
        {"exitCode": 3},
    ]);
    assert_eq!(stack.agents.methods(), [""; 0]);
}

#[tokio::test]
async fn time_and_output_are_limited() {
    let stack = Stack::start().await;
    let session = stack.session().await;

    let slow = session
        .ok(
            "shell:run",
            json!({"command": "sleep 1000", "timeoutMs": 200}),
        )
        .await;
    let loud = session
        .ok(
            "shell:run",
            json!({"command": "head -c 20000000 /dev/zero"}),
        )
        .await;

    assert_has!(slow, {"exitCode": null, "isError": true});
    assert_has!(loud, {"exitCode": 0, "truncated": true});
}

#[tokio::test]
async fn a_command_never_runs_twice() {
    let mut stack = Stack::with("[projector]\nlease = '4s'").await;
    let folder = stack.folder("app", &[]);
    let id = stack
        .api
        .create(json!({"metadata": {"cwd": folder}}))
        .await
        .id;
    let session = stack
        .api
        .with_header("idempotency-key", "once")
        .session(&id);
    let command = json!({"command": "echo ran >> log; sleep 1000"});

    let (answer, ()) = tokio::join!(session.call("shell:run", command.clone()), async {
        until("it to run", async || {
            std::fs::exists(format!("{folder}/log")).unwrap()
        })
        .await;
        stack.runners[0].restart();
    });

    assert_mentions!(answer.refused(40904), "is not run again");
    session.call("shell:run", command).await.refused(40904);
    assert_eq!(stack.api.session(&id).shell("cat log").await, "ran\n");
}

#[tokio::test]
async fn the_cli_prints_the_exact_bytes_or_fails() {
    let stack = Stack::start().await;
    let secret = json!({"name": "MODEL_KEY", "value": "sk-of-the-tenant"});
    stack.api.ok("secrets:put", secret).await;
    let session = stack.session().await;
    let cat = async |content: &[u8]| {
        session.put_file("f", content).await.data();
        let mut command = stack.command(&["shell", &session.id, "cat f"]);
        command.output().await.unwrap()
    };

    for content in [crate::files::noise(60_000), vec![0; 60_000], "é\r\n".into()] {
        let output = cat(&content).await;
        assert!(output.status.success() && output.stdout == content);
    }
    for (content, why) in [
        (crate::files::noise(200_000), "was cut"),
        (vec![b'x'; 200_000], "was cut"),
        (b"\xff sk-of-the-tenant".to_vec(), "in place of a secret"),
    ] {
        let output = cat(&content).await;
        assert_eq!(output.status.code(), Some(1));
        assert_mentions!(String::from_utf8_lossy(&output.stderr), why, "files get");
    }
    let last = &session.events().await.of("shell.ran")[5];
    assert_has!(last, {"stdout": "\u{fffd} ***", "stdoutBase64": null, "masked": true});
}
