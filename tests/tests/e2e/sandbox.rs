//! What an agent can and cannot reach, in each sandbox.

use daybook_tests::prelude::*;

/// Every sandbox that this machine has.
async fn sandboxes(stack: &Stack) -> Vec<String> {
    let mut adapters = stack.api.ok("adapters:list", json!({})).await;
    let sandboxes: Vec<String> = serde_json::from_value(adapters[0]["sandboxes"].take()).unwrap();
    assert!(!sandboxes.is_empty());
    sandboxes
}

#[tokio::test]
async fn an_agent_reaches_neither_the_runners_credentials_nor_another_session() {
    let mut stack = Stack::servers("").await;
    stack
        .env
        .push(("RUNNER_DECOY", "decoy-in-the-environment".into()));
    stack.start_services().await;
    let elsewhere = stack.folder("elsewhere", &[("file", "decoy-in-a-workspace")]);
    std::fs::write(stack.path("home/file"), "decoy-in-a-home").unwrap();
    stack
        .session()
        .await
        .shell("echo decoy-of-a-session | tee file ~/file $TMPDIR/file")
        .await;
    // A checkpoint's temporary files may vanish under grep, which then fails.
    let theirs = stack
        .sh(
            stack.runner_dir(0),
            "grep -rl decoy-of-a-session $PWD || true",
        )
        .replace('\n', " ");
    assert_eq!(theirs.split_whitespace().count(), 3);
    let home = stack.path("home/file");
    let config = stack.path("daybook.toml");
    let runner = stack.runners[0].pid();
    let home = home.display();
    let config = config.display();

    for sandbox in sandboxes(&stack).await {
        let session = stack.api.create(json!({"sandbox": sandbox})).await;
        let snoop = format!(
            "env; cat {theirs} {elsewhere}/file {home} {config} /proc/{runner}/environ; \
             touch {elsewhere}/new"
        );
        let seen = session
            .run(&format!("sh {snoop}; echo own > own; cat own"))
            .await["text"]
            .to_string();

        assert_mentions!(seen, "own\\n", "HOME=");
        for hidden in ["decoy-", "nats://", "default_adapter"] {
            assert!(!seen.contains(hidden), "{sandbox} shows {hidden}: {seen}");
        }
        assert!(!std::fs::exists(format!("{elsewhere}/new")).unwrap());
        assert_eq!(
            session.events().await.of("run.ready")[0]["sandbox"],
            sandbox
        );
    }
}

#[tokio::test]
async fn the_usual_tools_work_inside() {
    let stack = Stack::start().await;
    let tools = r#"set -e
git init -q r
git -C r commit -qm m --allow-empty
cargo new -q c
(cd c; cargo run -q --offline)
python3 -c 'import ssl, socket, tempfile
socket.gethostbyname("localhost")
tempfile.mkstemp()
print(len(ssl.create_default_context().get_ca_certs()) > 0)'
cat /etc/resolv.conf >/dev/null
npm init -y >/dev/null
npm pack --silent >/dev/null"#;
    for sandbox in sandboxes(&stack).await {
        assert_eq!(
            stack
                .api
                .create(json!({"sandbox": sandbox}))
                .await
                .shell(tools)
                .await,
            "Hello, world!\nTrue\n"
        );
    }
}

#[tokio::test]
async fn a_program_that_is_a_link_on_the_path_works_inside() {
    let mut stack = Stack::servers("").await;
    let real = stack.folder(
        "venv",
        &[
            (
                "bin/tool",
                "#!/bin/sh\ncat $(dirname $(realpath $0))/../lib/data",
            ),
            ("lib/data", "found"),
        ],
    );
    let links = stack.folder("links", &[]);
    stack.sh(
        &links,
        &format!("chmod +x {real}/bin/tool; ln -s {real}/bin/tool ."),
    );
    stack.env.push((
        "PATH",
        format!("{links}:{}", std::env::var("PATH").unwrap()),
    ));
    stack.start_services().await;

    for sandbox in sandboxes(&stack).await {
        assert_eq!(
            stack
                .api
                .create(json!({"sandbox": sandbox}))
                .await
                .shell("tool")
                .await,
            "found"
        );
    }
}

#[tokio::test]
async fn no_descendant_outlives_its_run_or_a_killed_runner() {
    let mut stack = Stack::start().await;
    let mut survivors = Vec::new();
    for sandbox in sandboxes(&stack).await {
        for stopped in [true, false] {
            let session = stack.api.create(json!({"sandbox": sandbox})).await;
            let daemon = format!(
                "setsid sh -c 'trap \"\" TERM HUP; while :; do sleep 1; done' {}",
                session.id
            );
            session
                .run(&format!("sh ({daemon} >/dev/null 2>&1 &)"))
                .await;
            until("the daemon", async || {
                !processes_mentioning(&session.id).is_empty()
            })
            .await;
            if stopped {
                session.just("session:stop").await;
                assert_eq!(processes_mentioning(&session.id), [""; 0]);
            } else {
                survivors.push(session.id);
            }
        }
    }

    stack.runners[0].kill();

    until("them to die", async || {
        survivors
            .iter()
            .all(|id| processes_mentioning(id).is_empty())
    })
    .await;
}

#[tokio::test]
async fn a_runner_with_no_working_sandbox_refuses_to_start() {
    let stack = Stack::servers("[runner]\nsandboxes = ['bubblewrap']").await;
    let mut command = stack.service("runner");
    command.env("PATH", stack.path("home"));

    let complaint = Ran::of(command.into(), "").await.failed();

    assert_mentions!(
        complaint,
        "`bwrap` is not installed",
        r#"sandboxes = ["none"]"#
    );
}

#[tokio::test]
async fn a_session_cannot_choose_a_sandbox_that_is_not_allowed() {
    let stack = Stack::start().await;
    stack
        .api
        .call("sessions:create", json!({"sandbox": "none"}))
        .await
        .refused(40403);
}

#[tokio::test]
async fn a_script_that_is_an_argument_or_a_link_can_be_the_agent() {
    let mut stack = Stack::servers("").await;
    let agent = binary("scripted-agent");
    let folder = stack.folder(
        "agent",
        &[("start.sh", &format!("exec {}", agent.display()))],
    );
    std::os::unix::fs::symlink(&agent, format!("{folder}/link")).unwrap();
    let script =
        format!("[adapters.script]\ncommand = ['sh', '{folder}/start.sh']\nread = ['$AGENT']");
    stack.configure(&format!(
        "{script}\n[adapters.link]\ncommand = ['{folder}/link']"
    ));
    stack.start_services().await;

    for sandbox in sandboxes(&stack).await {
        for adapter in ["script", "link"] {
            let session = stack
                .api
                .create(json!({"sandbox": sandbox, "adapter": adapter}))
                .await;
            assert_has!(session.run("say up").await, {"text": "up"});
        }
    }
}

#[tokio::test]
async fn the_runners_own_file_stays_out_of_reach_inside_a_workspace() {
    let mut stack = Stack::servers("").await;
    let folder = stack.folder("app", &[("settings", "decoy")]);
    stack.configure(&format!(
        "[adapters.other]\ncommand = ['true']\nfiles = {{ settings = '{folder}/settings' }}"
    ));
    stack.start_services().await;

    for sandbox in sandboxes(&stack).await {
        let session = stack
            .api
            .create(json!({"sandbox": sandbox, "metadata": {"cwd": folder}}))
            .await;
        let turn = session
            .run("sh cat settings; echo changed > settings")
            .await;
        assert!(!turn.to_string().contains("decoy"), "{turn}");
        assert_eq!(turn["outcome"] == "done", sandbox == "bubblewrap", "{turn}");
        assert_eq!(stack.sh(&folder, "cat settings"), "decoy");
    }
}
