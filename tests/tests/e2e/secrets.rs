//! Secrets go to their own tenant's agents, and nowhere else.

use daybook_tests::prelude::*;

const SECRET: &str = "sk-of-the-tenant";

#[tokio::test]
async fn a_secret_reaches_its_tenants_agent_and_is_masked_everywhere() {
    let mut stack = Stack::servers("").await;
    stack.env.push(("MODEL_KEY", "sk-of-the-runner".into()));
    stack.start_services().await;
    stack
        .api
        .ok("secrets:put", json!({"name": "MODEL_KEY", "value": SECRET}))
        .await;
    let session = stack.session().await;
    let other = stack
        .api
        .as_member("other", &["read", "write"])
        .await
        .create(json!({}))
        .await;
    let reversed = "sh printf %s $MODEL_KEY | rev";

    assert_eq!(session.run(reversed).await["text"], "tnanet-eht-fo-ks");
    assert_eq!(
        other.run(reversed).await["text"],
        "",
        "with no key_hosts, the runner's key cannot be lent"
    );
    let split = "say sk-of-\nsleep 50\nsay the-tenant";
    let leak = "sh printf %s $MODEL_KEY | tee key.txt; \
                echo $MODEL_KEY >> ~/.scripted/log; \
                echo $MODEL_KEY > /proc/$PPID/fd/2";
    assert_mentions!(
        session.run(&format!("remember a\n{split}\n{leak}")).await["text"],
        "******"
    );
    session.just("session:stop").await;

    assert_eq!(
        session.shell("cat key.txt").await,
        "***",
        "a run with no agent masks it too"
    );
    session.just("session:stop").await;
    assert_mentions!(session.just("workspace:diff").await["patch"], "+***");
    assert_has!(json!(stack.api.items("secrets:list", json!({})).await), [
        {"name": "MODEL_KEY", "value": null},
    ]);
    assert_eq!(
        stack.postgres.tables_holding(SECRET).await,
        ["chunks"],
        "only the agent's own file has it"
    );
    for service in stack.services() {
        assert!(!service.log().contains(SECRET) && !service.log().contains("MODEL_KEY | rev"));
    }
}

#[tokio::test]
async fn an_mcp_server_gets_a_secret_by_its_name() {
    let stack = Stack::start().await;
    stack
        .api
        .ok("secrets:put", json!({"name": "DOCS", "value": SECRET}))
        .await;
    let server = json!({
        "name": "docs",
        "url": "http://127.0.0.1:1",
        "headers": [{"name": "key", "value": "{secret:DOCS}"}],
    });

    stack
        .api
        .create(json!({"mcpServers": [server]}))
        .await
        .run("hello")
        .await;

    assert_eq!(
        stack.agents.params("session/new")[0]["mcpServers"][0]["headers"][0]["value"],
        SECRET
    );
    assert_eq!(stack.postgres.tables_holding(SECRET).await, [""; 0]);
    stack.api.ok("secrets:delete", json!("DOCS")).await;
    assert_mentions!(
        stack
            .api
            .create(json!({"mcpServers": [server]}))
            .await
            .run("hello")
            .await["error"],
        "DOCS"
    );
}
