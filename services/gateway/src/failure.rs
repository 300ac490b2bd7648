//! What a handler can fail with, and how much of it a caller is told.

use daybook_api::{ApiError, Code};
use tracing::Span;

pub enum Failure {
    Public(ApiError),
    /// No leader received the command, so it certainly had no effect.
    NoLeader,
    /// Logged, and never shown: it may name SQL or a path.
    Hidden {
        cause: String,
        transient: bool,
        /// Where it happened, which gives its line in the log a session and a trace.
        span: Span,
    },
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn internal(cause: impl ToString) -> Self {
        Self::Hidden {
            cause: cause.to_string(),
            transient: false,
            span: Span::current(),
        }
    }

    /// For the log, where no caller waits.
    pub fn cause(&self) -> &str {
        match self {
            Self::Public(error) => &error.msg,
            Self::NoLeader => "no projector is available",
            Self::Hidden { cause, .. } => cause,
        }
    }

    fn into_public(self, request_id: &str) -> ApiError {
        match self {
            Self::NoLeader => Code::Unavailable
                .because("no projector is available, and nothing was changed; retry"),
            Self::Public(error) => error,
            Self::Hidden {
                cause,
                transient: true,
                span,
            } => {
                tracing::warn!(parent: &span, request_id, cause, "a request could not be served");
                Code::Unavailable.because("a dependency is unavailable; retry")
            }
            Self::Hidden {
                cause,
                transient: false,
                span,
            } => {
                tracing::error!(parent: &span, request_id, cause, "a request failed");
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
        if let daybook_store::Error::Objects(fault) = error {
            return Code::Unavailable.because(format!("{fault}; retry")).into();
        }
        Self::Hidden {
            transient: error.is_transient(),
            cause: error.to_string(),
            span: Span::current(),
        }
    }
}

impl From<daybook_bus::Error> for Failure {
    fn from(error: daybook_bus::Error) -> Self {
        Self::Hidden {
            transient: true,
            cause: error.to_string(),
            span: Span::current(),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::internal(error)
    }
}

/// An action's result as a caller may see it.
pub struct Concluded<T> {
    pub result: std::result::Result<T, ApiError>,
    pub request_id: String,
}

/// What every surface does with an action's result: gives it an id, logs it and counts it.
pub fn conclude<T>(action: &'static str, result: Result<T>) -> Concluded<T> {
    let request_id = daybook_bus::random_id("req");
    let result = result.map_err(|failure| failure.into_public(&request_id));
    let code = match &result {
        Ok(_) => 0,
        Err(error) => error.code.number(),
    };
    daybook_telemetry::metrics::count_request(action, code);
    Concluded { result, request_id }
}

/// Fails with `error` unless `condition` holds.
pub fn require(condition: bool, error: impl FnOnce() -> ApiError) -> Result<()> {
    if condition {
        Ok(())
    } else {
        Err(error().into())
    }
}
