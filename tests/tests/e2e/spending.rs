//! Usage, prices and a tenant's limits.

use daybook_tests::*;

#[tokio::test]
async fn usage_comes_from_the_agent_or_else_the_price_list() {
    let stack = Stack::with("[prices.small]\ninput = 1.0\noutput = 10.0").await;
    let own = stack.api.with_header("daybook-on-behalf-of", "ada").create(json!({"adapter": "quiet"})).await;
    let listed = stack.session().await;

    own.run("cost 0.25\ntokens 10 1").await;
    assert_eq!(own.run("cost 1.0\ntokens 10 1").await["usage"]["costUsd"], 0.75);
    assert_eq!(listed.run("tokens 1000000 100000").await["usage"]["costUsd"], 2.0);

    assert_has!(own.just("session:read").await["usage"], {"inputTokens": 20, "cachedTokens": null, "costUsd": 1.0});
    let report = async |arg| stack.api.ok("usage:report", arg).await;
    assert_has!(report(json!({})).await, [{"turns": 3, "usage": {"costUsd": 3.0}}]);
    assert_has!(report(json!({"groupBy": "owner"})).await, [{"key": "ada", "turns": 2}, {"key": "rpc"}]);
    assert_has!(report(json!({"groupBy": "adapter"})).await, [{"key": "quiet"}, {"key": "scripted"}]);
    assert_has!(report(json!({"groupBy": "workspace"})).await, [{"key": null, "turns": 3}]);
    assert_has!(report(json!({"groupBy": "day", "to": 86_400_000})).await, []);
}

#[tokio::test]
async fn the_monthly_cap_refuses_prompts_until_it_is_raised() {
    let stack = Stack::start().await;
    stack.api.ok("tenants:put", json!({"id": "default", "monthlyUsd": 1})).await;
    let session = stack.session().await;
    session.submit("wait go\ncost 1.5").await;
    session.submit("say queued before the cap").await;
    stack.open_gate("go");

    assert_mentions!(session.ended(1).await["error"], "spending cap");
    stack.session().await.call("prompts:submit", Session::input("more")).await.refused(42902);

    stack.api.ok("tenants:put", json!({"id": "default", "monthlyUsd": null})).await;
    assert_eq!(session.run("say more").await["outcome"], "done");
}

#[tokio::test]
async fn a_tenant_at_its_run_limit_waits_and_holds_no_other_up() {
    let stack = Stack::start().await;
    stack.api.ok("tenants:put", json!({"id": "default", "maxRuns": 1})).await;
    let (first, second) = (stack.session().await, stack.session().await);
    first.submit("wait go").await;
    first.until("turn.started").await;
    second.submit("say second").await;

    let other = stack.api.as_member("other", &["read", "write"]).await.create(json!({})).await;
    assert_eq!(other.run("say free").await["text"], "free");
    assert_has!(second.just("session:read").await, {"attached": false, "waiting": {"reason": "pool_full"}});

    stack.open_gate("go");
    assert_eq!(second.ended(0).await["text"], "second");
}
