//! What a host gets from an agent: its messages, and the ways in which it fails.

use daybook_domain::{Ask, Fields, RequestNo, UpdateKind};
use serde_json::Value;

use crate::{
    message::{AUTH_REQUIRED, INTERNAL_ERROR},
    meter::Tokens,
};

#[derive(Debug)]
pub enum Incoming {
    Text(String),
    Reasoning(String),
    Update(UpdateKind, Fields),
    Ask(RequestNo, Ask),
    Withdrawn(RequestNo),
    TurnEnd(TurnEnd),
    /// The reply to some other request of ours.
    Reply(u64, Result<Value, Error>),
    /// Something was unusable. The conversation goes on.
    Fault(String),
    /// Nothing more will come.
    Gone(Error),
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
    #[error("the agent closed its output")]
    Closed,
    /// It broke the protocol or took too long. The text says how, and follows "the agent".
    #[error("the agent {0}")]
    Misbehaved(String),
}

impl Error {
    /// Whether the trouble is with the model's key or quota, rather than with the session.
    pub fn is_about_access(&self) -> bool {
        matches!(
            self,
            Self::Refused {
                code: AUTH_REQUIRED | 401 | 403 | 429,
                ..
            }
        )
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
