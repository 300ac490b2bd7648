//! Events as they were received, from any surface.

use std::time::Duration;

use daybook_bus::Bus;
use daybook_domain::Seq;
use futures::{StreamExt, stream::BoxStream};
use serde_json::Value;

use crate::{Session, TIMEOUT};

#[derive(Debug, Default, PartialEq)]
pub struct Events {
    /// Each CloudEvent's own bytes.
    pub lines: Vec<String>,
    pub parsed: Vec<Value>,
}

/// Follows a session over SSE, through the typed client, which resumes a broken stream.
pub struct Viewer {
    events: BoxStream<'static, daybook_client::Result<daybook_api::Received>>,
    patience: Duration,
}

impl Events {
    /// All that JetStream holds on these subjects, in its order.
    pub async fn on_jetstream(bus: &Bus, subjects: &str) -> Self {
        let mut events = Self::default();
        let config = async_nats::jetstream::consumer::pull::Config {
            filter_subject: subjects.into(),
            ack_policy: async_nats::jetstream::consumer::AckPolicy::None,
            ..Default::default()
        };
        let Ok(consumer) = bus
            .jetstream()
            .create_consumer_on_stream(config, "DAYBOOK_EVENTS")
            .await
        else {
            return events;
        };
        let held = consumer.cached_info().num_pending as usize;
        let mut messages = consumer.messages().await.unwrap().take(held);
        while let Ok(Some(Ok(message))) = tokio::time::timeout(TIMEOUT / 12, messages.next()).await
        {
            events.add(std::str::from_utf8(&message.payload).unwrap());
        }
        events
    }

    pub fn add(&mut self, line: &str) {
        self.lines.push(line.into());
        self.parsed.push(serde_json::from_str(line).unwrap());
    }

    /// The first appearance of each.
    #[must_use]
    pub fn without_repeats(&self) -> Self {
        let (mut events, mut seen) = (Self::default(), std::collections::HashSet::new());
        self.lines
            .iter()
            .filter(|line| seen.insert(*line))
            .for_each(|line| events.add(line));
        events
    }

    pub fn kinds(&self) -> Vec<&str> {
        self.parsed
            .iter()
            .map(|event| {
                event["type"]
                    .as_str()
                    .unwrap()
                    .trim_start_matches("daybook.")
            })
            .collect()
    }

    /// The data of those of one type, as an array.
    pub fn of(&self, kind: &str) -> Value {
        let matching = self
            .parsed
            .iter()
            .zip(self.kinds())
            .filter(|(_, each)| *each == kind);
        matching.map(|(event, _)| event["data"].clone()).collect()
    }

    pub fn count(&self, kind: &str) -> usize {
        self.kinds().iter().filter(|each| **each == kind).count()
    }

    pub fn last(&self) -> &Value {
        &self.parsed.last().unwrap()["data"]
    }

    pub fn text(&self) -> String {
        self.of("text.delta")
            .as_array()
            .unwrap()
            .iter()
            .map(|delta| delta["text"].as_str().unwrap())
            .collect()
    }

    pub fn sequences(&self) -> Vec<u64> {
        self.parsed
            .iter()
            .map(|event| event["sequence"].as_str().unwrap().parse().unwrap())
            .collect()
    }

    pub fn head(&self) -> u64 {
        self.sequences().last().copied().unwrap_or(0)
    }

    pub fn mention(&self, text: &str) -> bool {
        self.lines.iter().any(|line| line.contains(text))
    }
}

impl Viewer {
    pub fn new(session: &Session, after: u64) -> Self {
        let client = daybook_client::Client::new(&session.api.url, &session.api.token)
            .unwrap()
            .retry_timeout(Duration::MAX);
        Self {
            events: client
                .events(&session.id.parse().unwrap(), Seq(after))
                .boxed(),
            patience: TIMEOUT,
        }
    }

    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The next events, up to one of this type.
    pub async fn until(&mut self, kind: &str) -> Events {
        let mut events = Events::default();
        loop {
            let next = tokio::time::timeout(self.patience, self.events.next()).await;
            let event = next
                .unwrap_or_else(|_| panic!("no {kind} after {:?}", events.kinds()))
                .unwrap()
                .unwrap();
            events.add(&event.line);
            if event.kind == kind {
                return events;
            }
        }
    }
}

/// One SSE connection, which is not opened again.
pub struct RawStream(pub reqwest::Response);

impl RawStream {
    /// What arrives, until it has `text`.
    pub async fn until(&mut self, text: &str) -> String {
        let mut received = String::new();
        while !received.contains(text) {
            received += &self.next().await.expect("the stream ended");
        }
        received
    }

    pub async fn next(&mut self) -> Option<String> {
        let chunk = tokio::time::timeout(TIMEOUT, self.0.chunk())
            .await
            .expect("the stream is silent");
        Some(String::from_utf8_lossy(&chunk.ok()??).into())
    }
}
