//! Packs the events of logs that have gone quiet, in the background.

use std::{sync::Arc, time::Duration};

use anyhow::Result;

use daybook_store::{LogKey, Store};
use daybook_telemetry::now;

use crate::projector::Projector;

const INTERVAL: Duration = Duration::from_secs(2);

pub async fn serve(projector: Arc<Projector>) {
    loop {
        match pass(&projector.store).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "packing is put off"),
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Makes one pack for each log that is due, so that a long one holds up no other. Returns whether
/// there were any.
async fn pass(store: &Store) -> Result<bool> {
    let mut after = LogKey(0);
    loop {
        let logs = store.logs_to_pack(after, now()).await?;
        let Some(&last) = logs.last() else {
            return Ok(after > LogKey(0));
        };
        for log in logs {
            let began = std::time::Instant::now();
            store.pack(log).await?;
            // Commits and viewers come first: packing takes at most half of one connection's time.
            tokio::time::sleep(began.elapsed()).await;
        }
        after = last;
    }
}
