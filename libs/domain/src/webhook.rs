//! A webhook: which events it wants, when a delivery is tried again, and what a chat is told.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Event, InteractionKind, LogName, Millis, Session, Stored, inline_code, limit, name_of, sha256,
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub types: Vec<String>,
    pub format: WebhookFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    /// The event, as on NATS.
    #[default]
    Cloudevents,
    /// A short `text`, for Slack and Mattermost.
    Slack,
}

/// One try at delivering an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebhookDelivery {
    pub time: Millis,
    /// Its `webhook-id`.
    pub id: String,
    /// The `id` of the CloudEvent.
    pub event: String,
    pub r#type: String,
    /// From 1.
    pub attempt: u32,
    pub ok: bool,
    /// Absent if there was no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub duration_ms: u64,
}

impl Subscription {
    pub fn wants(&self, kind: &str) -> bool {
        self.types.iter().any(|pattern| matches(pattern, kind))
    }

    /// The first of its types that no event has.
    pub fn unknown_type(&self) -> Option<&str> {
        let is_known = |pattern: &str| Event::KINDS.iter().any(|kind| matches(pattern, kind));
        let mut patterns = self.types.iter().map(String::as_str);
        patterns.find(|pattern| !is_known(pattern))
    }
}

impl WebhookDelivery {
    /// The same in every try. The time tells apart two events that a restore gave one sequence.
    pub fn id_of(log: &LogName, event: &Stored) -> String {
        let hash = sha256(format!("{log}/{}/{}", event.seq, event.time.0));
        format!("msg_{}", &hash[..32])
    }

    /// How long to wait after it has failed. `asked` is what the endpoint said in `Retry-After`.
    pub fn retry_delay(&self, asked: Option<Duration>) -> Duration {
        let doubled = 2_u32.saturating_pow(self.attempt.saturating_sub(1));
        let own = FIRST_RETRY.saturating_mul(doubled).min(LONGEST_RETRY);
        own.max(asked.unwrap_or_default().min(Duration::from_hours(1)))
    }
}

/// `session` is the log's state as it is now, if it is a session's. `None` for an approval or a
/// question that no longer waits, such as one that a rule has answered.
pub fn chat_text(
    log: &LogName,
    session: Option<&Session>,
    event: &Event,
    link: &str,
) -> Option<String> {
    let title = session.and_then(|session| session.title.as_deref());
    let name = chat_code(title.unwrap_or(log.id()));
    let text = match event {
        Event::InteractionOpened(opened) => {
            session?.pending().find(|open| open.id == opened.id)?;
            let what = match opened.kind {
                InteractionKind::Approval => "An approval",
                InteractionKind::Question => "A question",
            };
            format!("{what} waits in {name}: {}", chat_code(&opened.title))
        }
        Event::TurnEnded(ended) => {
            let outcome = name_of(&ended.outcome);
            let words = ended.error.as_deref().unwrap_or(&ended.final_text);
            format!("A turn of {name} is {outcome}{}", chat_quote(words))
        }
        Event::TaskEnded(ended) => {
            let head = ended.head.as_deref().unwrap_or_default();
            let state = name_of(&ended.state);
            format!("The task {name} is {state}{}", chat_quote(head))
        }
        Event::PullRequestOpened(changed) | Event::PullRequestUpdated(changed) => {
            let number = changed.pull_request.number;
            let state = name_of(&changed.pull_request.state);
            format!("Pull request {number} of {name} is {state}")
        }
        Event::PullRequestFailed(failed) => {
            format!(
                "The pull request of {name} failed{}",
                chat_quote(&failed.error)
            )
        }
        Event::Fault(fault) => format!("A fault in {name}{}", chat_quote(&fault.reason)),
        other => format!("{} in {name}", chat_code(other.kind())),
    };
    Some(format!("{text}\n{link}"))
}

/// `turn.*` is every type that begins so, and `*` is all.
fn matches(pattern: &str, kind: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => kind.starts_with(start),
        None => pattern == kind,
    }
}

fn chat_quote(words: &str) -> String {
    if words.trim().is_empty() {
        return String::new();
    }
    format!(": {}", chat_code(words))
}

/// Slack reads `<…>` as a link or a mention even in code, and Mattermost reads Markdown outside it.
fn chat_code(words: &str) -> String {
    let words = words.trim();
    let start = limit::first_chars(words, limit::NAME_CHARS);
    let ellipsis = if start.len() < words.len() { "…" } else { "" };
    inline_code(&format!("{start}{ellipsis}"))
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('@', "@\u{200b}")
}
