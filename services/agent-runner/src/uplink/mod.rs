//! The runner's side of its conversation with the projector: reports, blobs and questions.

mod identity;
mod outbox;
mod projector;
mod report_buffer;
mod reports;
mod retry;
mod store;

pub use identity::RunIdentity;
pub use outbox::{Outbox, SendQueue};
pub use projector::Projector;
pub use reports::send_reports;
pub use retry::retry_forever;
pub use store::RunStore;
