//! People own their sessions and pay for their prompts, and changes leave a trail.

mod audit;
mod every_caller;
mod ownership;
mod privacy;

use daybook_tests::prelude::*;

const MEMBER: [&str; 4] = ["read", "write", "approve", "exec"];

/// A bot that acts for NAME@example.com, who is added with these scopes.
async fn person(stack: &Stack, name: &str, scopes: &[&str]) -> Api {
    let email = format!("{name}@example.com");
    let person = json!({"email": email, "name": name.to_uppercase(), "scopes": scopes});
    stack.api.ok("people:put", person).await;
    stack.api.with_header("daybook-on-behalf-of", &email)
}

/// Oldest first.
async fn trail(api: &Api, filter: Value) -> Value {
    let entries = api.items("audit:list", filter).await;
    entries.into_iter().rev().collect()
}
