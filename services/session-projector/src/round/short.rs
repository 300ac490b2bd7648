//! A task's or a pane's log within a round. These change seldom, so they are read when needed and never cached.

use daybook_domain::{Actor, Fold, Ledger, Stored};
use daybook_store::Log;

pub(super) struct Short<T> {
    pub log: Log,
    pub ledger: Ledger<T>,
    pub stored: Vec<Stored>,
}

impl<T: Fold> Short<T> {
    pub fn new((log, state): (Log, Option<T>)) -> Self {
        Self {
            ledger: Ledger::new(state, log.head),
            log,
            stored: Vec::new(),
        }
    }

    pub fn decide<R>(
        &mut self,
        actor: Option<&Actor>,
        decide: impl FnOnce(&mut Ledger<T>) -> R,
    ) -> R {
        let decided = decide(&mut self.ledger);
        for recorded in self.ledger.new_events.drain(..) {
            (self.log.head, self.log.last_event_at) = (recorded.seq, recorded.time);
            self.stored.push(recorded.store(actor));
        }
        decided
    }
}
