//! Why a run is ending.

use daybook_domain::EndReason;

pub struct RunEnd {
    pub reason: EndReason,
    /// Not yet masked.
    pub error: Option<String>,
}

impl RunEnd {
    pub fn because(reason: EndReason) -> Self {
        Self {
            reason,
            error: None,
        }
    }

    pub fn with_error(reason: EndReason, error: impl Into<String>) -> Self {
        Self {
            reason,
            error: Some(error.into()),
        }
    }

    pub fn start_failed(error: &anyhow::Error) -> Self {
        Self::with_error(EndReason::StartFailed, format!("{error:#}"))
    }
}
