//! One run's reports, numbered, and kept until their commit is confirmed.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use daybook_bus::RunReports;
use daybook_domain::{Delta, Json, Report, ReportNo, limit};
use tokio::sync::Notify;

use super::reports::Uplink;
use crate::{lock, registry::Handle};

/// Past this much unconfirmed, the agent's output goes unread.
const UNCONFIRMED_BYTES: usize = 256 * 1024;
/// One run's share of a batch.
const SHARE_BYTES: usize = 128 * 1024;
const SHARE_REPORTS: usize = 512;

#[derive(Clone)]
pub struct Outbox(Arc<Shared>);

struct Shared {
    run: Arc<Handle>,
    uplink: Uplink,
    queue: Mutex<Queue>,
    confirmed: Notify,
}

#[derive(Default)]
struct Queue {
    committed: ReportNo,
    /// Numbered on from `committed`. Their bytes never change, so a resend is the same.
    sealed: VecDeque<Json>,
    /// Text that has not been sent, which the next chunk can still join.
    open: Option<Report>,
    bytes: usize,
    /// Whether the uplink knows that there is something to send.
    scheduled: bool,
}

impl Outbox {
    pub fn new(run: Arc<Handle>, uplink: Uplink) -> Self {
        Self(Arc::new(Shared {
            run,
            uplink,
            queue: Mutex::default(),
            confirmed: Notify::new(),
        }))
    }

    pub fn run(&self) -> &Arc<Handle> {
        &self.0.run
    }

    pub fn push(&self, report: Report) {
        let mut queue = lock(&self.0.queue);
        queue.add(report);
        if !std::mem::replace(&mut queue.scheduled, true) {
            self.0.uplink.schedule(self.clone());
        }
    }

    pub fn has_room(&self) -> bool {
        lock(&self.0.queue).bytes < UNCONFIRMED_BYTES
    }

    pub async fn room(&self) {
        self.wait_until(|queue| queue.bytes < UNCONFIRMED_BYTES)
            .await;
    }

    /// Waits until all that has been pushed is committed, or the run is revoked.
    pub async fn flush(&self) {
        let last = {
            let queue = lock(&self.0.queue);
            queue.committed.0 + queue.sealed.len() as u64 + u64::from(queue.open.is_some())
        };
        self.0
            .run
            .revoked
            .run_until_cancelled(self.wait_until(|queue| queue.committed.0 >= last))
            .await;
    }

    /// The oldest unconfirmed reports, and their size.
    pub(super) fn share(&self) -> (RunReports, usize) {
        let mut queue = lock(&self.0.queue);
        queue.seal();
        let (mut reports, mut bytes) = (Vec::new(), 0);
        for report in queue.sealed.iter().take(SHARE_REPORTS) {
            if bytes > 0 && bytes + report.text().len() > SHARE_BYTES {
                break;
            }
            bytes += report.text().len();
            reports.push(report.clone());
        }
        let run = &self.0.run;
        (
            RunReports {
                session: run.session.clone(),
                run: run.id.clone(),
                first: queue.committed.next(),
                reports,
            },
            bytes,
        )
    }

    /// Lets go of the reports up to `committed`, and takes another turn if there are more.
    pub(super) fn confirm(&self, committed: ReportNo) {
        let mut queue = lock(&self.0.queue);
        while queue.committed < committed
            && let Some(report) = queue.sealed.pop_front()
        {
            queue.bytes -= report.text().len();
            queue.committed = queue.committed.next();
        }
        queue.scheduled = queue.bytes > 0;
        if queue.scheduled {
            self.0.uplink.schedule(self.clone());
        }
        self.0.confirmed.notify_waiters();
    }

    async fn wait_until(&self, done: impl Fn(&Queue) -> bool) {
        loop {
            let confirmed = self.0.confirmed.notified();
            if done(&lock(&self.0.queue)) {
                return;
            }
            confirmed.await;
        }
    }
}

impl Queue {
    fn add(&mut self, report: Report) {
        let joins = |open: &Delta, more: &Delta| {
            open.turn_id == more.turn_id && open.text.len() + more.text.len() <= limit::DELTA_BYTES
        };
        match (&mut self.open, &report) {
            (Some(Report::Text(open)), Report::Text(more))
            | (Some(Report::Reasoning(open)), Report::Reasoning(more))
                if joins(open, more) =>
            {
                open.text.push_str(&more.text);
                self.bytes += more.text.len();
            }
            _ => {
                self.seal();
                let is_text = text_len(&report)
                    .inspect(|bytes| self.bytes += bytes)
                    .is_some();
                self.open = Some(report);
                if !is_text {
                    self.seal();
                }
            }
        }
    }

    fn seal(&mut self) {
        if let Some(report) = self.open.take() {
            let sealed = Json::of(&report);
            self.bytes += sealed.text().len() - text_len(&report).unwrap_or(0);
            self.sealed.push_back(sealed);
        }
    }
}

fn text_len(report: &Report) -> Option<usize> {
    if let Report::Text(delta) | Report::Reasoning(delta) = report {
        Some(delta.text.len())
    } else {
        None
    }
}
