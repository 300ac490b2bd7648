//! `daybook sessions events`: a line for each event, with the start of what it says.

use anyhow::Result;
use daybook_acp::parse_or_null;
use daybook_api::{EventQuery, action::ListEvents};
use daybook_domain::{SessionId, limit, to_json};
use serde_json::Value;

use crate::{
    args::PageArgs,
    remote::{Remote, note_next_page},
    table, terminal,
};

const CONTENT_CHARS: usize = 120;
/// The fields that say the most, in the order in which they are shown.
const TELLING_FIELDS: [&str; 13] = [
    "status",
    "outcome",
    "decision",
    "by",
    "title",
    "command",
    "text",
    "input",
    "content",
    "rawOutput",
    "reason",
    "error",
    "preview",
];

pub async fn list(remote: &Remote, session: &SessionId, page: PageArgs) -> Result<()> {
    let query = EventQuery {
        inherited: None,
        after: None,
        cursor: page.cursor,
        limit: page.limit,
    };
    let page = remote.client.call_on::<ListEvents>(session, &query).await?;
    remote.print(&page, || {
        let mut rows = Vec::new();
        for item in &page.items {
            let mut event = parse_or_null(&to_json(item));
            event["content"] = summary(&event["data"]).into();
            rows.push(event);
        }
        terminal::out(&table::rows(&rows, &["id", "time", "type", "content"]));
        note_next_page(page.cursor.as_deref());
    });
    Ok(())
}

fn summary(data: &Value) -> String {
    let mut parts = Vec::new();
    for name in TELLING_FIELDS {
        add_texts(&data[name], &mut parts);
    }
    parts.dedup();
    let whole = if parts.is_empty() {
        data.to_string()
    } else {
        parts.join(" · ")
    };
    match limit::first_chars(&whole, CONTENT_CHARS) {
        start if start.len() < whole.len() => terminal::one_line(start) + "…",
        all => terminal::one_line(all),
    }
}

/// The text itself, or that of the content blocks in it.
fn add_texts<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => texts.push(text),
        Value::Array(items) => {
            for item in items {
                add_texts(item, texts);
            }
        }
        Value::Object(block) => {
            for name in ["text", "content", "path"] {
                add_texts(block.get(name).unwrap_or(&Value::Null), texts);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
