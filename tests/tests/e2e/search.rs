//! Finding sessions and tasks by their text.

use daybook_tests::prelude::*;

const UNINDEXED: &str = "(select from outbox union all select from backlog) unindexed";

async fn until_indexed(stack: &Stack) {
    until("the index", async || {
        stack.postgres.count(UNINDEXED).await == 0
    })
    .await;
}

async fn search(api: &Api, query: &str) -> Value {
    json!(api.items("sessions:search", json!({"query": query})).await)
}

/// The ids of the sessions that are found, joined.
async fn found(api: &Api, filter: Value) -> String {
    let hits = api.items("sessions:search", filter).await;
    let ids = hits.iter().map(|hit| hit["sessionId"].as_str().unwrap());
    Vec::from_iter(ids).join(" ")
}

#[tokio::test]
async fn titles_prompts_answers_commands_paths_and_ids_are_found() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let session = api
        .create(json!({"id": "night-42", "title": "Old name"}))
        .await;
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "t", "title": "Edit",
        "rawInput": {"command": "cargo nextest"}, "locations": [{"path": "src/retry_queue.rs"}]});
    session
        .run("Почини ОЧЕРЕДЬ, η οδός, au café 修复数据库连接")
        .await;
    session
        .run(&format!("say HIP\nsleep 20\nsay PO\nupdate {call}"))
        .await;
    session
        .run(&format!(
            "{} haystack\0end",
            "filler ".repeat(36_000) + &"\u{1}".repeat(2_000)
        ))
        .await;
    session.shell("true zebra").await;
    session.ok("session:setTitle", json!("Flaky tests")).await;
    api.create(json!({"prompt": "retry the queue in main.rs"}))
        .await
        .ended(0)
        .await;
    until_indexed(&stack).await;

    for (query, turn) in [
        ("очередь ΟΔΟΣ CAFE", json!(0)),
        ("数据库", json!(0)),
        ("hippo", json!(1)),
        ("nextest", json!(1)),
        ("retry_queue.rs", json!(1)),
        ("haystack", json!(2)),
        ("zebra", json!(null)),
        ("flaky", json!(null)),
        ("night-42", json!(null)),
        ("flaky hippo", json!(1)),
    ] {
        let expected = json!([{"sessionId": "night-42", "title": "Flaky tests", "turn_id": turn}]);
        let hits = search(api, query).await;
        assert!(includes(&hits, &expected), "{query}: {hits}");
    }
    assert_mentions!(
        search(api, "hippo").await[0]["snippet"],
        "HIPPO Edit cargo nextest"
    );
    for query in [
        "old name",
        "hippo unicorn",
        "'; drop table passages; -- :* & !",
    ] {
        assert_eq!(search(api, query).await, json!([]), "{query}");
    }
    for bad in [json!({}), json!({"query": " ?! "})] {
        api.call("sessions:search", bad).await.refused(40001);
    }
    let stranger = api.as_member("other", &["read"]).await;
    assert_eq!(search(&stranger, "hippo").await, json!([]));
    assert_mentions!(
        stack.cli(&["search", "Hippo"]).await.ok(),
        "night-42",
        "HIPPO"
    );
    let by_mcp = api.tool("search", json!({"query": "hippo"})).await;
    assert_has!(by_mcp["sessions"], [{"sessionId": "night-42", "turn_id": 1}]);
}

#[tokio::test]
async fn a_search_has_the_filters_and_pages_of_the_list_for_rare_and_common_words() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let adapters = api.ok("adapters:list", json!({})).await;
    let mut adapters = adapters
        .as_array()
        .unwrap()
        .iter()
        .map(|each| &each["adapter"]);
    let other = adapters.find(|adapter| *adapter != "scripted").unwrap();
    for (id, title) in [
        ("a", "walrus"),
        ("b", "walrus"),
        ("c", "seal"),
        ("d", "walrus"),
    ] {
        api.create(json!({"id": id, "title": title})).await;
    }
    api.create(json!({"id": "e", "title": "walrus", "adapter": other}))
        .await;
    api.session("b").just("session:archive").await;
    until_indexed(&stack).await;

    for _rare_and_then_common in 0..2 {
        assert_eq!(found(api, json!({"query": "walrus"})).await, "e d a");
        assert_eq!(found(api, json!({"query": "walrus a"})).await, "a");
        assert_eq!(
            found(api, json!({"query": "walrus", "adapter": other})).await,
            "e"
        );
        let first = json!({"query": "walrus", "includeArchived": true, "limit": 2});
        let mut next = first.clone();
        next["cursor"] = api.ok("sessions:search", first.clone()).await["cursor"].take();
        assert_eq!(found(api, first).await, "b e");
        assert_eq!(found(api, next).await, "d a");
        let copies = "insert into passages
            select log, copy, turn, place_in_turn, through, terms, text
            from passages, generate_series(1, 1100) as copy where number = 0 on conflict do nothing";
        stack.postgres.execute(copies).await;
    }
    let listed = api.items("sessions:list", json!({"adapter": other})).await;
    assert_has!(json!(listed), [{"id": "e"}]);
}

#[tokio::test]
async fn a_word_of_a_running_turn_is_whole_across_passes_and_leaders() {
    let mut stack = Stack::start().await;
    let session = stack.session().await;
    session
        .submit("say hip\nsay po\nwait go\nsay potamus")
        .await;
    until("its start", async || {
        search(&stack.api, "hippo").await != json!([])
    })
    .await;

    stack.projectors[0].restart();
    stack.open_gate("go");
    session.ended(0).await;
    until_indexed(&stack).await;

    let hits = search(&stack.api, "hippopotamus").await;
    assert_has!(hits, [{"snippet": "say hip say po wait go say potamus hippopotamus"}]);
    assert_eq!(search(&stack.api, "hippo").await, json!([]));
}

#[tokio::test]
async fn a_rebuild_mends_the_index() {
    let stack = Stack::start().await;
    let session = stack.api.create(json!({"title": "Animals"})).await;
    session.run("walrus").await;
    until_indexed(&stack).await;
    let before = search(&stack.api, "walrus").await;
    stack
        .postgres
        .execute("update passages set number = 9, terms = '{}' where number = 1")
        .await;
    assert_eq!(search(&stack.api, "walrus").await, json!([]));

    stack.cli(&["admin", "rebuild"]).await.ok();

    until_indexed(&stack).await;
    assert_has!(search(&stack.api, "walrus").await, [{"snippet": before[0]["snippet"]}]);
    assert_eq!(stack.postgres.count("passages").await, 2);
}

#[tokio::test]
async fn tasks_are_found_and_a_purge_leaves_nothing_even_to_a_late_write() {
    let stack = Stack::start().await;
    let api = &stack.api;
    api.ok("roles:put", json!({"name": "worker"})).await;
    for (id, text) in [("t1", "Feed the Walrus"), ("t2", "Feed the seal")] {
        api.ok(
            "tasks:submit",
            json!({"id": id, "role": "worker", "text": text}),
        )
        .await;
        api.ok("tasks:wait", json!({"id": id, "waitMs": 50_000}))
            .await;
    }
    until_indexed(&stack).await;
    let listed = stack
        .cli(&["--json", "task", "list", "--query", "walrus"])
        .await;
    assert_has!(listed.json()["items"], [{"id": "t1"}]);
    let postgres = stack.postgres.connect().await;
    let read_before = "select log, json_agg(passages)::text from passages
                       where text like '%Walrus%' group by log";
    let read_before = postgres.query(read_before, &[]).await.unwrap();
    assert_eq!(read_before.len(), 2, "the task and its session");

    api.ok("tasks:purge", json!("t1")).await;
    for row in read_before {
        let late = "select put_passages(epoch, $1, true, $2) from readers where name = 'search'";
        let (log, passages): (i64, &str) = (row.get(0), row.get(1));
        let is_in_term = postgres.query_one(late, &[&log, &passages]).await.unwrap();
        assert!(is_in_term.get::<_, bool>(0));
    }

    assert_eq!(stack.postgres.tables_holding("Walrus").await, [""; 0]);
    assert_has!(json!(api.items("tasks:list", json!({"query": "feed"})).await), [{"id": "t2"}]);
}
