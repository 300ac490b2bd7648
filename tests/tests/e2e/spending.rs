//! Usage, prices and a tenant's limits.

use daybook_tests::prelude::*;

#[tokio::test]
async fn usage_comes_from_the_agent_or_else_the_price_list() {
    let stack = Stack::with("[prices.small]\ninput = 1.0\noutput = 10.0").await;
    let own = stack
        .api
        .with_header("daybook-on-behalf-of", "ada")
        .create(json!({"adapter": "quiet"}))
        .await;
    let listed = stack.session().await;

    own.run("cost 0.25\ntokens 10 1").await;
    assert_eq!(
        own.run("cost 1.0\ntokens 10 1").await["usage"]["costUsd"],
        0.75
    );
    assert_eq!(
        listed.run("tokens 1000000 100000").await["usage"]["costUsd"],
        2.0
    );

    assert_has!(own.just("session:read").await["usage"], {
        "inputTokens": 20,
        "cachedTokens": null,
        "costUsd": 1.0,
    });
    let report = async |arg| stack.api.ok("usage:report", arg).await;
    assert_has!(report(json!({})).await, [{"turns": 3, "usage": {"costUsd": 3.0}}]);
    assert_has!(report(json!({"groupBy": "owner"})).await, [
        {"key": "ada", "turns": 2},
        {"key": "rpc"},
    ]);
    assert_has!(report(json!({"groupBy": "adapter"})).await, [
        {"key": "quiet"},
        {"key": "scripted"},
    ]);
    assert_has!(report(json!({"groupBy": "workspace"})).await, [{"key": null, "turns": 3}]);
    assert_has!(
        report(json!({"groupBy": "day", "to": 86_400_000})).await,
        []
    );
}

#[tokio::test]
async fn a_cost_that_the_agent_does_not_know_is_null() {
    let stack = Stack::start().await;
    let team = stack.api.as_member("team", &["read", "write"]).await;
    let turn = team.create(json!({})).await.run("tokens 5 5\ncost 0").await;
    assert_has!(turn, {"outcome": "done", "usage": {"inputTokens": 5, "costUsd": null}});

    assert_has!(stack.api.ok("usage:report", json!({"tenant": "team"})).await, [
        {"turns": 1, "usage": {"costUsd": null}},
    ]);
    team.call("usage:report", json!({"tenant": "default"}))
        .await
        .refused(40301);
}

#[tokio::test]
async fn totals_stay_with_whoever_spent_them_through_a_new_life_a_purge_and_a_rebuild() {
    let stack = Stack::start().await;
    let workspace = stack
        .api
        .ok("workspaces:createOrTouch", json!(stack.folder("app", &[])))
        .await["id"]
        .take();
    let count = async || {
        stack
            .api
            .ok("sessions:countActive", workspace.clone())
            .await
    };
    for (owner, workspace, shown) in [("ada", &workspace, 1), ("bob", &Value::Null, 0)] {
        let new = json!({"id": "shared", "workspaceId": workspace});
        let session = stack
            .api
            .with_header("daybook-on-behalf-of", owner)
            .create(new)
            .await;
        session.run("cost 0.1").await;
        session.run("cost 0.3").await;
        assert_eq!(count().await, shown);
        session.just("session:destroy").await;
    }
    stack.api.create(json!({"workspaceId": workspace})).await;
    let report = async || {
        stack
            .api
            .ok("usage:report", json!({"groupBy": "owner"}))
            .await
    };
    let before = report().await;
    assert_has!(before, [
        {"key": "ada", "turns": 2},
        {"key": "bob", "turns": 2, "usage": {"costUsd": 0.3}},
    ]);

    stack.api.session("shared").just("session:purge").await;
    assert_eq!(report().await, before);
    stack.cli(&["admin", "rebuild"]).await.ok();
    assert_eq!(report().await, before);
    assert_eq!(count().await, json!(1));
}

#[tokio::test]
async fn the_monthly_cap_refuses_prompts_until_it_is_raised() {
    let stack = Stack::start().await;
    stack
        .api
        .ok("tenants:put", json!({"id": "default", "monthlyUsd": 1}))
        .await;
    let session = stack.session().await;
    session.submit("wait go\ncost 1.5").await;
    session.submit("say queued before the cap").await;
    stack.open_gate("go");

    assert_mentions!(session.ended(1).await["error"], "spending cap");
    stack
        .session()
        .await
        .call("prompts:submit", Session::input("more"))
        .await
        .refused(42902);

    stack
        .api
        .ok("tenants:put", json!({"id": "default", "monthlyUsd": null}))
        .await;
    assert_eq!(session.run("say more").await["outcome"], "done");
}

#[tokio::test]
async fn a_tenant_at_its_run_limit_waits_and_holds_no_other_up() {
    let stack = Stack::start().await;
    stack
        .api
        .ok("tenants:put", json!({"id": "default", "maxRuns": 1}))
        .await;
    let first = stack.session().await;
    let second = stack.session().await;
    first.submit("wait go").await;
    first.until("turn.started").await;
    second.submit("say second").await;

    let other = stack
        .api
        .as_member("other", &["read", "write"])
        .await
        .create(json!({}))
        .await;
    assert_eq!(other.run("say free").await["text"], "free");
    assert_has!(second.just("session:read").await, {
        "attached": false,
        "waiting": {"reason": "pool_full"},
    });

    stack.open_gate("go");
    assert_eq!(second.ended(0).await["text"], "second");
}

#[tokio::test]
async fn sessions_that_wait_for_their_tenant_leave_the_queue_to_others() {
    let stack = Stack::start().await;
    let team = stack.api.as_member("team", &["read", "write"]).await;
    stack
        .api
        .ok("tenants:put", json!({"id": "team", "maxRuns": 1}))
        .await;
    team.create(json!({"prompt": "say busy\nwait go"}))
        .await
        .until("text.delta")
        .await;
    let mut waiting = Vec::new();
    for _ in 0..12 {
        waiting.push(team.create(json!({"prompt": "hello"})).await);
    }

    let jetstream = stack.nats.connect().await.jetstream();
    let queued = async || {
        jetstream
            .get_stream("DAYBOOK_WORK_default")
            .await
            .unwrap()
            .cached_info()
            .state
            .messages
    };
    until("an empty queue", async || queued().await == 0).await;

    stack.open_gate("go");
    for session in waiting {
        assert_eq!(session.ended(0).await["outcome"], "done");
    }
}

#[tokio::test]
async fn a_tenants_first_turn_waits_for_only_the_front_of_anothers_backlog() {
    let stack = Stack::with("runner.max_runs = 1").await;
    let team = stack.api.as_member("team", &["read", "write"]).await;
    let busy = team.create(json!({"prompt": "say busy\nwait go"})).await;
    busy.until("text.delta").await;
    for _ in 0..30 {
        team.create(json!({"prompt": "say backlog"})).await;
    }
    let session = stack.api.create(json!({"prompt": "say first"})).await;

    stack.open_gate("go");

    assert_eq!(session.ended(0).await["text"], "first");
    let prompts = stack.agents.prompts();
    let place = prompts.iter().position(|prompt| prompt == "say first");
    assert!(place.unwrap() < 25, "{prompts:?}");
}
