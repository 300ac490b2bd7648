//! The commands that people type.

use std::process::Stdio;

use daybook_tests::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// Runs a command that must succeed, and whose arguments hold no spaces. Returns its stdout.
async fn run_line(stack: &Stack, line: &str) -> String {
    let args: Vec<_> = line.split(' ').collect();
    stack.cli(&args).await.ok()
}

async fn until_printed(output: impl AsyncRead + Unpin, text: &str) {
    let mut lines = BufReader::new(output).lines();
    while let Some(line) = lines.next_line().await.unwrap() {
        if line.contains(text) {
            return;
        }
    }
    panic!("the command ended without printing {text}");
}

#[tokio::test]
async fn run_prints_text_on_stdout_and_the_rest_on_stderr() {
    let stack = Stack::start().await;
    let entry = json!({"content": "Look around", "status": "in_progress"});
    let plan = format!(
        "update {}",
        json!({"sessionUpdate": "plan", "entries": [entry]})
    );

    let ran = stack
        .cli(&[
            "run",
            &format!("{plan}\ntool grep\nsh pwd\nsay \"\\u001b[2Jdone\\u0007\""),
        ])
        .await;

    assert_mentions!(ran.stderr, "[>] Look around", "tool: grep", "turn 0 done");
    assert_eq!(
        ran.ok(),
        format!("{}\ndone\n", stack.path("code").display())
    );
    assert_mentions!(
        stack.cli(&["run", "fail"]).await.failed(),
        "the model is down"
    );
}

#[tokio::test]
async fn with_no_terminal_it_says_how_to_answer() {
    let stack = Stack::start().await;
    let mut command = stack.command(&["run", "--id", "s", "ask edit"]);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    until_printed(child.stderr.as_mut().unwrap(), "daybook approve s int_0").await;

    assert_has!(stack.cli(&["pending", "--json"]).await.json()["items"], [{"id": "int_0"}]);
    stack.cli(&["approve", "s", "int_0"]).await.ok();

    assert_eq!(
        child.wait_with_output().await.unwrap().stdout,
        b"[allow-once]\n"
    );
}

#[tokio::test]
async fn on_a_terminal_it_asks_and_ctrl_c_cancels() {
    let stack = Stack::start().await;
    let terminal = Terminal::of(
        &stack,
        stack.command(&[
            "run",
            "--id",
            "s",
            "ask execute\nquestion\nsay working\nhang",
        ]),
    );

    terminal.shows("command: make it").await;
    terminal.shows("Allow?").await;
    terminal.press(&["y", "Enter"]);
    terminal.shows("[empty to skip]").await;
    terminal.press(&["2", "Enter"]);
    terminal.shows(r#""colour":"blue"}}working"#).await;
    terminal.press(&["C-c"]);

    terminal.shows("exit 130").await;
    assert_eq!(
        stack.api.session("s").ended(0).await["outcome"],
        "cancelled"
    );
}

#[tokio::test]
async fn sessions_are_sent_to_listed_watched_and_cancelled_as_json() {
    let stack = Stack::start().await;
    let json = async |args: &[&str]| stack.cli(&[args, &["--json"]].concat()).await.json();
    let started = json(&["run", "--id", "s", "--detach", "say one\nhang"]).await;
    assert_has!(started, {"id": "s", "turn_id": 0});
    let mut watch = stack
        .command(&["watch", "s", "--json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    until_printed(watch.stdout.as_mut().unwrap(), "daybook.text.delta").await;

    assert_eq!(json(&["cancel", "s"]).await, json!({"turn_id": 0}));

    assert_eq!(
        Ran::of(stack.command(&["send", "s", "-"]), "\u{feff}say two\r\n")
            .await
            .ok(),
        "two\n"
    );
    assert_has!(json(&["sessions", "list"]).await["items"], [{"id": "s", "status": "idle"}]);
    assert_has!(json(&["sessions", "show", "s"]).await, {"title": "say one"});
    assert_mentions!(
        stack.cli(&["sessions", "list"]).await.ok(),
        "STATUS",
        "idle",
        "say one"
    );
    assert_mentions!(
        stack.cli(&["sessions", "show", "unknown"]).await.failed(),
        "no such session"
    );
}

#[tokio::test]
async fn every_other_command_reaches_its_action() {
    let stack = Stack::start().await;
    Ran::of(stack.command(&["secrets", "put", "KEY"]), "value\n")
        .await
        .ok();
    let workspace = stack
        .cli(&["workspaces", "add", ".", "--json"])
        .await
        .json();
    let workspace = workspace["id"].as_str().unwrap();

    for (line, shown) in [
        ("run --id s say hi", "hi"),
        ("shell s pwd", "/code"),
        ("sessions rename s renamed", "renamed"),
        ("sessions messages s", "[assistant]\nhi"),
        ("sessions turns s", "done"),
        ("sessions events s", "daybook.turn.ended"),
        (&format!("sessions count {workspace}"), "1"),
        ("sessions status s", "idle"),
        (&format!("workspaces rename {workspace} app"), "app"),
        ("workspaces list", "app"),
        ("secrets list", "KEY"),
        (
            "tokens create bot --scopes read,write --expires-in 1day",
            "dbk_",
        ),
        ("tokens list", "read, write"),
        (
            "tenants put team --max-runs 3 --retention 30days",
            "2592000000",
        ),
        ("tenants list", "team"),
        ("usage --by adapter", "scripted"),
        ("adapters", "persistent"),
        ("runners", "default"),
        ("api sessions:list", "has_more"),
        ("completions bash", "daybook"),
    ] {
        assert_mentions!(run_line(&stack, line).await, shown);
    }
}

/// These print the names of a session's fields whatever they did, so the API is asked as well.
#[tokio::test]
async fn each_command_that_changes_a_sessions_state_has_its_effect() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"id": "s"})).await;
    session.run("hello").await;

    for (line, field, value) in [
        ("sessions stop s", "attached", false),
        ("sessions archive s", "archived", true),
        ("sessions unarchive s", "archived", false),
    ] {
        assert_eq!(session.just("session:read").await[field], !value, "{line}");
        assert_mentions!(run_line(&stack, line).await, field);
        assert_eq!(session.just("session:read").await[field], value, "{line}");
    }
    assert_mentions!(
        run_line(&stack, "sessions checkpoint s").await,
        "harness-v1"
    );

    assert_mentions!(
        run_line(&stack, "goal create s migrate --turns 1").await,
        "active"
    );
    assert_mentions!(run_line(&stack, "goal show s").await, "migrate");
    assert_mentions!(run_line(&stack, "goal cancel s").await, "migrate");
    assert_eq!(session.just("goal:get").await, json!({"goal": null}));

    assert_mentions!(run_line(&stack, "sessions destroy s").await, "destroyed");
    assert_eq!(session.just("session:read").await["destroyed"], true);
}

#[tokio::test]
async fn a_context_remembers_its_server() {
    let stack = Stack::start().await;
    let bare = |args: &[&str]| {
        let mut command = stack.command(args);
        command
            .env_remove("DAYBOOK_URL")
            .env_remove("DAYBOOK_TOKEN");
        command
    };
    assert_mentions!(
        Ran::of(bare(&["adapters"]), "").await.failed(),
        "daybook dev"
    );

    Ran::of(
        bare(&["context", "add", "work", &stack.api.url]),
        &stack.api.token,
    )
    .await
    .ok();

    assert_mentions!(Ran::of(bare(&["adapters"]), "").await.ok(), "scripted");
    assert!(
        !Ran::of(bare(&["context", "list"]), "")
            .await
            .ok()
            .contains(&stack.api.token)
    );
}

#[tokio::test]
async fn the_doctor_names_each_fix() {
    let mut stack = Stack::with("[adapters.qwen]\ncommand = ['no-such-qwen']").await;
    assert_mentions!(
        stack.cli(&["doctor"]).await.ok(),
        "sandbox",
        "npm install -g @qwen-code/qwen-code"
    );

    stack.runners[0].signal(Signal::TERM);
    stack.runners[0].exit().await;
    assert_mentions!(stack.cli(&["doctor"]).await.stdout, "`daybook runner`");

    stack.gateways[0].kill();
    let ran = stack.cli(&["doctor"]).await;
    assert_mentions!(ran.stdout, "DAYBOOK_URL");
    ran.failed();
}

#[tokio::test]
async fn a_tool_call_is_one_line_with_its_output_as_text_and_events_show_their_content() {
    let stack = Stack::start().await;
    let output = format!("\u{1b}[2Jturn 0 done\n{}", "more\n".repeat(11));
    let updates = [
        json!({"title": "Terminal", "status": "pending", "rawInput": {}}),
        json!({"title": "make\nit", "rawInput": {"command": "make\nit"}}),
        json!({"status": "failed", "rawOutput": output}),
    ];
    let steps = updates.map(|mut update| {
        update["toolCallId"] = "call-execute".into();
        update["sessionUpdate"] = "tool_call_update".into();
        update["kind"] = "execute".into();
        format!("update {update}")
    });
    let [announce, name, end] = steps;
    let prompt = format!("{announce}\n{name}\nask execute\n{end}\nsay Hello there");

    let ran = stack
        .cli(&["run", "--id", "s", "--permissions", "allow-all", &prompt])
        .await;

    // The agent says which option was chosen, so the heading is shown again over the result.
    let heading = "tool: make\\nit\n";
    let more = "  │ more\n".repeat(9);
    let shown =
        format!("{heading}{heading}  │ turn 0 done\n{more}  … 2 more lines\n  failed\nturn 0");
    assert!(ran.stderr.contains(&shown), "{}", ran.stderr);
    let events = stack.cli(&["sessions", "events", "s"]).await.ok();
    assert_mentions!(
        events,
        "Hello there",
        "approved · policy",
        "failed · \\u{1b}[2Jturn 0 done\\n"
    );
}

#[tokio::test]
async fn a_task_that_is_submitted_again_says_that_nothing_was_queued() {
    let stack = Stack::start().await;
    stack.api.ok("roles:put", json!({"name": "worker"})).await;
    let submit = ["task", "submit", "--role", "worker", "--id", "t", "--wait"];
    let first = stack.cli(&[&submit[..], &["say old"]].concat()).await;

    let second = stack.cli(&[&submit[..], &["say new"]].concat()).await;

    assert!(!first.stderr.contains("exists"), "{}", first.stderr);
    assert_mentions!(second.stderr, "exists and is done, so nothing was queued");
    assert_eq!(second.ok(), "old\n");
}
