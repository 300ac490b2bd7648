//! A log as a decision sees it: the state that its events fold to, and the events being added.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    AttemptResult, DailyUsage, Event, Fault, Millis, Recorded, Seq, SessionId, Stored, TaskId,
};

/// The state of one kind of log: a session, a task or a pane.
pub trait LogState: Sized + Serialize + DeserializeOwned {
    /// Raise it whenever the type or its fold changes. A snapshot of any other version is folded
    /// again from the events.
    const SNAPSHOT_VERSION: i16;

    /// Events are facts, so nothing here can refuse one. A log that has not begun is `None`.
    fn evolve(state: &mut Option<Self>, recorded: &Recorded);

    /// The last event in this state. `None` if every event gets a snapshot, so none is ever behind.
    fn folded_through(&self) -> Option<Seq> {
        None
    }

    /// What the log adds to its tenant's totals.
    fn spending(&self) -> &[DailyUsage] {
        &[]
    }
}

/// A log's state, with what decisions have produced since the caller last took it.
#[derive(Clone, Debug)]
pub struct Aggregate<T> {
    pub state: Option<T>,
    pub head: Seq,
    pub new_events: Vec<Recorded>,
    pub follow_ups: Vec<FollowUp>,
}

/// What a decision requires of another log of the same tenant. It commits with that decision.
#[derive(Clone, Debug, PartialEq)]
pub enum FollowUp {
    /// For [`decide::task::settle`](crate::decide::task::settle).
    SettleAttempt(TaskId, AttemptResult),
    AddFault(TaskId, Fault),
    StopSession(SessionId),
    PurgeSession(SessionId),
    PurgeTask(TaskId),
}

impl<T: LogState> Aggregate<T> {
    pub fn new(state: Option<T>, head: Seq) -> Self {
        Self {
            state,
            head,
            new_events: Vec::new(),
            follow_ups: Vec::new(),
        }
    }

    /// Folds in a stored event, and returns it. One of an unknown type only moves the head.
    pub fn replay(&mut self, stored: &Stored) -> serde_json::Result<Option<Recorded>> {
        let recorded = stored.decode()?;
        if let Some(recorded) = &recorded {
            T::evolve(&mut self.state, recorded);
        }
        self.head = stored.seq;
        Ok(recorded)
    }

    pub(crate) fn emit(&mut self, time: Millis, event: Event) {
        self.head = self.head.next();
        let recorded = Recorded {
            seq: self.head,
            time,
            event,
        };
        T::evolve(&mut self.state, &recorded);
        self.new_events.push(recorded);
    }
}

impl<T: LogState> Default for Aggregate<T> {
    fn default() -> Self {
        Self::new(None, Seq(0))
    }
}
