//! The reader that keeps the passages for search. It polls the outbox, so a round does nothing for
//! it, and many turns share one pass.

use std::{cmp::Reverse, collections::HashMap, convert::Infallible, time::Duration};

use daybook_domain::{
    Fields, LogName, Seq, Stored,
    search::{Passages, prompt_blob},
};
use daybook_store::{
    BatchId, Cursor, Epoch, Error, Log, LogKey, PAGE_EVENTS, Progress, Reader, Result, Store,
    Unread,
};
use tokio::time::{Instant, sleep};

/// Between passes that leave nothing due, and the most that one works for.
const INTERVAL: Duration = Duration::from_millis(500);
/// For a session whose turn is running, as its last passage is written again each time. A log that
/// could not be read waits as long.
const SLOW_INTERVAL: Duration = Duration::from_secs(10);

struct Indexer {
    store: Store,
    epoch: Epoch,
    cursor: Cursor,
    /// Its place in the outbox.
    batch: BatchId,
    backlog: HashMap<LogKey, Behind>,
    last_slow_pass: Instant,
}

struct Behind {
    log: Log,
    position: Seq,
    due: Due,
}

#[derive(Clone, Copy)]
enum Due {
    Now,
    UnlessRunning,
    AtSlowPass,
}

pub async fn serve(store: Store, epoch: Epoch) {
    let mut indexer = Indexer {
        cursor: Cursor::new(store.clone(), Reader::Search, epoch),
        store,
        epoch,
        batch: BatchId::default(),
        backlog: HashMap::new(),
        last_slow_pass: Instant::now(),
    };
    loop {
        let Err(error) = indexer.run().await;
        tracing::warn!(%error, "indexing is put off");
        sleep(4 * INTERVAL).await;
    }
}

impl Indexer {
    /// Begins from what was last saved.
    async fn run(&mut self) -> Result<Infallible> {
        self.load().await?;
        loop {
            let began = Instant::now();
            if self.pass().await? {
                // Commits and viewers come first: this takes at most half of one connection's time.
                sleep(began.elapsed()).await;
            } else {
                sleep(INTERVAL.max(began.elapsed())).await;
            }
        }
    }

    async fn load(&mut self) -> Result<()> {
        self.backlog.clear();
        self.batch = self.cursor.take_over().await?;
        let mut after = LogKey(0);
        loop {
            let page = self.cursor.backlog(after).await?;
            let Some(last) = page.last() else {
                return Ok(());
            };
            after = last.log.key;
            for unread in page {
                self.add(unread);
            }
        }
    }

    /// Returns whether more is due at once.
    async fn pass(&mut self) -> Result<bool> {
        let mut touched = self.read_outbox().await?;
        let deadline = Instant::now() + INTERVAL;
        let mut has_more = false;
        for key in self.due_logs().await? {
            if Instant::now() >= deadline {
                has_more = true;
                break;
            }
            has_more |= self.advance(key).await?;
            touched.push(key);
        }
        self.save(touched).await?;
        Ok(has_more)
    }

    /// Returns the logs that have changed.
    async fn read_outbox(&mut self) -> Result<Vec<LogKey>> {
        let deadline = Instant::now() + INTERVAL;
        let mut changed = Vec::new();
        while Instant::now() < deadline {
            let (page, through) = self.cursor.outbox(self.batch).await?;
            let is_short_page = through.0 - self.batch.0 < Cursor::OUTBOX_PAGE;
            self.batch = through;
            for unread in page {
                changed.push(unread.log.key);
                self.add(unread);
            }
            if is_short_page {
                break;
            }
        }
        Ok(changed)
    }

    fn add(&mut self, unread: Unread) {
        let key = unread.log.key;
        // Whoever erases a log erases its passages.
        if unread.is_purged || matches!(unread.log.name, LogName::Pane(..)) {
            self.backlog.remove(&key);
        } else if let Some(behind) = self.backlog.get_mut(&key) {
            behind.log = unread.log;
        } else {
            let behind = Behind {
                log: unread.log,
                position: unread.position,
                due: Due::UnlessRunning,
            };
            self.backlog.insert(key, behind);
        }
    }

    /// The last changed come first, so that new work is found while an old store is indexed.
    async fn due_logs(&mut self) -> Result<Vec<LogKey>> {
        if self.last_slow_pass.elapsed() >= SLOW_INTERVAL {
            self.last_slow_pass = Instant::now();
            for behind in self.backlog.values_mut() {
                behind.due = Due::Now;
            }
        }
        if self.backlog.is_empty() {
            return Ok(Vec::new());
        }
        let running = self.store.running_sessions().await?;
        let mut due = Vec::new();
        for (key, behind) in &self.backlog {
            let is_due = match behind.due {
                Due::Now => true,
                Due::UnlessRunning => !running.contains(key),
                Due::AtSlowPass => false,
            };
            if is_due {
                due.push((Reverse(behind.log.last_event_at), *key));
            }
        }
        due.sort_unstable();
        Ok(due.into_iter().map(|(_, key)| key).collect())
    }

    /// Indexes one page of a log, so that a long one holds up no other. Returns whether it has
    /// more.
    async fn advance(&mut self, key: LogKey) -> Result<bool> {
        let Some(behind) = self.backlog.get_mut(&key) else {
            return Ok(false);
        };
        let log = &behind.log;
        match index_page(&self.store, self.epoch, log, behind.position).await {
            Ok(position) if position < log.head => {
                behind.position = position;
                return Ok(true);
            }
            Ok(_) => {}
            // Other logs may need no blob.
            Err(Error::Objects(fault)) => {
                tracing::warn!(log = %log.name, %fault, "indexing a log is put off");
                behind.due = Due::AtSlowPass;
                return Ok(false);
            }
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => tracing::error!(log = %log.name, %error, "cannot index a log"),
        }
        self.backlog.remove(&key);
        Ok(false)
    }

    async fn save(&mut self, mut touched: Vec<LogKey>) -> Result<()> {
        if touched.is_empty() {
            return Ok(());
        }
        touched.sort_unstable();
        touched.dedup();
        let mut progress = Progress {
            through: self.batch,
            ..Progress::default()
        };
        for key in touched {
            match self.backlog.get(&key) {
                Some(behind) => progress.behind.push((key, behind.position)),
                None => progress.caught_up.push(key),
            }
        }
        self.cursor.save(&progress).await?;
        Ok(())
    }
}

/// Returns the last event that is now indexed. From position 0 it replaces all that the log had.
async fn index_page(store: &Store, epoch: Epoch, log: &Log, position: Seq) -> Result<Seq> {
    let is_start = position == Seq(0);
    let last = if is_start {
        None
    } else {
        store.last_passage(log.key).await?
    };
    // Passages are stored before the position is, and can be ahead of the outbox too.
    let after = position.max(last.as_ref().map_or(position, |last| last.through));
    if after >= log.head {
        return Ok(after);
    }
    let events = store.events(log.key, after, log.head, PAGE_EVENTS).await?;
    let mut passages = Passages::after(log.name.id(), last);
    let mut through = log.head;
    for event in &events {
        let blob = whole_prompt(store, log, event).await?;
        passages.add(event, blob.as_ref());
        through = event.seq;
        // A page of small events could otherwise stand for any amount of text.
        if blob.is_some() {
            break;
        }
    }
    store
        .put_passages(epoch, log, is_start, &passages.into_changed())
        .await?;
    Ok(through)
}

async fn whole_prompt(store: &Store, log: &Log, event: &Stored) -> Result<Option<Fields>> {
    let (LogName::Session(session), Some(id)) = (&log.name, prompt_blob(event)) else {
        return Ok(None);
    };
    let blob = store.blob(session, &id).await?;
    Ok(blob.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}
