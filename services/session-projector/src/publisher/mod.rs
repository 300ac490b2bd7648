//! Publishes committed events to JetStream: each log's in order and without a hole, and many logs
//! at once.
//!
//! A log has at most one event on its way, and the next goes only when JetStream has stored that
//! one. So whatever is lost or repeated, by whichever leader, a log's events first appear in order.

mod backlog;
#[cfg(test)]
mod backlog_tests;
mod feed;

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use daybook_domain::Seq;
use daybook_store::{BatchId, Cursor, Epoch, Error, LogKey, PAGE_EVENTS, Reader};
use daybook_telemetry::metrics;
use tokio::{
    sync::{Notify, Semaphore},
    task::JoinSet,
};

pub use self::backlog::{Committed, Outgoing};
use self::{
    backlog::{Backlog, Behind, Next},
    feed::Feed,
};
use crate::projector::{Projector, with_timeout};

const SAVE_INTERVAL: Duration = Duration::from_millis(100);
/// How many logs may each have a page of events from Postgres in memory.
const PAGES_AT_ONCE: usize = 16;
/// Of the pool's connections.
const QUERIES_AT_ONCE: usize = 3;

/// Where the leader leaves what it has committed. That never waits for JetStream.
#[derive(Clone, Default)]
pub struct Handoff {
    backlog: Arc<Mutex<Backlog>>,
    arrived: Arc<Notify>,
}

struct Publisher {
    projector: Arc<Projector>,
    handoff: Handoff,
    feed: Feed,
    pages: Semaphore,
    queries: Semaphore,
}

pub fn start(projector: Arc<Projector>, epoch: Epoch) -> (Handoff, impl Future<Output = ()>) {
    let handoff = Handoff::default();
    let cursor = Cursor::new(projector.store.clone(), Reader::JetStream, epoch);
    let publisher = Arc::new(Publisher {
        feed: Feed::new(projector.clone()),
        projector,
        handoff: handoff.clone(),
        pages: Semaphore::new(PAGES_AT_ONCE),
        queries: Semaphore::new(QUERIES_AT_ONCE),
    });
    (handoff, publisher.run(cursor))
}

impl Handoff {
    pub fn hand_over(&self, batch: BatchId, logs: Vec<Committed>) {
        self.backlog().add_commit(batch, logs);
        self.arrived.notify_one();
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().expect("nothing panics under this lock")
    }
}

impl Publisher {
    /// Returns only if a log's task panics.
    async fn run(self: Arc<Self>, mut cursor: Cursor) {
        let mut attempts = self.feed.attempts();
        while let Err(error) = self.load(&mut cursor).await {
            attempts.failed((&error).into(), &error).await;
        }
        drop(attempts);
        tokio::select! {
            () = self.feed.keep_stream() => {}
            () = self.keep_saving(cursor) => {}
            () = self.clone().start_tasks() => {}
        }
    }

    /// Adds what earlier leaders left unpublished.
    async fn load(&self, cursor: &mut Cursor) -> daybook_store::Result<()> {
        let mut batch = cursor.take_over().await?;
        let mut after = LogKey(0);
        loop {
            let page = cursor.backlog(after).await?;
            let Some(last) = page.last() else { break };
            after = last.log.key;
            self.handoff.backlog().add_saved(page);
        }
        while !self.handoff.backlog().has_commits_after(batch) {
            let (page, through) = cursor.outbox(batch).await?;
            if page.is_empty() {
                break;
            }
            batch = through;
            self.handoff.backlog().add_unsaved(page, through);
        }
        Ok(())
    }

    async fn keep_saving(&self, mut cursor: Cursor) {
        loop {
            tokio::time::sleep(SAVE_INTERVAL).await;
            metrics::UNPUBLISHED.set(self.handoff.backlog().events().cast_signed());
            let Some(progress) = self.handoff.backlog().take_progress() else {
                continue;
            };
            if let Err(error) = with_timeout(cursor.save(&progress)).await {
                tracing::warn!(%error, "cannot note what is published");
                self.handoff.backlog().put_back(progress);
            }
        }
    }

    /// Each log that is behind has one task.
    async fn start_tasks(self: Arc<Self>) {
        let mut tasks = JoinSet::new();
        loop {
            let newly_behind = self.handoff.backlog().take_newly_behind();
            for log in newly_behind {
                tasks.spawn(self.clone().catch_up(log));
            }
            while let Some(ended) = tasks.try_join_next() {
                if ended.is_err() {
                    return;
                }
            }
            self.handoff.arrived.notified().await;
        }
    }

    /// A purge drops whatever of the log is not published yet.
    async fn catch_up(self: Arc<Self>, log: Behind) {
        tokio::select! {
            biased;
            () = log.purged.cancelled() => Box::pin(self.erase(&log)).await,
            () = self.publish_all(&log) => {}
        }
    }

    /// Returns once the log has left the backlog.
    async fn publish_all(&self, log: &Behind) {
        loop {
            let next = self.handoff.backlog().next(log.key);
            match next {
                Next::Nothing => return,
                Next::Cached { events, first } => self.publish(log, &events[first..]).await,
                Next::Stored { after, until } => {
                    let _page = self.pages.acquire().await;
                    let events = Box::pin(self.read(log, after, until)).await;
                    self.publish(log, &events).await;
                }
                Next::Erasure => std::future::pending().await,
            }
        }
    }

    async fn publish(&self, log: &Behind, events: &[Outgoing]) {
        for event in events {
            self.feed.publish(log, event).await;
            self.handoff.backlog().advance(log.key, event.seq);
        }
    }

    /// The first page of `after + 1 ..= until`.
    async fn read(&self, log: &Behind, after: Seq, until: Seq) -> Vec<Outgoing> {
        let store = &self.projector.store;
        let read = || async {
            let events = store.events(log.key, after, until, PAGE_EVENTS).await?;
            if events.is_empty() {
                return Err(Error::Unreadable(format!(
                    "{} lacks event {until}",
                    log.name
                )));
            }
            Ok(events)
        };
        let events = self.query(read).await;
        events
            .iter()
            .map(|event| Outgoing::new(&log.name, event))
            .collect()
    }

    /// Removes all that came before a log's tombstone, and publishes that. The log stays in the
    /// backlog until then, which brings this back after any crash.
    async fn erase(&self, log: &Behind) {
        let store = &self.projector.store;
        let seq = self.handoff.backlog().head(log.key);
        self.query(|| store.erase(&log.name, seq)).await;
        let tombstone = self.query(|| store.event(log.key, seq)).await;
        self.feed
            .replace_with(log, &Outgoing::new(&log.name, &tombstone))
            .await;
        self.handoff.backlog().remove(log.key);
    }

    /// Tries until it works.
    async fn query<T, F>(&self, query: impl Fn() -> F) -> T
    where
        F: Future<Output = daybook_store::Result<T>>,
    {
        let mut attempts = self.feed.attempts();
        loop {
            let turn = self.queries.acquire().await;
            let result = query().await;
            drop(turn);
            match result {
                Ok(value) => return value,
                Err(error) => attempts.failed((&error).into(), &error).await,
            }
        }
    }
}
