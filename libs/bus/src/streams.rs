//! The JetStream streams: the public feed of events, and a work queue for each pool.

use std::time::Duration;

use async_nats::{
    StatusCode,
    jetstream::{
        self,
        consumer::{AckPolicy, pull},
        stream::{Config, RetentionPolicy},
    },
};
use daybook_domain::{AdapterId, PoolId};
use serde_json::json;

use crate::{Bus, Error, Result, encode};

pub const EVENTS: &str = "DAYBOOK_EVENTS";
/// Work that is delivered and not answered goes to a runner again after this long, however often.
pub const REDELIVERY: Duration = Duration::from_secs(2);

pub fn work_stream(pool: &PoolId) -> String {
    format!("DAYBOOK_WORK_{pool}")
}

impl Bus {
    pub fn jetstream(&self) -> jetstream::Context {
        jetstream::new(self.nats.clone())
    }

    pub async fn ensure_event_stream(&self, max_age: Duration, max_bytes: i64, replicas: usize) -> Result<()> {
        let config = Config {
            name: EVENTS.into(),
            subjects: vec!["daybook.events.>".into(), "daybook.tasks.>".into()],
            max_age,
            max_bytes,
            num_replicas: replicas,
            ..Config::default()
        };
        self.jetstream().create_or_update_stream(config).await.map(drop).map_err(Error::nats)
    }

    pub async fn ensure_work_queue(&self, pool: &PoolId, adapter: &AdapterId, replicas: usize) -> Result<()> {
        let config = Config {
            name: work_stream(pool),
            subjects: vec![format!("daybook.v1.work.{pool}.>")],
            retention: RetentionPolicy::WorkQueue,
            max_messages_per_subject: 1,
            num_replicas: replicas,
            ..Config::default()
        };
        let stream = self.jetstream().get_or_create_stream(config).await.map_err(Error::nats)?;
        let consumer = pull::Config {
            durable_name: Some(adapter.to_string()),
            filter_subject: format!("daybook.v1.work.{pool}.{adapter}.>"),
            ack_policy: AckPolicy::Explicit,
            ack_wait: REDELIVERY,
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        stream.get_or_create_consumer(adapter.as_str(), consumer).await.map(drop).map_err(Error::nats)
    }

    /// Waits up to `patience` for one item of work. A pool's user may pull, and may not look consumers up, so this
    /// is the bare request.
    pub async fn pull_work(
        &self,
        pool: &PoolId,
        adapter: &AdapterId,
        patience: Duration,
    ) -> Result<Option<async_nats::Message>> {
        let request = async_nats::Request::new()
            .payload(encode(&json!({"batch": 1, "expires": patience.as_nanos()})))
            .inbox(self.nats.new_inbox())
            .timeout(Some(patience + Duration::from_secs(1)));
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{adapter}", work_stream(pool));
        let message = self.nats.send_request(subject, request).await.map_err(Error::nats)?;
        match message.status {
            None => Ok(Some(message)),
            Some(StatusCode::TIMEOUT | StatusCode::NOT_FOUND) => Ok(None),
            Some(status) => Err(Error::nats(format!("{status} {}", message.description.unwrap_or_default()))),
        }
    }
}
