//! The Agent Client Protocol, version 1, from the host's side. It takes what real agents send, not only what the
//! specification allows, and keeps every update's own JSON.

mod agent;
#[cfg(test)]
mod fuzz;
mod handshake;
pub mod lines;
pub mod message;
mod meter;
mod request;
mod surrogates;
mod update;

pub use agent::{Agent, Error, Incoming, TurnEnd};
pub use handshake::{Opened, SessionSpec};
pub use meter::Tokens;
pub use surrogates::mend;
