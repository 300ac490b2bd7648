//! Tokens, and their scopes.

use daybook_tests::prelude::*;

#[tokio::test]
async fn what_approves_or_executes_needs_its_own_scope() {
    let stack = Stack::start().await;
    let writer = stack.api.as_member("default", &["read", "write"]).await;

    for (arg, scope) in [
        (json!({"permissions": "allow-reads"}), "approve"),
        (json!({"mode": "yolo"}), "approve"),
        (
            json!({"mcpServers": [{"name": "x", "command": "sh"}]}),
            "exec",
        ),
    ] {
        assert_mentions!(
            writer.call("sessions:create", arg).await.refused(40301),
            scope
        );
    }
    let setup = json!({"git": {"url": "http://127.0.0.1:1/r"}, "setup": "make"});
    assert_mentions!(
        writer
            .call("workspaces:createOrTouch", setup)
            .await
            .refused(40301),
        "exec"
    );
    writer
        .with_header("daybook-on-behalf-of", "ada")
        .call("sessions:list", json!({}))
        .await
        .refused(40301);
    let admin = stack.api.as_member("default", &["admin"]).await;
    admin
        .call("tokens:create", json!({"name": "more", "scopes": ["exec"]}))
        .await
        .refused(40301);
    let elsewhere = json!({"git": {"url": "http://127.0.0.1:1/r"}, "pool": "other"});
    stack
        .api
        .call("workspaces:createOrTouch", elsewhere)
        .await
        .refused(40301);
}

#[tokio::test]
async fn a_token_is_stored_hashed_and_ends_with_its_streams_when_revoked_or_expired() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let soon = session.just("session:read").await["createdAt"]
        .as_i64()
        .unwrap()
        + 5_000;

    for expires_at in [Some(soon), None] {
        let token = stack
            .api
            .ok(
                "tokens:create",
                json!({"name": "bot", "scopes": ["read", "write"], "expiresAt": expires_at}),
            )
            .await;
        let secret = token["token"].as_str().unwrap();
        let id = token["id"].clone();
        let holder = stack.api.with_token(secret);
        let mut stream = holder.session(&session.id).raw_stream("").await;
        let hook_token = holder.ok("hooks:createToken", json!({})).await;
        stream.until("session.created").await;
        assert_eq!(stack.postgres.tables_holding(secret).await, [""; 0]);

        if expires_at.is_none() {
            stack.api.ok("tokens:revoke", id).await;
        }

        while stream.next().await.is_some() {}
        holder.call("sessions:list", json!({})).await.refused(40101);
        holder
            .with_token(hook_token.as_str().unwrap())
            .post("/api/hooks/event", "{}")
            .await
            .refused(40101);
    }
}
