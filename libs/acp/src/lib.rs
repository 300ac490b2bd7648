//! The Agent Client Protocol, version 1, from the host's side. It takes what real agents send, not
//! only what the specification allows, and keeps every update's own JSON.

mod agent;
mod chunk;
#[cfg(test)]
mod fuzz;
mod handshake;
mod incoming;
pub mod lines;
pub mod message;
mod meter;
mod model_trouble;
mod repair;
mod request;
mod servers;
mod steering;
mod subagents;
mod surrogates;
mod tool_status;
mod update;

pub use agent::Agent;
pub use handshake::{Opened, Resume, SessionSpec};
pub use incoming::{Error, Incoming, Retry, TurnEnd};
pub use meter::Tokens;
pub use repair::{parse_or_null, repair, repair_bytes};
