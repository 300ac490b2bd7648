//! Publishes committed events to JetStream, in commit order and without a hole.
//!
//! Events go out in windows. Each names the one before it, so JetStream takes none after one that
//! failed, and the acknowledgement of a window's last event proves them all. Only then does the
//! outbox let go of them.
//!
//! The proof needs every try, by any leader, to send all logs' events in one and the same order:
//! the event that a repeat names may have been stored by an earlier try.

use std::{
    borrow::Cow,
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use async_nats::{
    HeaderMap, Request,
    header::{NATS_EXPECTED_LAST_MESSAGE_ID, NATS_MESSAGE_ID},
    jetstream::{publish::PublishAck, response::Response},
};
use bytes::Bytes;
use daybook_bus::{streams, subject};
use daybook_domain::{LogName, Millis, Seq, Stored};
use daybook_store::BatchId;
use daybook_telemetry::{metrics, now};
use tokio::sync::Notify;

use crate::projector::{Projector, with_timeout};

const WINDOW_EVENTS: usize = 1_024;
const WINDOW_BYTES: usize = 2 * 1024 * 1024;
/// Past this the handoff is dropped, and the publisher catches up from Postgres. Commits never wait
/// for JetStream.
const HANDOFF_BYTES: usize = 8 * 1024 * 1024;
const MARK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Outgoing {
    pub log: LogName,
    pub seq: Seq,
    pub time: Millis,
    pub kind: Cow<'static, str>,
    pub line: Bytes,
    is_tombstone: bool,
}

/// Saves the publisher from reading back what was just committed.
#[derive(Clone, Default)]
pub struct Handoff {
    waiting: Arc<std::sync::Mutex<Waiting>>,
    arrived: Arc<Notify>,
}

#[derive(Default)]
struct Waiting {
    batches: VecDeque<(BatchId, Vec<Outgoing>)>,
    bytes: usize,
    /// Whether `batches` holds everything since the publisher last began to read the outbox.
    complete: bool,
}

struct Publisher {
    projector: Arc<Projector>,
    /// JetStream holds every batch up to here.
    published: BatchId,
    /// The outbox has let go of every batch up to here.
    marked: BatchId,
    marked_at: Instant,
    window: usize,
}

pub fn start(projector: Arc<Projector>) -> (Handoff, impl Future<Output = ()>) {
    let handoff = Handoff::default();
    let publisher = Publisher {
        projector,
        published: BatchId(0),
        marked: BatchId(0),
        marked_at: Instant::now(),
        window: WINDOW_EVENTS,
    };
    (handoff.clone(), publisher.run(handoff))
}

impl Outgoing {
    pub fn new(log: &LogName, event: &Stored) -> Self {
        Self {
            log: log.clone(),
            seq: event.seq,
            time: event.time,
            kind: event.kind.clone(),
            is_tombstone: event.is_tombstone(),
            line: daybook_api::cloud_event(log, event).into(),
        }
    }

    fn message_id(&self) -> String {
        format!("{}:{}", self.log, self.seq)
    }
}

impl Handoff {
    pub fn hand_over(&self, batch: BatchId, events: Vec<Outgoing>) {
        let mut waiting = self.waiting();
        waiting.bytes += events.iter().map(|event| event.line.len()).sum::<usize>();
        waiting.batches.push_back((batch, events));
        if waiting.bytes > HANDOFF_BYTES {
            *waiting = Waiting::default();
        }
        self.arrived.notify_one();
    }

    fn take(&self) -> Waiting {
        std::mem::replace(
            &mut self.waiting(),
            Waiting {
                complete: true,
                ..Waiting::default()
            },
        )
    }

    fn waiting(&self) -> std::sync::MutexGuard<'_, Waiting> {
        self.waiting.lock().expect("nothing panics under this lock")
    }
}

impl Publisher {
    async fn run(mut self, handoff: Handoff) {
        self.ensure_stream().await;
        loop {
            if let Err(error) = self.publish_waiting(handoff.take()).await {
                tracing::warn!(%error, "publishing is held up");
                handoff.waiting().complete = false;
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            tokio::time::timeout(MARK_INTERVAL, handoff.arrived.notified())
                .await
                .ok();
        }
    }

    async fn publish_waiting(&mut self, waiting: Waiting) -> Result<()> {
        if !waiting.complete {
            return self.catch_up().await;
        }
        let (batches, events): (Vec<_>, Vec<_>) = waiting
            .batches
            .into_iter()
            .filter(|(id, _)| *id > self.published)
            .unzip();
        self.publish(&events.into_iter().flatten().collect::<Vec<_>>())
            .await?;
        self.advance(batches.last().copied().unwrap_or(self.published))
            .await
    }

    async fn catch_up(&mut self) -> Result<()> {
        let store = self.projector.store.clone();
        loop {
            let Some(mut unpublished) = with_timeout(store.unpublished(self.published)).await?
            else {
                return Ok(());
            };
            let mut window = Vec::new();
            let mut bytes = 0;
            while let Some((log, events)) = with_timeout(unpublished.next(&store)).await? {
                bytes += events.iter().map(|event| event.data.len()).sum::<usize>();
                window.extend(events.iter().map(|event| Outgoing::new(&log, event)));
                if bytes >= WINDOW_BYTES {
                    self.publish(&std::mem::take(&mut window)).await?;
                    bytes = 0;
                }
            }
            self.publish(&window).await?;
            self.advance(unpublished.through).await?;
        }
    }

    async fn advance(&mut self, published: BatchId) -> Result<()> {
        self.published = published;
        if published > self.marked && self.marked_at.elapsed() >= MARK_INTERVAL {
            with_timeout(self.projector.store.mark_published(published)).await?;
            self.marked = published;
            self.marked_at = Instant::now();
        }
        Ok(())
    }

    /// Returns once JetStream holds them all.
    async fn publish(&mut self, mut events: &[Outgoing]) -> Result<()> {
        while let Some(first) = events.first() {
            if first.is_tombstone {
                self.erase(first).await?;
            }
            let mut bytes = 0;
            let fits = |event: &&Outgoing| {
                bytes += event.line.len();
                bytes < WINDOW_BYTES && !event.is_tombstone
            };
            let length = 1 + events[1..]
                .iter()
                .take(self.window - 1)
                .take_while(fits)
                .count();
            match self.send(&events[..length]).await {
                Ok(()) => {
                    metrics::PUBLISH_SECONDS.observe(now().since(first.time).as_secs_f64());
                    events = &events[length..];
                    self.window = WINDOW_EVENTS.min(2 * self.window);
                }
                // After a repeat, or beside a deposed leader, the chain breaks. An event on its own
                // needs none.
                Err(_) if length > 1 => self.window = 1,
                Err(error) => {
                    tracing::warn!(%error, "JetStream did not take an event");
                    tokio::time::sleep(Duration::from_millis(250)).await;
                    self.ensure_stream().await;
                }
            }
        }
        Ok(())
    }

    async fn send(&self, window: &[Outgoing]) -> Result<()> {
        let nats = &self.projector.bus.nats;
        let mut previous = None;
        for (place, event) in window.iter().enumerate() {
            let id = event.message_id();
            let mut headers = HeaderMap::new();
            headers.insert(NATS_MESSAGE_ID, id.as_str());
            headers.insert("Content-Type", "application/cloudevents+json");
            if let Some(previous) = previous.replace(id) {
                headers.insert(NATS_EXPECTED_LAST_MESSAGE_ID, previous);
            }
            let subject = subject::event(&event.log, &event.kind);
            if place + 1 < window.len() {
                nats.publish_with_headers(subject, headers, event.line.clone())
                    .await?;
                continue;
            }
            let request = Request::new()
                .headers(headers)
                .payload(event.line.clone())
                .timeout(Some(Duration::from_secs(2)));
            let reply = nats.send_request(subject, request).await?;
            if let Response::<PublishAck>::Err { error } = serde_json::from_slice(&reply.payload)? {
                bail!(error);
            }
        }
        Ok(())
    }

    /// Removes what came before a tombstone. It is done here because the outbox brings it back
    /// after any crash, and because nothing older can be published after it.
    async fn erase(&self, tombstone: &Outgoing) -> Result<()> {
        self.projector
            .store
            .erase(&tombstone.log, tombstone.seq)
            .await?;
        self.ensure_stream().await;
        let stream = self
            .projector
            .bus
            .jetstream()
            .get_stream_no_info(streams::EVENTS)
            .await?;
        let purge = stream.purge().filter(subject::event(&tombstone.log, ">"));
        match stream
            .get_last_raw_message_by_subject(&subject::event(&tombstone.log, &tombstone.kind))
            .await
        {
            Ok(published) => purge.sequence(published.sequence).await?,
            Err(_) => purge.await?,
        };
        Ok(())
    }

    async fn ensure_stream(&self) {
        let limits = &self.projector.config.events;
        while let Err(error) = self
            .projector
            .bus
            .ensure_event_stream(limits.max_age, limits.max_bytes, limits.replicas)
            .await
        {
            tracing::warn!(%error, "cannot set up the stream {}", streams::EVENTS);
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}
