//! Events as they were received, from any surface.

use std::{collections::HashSet, time::Duration};

use async_nats::jetstream::consumer::{AckPolicy, pull};

use daybook_bus::Bus;
use daybook_domain::Seq;
use futures::{StreamExt, stream::BoxStream};
use serde_json::Value;

use crate::{Session, TIMEOUT};

/// How long to wait for a message that JetStream has counted. A purge may have deleted it since.
const JETSTREAM_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Default, PartialEq)]
pub struct Events {
    /// Each CloudEvent's own bytes.
    pub lines: Vec<String>,
    pub parsed: Vec<Value>,
}

/// Follows a session over SSE, through the typed client, which resumes a broken stream.
pub struct Viewer {
    events: BoxStream<'static, daybook_client::Result<daybook_api::Received>>,
    timeout: Duration,
}

impl Events {
    /// All that JetStream holds on these subjects, in its order.
    pub async fn on_jetstream(bus: &Bus, subjects: &str) -> Self {
        let mut events = Self::default();
        let config = pull::Config {
            filter_subject: subjects.into(),
            ack_policy: AckPolicy::None,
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
        while let Ok(Some(Ok(message))) =
            tokio::time::timeout(JETSTREAM_TIMEOUT, messages.next()).await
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
        let mut events = Self::default();
        let mut seen = HashSet::new();
        for line in &self.lines {
            if seen.insert(line) {
                events.add(line);
            }
        }
        events
    }

    /// Each event's type, without the prefix `daybook.`.
    pub fn kinds(&self) -> Vec<&str> {
        self.parsed.iter().map(kind_of).collect()
    }

    /// The data of the events of one type, as an array.
    pub fn of(&self, kind: &str) -> Value {
        self.parsed
            .iter()
            .filter(|event| kind_of(event) == kind)
            .map(|event| event["data"].clone())
            .collect()
    }

    pub fn count(&self, kind: &str) -> usize {
        self.kinds().iter().filter(|each| **each == kind).count()
    }

    /// The data of the last event.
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

fn kind_of(event: &Value) -> &str {
    let event_type = event["type"].as_str().unwrap();
    event_type.trim_start_matches("daybook.")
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
            timeout: TIMEOUT,
        }
    }

    /// Sets how long it waits for each event.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The next events, up to one of this type.
    pub async fn until(&mut self, kind: &str) -> Events {
        let mut events = Events::default();
        loop {
            let Ok(next) = tokio::time::timeout(self.timeout, self.events.next()).await else {
                panic!("no {kind} after {:?}", events.kinds());
            };
            let event = next.expect("the stream ended").unwrap();
            events.add(&event.line);
            if event.kind == kind {
                return events;
            }
        }
    }
}

/// One SSE connection, which is not opened again.
pub struct RawStream {
    response: reqwest::Response,
}

impl RawStream {
    /// Fails on a refusal, which would otherwise pass for a stream that has ended.
    pub(crate) fn new(response: reqwest::Response) -> Self {
        Self {
            response: response.error_for_status().unwrap(),
        }
    }

    /// What arrives, until it has `text`.
    pub async fn until(&mut self, text: &str) -> String {
        let mut received = String::new();
        while !received.contains(text) {
            received += &self.next().await.expect("the stream ended");
        }
        received
    }

    /// The next bytes, or `None` once the connection has ended or broken.
    pub async fn next(&mut self) -> Option<String> {
        let chunk = tokio::time::timeout(TIMEOUT, self.response.chunk())
            .await
            .expect("the stream is silent");
        match chunk {
            Ok(Some(bytes)) => Some(String::from_utf8_lossy(&bytes).into()),
            Ok(None) | Err(_) => None,
        }
    }
}
