//! Keeps one run's reports until their commit is confirmed, and queues the run for its turn to
//! send.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use daybook_domain::{Report, ReportNo};
use tokio::sync::Notify;

use super::{
    identity::RunIdentity,
    report_buffer::{ReportBuffer, Share},
};
use crate::sync::lock;

/// Past this much unconfirmed, the agent's output goes unread.
const UNCONFIRMED_BYTES: usize = 256 * 1024;
/// One run's share of a batch.
const SHARE_BYTES: usize = 128 * 1024;
const SHARE_REPORTS: usize = 512;
/// For a run that the leader has slowed.
const SLOWED_SHARE_BYTES: usize = 16 * 1024;
const SLOWED_PAUSE: Duration = Duration::from_millis(10);

/// Clones share their reports.
#[derive(Clone)]
pub struct Outbox {
    shared: Arc<Shared>,
}

struct Shared {
    run: RunIdentity,
    send_queue: Arc<SendQueue>,
    state: Mutex<State>,
    confirmed: Notify,
}

#[derive(Default)]
struct State {
    reports: ReportBuffer,
    /// Whether the outbox is in the send queue, in the batch that is on its way, or pausing.
    scheduled: bool,
    is_slowed: bool,
}

/// The outboxes that have something to send, in turn.
#[derive(Default)]
pub struct SendQueue {
    waiting: Mutex<VecDeque<Outbox>>,
    arrived: Notify,
}

impl Outbox {
    pub fn new(run: RunIdentity, send_queue: Arc<SendQueue>) -> Self {
        let shared = Shared {
            run,
            send_queue,
            state: Mutex::default(),
            confirmed: Notify::new(),
        };
        Self {
            shared: Arc::new(shared),
        }
    }

    /// Returns its number.
    pub fn push(&self, report: Report) -> ReportNo {
        let mut state = lock(&self.shared.state);
        state.reports.add(report);
        if !state.scheduled {
            state.scheduled = true;
            self.shared.send_queue.push(self.clone());
        }
        state.reports.last()
    }

    pub fn has_room(&self) -> bool {
        lock(&self.shared.state).reports.bytes() < UNCONFIRMED_BYTES
    }

    pub async fn wait_for_room(&self) {
        self.wait_until(|| self.has_room()).await;
    }

    /// Waits until all that has been pushed is committed, or the run is revoked.
    pub async fn flush(&self) {
        let last = lock(&self.shared.state).reports.last();
        self.wait_for_commit(last).await;
    }

    /// As [`Self::flush`], up to one report.
    pub async fn wait_for_commit(&self, last: ReportNo) {
        let committed = self.wait_until(|| lock(&self.shared.state).reports.committed() >= last);
        self.run().revoked.run_until_cancelled(committed).await;
    }

    pub(super) fn run(&self) -> &RunIdentity {
        &self.shared.run
    }

    /// The oldest unconfirmed reports.
    pub(super) fn share(&self) -> Share {
        let mut state = lock(&self.shared.state);
        let bytes = if state.is_slowed {
            SLOWED_SHARE_BYTES
        } else {
            SHARE_BYTES
        };
        state.reports.oldest(SHARE_REPORTS, bytes)
    }

    /// Lets go of the reports up to `committed`, and queues again if there are more.
    pub(super) fn confirm(&self, committed: ReportNo, is_slowed: bool) {
        let mut state = lock(&self.shared.state);
        state.reports.confirm(committed);
        state.is_slowed = is_slowed;
        state.scheduled = state.reports.bytes() > 0;
        if state.scheduled && is_slowed {
            let outbox = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(SLOWED_PAUSE).await;
                outbox.shared.send_queue.push(outbox.clone());
            });
        } else if state.scheduled {
            self.shared.send_queue.push(self.clone());
        }
        self.shared.confirmed.notify_waiters();
    }

    async fn wait_until(&self, is_done: impl Fn() -> bool) {
        loop {
            // Made before the check, so that a confirmation just after it is not missed.
            let confirmed = self.shared.confirmed.notified();
            if is_done() {
                return;
            }
            confirmed.await;
        }
    }
}

impl SendQueue {
    pub(super) fn pop(&self) -> Option<Outbox> {
        lock(&self.waiting).pop_front()
    }

    /// May also return for an outbox that has been taken since.
    pub(super) async fn wait_for_arrival(&self) {
        self.arrived.notified().await;
    }

    fn push(&self, outbox: Outbox) {
        lock(&self.waiting).push_back(outbox);
        self.arrived.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use daybook_domain::{Delta, RunId, SessionId, SessionRef, TenantId};

    use super::*;

    #[test]
    fn there_is_no_room_while_256_kib_are_not_committed() {
        let run = RunIdentity {
            id: RunId::known("run"),
            session: SessionRef {
                tenant: TenantId::known("tenant"),
                id: SessionId::known("session"),
            },
            revoked: tokio_util::sync::CancellationToken::new(),
        };
        let has_room_after = |bytes| {
            let outbox = Outbox::new(run.clone(), Arc::default());
            outbox.push(Report::Text(Delta::new(None, "x".repeat(bytes))));
            outbox.has_room()
        };

        assert!(has_room_after(256 * 1024 - 1));
        assert!(!has_room_after(256 * 1024));
    }
}
