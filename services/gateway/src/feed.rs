//! A log's events as they commit, shared by all who follow it on this gateway.
//!
//! NATS may drop any message. A follower fills a gap from Postgres, and since a lost last message
//! leaves no gap, a quiet feed asks Postgres for the head.

use std::{
    collections::HashMap,
    io::Write,
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::{Duration, Instant},
};

use bytes::Bytes;
use daybook_bus::{Bus, LiveEvents, subject, unframe};
use daybook_domain::{LogName, Seq};
use daybook_store::Store;
use daybook_telemetry::{metrics, now};
use futures::StreamExt;
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::{sleep, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

use crate::failure::Result;

/// After this long without a message, a feed reads the log's head.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// The quiet feeds are found this often, and share one query.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const HEADS_AT_ONCE: usize = 2_000;
/// A follower further behind than this many messages reads from Postgres instead.
const BACKLOG: usize = 32;

pub struct Feeds {
    bus: Bus,
    open: OpenFeeds,
    _poller: AbortOnDropHandle<()>,
}

#[derive(Clone, Default)]
struct OpenFeeds(Arc<Mutex<HashMap<LogName, Weak<Feed>>>>);

struct Feed {
    name: LogName,
    open: OpenFeeds,
    outlet: Arc<Outlet>,
    _relay: AbortOnDropHandle<()>,
}

struct Outlet {
    updates: broadcast::Sender<Update>,
    sent_at: Mutex<Instant>,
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
        let open = OpenFeeds::default();
        let poller = tokio::spawn(poll_quiet_feeds(open.clone(), store));
        Self {
            bus,
            open,
            _poller: AbortOnDropHandle::new(poller),
        }
    }

    pub async fn follow(&self, name: LogName) -> Result<Follower> {
        let feed = match self.open.find(&name) {
            Some(feed) => feed,
            None => self.start_feed(name).await?,
        };
        Ok(Follower {
            updates: feed.outlet.updates.subscribe(),
            _feed: feed,
        })
    }

    async fn start_feed(&self, name: LogName) -> Result<Arc<Feed>> {
        let subscription = self.bus.nats.subscribe(subject::live(&name)).await;
        let messages = subscription.map_err(daybook_bus::Error::nats)?;
        let outlet = Arc::new(Outlet {
            updates: broadcast::Sender::new(BACKLOG),
            sent_at: Mutex::new(Instant::now()),
        });
        let relay = tokio::spawn(relay(messages, outlet.clone()));
        let feed = Arc::new(Feed {
            name: name.clone(),
            open: self.open.clone(),
            outlet,
            _relay: AbortOnDropHandle::new(relay),
        });
        Ok(self.open.add(&feed).unwrap_or(feed))
    }
}

impl OpenFeeds {
    fn find(&self, name: &LogName) -> Option<Arc<Feed>> {
        self.lock().get(name).and_then(Weak::upgrade)
    }

    /// Returns the log's feed instead, if another follower has started one meanwhile.
    fn add(&self, feed: &Arc<Feed>) -> Option<Arc<Feed>> {
        let mut open = self.lock();
        let other = open.get(&feed.name).and_then(Weak::upgrade);
        if other.is_none() {
            open.insert(feed.name.clone(), Arc::downgrade(feed));
        }
        other
    }

    fn quiet(&self) -> Vec<Arc<Feed>> {
        // The lock is released first, since dropping a feed takes it.
        let mut feeds: Vec<_> = self.lock().values().filter_map(Weak::upgrade).collect();
        let now = Instant::now();
        feeds.retain(|feed| now - *feed.outlet.sent_at() >= QUIET_TIME);
        feeds
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<LogName, Weak<Feed>>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl Outlet {
    fn send(&self, update: Update) {
        *self.sent_at() = Instant::now();
        self.updates.send(update).ok();
    }

    fn sent_at(&self) -> MutexGuard<'_, Instant> {
        self.sent_at.lock().expect("nothing panics under this lock")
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

async fn relay(mut messages: async_nats::Subscriber, outlet: Arc<Outlet>) {
    let mut head = Seq(0);
    while let Some(message) = messages.next().await {
        let Ok((mut live, lines)) = unframe::<LiveEvents>(&message.payload) else {
            continue;
        };
        let follows_gap = head > Seq(0) && live.first > head.next();
        live.ends_something |= follows_gap;
        head = live.last;
        metrics::DELIVERY_SECONDS.observe(now().since(live.time).as_secs_f64());
        let frames = frames_of(&live, &lines);
        outlet.send(Update::Events { live, frames });
    }
}

/// Each feed gets an update even while Postgres is unavailable, so followers need no timers of
/// their own.
async fn poll_quiet_feeds(open: OpenFeeds, store: Store) {
    loop {
        sleep(POLL_INTERVAL).await;
        let quiet = open.quiet();
        let deadline = tokio::time::Instant::now() + QUIET_TIME;
        for feeds in quiet.chunks(HEADS_AT_ONCE) {
            let names: Vec<_> = feeds.iter().map(|feed| &feed.name).collect();
            let heads = match timeout_at(deadline, store.heads(&names)).await {
                Ok(Ok(heads)) => heads,
                Ok(Err(_)) | Err(_) => vec![Seq(0); feeds.len()],
            };
            for (feed, head) in feeds.iter().zip(heads) {
                feed.outlet.send(Update::Head(head));
            }
        }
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
