//! The stream of events. Whatever is asked of it is tried until it works.

use std::{
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use async_nats::{
    HeaderMap, Request,
    header::NATS_MESSAGE_ID,
    jetstream::{publish::PublishAck, response::Response},
};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use bytes::Bytes;
use daybook_bus::{streams, subject};
use daybook_health::{Cause, Trouble};
use daybook_telemetry::{metrics, now};
use tokio::sync::{Notify, Semaphore};

use super::backlog::{Behind, Outgoing};
use crate::{condition::Condition, projector::Projector};

/// What may be on its way to JetStream. Each event counts as at least [`LEAST_BYTES`].
const IN_FLIGHT_BYTES: usize = 4 * 1024 * 1024;
const LEAST_BYTES: usize = 8 * 1024;
/// NATS's 1 MiB, less the headers.
const MESSAGE_BYTES: usize = 1023 * 1024;
const ACK_TIMEOUT: Duration = Duration::from_secs(2);
/// A failure that passes sooner, such as an election in NATS, is no trouble.
const TROUBLE_AFTER: Duration = Duration::from_secs(2);
const STREAM_CHECK_INTERVAL: Duration = Duration::from_millis(500);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(Duration::from_millis(500))
    .with_jitter()
    .without_max_times();

pub struct Feed {
    projector: Arc<Projector>,
    in_flight: Semaphore,
    /// The stream may be gone.
    failed: Notify,
}

/// The tries at one thing. If they go on failing, the projector's condition says why until this is
/// dropped.
pub struct Attempts<'a> {
    condition: &'a Condition,
    first_failure: Option<Instant>,
    is_trouble: bool,
    delays: Option<ExponentialBackoff>,
}

impl Feed {
    pub fn new(projector: Arc<Projector>) -> Self {
        Self {
            projector,
            in_flight: Semaphore::new(IN_FLIGHT_BYTES),
            failed: Notify::new(),
        }
    }

    pub fn attempts(&self) -> Attempts<'_> {
        Attempts {
            condition: &self.projector.condition,
            first_failure: None,
            is_trouble: false,
            delays: None,
        }
    }

    /// Sets the stream up now, and again after each failure.
    pub async fn keep_stream(&self) {
        let limits = &self.projector.config.events;
        let bus = &self.projector.events_bus;
        loop {
            let mut attempts = self.attempts();
            while let Err(error) = bus
                .ensure_event_stream(limits.max_age, limits.max_bytes, limits.replicas)
                .await
            {
                attempts
                    .failed(Trouble::new(Cause::JetstreamRefuses, &error), &error)
                    .await;
            }
            drop(attempts);
            tokio::time::sleep(STREAM_CHECK_INTERVAL).await;
            self.failed.notified().await;
        }
    }

    /// Returns the event's place in the stream, once JetStream has stored it.
    pub async fn publish(&self, log: &Behind, event: &Outgoing) -> u64 {
        let payload = if event.line.len() <= MESSAGE_BYTES {
            event.line.clone()
        } else {
            daybook_api::cloud_event_without_data(&log.name, event.seq, event.time, &event.kind)
                .into()
        };
        // Held between tries too, which bounds the load on a server that is in trouble.
        let size = payload.len().max(LEAST_BYTES) as u32;
        let _room = self.in_flight.acquire_many(size).await;
        let mut attempts = self.attempts();
        loop {
            match self.send(log, event, payload.clone()).await {
                Ok(place) => {
                    metrics::PUBLISH_SECONDS.observe(now().since(event.time).as_secs_f64());
                    return place;
                }
                Err(trouble) => {
                    self.failed.notify_one();
                    attempts.failed(trouble.clone(), &trouble).await;
                }
            }
        }
    }

    /// Leaves the tombstone as the log's only message. It goes first, behind whatever of the log is
    /// still on its way.
    pub async fn replace_with(&self, log: &Behind, tombstone: &Outgoing) {
        let place = self.publish(log, tombstone).await;
        // To some servers, a purge up to the first message is a purge of all.
        if place == 1 {
            return;
        }
        let jetstream = self.projector.events_bus.jetstream();
        let purge = async || {
            let stream = jetstream.get_stream_no_info(streams::EVENTS).await?;
            stream
                .purge()
                .filter(subject::event(&log.name, log.is_private, ">"))
                .sequence(place)
                .await?;
            anyhow::Ok(())
        };
        let mut attempts = self.attempts();
        while let Err(error) = purge().await {
            attempts
                .failed(Trouble::new(Cause::JetstreamRefuses, &error), &error)
                .await;
        }
    }

    async fn send(&self, log: &Behind, event: &Outgoing, payload: Bytes) -> Result<u64, Trouble> {
        // A leader that wakes from a pause must not publish what its successor has purged.
        if !self.projector.condition.leads() {
            return Err(Cause::NoLeader.into());
        }
        let bus = &self.projector.events_bus;
        if !bus.is_connected() {
            return Err(Cause::NatsUnreachable.into());
        }
        let mut headers = HeaderMap::new();
        headers.insert(NATS_MESSAGE_ID, format!("{}:{}", log.name, event.seq));
        headers.insert("Content-Type", "application/cloudevents+json");
        let request = Request::new()
            .headers(headers)
            .payload(payload)
            .timeout(None);
        let sent = bus.nats.send_request(
            subject::event(&log.name, log.is_private, &event.kind),
            request,
        );
        let Ok(Ok(reply)) = tokio::time::timeout(ACK_TIMEOUT, sent).await else {
            return Err(Cause::JetstreamSilent.into());
        };
        read_acknowledgement(&reply.payload)
    }
}

fn read_acknowledgement(reply: &[u8]) -> Result<u64, Trouble> {
    match serde_json::from_slice::<Response<PublishAck>>(reply) {
        // A cluster calls an event a duplicate while the first try may yet fail to be stored.
        Ok(Response::Ok(ack)) if ack.sequence == 0 => Err(Cause::JetstreamSilent.into()),
        Ok(Response::Ok(ack)) => Ok(ack.sequence),
        Ok(Response::Err { error }) => Err(Trouble::new(Cause::JetstreamRefuses, error)),
        Err(_) => Err(Cause::JetstreamSilent.into()),
    }
}

impl Attempts<'_> {
    /// Returns when it is time for the next try.
    pub async fn failed(&mut self, trouble: Trouble, error: &(dyn Display + Sync)) {
        let first_failure = *self.first_failure.get_or_insert_with(Instant::now);
        if first_failure.elapsed() >= TROUBLE_AFTER {
            if !self.is_trouble {
                tracing::warn!(%error, "publishing is held up");
            }
            self.is_trouble = true;
            self.condition.note_publishing(Some(trouble));
        }
        let delay = self.delays.get_or_insert_with(|| BACKOFF.build()).next();
        tokio::time::sleep(delay.expect("the backoff has no last try")).await;
    }
}

impl Drop for Attempts<'_> {
    fn drop(&mut self) {
        if self.is_trouble {
            self.condition.note_publishing(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_acknowledgement_without_a_sequence_is_none() {
        let read = |reply: &str| read_acknowledgement(reply.as_bytes()).map_err(|why| why.cause);
        assert_eq!(read(r#"{"stream":"S","seq":7,"duplicate":true}"#), Ok(7));
        let staged = r#"{"stream":"S","seq":0,"duplicate":true}"#;
        assert_eq!(read(staged), Err(Cause::JetstreamSilent));
        let refused = r#"{"error":{"code":503,"err_code":10077},"stream":"S","seq":0}"#;
        assert_eq!(read(refused), Err(Cause::JetstreamRefuses));
    }
}
