//! What the end-to-end tests and the benchmarks stand on: real servers, real services, and a plain
//! HTTP client. Every helper panics when something is wrong, so that a test is a few lines about
//! behaviour.

mod api;
mod authority;
mod collector;
mod container;
mod dev;
mod disk;
mod events;
mod gitea;
mod journal;
mod link;
mod nats;
mod pgbouncer;
mod postgres;
mod postgres_faults;
mod process;
mod programs;
mod receiver;
mod seaweed;
mod server;
mod stack;
mod terminal;

use std::{io::Write, time::Duration};

pub use api::{Answer, Api, Session};
pub use authority::{Authority, Issued};
pub use collector::Collector;
pub use dev::Dev;
pub use disk::Disk;
pub use events::{Events, RawStream, Viewer};
pub use gitea::Gitea;
pub use link::{Link, Trouble};
pub use nats::Nats;
pub use postgres::{Postgres, connect_to_postgres, tables_holding};
pub use process::{Process, binary, free_port, processes_mentioning};
pub use programs::{conda_environment, path as server_path};
pub use receiver::{Posted, Receiver};
pub use rustix::process::Signal;
pub use seaweed::Seaweed;
pub use serde_json::{Value, json};
pub use server::Server;
pub use stack::{Ran, Stack};
pub use terminal::Terminal;

/// Far longer than anything takes, so that only a hang reaches it.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// For `select from`: has a row while JetStream is not known to hold every event.
pub const UNPUBLISHED: &str = "(
    select from outbox where batch > (select batch from readers where name = 'jetstream')
    union all select from backlog where reader = 'jetstream') unpublished";

/// Polls `probe` until it finds something. Fails after [`TIMEOUT`].
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = tokio::time::Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(
            tokio::time::Instant::now() < deadline,
            "timed out waiting for {what}"
        );
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Polls until the condition holds. Fails after [`TIMEOUT`].
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// What the scripted agent's `count` says.
pub fn counted(count: usize) -> String {
    (0..count).map(|n| format!("{n} ")).collect()
}

/// A chunk of at least `bytes` that holds its number and when it was made: `<NUMBER:NANOS>`, padded
/// with dots.
pub fn stamp(number: usize, bytes: usize) -> String {
    let mut stamp = Vec::with_capacity(bytes.max(48));
    write!(stamp, "<{number}:{}>", monotonic_nanos()).unwrap();
    stamp.resize(bytes.max(stamp.len()), b'.');
    String::from_utf8(stamp).unwrap()
}

/// The same clock in every process.
pub fn monotonic_nanos() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Fails unless every field of the second JSON value is in the first, and equal.
#[macro_export]
macro_rules! assert_has {
    ($actual:expr, $($expected:tt)+) => {{
        let actual = &$actual;
        let expected = $crate::json!($($expected)+);
        assert!($crate::includes(actual, &expected), "expected {expected}\n   found {actual}");
    }};
}

/// Fails unless the text, or the JSON written as text, contains every one of the parts.
#[macro_export]
macro_rules! assert_mentions {
    ($text:expr, $($part:expr),+) => {{
        let text = $text.to_string();
        $(assert!(text.contains($part), "{:?} is not in {text}", $part);)+
    }};
}

/// Objects may have more fields than are expected. Arrays must have the same length.
pub fn includes(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(name, value)| includes(&actual[name], value)),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(a, e)| includes(a, e))
        }
        _ => actual == expected,
    }
}

/// All of the above, for a test to import at once.
pub mod prelude {
    pub use crate::*;
}
