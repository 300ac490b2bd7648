//! Snapshots are a cache of the events, and events may come from a later version.

use daybook_tests::prelude::*;

/// A session with a turn, a task that is done, and a pane.
async fn with_one_log_of_each_kind() -> (Stack, Session) {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"title": "Kept"})).await;
    session.run("say before").await;
    stack.api.ok("roles:put", json!({"name": "fixer"})).await;
    let task = json!({"id": "t", "role": "fixer", "text": "say done"});
    stack.api.ok("tasks:submit", task).await;
    let wait = json!({"id": "t", "waitMs": 30_000});
    assert_eq!(stack.api.ok("tasks:wait", wait).await["state"], "done");
    let folder = json!(stack.folder("lane", &[]));
    let workspace = stack.api.ok("workspaces:createOrTouch", folder).await;
    let pane = json!({"workspaceId": workspace["id"]});
    stack.api.ok("panes:register", pane).await;
    (stack, session)
}

async fn answers(stack: &Stack, session: &Session) -> [Value; 4] {
    let listed = stack.api.items("sessions:list", json!({})).await;
    [
        session.just("session:read").await["title"].take(),
        json!(listed.len()),
        stack.api.ok("tasks:get", json!("t")).await,
        stack.api.ok("panes:list", json!({})).await,
    ]
}

async fn survives(damage: &str) {
    let (mut stack, session) = with_one_log_of_each_kind().await;
    let before = answers(&stack, &session).await;
    let damage_all = async |stack: &Stack| {
        for table in ["sessions", "tasks", "panes"] {
            let sql = format!("update {table} set {damage}");
            stack.postgres.execute(&sql).await;
        }
    };

    stack.projectors[0].kill();
    damage_all(&stack).await;
    assert_eq!(answers(&stack, &session).await, before, "for a reader");

    damage_all(&stack).await;
    stack.projectors[0].restart();
    assert_eq!(session.run("say after").await["text"], "after");
    assert_eq!(answers(&stack, &session).await, before, "for the leader");
    for table in ["sessions", "tasks", "panes"] {
        let bad = format!("{table} where version is null or length(state) < 20");
        assert_eq!(stack.postgres.count(&bad).await, 0, "{table}");
    }
}

#[tokio::test]
async fn an_unreadable_snapshot_is_folded_again() {
    survives(r#"state = '{"torn'"#).await;
}

#[tokio::test]
async fn an_old_snapshot_is_folded_again_even_if_it_could_be_read() {
    survives("version = null, state = replace(replace(state, 'Kept', 'Wrong'), 'done', 'failed')")
        .await;
}

#[tokio::test]
async fn an_event_of_an_unknown_type_is_passed_over_and_handed_on() {
    let mut stack = Stack::start().await;
    let session = stack.session().await;
    session.submit("say before\nhang").await;
    session.until("text.delta").await;
    stack.projectors[0].kill();
    let append = r#"
        with moved as (update logs set head = head + 1 returning key, head, last_event_at)
        insert into events
        select key, head, head, convert_to(last_event_at || E' turn.invented {"a":1}\n', 'utf8')
        from moved"#;
    stack.postgres.execute(append).await;
    stack.projectors[0].restart();

    session.just("prompts:cancel").await;

    assert_eq!(session.ended(0).await["text"], "before");
    assert_eq!(session.run("say after").await["text"], "after");
    let events = session.events().await;
    assert_eq!(events.of("turn.invented"), json!([{"a": 1}]));
    let messages = session.just("messages:list").await;
    stack.cli(&["admin", "rebuild"]).await.ok();
    assert_eq!(session.just("messages:list").await, messages);
    let watcher = Terminal::of(&stack, stack.command(&["watch", &session.id]));
    watcher.shows("after").await;
}
