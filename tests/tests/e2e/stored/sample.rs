//! Writes this release's folder of tests/stored: a database with every type of event, and what its
//! runner said and was told.

use std::{collections::BTreeMap, fs};

use daybook_tests::prelude::*;
use futures::StreamExt;

use super::sample_of_teams;
use crate::campaign::provider::Provider;

#[tokio::test]
#[ignore = "it writes files in the checkout; run `make stored`"]
async fn write() {
    let provider = Provider::start().await;
    let config = sample_of_teams::config(&provider);
    let mut stack = Stack::servers(&format!("[projector]\nlease = '2s'\n{config}")).await;
    let traffic = stack
        .nats
        .connect()
        .await
        .nats
        .subscribe("daybook.v1.>")
        .await
        .unwrap();
    stack.start_services().await;
    a_lost_task(&mut stack).await;
    a_session_to_resume(&stack).await;
    goals_and_a_push(&stack).await;
    sample_of_teams::a_steered_session_and_its_fork(&stack).await;
    sample_of_teams::a_pull_request(&stack).await;
    sample_of_teams::automation(&stack).await;
    for (id, action) in [
        ("archived", "archive"),
        ("destroyed", "destroy"),
        ("purged", "purge"),
    ] {
        let session = stack.api.create(json!({"id": id})).await;
        session.run("cost 0.5").await;
        session.just(&format!("session:{action}")).await;
    }
    until("every run to end", async || {
        stack.postgres.count("sessions where active").await == 0
    })
    .await;
    until("packing", async || {
        stack.postgres.count("events").await == 0
    })
    .await;
    stack
        .api
        .session("kept")
        .ok("session:setTitle", json!("Not packed yet"))
        .await;
    stack.projectors[0].kill();
    stack.postgres.execute("delete from runners").await;

    let events = super::all_events(&stack).await;
    for event_type in daybook_domain::Event::catalog(&mut Default::default()) {
        let kind = event_type.kind;
        assert!(events.count(kind) > 0, "the sample has no {kind}");
    }
    let answers = answers_to_reads(&stack).await;
    let traffic = traffic.take_until(tokio::time::sleep(std::time::Duration::from_millis(200)));
    let messages = one_of_each_shape(traffic.collect().await);

    let folder = super::folder().join(env!("CARGO_PKG_VERSION"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(
        folder.join("database.sql.zst"),
        zstd::encode_all(stack.postgres.dump().as_bytes(), 19).unwrap(),
    )
    .unwrap();
    for (name, lines) in [
        ("events", events.lines),
        ("answers", answers),
        ("messages", messages),
    ] {
        fs::write(
            folder.join(format!("{name}.jsonl")),
            lines.join("\n") + "\n",
        )
        .unwrap();
    }
}

/// Each as its path and its answer.
async fn answers_to_reads(stack: &Stack) -> Vec<String> {
    let lists = [
        "workspaces",
        "tasks",
        "roles",
        "panes",
        "secrets",
        "tokens",
        "tenants",
        "plugins",
        "sessions",
        "people",
        "webhooks",
        "schedules",
        "audit",
    ];
    let mut paths = Vec::from(lists.map(|list| format!("/api/v2/{list}:list")));
    paths.push("/api/v2/usage:report".into());
    let sessions = [
        "kept",
        "goals",
        "archived",
        "destroyed",
        "steered",
        "fork",
        "reviewed",
    ];
    for session in sessions.map(|id| stack.api.session(id)) {
        let reads = [
            "session:read",
            "turns:list",
            "messages:list",
            "checkpoint:get",
            "goal:get",
            "workspace:diff",
        ];
        paths.extend(reads.map(|action| session.path(action)));
    }
    let mut answers = Vec::new();
    for path in paths {
        answers.push(json!([path, stack.api.post(&path, "").await.data()]).to_string());
    }
    answers
}

async fn a_lost_task(stack: &mut Stack) {
    stack
        .api
        .ok("roles:put", json!({"name": "worker", "maxAttempts": 2}))
        .await;
    stack
        .api
        .ok(
            "tasks:submit",
            json!({"id": "retried", "role": "worker", "text": "wait go\nsay done"}),
        )
        .await;
    stack.agents.await_prompts(1).await;
    stack.runners[0].restart();
    stack.open_gate("go");
    stack
        .api
        .ok("tasks:wait", json!({"id": "retried", "waitMs": 30_000}))
        .await;
    stack
        .api
        .ok(
            "tasks:submit",
            json!({"id": "purged", "role": "worker", "text": "hello"}),
        )
        .await;
    stack.api.ok("tasks:purge", json!("purged")).await;
}

async fn a_session_to_resume(stack: &Stack) {
    stack
        .api
        .ok(
            "secrets:put",
            json!({"name": "MODEL_KEY", "value": "sample-key"}),
        )
        .await;
    stack
        .api
        .ok(
            "tokens:create",
            json!({"name": "bot", "tenant": "team", "scopes": ["read"]}),
        )
        .await;
    let kit = stack.folder(
        "kit",
        &[
            ("kimi.plugin.json", r#"{"name": "kit"}"#),
            ("commands/greet.md", "say hello"),
        ],
    );
    stack
        .api
        .ok("plugins:install", json!({"source": kit}))
        .await;

    let session = stack
        .api
        .create(json!({"id": "kept", "permissions": "allow-all"}))
        .await;
    let updates = ["plan", "novel"]
        .map(|kind| format!("update {}", json!({"sessionUpdate": kind})))
        .join("\n");
    let output = "think so\ncount 5 50\ntool read\nask edit\nbig-update 270000\n\
                  cost 0.25\ntokens 9 3\nupdate 7";
    session
        .run(&format!(
            "remember \"blue\\n\"\nsh echo saved > file\n{output}\n{updates}"
        ))
        .await;
    let mut viewer = session.viewer(session.events().await.head());
    session.submit("say busy\nhang").await;
    viewer.until("text.delta").await;
    session.shell("echo ran").await;
    session.just("session:logs").await;
    session.just("session:stop").await;
}

async fn goals_and_a_push(stack: &Stack) {
    crate::workspaces::origin(stack);
    let url =
        crate::git_server::serve(stack.path("code"), Some("bot:sample")).await + "/origin.git";
    stack
        .api
        .ok("secrets:put", json!({"name": "GIT", "value": "bot:sample"}))
        .await;
    let workspace = stack
        .api
        .ok(
            "workspaces:createOrTouch",
            json!({"git": {"url": url, "credential": "GIT"}}),
        )
        .await;
    let session = stack
        .api
        .create(json!({"id": "goals", "workspaceId": workspace["id"]}))
        .await;
    for verdict in ["blocked", "complete"] {
        session
            .ok(
                "goal:create",
                json!({"objective": format!("\ndeclare {verdict}"), "start": true}),
            )
            .await;
        until(verdict, async || {
            session.just("goal:get").await["goal"]["status"] == verdict
        })
        .await;
        if verdict == "blocked" {
            for action in ["goal:resume", "goal:pause", "goal:cancel"] {
                session.just(action).await;
            }
        }
    }
    session.shell("echo fixed > a.txt").await;
    session.ok("workspace:push", json!({"branch": "fix"})).await;
    assert_ne!(
        session
            .call("workspace:push", json!({"branch": "other"}))
            .await
            .code(),
        0
    );
    session.just("session:stop").await;

    for slot in [1, 2] {
        stack
            .api
            .ok(
                "panes:register",
                json!({"workspaceId": workspace["id"], "slot": slot}),
            )
            .await;
    }
    let hook = json!({
        "hook_type": "SessionStart",
        "run_id": "daybook-lane-1-1",
        "data": {"session_id": "terminal"},
    });
    stack.api.post("/api/hooks/event", hook).await.data();
    stack
        .api
        .ok("panes:remove", json!("daybook-lane-1-2"))
        .await;
}

/// Each as its type's name and its JSON.
fn one_of_each_shape(traffic: Vec<async_nats::Message>) -> Vec<String> {
    let mut messages = BTreeMap::new();
    for message in traffic {
        let Ok((json, _)) = daybook_bus::unframe::<Value>(&message.payload) else {
            continue;
        };
        let kind = match message.subject.split('.').skip(2).collect::<Vec<_>>()[..] {
            ["leader", "pool", _] => "FromRunner",
            ["supply", _] => "Supply",
            ["work", ..] => "Work",
            [.., "directive"] => "Order",
            [.., "inquiry"] => "Inquiry",
            ["pool", ..] if !json["claim"].is_null() => "Claim",
            ["pool", ..] if json["committed"].is_array() => "Confirmation",
            _ => continue,
        };
        let runs = json["Reports"].as_array().into_iter().flatten();
        let reports = runs
            .flat_map(|run| run["reports"].as_array().unwrap())
            .map(|report| ("Report", report));
        let is_repetitive = json["Reports"]
            .as_array()
            .is_some_and(|runs| runs[0]["reports"][0]["Starting"].is_null());
        for (kind, json) in reports.chain((!is_repetitive).then_some((kind, &json))) {
            messages
                .entry((kind, shape(json)))
                .or_insert_with(|| json!([kind, json]).to_string());
        }
    }
    messages.into_values().collect()
}

/// Its names, and the names of variants, without its values.
fn shape(json: &Value) -> String {
    match json {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| format!("{name}({})", shape(value)))
            .collect(),
        Value::Array(items) => items.iter().take(2).map(shape).collect(),
        Value::String(name) if name.starts_with(char::is_uppercase) => name.clone(),
        _ => String::new(),
    }
}
