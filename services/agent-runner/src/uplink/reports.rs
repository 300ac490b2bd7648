//! Sends every run's reports in shared batches. What gathers while they are on their way goes in
//! the next.

use std::{collections::HashMap, sync::Arc};

use daybook_bus::{Confirmation, FromRunner, RunReports, encode};

use super::{
    outbox::{Outbox, SendQueue},
    projector::Projector,
    retry::retry_forever,
};

/// With one more share or one large report, a batch still fits in NATS's 1 MiB.
const BATCH_BYTES: usize = 448 * 1024;
/// A generous size for the names around a run's reports.
const HEADER_BYTES: usize = 400;

#[derive(Default)]
struct Batch {
    outboxes: Vec<Outbox>,
    reports: Vec<RunReports>,
}

/// Two batches at a time, so that one travels while the other commits. A run is in only one of
/// them, which keeps its reports in order.
pub async fn send_reports(projector: Projector, queue: Arc<SendQueue>) {
    tokio::join!(
        send_batches(&projector, &queue),
        send_batches(&projector, &queue)
    );
}

async fn send_batches(projector: &Projector, queue: &SendQueue) {
    loop {
        let Batch { outboxes, reports } = next_batch(queue);
        if outboxes.is_empty() {
            queue.wait_for_arrival().await;
            continue;
        }
        let message = encode(&FromRunner::Reports(reports));
        let confirmation: Confirmation = retry_forever(|| projector.request(message.clone())).await;
        let committed: HashMap<_, _> = confirmation.committed.into_iter().collect();
        for outbox in outboxes {
            match committed.get(&outbox.run().id) {
                Some(number) => {
                    let is_slowed = confirmation.slowed.contains(&outbox.run().id);
                    outbox.confirm(*number, is_slowed);
                }
                None => outbox.run().revoked.cancel(),
            }
        }
    }
}

fn next_batch(queue: &SendQueue) -> Batch {
    let mut batch = Batch::default();
    let mut bytes = 0;
    while bytes < BATCH_BYTES
        && let Some(outbox) = queue.pop()
    {
        let share = outbox.share();
        bytes += share.bytes + HEADER_BYTES;
        batch.reports.push(RunReports {
            session: outbox.run().session.clone(),
            run: outbox.run().id.clone(),
            first: share.first,
            reports: share.reports,
        });
        batch.outboxes.push(outbox);
    }
    batch
}
