//! The audit trail: what it holds, that it commits with the change, and that it stays bounded.

use daybook_api::action::Access;
use daybook_tests::prelude::*;

use super::trail;
use crate::every_action::{Things, argument, in_workable_order};

#[tokio::test]
async fn every_change_of_configuration_is_recorded_once_with_who_asked_and_no_secret() {
    let stack = Stack::start().await;
    let things = Things::of_first_tenant(&stack).await;
    let newest = async || stack.api.items("audit:list", json!({})).await;

    for action in in_workable_order() {
        let before = newest().await;
        let repeating = stack.api.with_header("idempotency-key", action.name);
        let path = action.path(things.session);
        let arg = argument(action.name, &things);
        repeating.post(&path, &arg).await.data();
        if action.access != Access::Configures {
            continue;
        }
        let after = newest().await;
        assert_eq!(after[1], before[0], "{}", action.name);
        assert_has!(after[0], {"action": action.name, "code": 0, "actor": {"id": "rpc"}});
        if action.name != "console:createLink" {
            assert!(after[0]["target"].is_string(), "{}", after[0]);
            repeating.post(&path, &arg).await;
            assert_eq!(newest().await, after, "a repeat of {}", action.name);
        }
    }

    let exported = stack.cli(&["audit", "--export"]).await.ok();
    assert_eq!(exported.lines().count(), newest().await.len());
    assert_mentions!(exported, "workspaces:createOrTouch", "hooks:createToken");
    for secret in ["secret-of", "replaced", "dbk_"] {
        assert!(!exported.contains(secret), "{exported}");
    }
    let bus = stack.nats.connect().await;
    let published = eventually("the trail on NATS", async || {
        let events = Events::on_jetstream(&bus, "daybook.audit.default.>").await;
        (events.lines.len() == exported.lines().count()).then_some(events)
    })
    .await;
    assert_has!(published.last(), {"action": "tokens:revoke"});
}

#[tokio::test]
async fn a_change_whose_entry_cannot_be_written_is_not_made() {
    let stack = Stack::start().await;
    let forbid = "alter table audit add check (action <> 'secrets:put')";
    stack.postgres.execute(forbid).await;

    let put = json!({"name": "KEY", "value": "sesame"});
    stack.api.call("secrets:put", put).await.refused(50001);

    assert_has!(stack.api.ok("secrets:list", json!({})).await, {"items": []});
}

#[tokio::test]
async fn refusals_are_counted_and_take_a_bounded_number_of_rows() {
    let stack = Stack::start().await;
    let writer = stack.api.as_member("default", &["write"]).await;

    for _ in 0..3 {
        writer
            .call("secrets:delete", json!("KEY"))
            .await
            .refused(40301);
    }
    stack
        .api
        .call("roles:delete", json!("none"))
        .await
        .refused(40410);
    assert_has!(trail(&stack.api, json!({"refused": true})).await, [
        {"actor": {"token": "member"}, "target": "KEY", "code": 40301, "count": 3},
        {"action": "roles:delete", "code": 40410, "count": 1},
    ]);

    for number in 0..150 {
        writer
            .call("secrets:delete", json!(format!("K{number}")))
            .await;
    }
    let rows = stack
        .api
        .items("audit:list", json!({"actor": "member", "limit": 1000}))
        .await;
    assert_eq!(rows.len(), 101);
    assert_has!(rows[0], {"action": "*", "count": 51});
}

#[tokio::test]
async fn it_outlasts_a_sessions_retention_and_has_its_own() {
    let stack = Stack::start().await;
    let team = stack
        .api
        .as_member("team", &["read", "write", "admin"])
        .await;
    team.create(json!({"id": "old"})).await;

    stack
        .api
        .ok("tenants:put", json!({"id": "team", "retentionMs": 1000}))
        .await;
    until("the purge", async || {
        trail(&team, json!({"target": "old"})).await[0]["actor"]["token"] == "retention"
    })
    .await;
    assert_has!(trail(&team, json!({})).await, [
        {"action": "tokens:create", "actor": {"token": "rpc"}},
        {"action": "tenants:put", "details": {"retentionMs": 1000}},
        {"action": "session:purge"},
    ]);

    stack
        .cli(&["tenants", "put", "team", "--audit-retention", "1s"])
        .await
        .ok();
    until("the trail to expire", async || {
        trail(&team, json!({})).await == json!([])
    })
    .await;
    assert_eq!(stack.api.items("audit:list", json!({})).await.len(), 3);
}
