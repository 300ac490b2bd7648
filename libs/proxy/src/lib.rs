//! A run's way to the network. It knows hosts, stand-in keys and the usage of models, and nothing
//! of sessions or NATS.
//!
//! A [`Proxy`] tunnels to most hosts. It reads a request only for a host on its [`Keyring`], where
//! it swaps a stand-in for the real key and counts what a call to a model used. What is allowed is
//! for its [`Gatekeeper`] to say.

mod abrupt_close;
mod answer;
mod client;
mod dial;
mod forward;
mod gatekeeper;
mod git;
mod keyring;
mod model;
mod origin;
mod prices;
mod providers;
mod refresh;
mod server;
#[cfg(test)]
mod tests;
mod tls;
mod tunnel;

pub use client::Client;
pub use dial::{DialError, Dialer};
pub use gatekeeper::{CallEnded, Gatekeeper, Receipt};
pub use git::GitRoutes;
pub use keyring::{Keyring, Owner, STAND_IN_PREFIX};
pub use prices::Prices;
pub use refresh::Refresh;
pub use server::Proxy;
pub use tls::Trust;
