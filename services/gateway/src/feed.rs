//! A log's events as they commit, shared by all who follow it on this gateway.
//!
//! NATS may drop any message. A follower fills a gap from Postgres, and since a lost last message
//! leaves no gap, a quiet feed asks Postgres for the head.

use std::{
    collections::HashMap,
    io::Write,
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::Duration,
};

use bytes::Bytes;
use daybook_bus::{Bus, LiveEvents, subject, unframe};
use daybook_domain::{LogName, Seq};
use daybook_store::Store;
use daybook_telemetry::{metrics, now};
use futures::StreamExt;
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::failure::Result;

/// After this long without a message, a feed reads the log's head.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// A follower further behind than this many messages reads from Postgres instead.
const BACKLOG: usize = 32;

pub struct Feeds {
    bus: Bus,
    store: Store,
    open: OpenFeeds,
}

#[derive(Clone, Default)]
struct OpenFeeds(Arc<Mutex<HashMap<LogName, Weak<Feed>>>>);

struct Feed {
    name: LogName,
    open: OpenFeeds,
    updates: broadcast::Sender<Update>,
    _relay: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub enum Update {
    Events {
        live: LiveEvents,
        /// The events, as SSE frames.
        frames: Bytes,
    },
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
            open: OpenFeeds::default(),
        }
    }

    pub async fn follow(&self, name: LogName) -> Result<Follower> {
        let known = self.open.lock().get(&name).and_then(Weak::upgrade);
        let feed = match known {
            Some(feed) => feed,
            None => self.start_feed(name).await?,
        };
        Ok(Follower {
            updates: feed.updates.subscribe(),
            _feed: feed,
        })
    }

    async fn start_feed(&self, name: LogName) -> Result<Arc<Feed>> {
        let subscription = self.bus.nats.subscribe(subject::live(&name)).await;
        let messages = subscription.map_err(daybook_bus::Error::nats)?;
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
        self.open.lock().insert(name, Arc::downgrade(&feed));
        Ok(feed)
    }
}

impl OpenFeeds {
    fn lock(&self) -> MutexGuard<'_, HashMap<LogName, Weak<Feed>>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut open = self.open.lock();
        // A newer feed of the same log may have taken its place.
        if open
            .get(&self.name)
            .is_some_and(|feed| feed.strong_count() == 0)
        {
            open.remove(&self.name);
        }
    }
}

impl Follower {
    pub async fn next(&mut self) -> std::result::Result<Update, RecvError> {
        self.updates.recv().await
    }

    /// Returns when something may have ended.
    pub async fn ending(&mut self) {
        while let Ok(Update::Events { live, .. }) = self.next().await {
            if live.ends_something {
                return;
            }
        }
    }
}

/// Something is sent at least every [`QUIET_TIME`], so followers need no timers of their own.
async fn relay(
    mut messages: async_nats::Subscriber,
    updates: broadcast::Sender<Update>,
    store: Store,
    name: LogName,
) {
    let mut head = Seq(0);
    loop {
        let update = match timeout(QUIET_TIME, messages.next()).await {
            Ok(None) => return,
            Ok(Some(message)) => {
                let Ok((mut live, lines)) = unframe::<LiveEvents>(&message.payload) else {
                    continue;
                };
                let follows_gap = head > Seq(0) && live.first > head.next();
                live.ends_something |= follows_gap;
                head = live.last;
                metrics::DELIVERY_SECONDS.observe(now().since(live.time).as_secs_f64());
                Update::Events {
                    live,
                    frames: frames_of(&live, &lines),
                }
            }
            Err(_) => match timeout(QUIET_TIME, store.head(&name)).await {
                Ok(Ok(stored)) => Update::Head(stored),
                Ok(Err(_)) | Err(_) => Update::Head(head),
            },
        };
        updates.send(update).ok();
    }
}

fn frames_of(live: &LiveEvents, lines: &[u8]) -> Bytes {
    const FRAME_OVERHEAD: usize = 24;
    let count = (live.last.0 - live.first.0 + 1) as usize;
    let mut frames = Vec::with_capacity(lines.len() + count * FRAME_OVERHEAD);
    let mut start = 0;
    for (seq, end) in (live.first.0..).zip(memchr::memchr_iter(b'\n', lines)) {
        write_frame(&mut frames, Seq(seq), &lines[start..end]);
        start = end + 1;
    }
    frames.into()
}

pub fn write_frame(frames: &mut Vec<u8>, seq: Seq, event: &[u8]) {
    write!(frames, "id: {seq}\ndata: ").expect("a vector takes every write");
    frames.extend_from_slice(event);
    frames.extend_from_slice(b"\n\n");
}

/// The CloudEvents in what [`write_frame`] wrote.
pub fn events_in(frames: &[u8]) -> impl Iterator<Item = &str> {
    let lines = str::from_utf8(frames).unwrap_or_default().lines();
    lines.filter_map(|line| line.strip_prefix("data: "))
}
