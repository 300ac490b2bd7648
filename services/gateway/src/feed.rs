//! A log's events as they commit, shared by all who follow it on this gateway.
//!
//! NATS may drop any message. A follower fills a gap from Postgres, and since a lost last message leaves no gap, a
//! quiet feed asks Postgres for the head.

use std::{
    collections::HashMap,
    io::Write,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use bytes::Bytes;
use daybook_api::{Code, cloud_event};
use daybook_bus::{Bus, LiveEvents, subject, unframe};
use daybook_domain::{LogName, Seq};
use daybook_store::{Log, PAGE_EVENTS, Store};
use daybook_telemetry::{metrics, now};
use futures::{Stream, StreamExt};
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    auth::RECHECK,
    call::Call,
    failure::{Result, require},
};

const QUIET: Duration = Duration::from_secs(1);
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A follower further behind than this many messages reads from Postgres instead.
const BACKLOG: usize = 32;

type Open = Arc<Mutex<HashMap<LogName, Weak<Feed>>>>;

pub struct Feeds {
    bus: Bus,
    store: Store,
    open: Open,
}

struct Feed {
    name: LogName,
    open: Open,
    updates: broadcast::Sender<Update>,
    _relay: AbortOnDropHandle<()>,
}

#[derive(Clone)]
enum Update {
    /// With the events as SSE frames.
    Events(LiveEvents, Bytes),
    Head(Seq),
}

/// Subscribe before reading, so that nothing falls between the two.
pub struct Follower {
    updates: broadcast::Receiver<Update>,
    _feed: Arc<Feed>,
}

impl Feeds {
    pub fn new(bus: Bus, store: Store) -> Self {
        Self {
            bus,
            store,
            open: Open::default(),
        }
    }

    pub async fn follow(&self, name: LogName) -> Result<Follower> {
        let known = self
            .open
            .lock()
            .expect("nothing panics under this lock")
            .get(&name)
            .and_then(Weak::upgrade);
        let feed = match known {
            Some(feed) => feed,
            None => {
                let messages = self
                    .bus
                    .nats
                    .subscribe(subject::live(&name))
                    .await
                    .map_err(daybook_bus::Error::nats)?;
                let updates = broadcast::Sender::new(BACKLOG);
                let relay = tokio::spawn(relay(
                    messages,
                    updates.clone(),
                    self.store.clone(),
                    name.clone(),
                ));
                let feed = Arc::new(Feed {
                    name: name.clone(),
                    open: self.open.clone(),
                    updates,
                    _relay: AbortOnDropHandle::new(relay),
                });
                self.open
                    .lock()
                    .expect("nothing panics under this lock")
                    .insert(name, Arc::downgrade(&feed));
                feed
            }
        };
        Ok(Follower {
            updates: feed.updates.subscribe(),
            _feed: feed,
        })
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut open = self.open.lock().expect("nothing panics under this lock");
        if open
            .get(&self.name)
            .is_some_and(|feed| feed.strong_count() == 0)
        {
            open.remove(&self.name);
        }
    }
}

impl Follower {
    /// Looks until `look` finds something, each time that something may have ended. `None` if `patience` runs out.
    pub async fn until<T, F>(
        mut self,
        call: &Call,
        patience: Duration,
        look: impl Fn() -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let deadline = Instant::now() + patience;
        loop {
            match look().await {
                Ok(Some(found)) => return Ok(Some(found)),
                Ok(None)
                | Err(crate::failure::Failure::Hidden {
                    transient: true, ..
                }) => {}
                Err(failure) => return Err(failure),
            }
            match call
                .gateway
                .shutdown
                .run_until_cancelled(tokio::time::timeout_at(deadline, self.ending()))
                .await
            {
                Some(Ok(())) => {}
                Some(Err(_)) => return Ok(None),
                None => {
                    return Err(Code::Unavailable
                        .because(
                            "the gateway is shutting down; retry with the same Idempotency-Key",
                        )
                        .into());
                }
            }
            require(call.gateway.still_admits(&call.caller).await, || {
                Code::Unauthenticated.because("the token is no longer valid")
            })?;
        }
    }

    /// Returns when something may have ended.
    pub async fn ending(&mut self) {
        while matches!(self.updates.recv().await, Ok(Update::Events(live, _)) if !live.ends_something)
        {
        }
    }

    /// SSE frames of every event after `cursor`, in order and once each. It ends at shutdown, or with the token.
    pub fn frames(self, call: Call, log: Log, mut cursor: Seq) -> impl Stream<Item = Bytes> {
        async_stream::stream! {
            // The whole follower moves in: without its feed, no more would come.
            let mut follower = self;
            let _counted = metrics::Viewer::arrive();
            let (gateway, mut head) = (&call.gateway, log.head);
            let (mut checked, mut sent) = (Instant::now(), Instant::now());
            yield Bytes::from_static(b"retry: 500\n\n");
            while !gateway.shutdown.is_cancelled() {
                if checked.elapsed() >= RECHECK {
                    if !gateway.still_admits(&call.caller).await {
                        return;
                    }
                    checked = Instant::now();
                }
                let frames = if cursor < head {
                    let events = match gateway.store.events(log.key, cursor, head, PAGE_EVENTS).await {
                        Ok(events) => events,
                        Err(error) if error.is_transient() => {
                            sleep(QUIET / 4).await;
                            continue;
                        }
                        Err(error) => {
                            tracing::error!(%error, "a stream cannot go on");
                            return;
                        }
                    };
                    cursor = events.last().map_or(head, |last| last.seq);
                    let mut frames = Vec::new();
                    events.iter().for_each(|event| write_frame(&mut frames, event.seq.0, cloud_event(&log.name, event).as_bytes()));
                    frames.into()
                } else {
                    match follower.updates.recv().await {
                        Ok(Update::Events(live, frames)) if live.first == cursor.next() => {
                            cursor = live.last;
                            frames
                        }
                        Ok(Update::Events(LiveEvents { last, .. }, _) | Update::Head(last)) => {
                            head = head.max(last);
                            if sent.elapsed() < KEEP_ALIVE {
                                continue;
                            }
                            Bytes::from_static(b":\n\n")
                        }
                        Err(RecvError::Lagged(_)) => continue,
                        Err(RecvError::Closed) => return,
                    }
                };
                sent = Instant::now();
                yield frames;
            }
        }
    }
}

/// Something is sent at least every [`QUIET`], so followers need no timers of their own.
async fn relay(
    mut messages: async_nats::Subscriber,
    updates: broadcast::Sender<Update>,
    store: Store,
    name: LogName,
) {
    let mut head = Seq(0);
    loop {
        let update = match timeout(QUIET, messages.next()).await {
            Ok(None) => return,
            Ok(Some(message)) => {
                let Ok((mut live, lines)) = unframe::<LiveEvents>(&message.payload) else {
                    continue;
                };
                live.ends_something |= head > Seq(0) && live.first > head.next();
                head = live.last;
                metrics::DELIVERY_SECONDS.observe(now().since(live.time).as_secs_f64());
                let mut frames = Vec::with_capacity(
                    lines.len() + 24 * (live.last.0 - live.first.0 + 1) as usize,
                );
                let mut start = 0;
                for (seq, end) in (live.first.0..).zip(memchr::memchr_iter(b'\n', &lines)) {
                    write_frame(
                        &mut frames,
                        seq,
                        &lines[std::mem::replace(&mut start, end + 1)..end],
                    );
                }
                Update::Events(live, frames.into())
            }
            Err(_) => Update::Head(
                timeout(QUIET, store.head(&name))
                    .await
                    .ok()
                    .and_then(|head| head.ok())
                    .unwrap_or(head),
            ),
        };
        updates.send(update).ok();
    }
}

fn write_frame(frames: &mut Vec<u8>, seq: u64, event: &[u8]) {
    write!(frames, "id: {seq}\ndata: ").expect("a vector takes every write");
    frames.extend_from_slice(event);
    frames.extend_from_slice(b"\n\n");
}
