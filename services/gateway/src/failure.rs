//! What a handler can fail with, and how much of it a caller is told.

use daybook_api::{ApiError, Code};

pub enum Failure {
    Public(ApiError),
    /// Logged, and never shown: it may name SQL or a path.
    Hidden {
        cause: String,
        transient: bool,
    },
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn internal(cause: impl ToString) -> Self {
        Self::Hidden { cause: cause.to_string(), transient: false }
    }

    pub fn publish(self, request_id: &str) -> ApiError {
        match self {
            Self::Public(error) => error,
            Self::Hidden { cause, transient: true } => {
                tracing::warn!(request_id, cause, "a request could not be served");
                Code::Unavailable.because("a dependency is unavailable; retry")
            }
            Self::Hidden { cause, transient: false } => {
                tracing::error!(request_id, cause, "a request failed");
                Code::Internal.because("internal error")
            }
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Public(error)
    }
}

impl From<daybook_domain::Refusal> for Failure {
    fn from(refusal: daybook_domain::Refusal) -> Self {
        Self::Public(refusal.into())
    }
}

impl From<daybook_store::Error> for Failure {
    fn from(error: daybook_store::Error) -> Self {
        Self::Hidden { transient: error.is_transient(), cause: error.to_string() }
    }
}

impl From<daybook_bus::Error> for Failure {
    fn from(error: daybook_bus::Error) -> Self {
        Self::Hidden { transient: true, cause: error.to_string() }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error)
    }
}

/// Fails with `error` unless `condition` holds.
pub fn require(condition: bool, error: impl FnOnce() -> ApiError) -> Result<()> {
    if condition { Ok(()) } else { Err(error().into()) }
}
