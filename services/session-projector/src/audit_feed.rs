//! Publishes the audit trail to JetStream, each row at least once.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use async_nats::jetstream::message::PublishMessage;
use daybook_bus::subject;
use daybook_store::AuditRow;

use crate::projector::{Projector, with_timeout};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const ROWS_AT_ONCE: usize = 200;

pub async fn serve(projector: Arc<Projector>) {
    loop {
        match publish_some(&projector).await {
            Ok(ROWS_AT_ONCE) => continue,
            Ok(_) => {}
            // The publisher of events meets the same trouble, and reports it.
            Err(error) => tracing::debug!(%error, "the audit trail waits to be published"),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn publish_some(projector: &Projector) -> Result<usize> {
    let store = &projector.store;
    let rows = with_timeout(store.unpublished_audit(ROWS_AT_ONCE)).await?;
    let jetstream = projector.events_bus.jetstream();
    let mut published = Vec::new();
    for AuditRow {
        number,
        tenant,
        entry,
    } in rows
    {
        let message = PublishMessage::build()
            .message_id(format!("audit:{number}"))
            .header("Content-Type", "application/cloudevents+json")
            .payload(daybook_api::audit_cloud_event(&tenant, number, &entry).into());
        let sent = jetstream.send_publish(subject::audit(&tenant, &entry.action), message);
        let ack = sent.await?.await?;
        anyhow::ensure!(ack.sequence > 0, "JetStream has not stored it yet");
        published.push(number);
    }
    if !published.is_empty() {
        with_timeout(store.note_audit_published(&published)).await?;
    }
    Ok(published.len())
}
