//! Everything that the runner sends to a projector.

mod heartbeat;
mod outbox;
mod reports;
mod supply;

use std::time::Duration;

pub use heartbeat::{say_goodbye, send_heartbeats};
pub use outbox::Outbox;
pub use reports::{Uplink, send_reports};
pub use supply::{Supplier, supply};

/// How long one try waits for its answer.
pub const TIMEOUT: Duration = Duration::from_secs(2);
pub const RETRY: Duration = Duration::from_millis(100);
