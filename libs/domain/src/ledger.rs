//! The short logs, of tasks and panes, as a decision sees them.

use crate::{Event, Millis, Recorded, Seq};

/// A state that is the fold of a log.
pub trait Fold: Sized {
    /// Events are facts, so nothing here can refuse one. A log that has not begun is `None`.
    fn evolve(state: &mut Option<Self>, recorded: &Recorded);
}

/// A state, and the events that decisions have added to its log.
#[derive(Clone, Debug)]
pub struct Ledger<T> {
    pub state: Option<T>,
    pub head: Seq,
    pub new_events: Vec<Recorded>,
}

impl<T: Fold> Ledger<T> {
    pub fn new(state: Option<T>, head: Seq) -> Self {
        Self {
            state,
            head,
            new_events: Vec::new(),
        }
    }

    pub(crate) fn emit(&mut self, time: Millis, event: Event) {
        self.head = self.head.next();
        T::evolve(
            &mut self.state,
            self.new_events.push_mut(Recorded {
                seq: self.head,
                time,
                event,
            }),
        );
    }
}
