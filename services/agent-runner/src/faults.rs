//! The last faults of the runner itself, which belong to no session and so go in its heartbeats.

use std::sync::Mutex;

use daybook_domain::Fault;

use crate::sync::lock;

const KEPT: usize = 16;

#[derive(Default)]
pub struct RecentFaults {
    newest_first: Mutex<Vec<Fault>>,
}

impl RecentFaults {
    pub fn add(&self, fault: Fault) {
        let mut faults = lock(&self.newest_first);
        faults.insert(0, fault);
        faults.truncate(KEPT);
    }

    pub fn newest_first(&self) -> Vec<Fault> {
        lock(&self.newest_first).clone()
    }
}
