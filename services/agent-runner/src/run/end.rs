//! Why a run is ending.

use daybook_domain::EndReason;

pub struct RunEnd {
    pub reason: EndReason,
    /// Not yet masked.
    pub error: Option<String>,
    /// Of the turn that ends with the run, if its agent was prompted.
    pub steers_heard: usize,
}

impl RunEnd {
    pub fn because(reason: EndReason) -> Self {
        Self {
            reason,
            error: None,
            steers_heard: 0,
        }
    }

    pub fn with_error(reason: EndReason, error: impl Into<String>) -> Self {
        Self {
            error: Some(error.into()),
            ..Self::because(reason)
        }
    }

    pub fn start_failed(error: &anyhow::Error) -> Self {
        Self::with_error(EndReason::StartFailed, format!("{error:#}"))
    }
}
