//! Tells whether a program died for want of memory. The kernel says that only as a count, for the
//! whole container.

use daybook_sandbox::{KILLED_STATUS, memory_kills};

pub const KILLED: &str = "it was killed because the runner ran out of memory; raise the limit of \
                          its container, or on a shared runner lower runner.max_runs";

pub struct MemoryWatch {
    kills: u64,
}

impl MemoryWatch {
    pub fn begin() -> Self {
        Self {
            kills: memory_kills(),
        }
    }

    /// Whether a program that has ended with this status was killed for memory.
    pub fn explains(&self, status: i32) -> bool {
        status == KILLED_STATUS && memory_kills() > self.kills
    }

    /// Whether any program was, since this was last asked.
    pub fn take_kills(&mut self) -> bool {
        let before = std::mem::replace(&mut self.kills, memory_kills());
        self.kills > before
    }
}
