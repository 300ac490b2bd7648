//! A log in the hands of its writer: its exact state, and what the next commit must write.

use daybook_domain::{Actor, Aggregate, DailyUsage, FollowUp, LogName, Recorded, Seq, Stored};

use crate::{Batch, Log, Projection, ReportMark, Result, Store};

/// A snapshot is also written after this much of an agent's output, which bounds the cost of
/// loading a session in mid-turn.
const SNAPSHOT_EVENTS: u64 = 5_000;
const SNAPSHOT_BYTES: usize = 8 * 1024 * 1024;

pub struct OpenLog<T> {
    log: Log,
    aggregate: Aggregate<T>,
    /// The events that are not committed yet, and the same as they are stored.
    recorded: Vec<Recorded>,
    stored: Vec<Stored>,
    is_dirty: bool,
    snapshot: SnapshotMark,
}

/// What the stored snapshot covers.
struct SnapshotMark {
    seq: Seq,
    bytes_since: usize,
    /// Its spending, which the tenant's totals include.
    spending: Vec<DailyUsage>,
}

impl Store {
    /// The snapshot, and the events that came after it. `None` if the log has not begun.
    pub async fn open_log<T: Projection>(&self, name: &LogName) -> Result<Option<OpenLog<T>>> {
        let Some(snapshot) = self.snapshot::<T>(name).await? else {
            return Ok(None);
        };
        let log = snapshot.log;
        let folded_through = snapshot.state.as_ref().and_then(T::folded_through);
        let mut open = OpenLog::at(log, snapshot.state, folded_through);
        self.replay(&open.log, &mut open.aggregate).await?;
        Ok(Some(open))
    }
}

impl<T: Projection> OpenLog<T> {
    /// For a log that has not begun.
    pub fn new(log: Log) -> Self {
        Self::at(log, None, None)
    }

    fn at(log: Log, state: Option<T>, folded_through: Option<Seq>) -> Self {
        let seq = folded_through.unwrap_or(log.head);
        let spending = state.as_ref().map(T::spending).unwrap_or_default().to_vec();
        Self {
            log,
            aggregate: Aggregate::new(state, seq),
            recorded: Vec::new(),
            stored: Vec::new(),
            is_dirty: false,
            snapshot: SnapshotMark {
                seq,
                bytes_since: 0,
                spending,
            },
        }
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn state(&self) -> Option<&T> {
        self.aggregate.state.as_ref()
    }

    /// The events that the next commit adds.
    pub fn uncommitted(&self) -> &[Recorded] {
        &self.recorded
    }

    /// The same, as they are stored and published.
    pub fn uncommitted_stored(&self) -> &[Stored] {
        &self.stored
    }

    /// Makes a decision. Its events name `actor`, and join the next commit.
    pub fn decide<R>(
        &mut self,
        actor: Option<&Actor>,
        decide: impl FnOnce(&mut Aggregate<T>) -> R,
    ) -> R {
        let answer = decide(&mut self.aggregate);
        for recorded in std::mem::take(&mut self.aggregate.new_events) {
            let stored = recorded.store(actor);
            self.log.head = recorded.seq;
            self.log.last_event_at = recorded.time;
            self.snapshot.bytes_since += stored.data.len();
            self.stored.push(stored);
            self.recorded.push(recorded);
            self.is_dirty = true;
        }
        self.log.is_private |= self.state().is_some_and(T::is_private);
        answer
    }

    pub fn take_follow_ups(&mut self) -> Vec<FollowUp> {
        std::mem::take(&mut self.aggregate.follow_ups)
    }

    pub fn set_last_report(&mut self, mark: ReportMark) {
        self.log.last_report = Some(mark);
        self.is_dirty = true;
    }

    /// Adds what has changed to the batch. Call [`Self::committed`] once that is committed.
    pub fn write_to(&mut self, batch: &mut Batch) {
        if !self.is_dirty {
            return;
        }
        batch.add_log(&self.log, &self.stored);
        if self.needs_snapshot() {
            let state = self.aggregate.state.as_ref();
            batch.add_snapshot(&self.log, state, &self.recorded, &self.snapshot.spending);
            self.snapshot = SnapshotMark {
                seq: self.log.head,
                bytes_since: 0,
                spending: state.map(T::spending).unwrap_or_default().to_vec(),
            };
        }
    }

    pub fn committed(&mut self) {
        // Not `clear`: a cached log must not keep the memory of its largest batch.
        self.recorded = Vec::new();
        self.stored = Vec::new();
        self.is_dirty = false;
    }

    /// Readers use the snapshot as it is, so only the agent's output may come after it.
    fn needs_snapshot(&self) -> bool {
        self.recorded
            .iter()
            .any(|recorded| !recorded.event.is_output())
            || self.log.head.0 - self.snapshot.seq.0 >= SNAPSHOT_EVENTS
            || self.snapshot.bytes_since >= SNAPSHOT_BYTES
    }
}
