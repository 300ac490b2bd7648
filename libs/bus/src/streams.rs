//! The JetStream streams: the public feed of events, and a work queue for each pool.

use std::time::Duration;

use async_nats::{
    StatusCode,
    jetstream::{
        self,
        consumer::{AckPolicy, DeliverPolicy, pull},
        stream::{Config, RetentionPolicy},
    },
};
use daybook_domain::{AdapterId, PoolId};
use futures::TryStreamExt;
use serde_json::json;

use crate::{Bus, Error, Result, encode, storage, subject};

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

    pub async fn ensure_event_stream(
        &self,
        max_age: Duration,
        max_bytes: i64,
        replicas: usize,
    ) -> Result<()> {
        let feeds = [
            &subject::OPEN_FEEDS[..],
            &[subject::PRIVATE_FEED, subject::AUDIT_FEED],
        ]
        .concat();
        let config = Config {
            name: EVENTS.into(),
            subjects: feeds
                .iter()
                .map(|feed| subject::whole_feed(feed, "*"))
                .collect(),
            max_age,
            max_bytes,
            num_replicas: replicas,
            ..Config::default()
        };
        let granted = storage::put_event_stream(&self.jetstream(), config).await?;
        if granted < max_bytes {
            tracing::warn!(
                granted,
                max_bytes,
                "NATS has no room for events.max_bytes, so the stream of events keeps less"
            );
        }
        Ok(())
    }

    /// Empties the work queues and the feed. The feed is replaced, since a purged stream would
    /// take the events that are published again for repeats. Its durable consumers come back, at
    /// its start.
    pub async fn reset_streams(&self) -> Result<()> {
        let jetstream = self.jetstream();
        let names: Vec<String> = jetstream
            .stream_names()
            .try_collect()
            .await
            .map_err(Error::nats)?;
        for name in names
            .iter()
            .filter(|name| *name == EVENTS || name.starts_with("DAYBOOK_WORK_"))
        {
            let stream = jetstream.get_stream(name).await.map_err(Error::nats)?;
            let consumers: Vec<_> = stream
                .consumers()
                .try_collect()
                .await
                .map_err(Error::nats)?;
            jetstream.delete_stream(name).await.map_err(Error::nats)?;
            let stream = jetstream
                .create_stream(stream.cached_info().config.clone())
                .await
                .map_err(Error::nats)?;
            for consumer in consumers
                .into_iter()
                .filter(|consumer| consumer.config.durable_name.is_some())
            {
                let config = jetstream::consumer::Config {
                    deliver_policy: DeliverPolicy::All,
                    ..consumer.config
                };
                stream.create_consumer(config).await.map_err(Error::nats)?;
            }
        }
        Ok(())
    }

    pub async fn ensure_work_queue(
        &self,
        pool: &PoolId,
        adapter: &AdapterId,
        replicas: usize,
    ) -> Result<()> {
        let config = Config {
            name: work_stream(pool),
            subjects: vec![format!("daybook.v1.work.{pool}.>")],
            retention: RetentionPolicy::WorkQueue,
            max_messages_per_subject: 1,
            num_replicas: replicas,
            ..Config::default()
        };
        let stream = storage::get_or_create_work_queue(&self.jetstream(), config).await?;
        let queue = subject::work_queue(adapter);
        let consumer = pull::Config {
            durable_name: Some(queue.clone()),
            filter_subject: format!("daybook.v1.work.{pool}.{queue}.>"),
            ack_policy: AckPolicy::Explicit,
            ack_wait: REDELIVERY,
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        stream
            .get_or_create_consumer(&queue, consumer)
            .await
            .map(drop)
            .map_err(Error::nats)
    }

    /// Waits up to `timeout` for one item of work. A pool's user may pull, and may not look
    /// consumers up, so this is the bare request.
    pub async fn pull_work(
        &self,
        pool: &PoolId,
        adapter: &AdapterId,
        timeout: Duration,
    ) -> Result<Option<async_nats::Message>> {
        let request = async_nats::Request::new()
            .payload(encode(&json!({"batch": 1, "expires": timeout.as_nanos()})))
            .inbox(self.nats.new_inbox())
            .timeout(Some(timeout + Duration::from_secs(1)));
        let queue = subject::work_queue(adapter);
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{queue}", work_stream(pool));
        let message = self
            .nats
            .send_request(subject, request)
            .await
            .map_err(Error::nats)?;
        match message.status {
            None => Ok(Some(message)),
            Some(StatusCode::TIMEOUT | StatusCode::NOT_FOUND) => Ok(None),
            Some(status) => Err(Error::nats(format!(
                "{status} {}",
                message.description.unwrap_or_default()
            ))),
        }
    }
}
