//! How this projector is doing, which it tells the other services twice a second.

use std::{
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use daybook_bus::{Bus, encode, subject};
use daybook_health::{Cause, Monitor, STATUS_INTERVAL, Status, Trouble};

/// A leader that commits nothing for this long can be replaced.
pub const LEADER_TIMEOUT: Duration = Duration::from_secs(3);
/// Whatever fails is tried again within this time, so an older failure is over.
const FAILURE_LIFETIME: Duration = Duration::from_secs(12);
/// The same for a runner's request, which it repeats more slowly.
const STORING_FAILURE_LIFETIME: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Condition(Mutex<State>);

#[derive(Default)]
struct State {
    last_round: Option<Instant>,
    writes: Option<Failure>,
    publishing: Option<Failure>,
    storing: Option<Failure>,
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
        let mut state = self.state();
        state.last_round = None;
        state.writes = Some(Failure::new(trouble));
        state.publishing = None;
    }

    pub fn note_publishing(&self, trouble: Option<Trouble>) {
        self.state().publishing = trouble.map(Failure::new);
    }

    /// How it went to store a runner's chunks or blob.
    pub fn note_storing(&self, trouble: Option<Trouble>) {
        self.state().storing = trouble.map(Failure::new);
    }

    pub async fn broadcast(&self, bus: &Bus, monitor: &Monitor) {
        loop {
            let mut status = self.status();
            status.storing = status.storing.or(monitor.own_object_trouble());
            bus.send(subject::STATUS, encode(&status)).await;
            tokio::time::sleep(STATUS_INTERVAL).await;
        }
    }

    fn status(&self) -> Status {
        let leads = self.leads();
        let state = self.state();
        Status {
            leads,
            writes: recent(state.writes.as_ref(), FAILURE_LIFETIME),
            publishing: recent(state.publishing.as_ref(), FAILURE_LIFETIME),
            storing: recent(state.storing.as_ref(), STORING_FAILURE_LIFETIME),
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
}

fn recent(failure: Option<&Failure>, lifetime: Duration) -> Option<Trouble> {
    let failure = failure?;
    (failure.at.elapsed() < lifetime).then(|| failure.trouble.clone())
}
