//! `session:fork`: a new session with the conversation, the memory and the files of a turn's end.

use daybook_tests::prelude::*;

use super::{LANDLOCK, fork, in_new_clone, last_prompt, marked, memory_and_files, write_turns};

const COPIES: [&str; 4] = [
    "inheritances",
    "inherited_packs",
    "inherited_turns",
    "uploads",
];

async fn replies(session: &Session) -> Vec<String> {
    let turns = session.just("turns:list").await;
    let turns = turns["items"].as_array().unwrap().iter();
    turns
        .map(|turn| turn["text"].as_str().unwrap().to_owned())
        .collect()
}

async fn inherited_events(session: &Session) -> Events {
    let mut events = Events::default();
    let mut query = json!({"inherited": true});
    loop {
        let page = session.ok("events:list", query.clone()).await;
        for event in page["items"].as_array().unwrap() {
            events.add(&event.to_string());
        }
        if page["has_more"] == false {
            return events;
        }
        query["cursor"] = page["cursor"].clone();
    }
}

async fn goes_its_own_way(config: &str) {
    let mut stack = Stack::with(config).await;
    let parent = in_new_clone(&stack).await;
    parent.shell("rm *").await;
    write_turns(&parent, &["red", "green"]).await;
    let chunks = stack.postgres.count("chunks").await;

    let forked = parent.ok("session:fork", json!({"turn_id": 0})).await;

    assert_has!(forked, {
        "forkedFrom": {"sessionId": parent.id, "turn_id": 0},
        "files": true,
        "isResume": false,
        "title": "remember red (fork)",
        "status": "idle",
    });
    assert_eq!(stack.postgres.count("chunks").await, chunks);
    let fork = stack.api.session(forked["id"].as_str().unwrap());
    write_turns(&fork, &["blue"]).await;
    assert_has!(fork.events().await.of("run.ready"), [{"restored": "native", "lostTurns": []}]);
    stack.replace_runner().await;
    assert_eq!(memory_and_files(&fork).await, "redblue: blue red");
    assert_eq!(memory_and_files(&parent).await, "redgreen: green red");
    for session in [&parent, &fork] {
        let branch = format!("daybook/{}", session.id);
        assert_has!(session.just("workspace:push").await, {"branch": branch});
    }
    let pushed = format!("git ls-tree --name-only daybook/{}", fork.id);
    let pushed = stack.sh(stack.folder("origin.git", &[]), &pushed);
    assert_eq!(pushed.trim_end(), ".gitignore\nblue\nred");
}

#[tokio::test]
async fn a_fork_has_the_memory_and_files_of_its_turn_and_goes_its_own_way() {
    goes_its_own_way("").await;
}

#[tokio::test]
async fn it_does_so_under_landlock_too() {
    goes_its_own_way(LANDLOCK).await;
}

#[tokio::test]
async fn it_shows_what_it_inherited_and_neither_publishes_nor_spends_that() {
    let stack = Stack::start().await;
    let parent = stack.session().await;
    parent.run("remember it\ntool grep\nsay red\ncost 1").await;
    parent.run("say green\ncost 3").await;

    let fork = fork(&parent, json!({})).await;

    assert_has!(fork.just("session:read").await, {
        "forkedFrom": {"turn_id": 1},
        "usage": {"costUsd": null},
    });
    assert_has!(fork.run("say blue\ncost 7").await, {"turn_id": 2, "usage": {"costUsd": 4.0}});
    stack.cli(&["admin", "rebuild"]).await.ok();
    assert_eq!(replies(&fork).await, ["red", "green", "blue"]);
    assert_eq!(marked(&fork, "inherited").await, [0, 1]);
    assert_has!(fork.ended(0).await, {"outcome": "done", "usage": {"costUsd": null}});
    let newest = json!({"newestFirst": true, "limit": 3});
    let page = fork.ok("messages:list", newest.clone()).await;
    let mut next = newest;
    next["cursor"] = page["cursor"].clone();
    assert_has!(fork.ok("messages:list", next).await["items"], [
        {"role": "user", "turn_id": 1},
        {"text": "red", "toolCalls": [{"title": "grep"}]},
        {"role": "user", "turn_id": 0},
    ]);
    let inherited = inherited_events(&fork).await;
    assert_eq!(inherited.text(), "redgreen");
    assert_has!(fork.just("session:read").await, {"inheritedHead": inherited.head()});
    let published = stack.published(&fork, fork.events().await.head()).await;
    assert_eq!(published.without_repeats().text(), "blue");
    let usage = stack.api.ok("usage:report", json!({})).await;
    assert_has!(usage, [{"turns": 3, "usage": {"costUsd": 7.0}}]);
}

#[tokio::test]
async fn another_adapter_gets_the_files_and_a_transcript() {
    let stack = Stack::start().await;
    let parent = stack.api.create(json!({"model": "large"})).await;
    write_turns(&parent, &["red", "green"]).await;

    let arg = json!({"turn_id": 0, "adapter": "quiet", "prompt": "recall\nsh echo *"});
    let fork = fork(&parent, arg).await;

    assert_eq!(fork.ended(1).await["text"], "red\n");
    let told = last_prompt(&stack);
    assert!(
        told.contains("said red") && !told.contains("green"),
        "{told}"
    );
    let events = fork.events().await;
    assert_has!(events.of("session.created"), [{"settings": {"adapter": "quiet", "model": null}}]);
    assert_has!(events.of("run.ready"), [{"restored": "transcript"}]);
    let unknown = parent
        .call("session:fork", json!({"adapter": "none"}))
        .await;
    unknown.refused(40403);
}

#[tokio::test]
async fn an_agent_that_needs_the_same_path_gets_a_transcript_where_the_forks_differs() {
    let adapter = "[adapters.rooted]\ncommand = ['$AGENT']\nstate = ['.scripted']\nsame_cwd = true";
    let stack = Stack::with(&format!(
        "runner.sandboxes = ['bubblewrap', 'landlock']\n{adapter}"
    ))
    .await;
    let first_turn_of_fork = async |sandbox: &str| {
        let new = json!({"adapter": "rooted", "sandbox": sandbox});
        let parent = stack.api.create(new).await;
        write_turns(&parent, &["red"]).await;
        let fork = fork(&parent, json!({})).await;
        let said = memory_and_files(&fork).await;
        (said, fork.events().await.of("run.ready")[0].clone())
    };

    let (said, ready) = first_turn_of_fork("bubblewrap").await;
    assert_eq!(said, "red: red");
    assert_has!(ready, {"restored": "native"});

    let (said, ready) = first_turn_of_fork("landlock").await;
    assert_eq!(said, ": red");
    assert_has!(ready, {"restored": "transcript"});
    assert_mentions!(ready["reason"], "only in the directory where it was saved");
}

#[tokio::test]
async fn it_outlives_its_parent_and_its_own_purge_erases_the_rest() {
    let stack = Stack::start().await;
    let parent = stack.session().await;
    let large = |word: &str| format!("{word} {}", "x".repeat(300_000));
    write_turns(&parent, &["red"]).await;
    parent
        .run(&format!(
            "big-update 600000\ncount 3000\n{}",
            large("shared")
        ))
        .await;
    parent.run(&large("not-inherited")).await;
    let child = fork(&parent, json!({"turn_id": 1, "id": "child"})).await;
    let grandchild = fork(&child, json!({"id": "grandchild"})).await;

    assert_eq!(
        child.just("session:purge").await,
        json!({"forks": ["grandchild"]})
    );
    assert_eq!(
        parent.just("session:purge").await,
        json!({"forks": ["grandchild"]})
    );

    assert_eq!(
        stack
            .postgres
            .count("(select distinct id from blobs) ids")
            .await,
        2
    );
    let inherited = inherited_events(&grandchild).await;
    for blob in [
        &inherited.of("turn.queued")[1]["blob"],
        &inherited.of("tool.called")[0]["blob"],
    ] {
        assert_mentions!(grandchild.ok("blobs:get", blob.clone()).await, "xxxx");
    }
    assert_eq!(replies(&grandchild).await, ["said red", &counted(3000)]);
    assert_eq!(memory_and_files(&grandchild).await, "red: red");

    assert_eq!(grandchild.just("session:purge").await, json!({"forks": []}));
    for table in COPIES.into_iter().chain(["blobs"]) {
        assert_eq!(stack.postgres.count(table).await, 0, "{table}");
    }
}

#[tokio::test]
async fn it_inherits_only_its_turns_line_and_can_be_rewound_and_forked() {
    let stack = Stack::start().await;
    let parent = stack.api.create(json!({"adapter": "forgetful"})).await;
    write_turns(&parent, &["red", "green"]).await;
    parent.ok("session:rewind", json!({"turn_id": 0})).await;
    write_turns(&parent, &["blue"]).await;
    let at_rewound = fork(&parent, json!({"turn_id": 1})).await;
    assert_eq!(replies(&at_rewound).await, ["said red", "said green"]);

    let child = fork(&parent, json!({})).await;
    write_turns(&child, &["black"]).await;
    child.ok("session:rewind", json!({"turn_id": 2})).await;
    write_turns(&child, &["white"]).await;
    let grandchild = fork(&child, json!({})).await;

    assert_eq!(marked(&child, "rewound").await, [3]);
    assert_eq!(marked(&grandchild, "inherited").await, [0, 2, 4]);
    assert_eq!(memory_and_files(&grandchild).await, ": blue red white");
    let told = last_prompt(&stack);
    assert_mentions!(told, "said red", "said blue", "said white");
    assert!(!told.contains("green") && !told.contains("black"), "{told}");
    let too_early = child.call("session:rewind", json!({"turn_id": 0})).await;
    assert_mentions!(too_early.refused(40907), "inherited", &parent.id);
}

#[tokio::test]
async fn a_busy_parent_is_forked_at_the_last_turn_that_ended() {
    let stack = Stack::start().await;
    let parent = stack.session().await;
    let too_soon = parent.call("session:fork", json!({})).await;
    assert_mentions!(too_soon.refused(40907), "no turn");
    parent.submit("say red\nwait go\nsh touch red").await;
    parent.submit("sh touch green\nask edit").await;
    parent.submit("say blue").await;
    let cancelled = parent.submit("say black").await;
    parent
        .ok("prompts:cancel", json!({"turn_id": cancelled}))
        .await;
    stack.open_gate("go");
    parent.asked().await;

    let fork = fork(&parent, json!({})).await;

    assert_eq!(
        inherited_events(&fork).await.kinds(),
        ["turn.queued", "turn.started", "text.delta", "turn.ended"]
    );
    assert_has!(fork.run("sh echo *").await, {"turn_id": 1, "text": "red\n"});
}

#[tokio::test]
async fn in_a_directory_it_has_the_memory_and_shares_the_files() {
    let stack = Stack::start().await;
    let root = stack.folder("app", &[]);
    let parent = stack.api.create(json!({"metadata": {"cwd": root}})).await;
    write_turns(&parent, &["red", "green"]).await;
    parent.shell("rm red").await;

    let arg = json!({"turn_id": 0, "id": "fork"});
    assert_has!(parent.ok("session:fork", arg).await, {"files": false});

    assert_eq!(
        memory_and_files(&stack.api.session("fork")).await,
        "red: green"
    );
}

#[tokio::test]
async fn the_same_id_or_key_gives_the_same_fork() {
    let stack = Stack::start().await;
    let parent = stack.session().await;
    write_turns(&parent, &["red", "green"]).await;
    let with_key = stack.api.with_header("idempotency-key", "once");
    let repeated = with_key.session(&parent.id);
    let first = fork(&repeated, json!({"prompt": "say once"})).await;
    fork(&parent, json!({"id": "named"})).await;

    let again = parent.ok("session:fork", json!({"id": "named"})).await;

    assert_has!(again, {"id": "named", "isResume": true});
    for taken in [
        json!({"id": "named", "turn_id": 0}),
        json!({"id": parent.id}),
    ] {
        parent.call("session:fork", taken).await.refused(40933);
    }
    parent.just("session:purge").await;
    assert_eq!(
        fork(&repeated, json!({"prompt": "say once"})).await.id,
        first.id
    );
    assert_eq!(first.events().await.count("turn.queued"), 1);
    assert_eq!(stack.postgres.count("inheritances").await, 2);
}

#[tokio::test]
async fn it_needs_what_creating_such_a_session_needs() {
    let stack = Stack::start().await;
    let writer = stack.api.as_member("default", &["read", "write"]).await;
    let command = json!([{"name": "tool", "command": "true"}]);
    let headers = json!([{"name": "key", "value": "{secret:KEY}"}]);
    let with_secret = json!([{"name": "tool", "url": "http://127.0.0.1:1", "headers": headers}]);
    let secret = json!({"name": "KEY", "value": "a-secret-value"});
    stack.api.ok("secrets:put", secret).await;
    for (new, scope) in [
        (json!({"permissions": "allow-all"}), "approve"),
        (json!({"mode": "yolo"}), "approve"),
        (json!({"mcpServers": command}), "exec"),
        (json!({"mcpServers": with_secret}), "admin"),
    ] {
        let parent = writer.session(&stack.api.create(new).await.id);
        let refusal = parent.call("session:fork", json!({})).await.refused(40301);
        assert_mentions!(refusal, scope);
    }

    let parent = in_new_clone(&stack).await;
    parent.run("cost 2").await;
    let own = fork(&writer.session(&parent.id), json!({})).await;
    assert_has!(own.just("session:read").await, {"owner": "member"});
    let workspace = parent.just("session:read").await["workspaceId"].take();
    stack.api.ok("workspaces:delete", workspace).await;
    parent.call("session:fork", json!({})).await.refused(40404);
}

#[tokio::test]
async fn a_fork_that_is_refused_or_cut_short_leaves_nothing() {
    let mut stack = Stack::start().await;
    let parent = stack.session().await;
    parent.run("sh touch red\nbig-update 600000\ncost 2").await;
    let nothing_is_left = async |stack: &Stack| {
        let mut left = 0;
        let held = ["blob_holders where session = 'fork'"];
        for table in COPIES.into_iter().chain(held) {
            left += stack.postgres.count(table).await;
        }
        left == 0
    };
    let cap = json!({"id": "default", "monthlyUsd": 1});
    stack.api.ok("tenants:put", cap).await;
    let over_cap = json!({"id": "fork", "prompt": "go"});
    parent.call("session:fork", over_cap).await.refused(42902);
    until("the refused copy to go", async || {
        nothing_is_left(&stack).await
    })
    .await;

    stack.projectors[0].kill();
    let path = parent.path("session:fork");
    let api = stack.api.clone();
    let request = api.try_post(&path, json!({"id": "fork"}));
    let crash = async {
        until("the copy", async || {
            stack
                .postgres
                .count("blob_holders where session = 'fork'")
                .await
                > 0
        })
        .await;
        stack.gateways[0].kill();
    };
    assert!(tokio::join!(request, crash).0.is_err());
    let an_hour_on = "update uploads set began = began - interval '61 minutes'";
    stack.postgres.execute(an_hour_on).await;
    stack.add_projector();

    until("the abandoned copy to go", async || {
        nothing_is_left(&stack).await
    })
    .await;
}

#[tokio::test]
async fn the_cli_and_the_mcp_tool_fork() {
    let stack = Stack::start().await;
    let parent = stack.session().await;
    write_turns(&parent, &["red", "green"]).await;

    let args = ["fork", &parent.id, "--turn", "0", "--id", "fork", "recall"];
    assert_eq!(stack.cli(&args).await.ok(), "red\n");
    let arguments = json!({"sessionId": parent.id, "prompt": "recall"});
    let forked = stack.api.tool("fork", arguments).await;

    assert_mentions!(
        stack.cli(&["sessions", "messages", "fork"]).await.ok(),
        "[assistant, inherited]\nsaid red"
    );
    assert_has!(forked, {"forkedFrom": {"sessionId": parent.id, "turn_id": 1}, "files": true});
    let read = json!({"sessionId": forked["sessionId"], "waitMs": 30_000});
    assert_has!(stack.api.tool("read", read).await, {"finalAssistantText": "redgreen"});
    let purged = stack.cli(&["sessions", "purge", &parent.id]).await;
    assert_mentions!(purged.stderr, "daybook sessions purge fork");
}
