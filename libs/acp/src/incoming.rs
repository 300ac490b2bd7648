//! What a host gets from an agent: its messages, and the ways in which it fails.

use std::sync::LazyLock;

use daybook_domain::{Ask, Fields, RequestNo, UpdateKind};
use regex::Regex;
use serde_json::Value;

use crate::{
    message::{AUTH_REQUIRED, INTERNAL_ERROR},
    meter::Tokens,
};

/// Most agents answer any failure with -32603, so only its words tell what failed.
static REFUSED_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"\b40[13]\b|unauthori[sz]ed|forbidden|authenticat|api[ _-]?key";
    Regex::new(&format!("(?i-u){words}")).expect("it is valid")
});
static UNAVAILABLE_MODEL: LazyLock<Regex> = LazyLock::new(|| {
    let words = "\\b(402|408|429|5[0-9][0-9])\\b|rate[ _-]?limit|quota|credit|overloaded|\
                 unavailable|time(d )?out|connect|fetch failed|enotfound";
    Regex::new(&format!("(?i-u){words}")).expect("it is valid")
});

#[derive(Debug)]
pub enum Incoming {
    Text(String),
    /// The first text of another message, after the line breaks that part it from the last.
    NextMessage(String),
    Reasoning(String),
    Update(UpdateKind, Fields),
    Ask(RequestNo, Ask),
    Withdrawn(RequestNo),
    Retrying(Retry),
    TurnEnd(TurnEnd),
    /// The reply to some other request of ours.
    Reply(u64, Result<Value, Error>),
    /// Something was unusable. The conversation goes on.
    Fault(String),
    /// Nothing more will come.
    Gone(Error),
}

/// A call to the model has failed.
#[derive(Debug)]
pub struct Retry {
    pub detail: String,
    pub is_key_refused: bool,
}

#[derive(Debug)]
pub struct TurnEnd {
    pub stop_reason: Result<String, Error>,
    pub tokens: Tokens,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the agent answered with error {code}: {message}")]
    Refused { code: i64, message: String },
    /// It ended its turn as if all were well, with these words.
    #[error("the agent's call to its model failed: {0}")]
    ModelFailed(String),
    #[error("the agent closed its output")]
    Closed,
    /// It broke the protocol or took too long. The text says how, and follows "the agent".
    #[error("the agent {0}")]
    Misbehaved(String),
}

impl Error {
    /// Whether the trouble is with the model's key or login.
    pub fn is_about_access(&self) -> bool {
        match self {
            Self::Refused { code, message } => {
                matches!(*code, AUTH_REQUIRED | 401 | 403) || REFUSED_KEY.is_match(message)
            }
            Self::ModelFailed(_) | Self::Closed | Self::Misbehaved(_) => false,
        }
    }

    /// Whether the trouble is with the model, rather than with the session.
    pub fn is_about_model(&self) -> bool {
        match self {
            Self::Refused { code, message } => {
                self.is_about_access()
                    || matches!(code, 402 | 408 | 429 | 500..600)
                    || UNAVAILABLE_MODEL.is_match(message)
            }
            Self::ModelFailed(_) => true,
            Self::Closed | Self::Misbehaved(_) => false,
        }
    }

    pub(crate) fn is_auth_required(&self) -> bool {
        matches!(
            self,
            Self::Refused {
                code: AUTH_REQUIRED,
                ..
            }
        )
    }

    /// From the `error` of a JSON-RPC reply.
    pub(crate) fn refused(error: &Value) -> Self {
        let mut message = match error["message"].as_str() {
            Some(message) => message.to_owned(),
            None => error.to_string(),
        };
        if !error["data"].is_null() {
            message += &format!(" {}", error["data"]);
        }
        Self::Refused {
            code: error["code"].as_i64().unwrap_or(INTERNAL_ERROR),
            message,
        }
    }
}
