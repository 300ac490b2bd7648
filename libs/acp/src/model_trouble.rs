//! ACP has no word for a model that fails, so each agent has its own.

use daybook_domain::Fields;
use serde_json::{Value, json};

use crate::{incoming::Retry, repair::parse_or_null};

pub const CLAUDE_MESSAGE_METHOD: &str = "_claude/sdkMessage";

/// Codex answers a rate limit, an outage or a full context with the error as text, and `end_turn`.
#[derive(Default)]
pub struct CodexStatus {
    is_codex: bool,
    has_failed: bool,
    last_text: String,
}

impl CodexStatus {
    /// Returns the retry that the update tells of, if any.
    pub fn note_update(&mut self, update: &Fields) -> Option<Retry> {
        let codex: Value = update.get::<Fields>("_meta")?.get("codex")?;
        self.is_codex = true;
        match codex["threadStatus"]["type"].as_str() {
            Some("systemError") => self.has_failed = true,
            Some("active") => self.has_failed = false,
            Some(_) | None => {}
        }
        let error = &codex["error"];
        let cause = error["additionalDetails"].as_str();
        (error["willRetry"] == true).then(|| Retry {
            detail: cause
                .or(error["message"].as_str())
                .unwrap_or("an error")
                .into(),
            is_key_refused: false,
        })
    }

    pub fn note_text(&mut self, text: &str) {
        if self.is_codex && !text.trim().is_empty() {
            // It stays whole until its secrets are masked.
            text.trim().clone_into(&mut self.last_text);
        }
    }

    /// Why the turn that has ended failed, if it did.
    pub fn take_failure(&mut self) -> Option<String> {
        let text = std::mem::take(&mut self.last_text);
        std::mem::take(&mut self.has_failed).then_some(text)
    }
}

/// The `_meta` of a new session, with which Claude tells of each retry.
pub fn ask_for_retries() -> Value {
    json!({"claudeCode": {"emitRawSDKMessages": [{"type": "system", "subtype": "api_retry"}]}})
}

pub fn read_claude_message(params: &str) -> Option<Retry> {
    let message = &parse_or_null(params)["message"];
    if message["subtype"] != "api_retry" {
        return None;
    }
    let status = message["error_status"].as_u64();
    Some(Retry {
        detail: match (status, message["error"].as_str()) {
            (Some(status), Some(kind)) => format!("the model's API answered {status} ({kind})"),
            (Some(status), None) => format!("the model's API answered {status}"),
            (None, _) => "the model's API cannot be reached".into(),
        },
        is_key_refused: status == Some(401),
    })
}
