//! Sends every run's reports in shared batches, one batch at a time. What gathers meanwhile goes in the next.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use daybook_bus::{Confirmation, FromRunner, encode, subject};
use tokio::sync::Notify;

use super::{Outbox, RETRY, TIMEOUT};
use crate::{Runner, lock};

/// With one more share or one large report, a batch still fits in NATS's 1 MiB.
const BATCH_BYTES: usize = 448 * 1024;
/// A generous size for the names around a run's reports.
const HEADER_BYTES: usize = 400;

/// The outboxes that have something to send, in turn.
#[derive(Clone, Default)]
pub struct Uplink(Arc<(Mutex<VecDeque<Outbox>>, Notify)>);

impl Uplink {
    pub(super) fn schedule(&self, outbox: Outbox) {
        lock(&self.0.0).push_back(outbox);
        self.0.1.notify_one();
    }

    fn next(&self) -> Option<Outbox> {
        lock(&self.0.0).pop_front()
    }
}

pub async fn send_reports(runner: Arc<Runner>) {
    loop {
        let (mut outboxes, mut shares, mut bytes) = (Vec::new(), Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(outbox) = runner.uplink.next()
        {
            let (share, size) = outbox.share();
            bytes += size + HEADER_BYTES;
            shares.push(share);
            outboxes.push(outbox);
        }
        if outboxes.is_empty() {
            runner.uplink.0.1.notified().await;
            continue;
        }
        let batch = encode(&FromRunner::Reports(shares));
        let confirmation: Confirmation = loop {
            match runner
                .bus
                .request(subject::from_pool(runner.pool()), batch.clone(), TIMEOUT)
                .await
            {
                Ok(confirmation) => break confirmation,
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        };
        let committed: HashMap<_, _> = confirmation.committed.into_iter().collect();
        for outbox in outboxes {
            match committed.get(&outbox.run().id) {
                Some(number) => outbox.confirm(*number),
                None => outbox.run().revoked.cancel(),
            }
        }
    }
}
