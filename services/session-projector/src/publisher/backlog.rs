//! The logs that JetStream is behind on: how far each has come, and what of that is saved.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use daybook_domain::{LogName, Millis, Seq, Stored};
use daybook_store::{BatchId, Log, LogKey, Progress, Unread};
use tokio_util::sync::CancellationToken;

/// Events are kept from their commit, which saves reading them back. Past these limits they are
/// not. A log that floods reaches its own first, and leaves room for the others.
const CACHED_BYTES: usize = 32 * 1024 * 1024;
const CACHED_BYTES_OF_LOG: usize = 512 * 1024;

pub struct Outgoing {
    pub seq: Seq,
    pub time: Millis,
    pub kind: Cow<'static, str>,
    /// The CloudEvent.
    pub line: Bytes,
}

/// What one commit added to one log: at least one event.
pub struct Committed {
    pub log: Log,
    pub events: Vec<Outgoing>,
    pub is_purged: bool,
}

#[derive(Default)]
pub struct Backlog {
    logs: HashMap<LogKey, Lag>,
    /// Those that have no task yet.
    newly_behind: Vec<Behind>,
    cached_bytes: usize,
    /// The first and the last commit that this leader has handed over.
    first_commit: Option<BatchId>,
    through: BatchId,
    saved_through: BatchId,
    /// The logs whose row in Postgres may be out of date, and those that may have one.
    changed: HashSet<LogKey>,
    in_postgres: HashSet<LogKey>,
}

struct Lag {
    published: Seq,
    head: Seq,
    purged: CancellationToken,
    /// In order, and perhaps with gaps between them.
    cached: VecDeque<Arc<[Outgoing]>>,
    cached_bytes: usize,
}

/// A log as its task knows it.
pub struct Behind {
    pub key: LogKey,
    pub name: LogName,
    pub is_private: bool,
    pub purged: CancellationToken,
}

/// What a log's task is to do.
pub enum Next {
    /// The log has left the backlog.
    Nothing,
    Cached {
        events: Arc<[Outgoing]>,
        first: usize,
    },
    Stored {
        after: Seq,
        until: Seq,
    },
    Erasure,
}

impl Outgoing {
    pub fn new(log: &LogName, event: &Stored) -> Self {
        Self {
            seq: event.seq,
            time: event.time,
            kind: event.kind.clone(),
            line: daybook_api::cloud_event(log, event).into(),
        }
    }
}

impl Backlog {
    pub fn add_commit(&mut self, batch: BatchId, logs: Vec<Committed>) {
        self.first_commit.get_or_insert(batch);
        self.through = self.through.max(batch);
        for Committed {
            log,
            events,
            is_purged,
        } in logs
        {
            let published = Seq(events[0].seq.0 - 1);
            let bytes = size_of_all(&events);
            let has_room = self.cached_bytes + bytes <= CACHED_BYTES;
            let lag = self.add(log, published, is_purged);
            if has_room && lag.cached_bytes < CACHED_BYTES_OF_LOG {
                lag.cached.push_back(events.into());
                lag.cached_bytes += bytes;
                self.cached_bytes += bytes;
            }
        }
    }

    /// For a page of the backlog in Postgres.
    pub fn add_saved(&mut self, page: Vec<Unread>) {
        self.in_postgres
            .extend(page.iter().map(|unread| unread.log.key));
        self.add_unsaved(page, BatchId(0));
    }

    /// For a page of the outbox, which ends at `through`.
    pub fn add_unsaved(&mut self, page: Vec<Unread>, through: BatchId) {
        self.through = self.through.max(through);
        for Unread {
            log,
            position,
            is_purged,
        } in page
        {
            self.add(log, position, is_purged);
        }
    }

    /// Whether every commit after this one has been handed over.
    pub fn has_commits_after(&self, batch: BatchId) -> bool {
        self.first_commit.is_some_and(|first| first <= batch)
    }

    pub fn take_newly_behind(&mut self) -> Vec<Behind> {
        std::mem::take(&mut self.newly_behind)
    }

    /// Only the log's own task calls this and the next three.
    pub fn next(&mut self, key: LogKey) -> Next {
        let lag = self.logs.get_mut(&key).expect("its task alone removes it");
        if lag.purged.is_cancelled() {
            return Next::Erasure;
        }
        let after = lag.published;
        let is_published = |events: &mut Arc<[Outgoing]>| events[events.len() - 1].seq <= after;
        while let Some(events) = lag.cached.pop_front_if(is_published) {
            let bytes = size_of_all(&events);
            lag.cached_bytes -= bytes;
            self.cached_bytes -= bytes;
        }
        match lag.cached.front() {
            Some(events) if events[0].seq <= after.next() => Next::Cached {
                first: events.partition_point(|event| event.seq <= after),
                events: events.clone(),
            },
            Some(events) => Next::Stored {
                after,
                until: Seq(events[0].seq.0 - 1),
            },
            None if after < lag.head => Next::Stored {
                after,
                until: lag.head,
            },
            None => {
                self.remove(key);
                Next::Nothing
            }
        }
    }

    pub fn advance(&mut self, key: LogKey, published: Seq) {
        if let Some(lag) = self.logs.get_mut(&key) {
            lag.published = published;
            self.changed.insert(key);
        }
    }

    pub fn head(&self, key: LogKey) -> Seq {
        self.logs[&key].head
    }

    pub fn remove(&mut self, key: LogKey) {
        if let Some(lag) = self.logs.remove(&key) {
            self.cached_bytes -= lag.cached_bytes;
            self.changed.insert(key);
        }
    }

    /// How many are unpublished.
    pub fn events(&self) -> u64 {
        self.logs
            .values()
            .map(|lag| lag.head.0 - lag.published.0)
            .sum()
    }

    /// `None` if Postgres is up to date.
    pub fn take_progress(&mut self) -> Option<Progress> {
        if self.changed.is_empty() && self.through == self.saved_through {
            return None;
        }
        self.saved_through = self.through;
        let mut progress = Progress {
            through: self.through,
            ..Progress::default()
        };
        for key in std::mem::take(&mut self.changed) {
            if let Some(lag) = self.logs.get(&key) {
                self.in_postgres.insert(key);
                progress.behind.push((key, lag.published));
            } else if self.in_postgres.remove(&key) {
                progress.caught_up.push(key);
            }
        }
        Some(progress)
    }

    /// For progress that may not have been saved.
    pub fn put_back(&mut self, progress: Progress) {
        self.saved_through = BatchId(0);
        self.changed
            .extend(progress.behind.iter().map(|(key, _)| key));
        self.changed.extend(&progress.caught_up);
        self.in_postgres.extend(progress.caught_up);
    }

    /// What earlier leaders left is loaded while this one commits, so a log's parts can come in any
    /// order. None is published before all are here.
    fn add(&mut self, log: Log, published: Seq, is_purged: bool) -> &mut Lag {
        let Log {
            key,
            name,
            head,
            is_private,
            ..
        } = log;
        self.changed.insert(key);
        let lag = self.logs.entry(key).or_insert_with(|| {
            let purged = CancellationToken::new();
            self.newly_behind.push(Behind {
                key,
                name,
                is_private,
                purged: purged.clone(),
            });
            Lag {
                published,
                head,
                purged,
                cached: VecDeque::new(),
                cached_bytes: 0,
            }
        });
        lag.published = lag.published.min(published);
        lag.head = lag.head.max(head);
        if is_purged {
            lag.purged.cancel();
        }
        lag
    }
}

fn size_of_all(events: &[Outgoing]) -> usize {
    events
        .iter()
        .map(|event| event.line.len() + size_of::<Outgoing>())
        .sum()
}
