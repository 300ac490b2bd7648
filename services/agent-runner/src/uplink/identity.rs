//! The run in whose name the runner speaks to the projector.

use daybook_domain::{RunId, SessionRef};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct RunIdentity {
    pub id: RunId,
    pub session: SessionRef,
    /// Cancelled once the run is known to have lost its session. Nothing it says counts after that.
    pub revoked: CancellationToken,
}
