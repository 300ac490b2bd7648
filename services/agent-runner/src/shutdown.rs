//! The two signals that shut a runner down.

use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct Shutdown {
    /// Take no more work, and end each run once its turn is over or the drain's deadline has come.
    pub draining: CancellationToken,
    /// Brings that deadline forward to now.
    pub hurry: CancellationToken,
}
