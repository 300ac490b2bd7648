//! Writes to configuration, and the tokens that depend on others.

use daybook_tests::prelude::*;
use futures::future::join_all;

#[tokio::test]
async fn a_write_whose_receipt_cannot_be_stored_has_no_effect() {
    let stack = Stack::start().await;
    let api = stack.api.with_header("idempotency-key", "k");
    let new_token = json!({"name": "ci", "scopes": ["read"]});
    let writes = [
        ("tokens:create", new_token.clone()),
        ("roles:put", json!({"name": "fixer"})),
        ("secrets:put", json!({"name": "KEY", "value": "a value"})),
        ("tenants:put", json!({"id": "new"})),
        ("workspaces:createOrTouch", json!(stack.folder("app", &[]))),
    ];
    stack
        .postgres
        .execute("alter table receipts add constraint none check (false)")
        .await;

    for (action, arg) in writes {
        api.call(action, arg).await.refused(50001);
    }

    for table in [
        "tokens",
        "roles",
        "secrets",
        "tenants where id = 'new'",
        "workspaces",
    ] {
        assert_eq!(stack.postgres.count(table).await, 0, "{table}");
    }
    stack
        .postgres
        .execute("alter table receipts drop constraint none")
        .await;
    api.ok("tokens:create", new_token).await;
    assert_eq!(stack.postgres.count("tokens").await, 1);
}

#[tokio::test]
async fn repeats_that_race_all_get_the_first_answer() {
    let stack = Stack::start().await;
    stack.api.ok("roles:put", json!({"name": "fixer"})).await;
    let api = stack.api.with_header("idempotency-key", "k");

    let answers = join_all((0..8).map(|_| api.call("roles:delete", json!("fixer")))).await;

    assert_eq!(answers.iter().map(Answer::code).collect::<Vec<_>>(), [0; 8]);
}

#[tokio::test]
async fn a_hook_token_ends_with_the_rpc_token_that_made_it() {
    let mut stack = Stack::start().await;
    let token = stack.api.ok("hooks:createToken", json!({})).await;
    let post = async |api: &Api| {
        let hook = json!({"hook_type": "SessionStart", "data": {"session_id": "s"}});
        let hooks = api.with_token(token.as_str().unwrap());
        hooks.post("/api/hooks/event", hook).await.code()
    };
    assert_eq!(post(&stack.api).await, 0);

    for rpc_token in ["another-token-of-the-tests", ""] {
        stack.env = vec![("DAYBOOK_RPC_TOKEN", rpc_token.into())];
        assert_eq!(post(&stack.add_gateway().await).await, 40101);
    }
}
