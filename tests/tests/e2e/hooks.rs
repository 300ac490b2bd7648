//! Agents in people's own terminals: hooks, panes and lanes.

use std::os::unix::fs::PermissionsExt;

use daybook_tests::prelude::*;

async fn post(api: &Api, kind: &str, data: Value, run_id: Option<&str>) -> Answer {
    api.post(
        "/api/hooks/event",
        json!({"hook_type": kind, "data": data, "run_id": run_id, "novel": 1}),
    )
    .await
}

async fn lane(api: &Api, lane: u32) -> Vec<String> {
    let sessions = api.get(&format!("/api/sessions?lane={lane}")).await.body["sessions"].take();
    let mut ids: Vec<_> = sessions
        .as_array()
        .unwrap()
        .iter()
        .map(|session| session["id"].as_str().unwrap().into())
        .collect();
    ids.sort();
    ids
}

async fn register(stack: &Stack, folder: &str, session: Option<&str>) -> Value {
    let workspace = stack
        .api
        .ok("workspaces:createOrTouch", json!(stack.folder(folder, &[])))
        .await;
    stack
        .api
        .ok(
            "panes:register",
            json!({"workspaceId": workspace["id"], "sessionId": session}),
        )
        .await
}

#[tokio::test]
async fn hooks_become_the_same_turns_tools_and_approvals() {
    let stack = Stack::start().await;
    let hooks = stack.api.with_token(
        register(&stack, "app", None).await["hookToken"]
            .as_str()
            .unwrap(),
    );
    let session = stack.api.session("s");
    let hook = async |kind, mut data: Value| {
        data["session_id"] = json!("s");
        post(&hooks, kind, data, None).await.data();
        session.just("session:status").await
    };
    let tool = |field: &str, value: Value| {
        let mut data = json!({
            "tool_name": "Bash",
            "tool_input": {"command": "ls"},
            "tool_use_id": "t",
        });
        data[field] = value;
        data
    };

    assert_eq!(
        hook("SessionStart", json!({"source": "startup"})).await,
        "idle"
    );
    assert_eq!(
        hook("UserPromptSubmit", json!({"prompt": "list it"})).await,
        "running"
    );
    assert_eq!(hook("PreToolUse", tool("novel", json!(1))).await, "running");
    assert_eq!(
        hook("PermissionRequest", tool("tool_use_id", Value::Null)).await,
        "awaiting_approval"
    );
    assert_eq!(
        hook(
            "PostToolUse",
            tool("tool_response", json!({"stdout": "x".repeat(5 << 20)}))
        )
        .await,
        "running"
    );
    assert_eq!(
        hook("Stop", json!({"last_assistant_message": "Listed."})).await,
        "idle"
    );

    let messages = session.just("messages:list").await["items"].take();
    assert_has!(messages, [
        {"role": "user", "text": "list it"},
        {
            "text": "Listed.",
            "outcome": "done",
            "toolCalls": [{"title": "Bash: ls", "status": "completed"}],
        },
    ]);
    assert!(
        messages[1]["toolCalls"][0]["rawOutput"]
            .as_str()
            .unwrap()
            .ends_with("xxx [cut]")
    );
    assert_mentions!(
        session
            .call("prompts:submit", Session::input("x"))
            .await
            .refused(40906),
        "terminal"
    );
    hooks.call("sessions:list", json!({})).await.refused(40301);
    assert_mentions!(
        post(&hooks, "Stop", json!({}), None).await.refused(40001),
        "session_id"
    );
    let driven = stack.session().await;
    post(
        &hooks,
        "UserPromptSubmit",
        json!({"session_id": driven.id}),
        None,
    )
    .await
    .refused(40906);
    assert_eq!(driven.events().await.head(), 1);
}

#[tokio::test]
async fn a_lane_lists_what_it_stamped_and_what_its_panes_hold_unstamped() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let start = async |session, source, run| {
        post(
            api,
            "SessionStart",
            json!({"session_id": session, "source": source}),
            run,
        )
        .await
        .data()
    };
    let one = Some("daybook-lane-1");
    let two = Some("daybook-lane-2");
    start("stray", "startup", Some("daybook-lane-9")).await;
    assert_has!(register(&stack, "one", Some("first")).await, {
        "runId": one,
        "lane": 1,
        "sessionId": "first",
    });
    register(&stack, "two", Some("stray")).await;

    start("first", "startup", None).await;
    start("nested", "startup", one).await;
    start("cleared", "clear", one).await;
    assert_eq!(lane(api, 1).await, ["cleared", "first"]);
    assert_eq!(lane(api, 2).await, ["stray"]);

    start("first", "resume", two).await;
    assert_eq!(lane(api, 1).await.len(), 2);
    assert_eq!(lane(api, 2).await.len(), 0);
    assert_has!(json!(api.items("panes:list", json!({})).await), [
        {"sessionId": "cleared"},
        {"sessionId": "first"},
    ]);
    assert_eq!(
        api.session("nested").just("session:read").await["workspaceId"],
        Value::Null
    );
}

#[tokio::test]
async fn a_turn_whose_terminal_fell_silent_is_closed() {
    let mut stack = Stack::with("[projector]\nterminal_timeout = '2s'").await;
    post(
        &stack.api,
        "UserPromptSubmit",
        json!({"session_id": "s", "prompt": "go"}),
        None,
    )
    .await
    .data();

    stack.projectors[0].restart();

    assert_eq!(
        stack.api.session("s").ended(0).await["outcome"],
        "interrupted"
    );
    assert_eq!(
        stack.api.session("s").events().await.count("run.claimed"),
        0
    );
}

#[tokio::test]
async fn the_command_stays_silent_and_spools_in_order_while_the_server_is_down() {
    let mut stack = Stack::start().await;
    stack.cli(&["hook", "install"]).await.ok();
    assert_mentions!(
        std::fs::read_to_string(stack.path("home/.claude/settings.json")).unwrap(),
        "hook --tool claude"
    );
    let prompt = |n: u32| {
        json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": n.to_string()})
            .to_string()
    };
    let hook = async |stack: &Stack, payload: &str| {
        let mut command = stack.command(&["hook"]);
        command
            .env_remove("DAYBOOK_URL")
            .env_remove("DAYBOOK_TOKEN");
        let ran = Ran::of(command, payload).await;
        assert_eq!(ran.code, 0);
        assert_eq!(ran.stdout + &ran.stderr, String::new());
    };
    hook(&stack, &prompt(0)).await;

    // It takes the first of these, and answers too late.
    stack.gateways[0].signal(Signal::STOP);
    for payload in [&prompt(1), "not JSON", "{}", &prompt(2)] {
        hook(&stack, payload).await;
    }
    stack.gateways[0].signal(Signal::CONT);
    stack.gateways[0].restart();
    hook(&stack, &prompt(3)).await;

    until("the spool to empty", async || {
        stack
            .sh(stack.path("home"), "find . -name '*.hook'")
            .is_empty()
    })
    .await;
    let prompts = stack.api.session("s").just("messages:list").await["items"].take();
    assert_has!(prompts, [{"text": "0"}, {"text": "1"}, {"text": "2"}, {"text": "3"}]);
    stack.cli(&["hook", "uninstall"]).await.ok();
    assert_eq!(
        std::fs::read_to_string(stack.path("home/.claude/settings.json"))
            .unwrap()
            .trim(),
        "{}"
    );
}

#[tokio::test]
async fn a_full_spool_leaves_a_fault() {
    let mut stack = Stack::start().await;
    let payload = json!({"hook_event_name": "Stop", "session_id": "s"}).to_string();
    Ran::of(stack.command(&["hook"]), &payload).await.ok();
    stack.gateways[0].kill();
    stack.sh(
        stack.path("home"),
        "cd $(dirname $(find . -name lock)); truncate -s 64M 0.hook",
    );

    for _ in 0..2 {
        Ran::of(stack.command(&["hook"]), &payload).await.ok();
    }
    stack.gateways[0].restart();

    until("the spool to empty", async || {
        stack
            .sh(stack.path("home"), "find . -name '*.hook'")
            .is_empty()
    })
    .await;
    assert_has!(stack.api.session("s").events().await.of("fault.recorded"), [{"kind": "hook"}]);
}

#[tokio::test]
async fn a_pane_starts_its_tool_in_tmux_and_a_second_start_only_attaches() {
    let stack = Stack::start().await;
    // It stands in for Claude: it calls the hook that it was given, with the session and the prompt
    // that it was given.
    let claude = r#"#!/usr/bin/env python3
import json, os, subprocess, sys
settings, session, prompt = json.loads(sys.argv[2]), sys.argv[4], sys.argv[6]
payload = {"hook_event_name": "UserPromptSubmit", "session_id": session, "prompt": prompt}
command = settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"]
subprocess.run(command, shell=True, input=json.dumps(payload).encode())
input("inside " + os.environ["DAYBOOK_RUN_ID"])
"#;
    let bin = stack.folder("bin", &[("claude", claude)]);
    std::fs::set_permissions(
        format!("{bin}/claude"),
        std::fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    let pane = |args: &[&str]| {
        let mut command = stack.command(&[&["pane"], args].concat());
        command
            .env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap()))
            .env("TMUX_TMPDIR", &bin)
            .env_remove("TMUX");
        command
    };
    let prompt = "say $HOME; 'quoted' \"too\";";

    let first = Terminal::of(&stack, pane(&["start", "--slot", "2", prompt]));

    first.shows("inside daybook-lane-1-2").await;
    let held = stack.api.ok("panes:get", json!("daybook-lane-1-2")).await["sessionId"].take();
    until("the hook", async || {
        lane(&stack.api, 1).await == [held.as_str().unwrap()]
    })
    .await;
    Terminal::of(&stack, pane(&["start", "--slot", "2", "ignored"]))
        .shows("inside daybook-lane-1-2")
        .await;
    let session = stack.api.session(held.as_str().unwrap());
    assert_has!(session.just("messages:list").await["items"], [{"text": prompt}]);
    assert_mentions!(
        Ran::of(pane(&["list"]), "").await.ok(),
        held.as_str().unwrap()
    );
    Ran::of(pane(&["stop", "--slot", "2"]), "").await.ok();
    first.shows("exit 0").await;
    assert_eq!(
        stack.api.items("panes:list", json!({})).await,
        [Value::Null; 0]
    );
    assert!(!stack.path("home/.claude").exists());
}

#[tokio::test]
async fn a_revoked_hook_token_stays_revoked() {
    let stack = Stack::start().await;
    let create = async || stack.api.ok("hooks:createToken", json!({})).await;
    let old = create().await;
    assert_eq!(create().await, old);
    stack
        .api
        .ok(
            "tokens:revoke",
            stack.api.items("tokens:list", json!({})).await[0]["id"].take(),
        )
        .await;

    assert_ne!(create().await, old);

    stack
        .api
        .with_token(old.as_str().unwrap())
        .post("/api/hooks/event", "{}")
        .await
        .refused(40101);
}
