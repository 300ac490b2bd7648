//! The ways in which a call can fail.

use daybook_api::{ApiError, Code};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server's own answer.
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Api(error) => Some(error.code),
            Self::Unreachable { .. } | Self::Invalid(_) => None,
        }
    }

    /// Whether the same request may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Api(error) => error.code == Code::Unavailable,
            Self::Unreachable { .. } => true,
            Self::Invalid(_) => false,
        }
    }
}

/// The innermost error, such as "Connection refused". The outer ones only repeat the URL.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
