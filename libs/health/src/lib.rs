//! Whether writes, publishing and the object store work, and why not. Each projector broadcasts its
//! [`Status`], and a [`Monitor`] in every gateway and projector turns those into answers for
//! `/readyz` and metrics.

mod monitor;
mod trouble;

pub use monitor::{Monitor, STATUS_INTERVAL, Status};
pub use trouble::{Cause, Trouble};
