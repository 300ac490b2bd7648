//! Why a call to a forge failed.

use std::time::Duration;

use hyper::StatusCode;
use serde_json::Value;

/// The messages are for users, and never hold the credential.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the forge's rate limit is used up for the next {} s", wait.as_secs().max(1))]
    RateLimited { wait: Duration },
    /// The same call may work later.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
}

/// An error within this crate, where some refusals are answers.
#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    /// Set if the forge refused with it.
    pub status: Option<StatusCode>,
}

impl Failure {
    pub fn refused(message: impl Into<String>) -> Self {
        Error::Refused(message.into()).into()
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.error, Error::Refused(_))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            status: None,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// `None` if the forge has no such thing.
pub fn if_found<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    none_on(&[StatusCode::NOT_FOUND], result)
}

/// `None` if the credential may not read it, which forges also say with 404.
pub fn if_allowed<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    none_on(&[StatusCode::FORBIDDEN, StatusCode::NOT_FOUND], result)
}

fn none_on<T>(statuses: &[StatusCode], result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Failure {
            status: Some(status),
            ..
        }) if statuses.contains(&status) => Ok(None),
        Err(failure) => Err(failure),
    }
}

/// What the body of an error says, in any of the forges' shapes.
pub fn own_words(body: &[u8]) -> String {
    let Ok(json) = serde_json::from_slice::<Value>(body) else {
        let text = String::from_utf8_lossy(body);
        let is_page = text.trim_start().starts_with('<');
        return if is_page { String::new() } else { text.into() };
    };
    let mut parts = Vec::new();
    for name in ["message", "error", "error_description", "errors"] {
        collect_words(&json[name], &mut parts);
    }
    parts.join("; ")
}

fn collect_words(value: &Value, parts: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::String(text) => parts.push(text.clone()),
        Value::Array(items) => {
            for item in items {
                collect_words(item, parts);
            }
        }
        _ => match value.get("message") {
            Some(message) => collect_words(message, parts),
            None => parts.push(value.to_string()),
        },
    }
}
