//! What a proxy asks of the run that it serves, and tells it. Each error is a refusal, in words for
//! the program that is refused.

use std::sync::Arc;

use daybook_domain::{BilledTokens, NetworkPolicy, Target};
use futures::future::BoxFuture;

use crate::Refresh;

pub trait Gatekeeper: Send + Sync {
    /// Judges a host by its name. The policy that it returns judges the addresses.
    fn admit<'a>(&'a self, target: &'a Target)
    -> BoxFuture<'a, Result<Arc<NetworkPolicy>, String>>;

    fn note_refused(&self, target: &Target, reason: &str);

    fn is_capped(&self) -> BoxFuture<'_, Result<bool, String>>;

    /// `model` is `None` for a call that cannot be counted.
    fn begin_call<'a>(&'a self, model: Option<&'a str>) -> BoxFuture<'a, Result<Receipt, String>>;

    /// A call to a model could not be sent.
    fn note_unsent_call(&self, why: &str);

    fn note_refresh(&self, refresh: Refresh);

    /// See [`GitRoutes::refresh_url`](crate::GitRoutes::refresh_url).
    fn refresh_upstream(&self) -> BoxFuture<'_, Result<(), String>>;
}

/// Called once the call is over, and before its caller can tell that it is.
pub type Receipt = Box<dyn FnOnce(CallEnded) + Send + Sync>;

#[derive(Debug, PartialEq)]
pub struct CallEnded {
    pub host: String,
    pub asked_model: String,
    /// Often a dated name for the same model.
    pub answering_model: Option<String>,
    pub status: u16,
    /// `None` if the call was refused, and so is not billed.
    pub tokens: Option<BilledTokens>,
    pub is_estimate: bool,
}
