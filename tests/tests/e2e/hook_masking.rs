//! No key in a hook reaches the spool, Postgres or JetStream.

use daybook_tests::prelude::*;

const TENANT_SECRET: &str = "the \"tenant's\" s3cret";
const OWN_KEY: &str = "k3y-in-the-environment";

fn github_token() -> String {
    format!("ghp_{}", "a1B".repeat(12))
}

async fn stack_with_secret() -> Stack {
    let stack = Stack::start().await;
    let secret = json!({"name": "DEPLOY", "value": TENANT_SECRET});
    stack.api.ok("secrets:put", secret).await;
    stack
}

#[tokio::test]
async fn the_gateway_masks_the_tenants_secrets_and_known_tokens_in_every_kind_of_hook() {
    let stack = stack_with_secret().await;
    let text = format!("<{TENANT_SECRET}> <{}>", github_token());
    let data = json!({
        "session_id": "s",
        "cwd": text,
        "prompt": text,
        "tool_name": "Bash",
        "tool_input": {"command": text},
        "tool_response": {&text: [json!({"printed": text}).to_string()]},
        "error": text,
        "last_assistant_message": text,
    });
    for kind in [
        "UserPromptSubmit",
        "PreToolUse",
        "PermissionRequest",
        "PostToolUse",
        "PostToolUseFailure",
        "Novel",
        "StopFailure",
    ] {
        let hook = json!({"hook_type": kind, "data": data});
        stack.api.post("/api/hooks/event", hook).await.data();
    }

    let session = stack.api.session("s");
    assert_has!(session.just("messages:list").await["items"], [
        {"text": "<***> <***>"},
        {"text": "<***> <***>"},
    ]);
    let head = session.events().await.head();
    let published = stack.published(&session, head).await;
    for part in ["s3cret", "ghp_"] {
        assert!(!published.mention(part), "{part}");
        assert_eq!(stack.postgres.tables_holding(part).await, [""; 0]);
    }

    // Masking them for another tenant would tell it what they are.
    let other = stack.api.as_member("other", &["hook", "read"]).await;
    let hook = json!({"hook_type": "UserPromptSubmit", "data": data});
    other.post("/api/hooks/event", hook).await.data();
    assert!(other.session("s").events().await.mention("s3cret"));
}

#[tokio::test]
async fn the_command_masks_the_keys_in_its_environment_before_it_spools() {
    let mut stack = stack_with_secret().await;
    stack.gateways[0].kill();
    let prompt = format!("{OWN_KEY} {} true /etc/acme/key.pem", github_token());
    let hook = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": prompt});
    let mut command = stack.command(&["hook"]);
    command
        .env("ACME_API_KEY", OWN_KEY)
        .env("ACME_USE_TOKEN", "true")
        .env("ACME_KEY", "/etc/acme/key.pem");

    Ran::of(command, &hook.to_string()).await.ok();

    let masked = "*** *** true /etc/acme/key.pem";
    let spooled = stack.sh(stack.path("home"), "find . -name '*.hook' -exec cat {} +");
    stack.gateways[0].restart();
    assert_has!(serde_json::from_str::<Value>(&spooled).unwrap(), {"data": {"prompt": masked}});
    Stack::until_ready(&stack.api).await;
    let session = stack.api.session("s");
    until("the hook", async || {
        session.call("session:read", json!({})).await.code() == 0
    })
    .await;
    assert_has!(session.just("messages:list").await["items"], [{"text": masked}]);
}

#[tokio::test]
async fn the_cut_of_a_huge_field_leaves_no_part_of_a_secret() {
    let stack = Stack::start().await;
    let secret = format!("s3cret{}", "z".repeat(1_000));
    let put = json!({"name": "LONG", "value": secret});
    stack.api.ok("secrets:put", put).await;
    let prompt = ".".repeat(100 * 1024 - 500) + &secret + &".".repeat(200_000);
    let hook = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": prompt});

    Ran::of(stack.command(&["hook"]), &hook.to_string())
        .await
        .ok();

    let session = stack.api.session("s");
    until("the hook", async || {
        session.call("session:read", json!({})).await.code() == 0
    })
    .await;
    let events = session.events().await;
    assert!(events.mention(".***.") && events.mention(". [cut]"));
    assert!(!events.mention("s3cret"));
}
