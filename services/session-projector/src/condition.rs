//! How this projector is doing, which it tells the other services twice a second.

use std::{
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use daybook_bus::{Bus, encode, subject};
use daybook_health::{Cause, STATUS_INTERVAL, Status, Trouble};

/// A leader that commits nothing for this long can be replaced.
pub const LEADER_TIMEOUT: Duration = Duration::from_secs(3);
/// Whatever fails is tried again within this time, so an older failure is over.
const FAILURE_LIFETIME: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct Condition(Mutex<State>);

#[derive(Default)]
struct State {
    last_round: Option<Instant>,
    writes: Option<Failure>,
    publishing: Option<Failure>,
}

struct Failure {
    at: Instant,
    trouble: Trouble,
}

impl Condition {
    /// Whether no other projector can have taken over.
    pub fn leads(&self) -> bool {
        let last_round = self.state().last_round;
        last_round.is_some_and(|time| time.elapsed() < LEADER_TIMEOUT)
    }

    /// A full or refusing database may still take a round that has no events.
    pub fn note_round(&self, began: Instant, wrote_events: bool) {
        let mut state = self.state();
        state.last_round = Some(began);
        state.writes.take_if(|failure| {
            let cause = failure.trouble.cause;
            wrote_events || !matches!(cause, Cause::PostgresFull | Cause::PostgresRefuses)
        });
    }

    /// Its term has ended, or it could not begin one.
    pub fn note_not_leading(&self, trouble: Trouble) {
        *self.state() = State {
            writes: Some(Failure::new(trouble)),
            ..State::default()
        };
    }

    pub fn note_publishing(&self, trouble: Option<Trouble>) {
        self.state().publishing = trouble.map(Failure::new);
    }

    pub async fn broadcast(&self, bus: &Bus) {
        loop {
            bus.send(subject::STATUS, encode(&self.status())).await;
            tokio::time::sleep(STATUS_INTERVAL).await;
        }
    }

    fn status(&self) -> Status {
        let leads = self.leads();
        let state = self.state();
        Status {
            leads,
            writes: state.writes.as_ref().and_then(Failure::if_recent),
            publishing: state.publishing.as_ref().and_then(Failure::if_recent),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl Failure {
    fn new(trouble: Trouble) -> Self {
        Self {
            at: Instant::now(),
            trouble,
        }
    }

    fn if_recent(&self) -> Option<Trouble> {
        (self.at.elapsed() < FAILURE_LIFETIME).then(|| self.trouble.clone())
    }
}
