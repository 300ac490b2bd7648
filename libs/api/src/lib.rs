//! The names that users see: the table of actions, the table of errors, their wire types, and
//! CloudEvents.

pub mod action;
mod argument;
mod cloud_event;
mod envelope;
mod error;
mod json_check;
pub mod spec;
mod wire;

pub use action::{Action, Level};
pub use argument::parse_argument;
pub use cloud_event::*;
pub use envelope::*;
pub use error::*;
pub use json_check::{MAX_TREE_VALUES, check_json};
pub use wire::*;

pub const MAX_BODY_BYTES: usize = 1024 * 1024;
/// For an action that takes a prompt. It has room for 20 MiB of attachments, as base64.
pub const MAX_PROMPT_BODY_BYTES: usize = 32 * 1024 * 1024;
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";
pub const ON_BEHALF_OF: &str = "daybook-on-behalf-of";
/// The session's own agent, in a path.
pub const MAIN_AGENT: &str = "main";
