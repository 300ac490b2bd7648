//! What a person does to a session while it lives, and what they are shown of its agent.

mod agent_output;
mod attachments;
mod options;
mod steering;

use daybook_tests::prelude::*;

/// On an agent that takes steers and images, and lists what it offers.
async fn capable(stack: &Stack) -> Session {
    stack.api.create(json!({"adapter": "capable"})).await
}

/// The role and the text of each message.
async fn conversation(session: &Session) -> Value {
    let page = session.just("messages:list").await;
    let messages = page["items"].as_array().unwrap().iter();
    messages
        .map(|one| json!([one["role"], one["text"]]))
        .collect()
}
