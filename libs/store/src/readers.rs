//! How far each reader of the logs has come.
//!
//! Every commit leaves a row in the outbox. A reader moves past those rows whether or not it keeps
//! up, and notes in its backlog each log that it is behind on. So it holds up no other reader, and
//! one log holds up no other log.

use daybook_domain::{Millis, Seq};
use tokio_postgres::Row;

use crate::{
    BatchId, Epoch, Error, Log, LogKey, Result, Store,
    columns::{bigint, unsigned},
};

const IS_PURGED: &str = "exists (select from sessions where log = key and purged offset 0)
    or exists (select from tasks where log = key and status is null offset 0) as is_purged";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    JetStream,
    Search,
}

/// One term's right to save a reader's progress.
pub struct Cursor {
    store: Store,
    reader: Reader,
    epoch: Epoch,
    saves: i64,
}

/// A log with events that a reader has yet to deal with.
pub struct Unread {
    pub log: Log,
    /// The last event that the reader is done with.
    pub position: Seq,
    /// Its head is a tombstone.
    pub is_purged: bool,
}

/// What has changed since the last save.
#[derive(Debug, Default, PartialEq)]
pub struct Progress {
    /// Up to here, every log that the reader is behind on is in its backlog.
    pub through: BatchId,
    pub behind: Vec<(LogKey, Seq)>,
    pub caught_up: Vec<LogKey>,
}

impl Reader {
    fn name(self) -> &'static str {
        match self {
            Self::JetStream => "jetstream",
            Self::Search => "search",
        }
    }
}

impl Cursor {
    /// How many commits [`Self::outbox`] reads at once.
    pub const OUTBOX_PAGE: i64 = 1_000;
    pub fn new(store: Store, reader: Reader, epoch: Epoch) -> Self {
        Self {
            store,
            reader,
            epoch,
            saves: 0,
        }
    }

    /// From now on no earlier leader can save. Returns the reader's place in the outbox.
    pub async fn take_over(&mut self) -> Result<BatchId> {
        self.save(&Progress::default()).await
    }

    pub async fn save(&mut self, progress: &Progress) -> Result<BatchId> {
        self.saves += 1;
        let behind: Vec<_> = progress.behind.iter().map(|(log, _)| log.0).collect();
        let positions = progress.behind.iter().map(|(_, seq)| bigint(seq.0));
        let positions: Vec<_> = positions.collect();
        let caught_up: Vec<_> = progress.caught_up.iter().map(|log| log.0).collect();
        let row = self
            .store
            .query_one(
                "select save_progress($1, $2, $3, $4, $5, $6, $7)",
                &[
                    &self.reader.name(),
                    &self.epoch.0,
                    &self.saves,
                    &progress.through.0,
                    &behind,
                    &positions,
                    &caught_up,
                ],
            )
            .await?;
        let through: Option<i64> = row.get(0);
        through.map(BatchId).ok_or(Error::Deposed)
    }

    /// The next page of the backlog.
    pub async fn backlog(&self, after: LogKey) -> Result<Vec<Unread>> {
        let sql = format!(
            "select logs.*, position, {IS_PURGED} from (
                 select log as key, position from backlog
                 where reader = $1 and log > $2 order by log limit 1000
             ) behind join logs using (key) order by key"
        );
        let rows = self
            .store
            .query(&sql, &[&self.reader.name(), &after.0])
            .await?;
        rows.iter().map(unread).collect()
    }

    /// The logs of the next page of the outbox, and where that page ends.
    pub async fn outbox(&self, after: BatchId) -> Result<(Vec<Unread>, BatchId)> {
        let sql = format!(
            "select logs.*, position, through, {IS_PURGED} from (
                 select key, min(first) - 1 as position, max(batch) as through
                 from (select * from outbox where batch > $1 order by batch limit {page}) page,
                     unnest(logs, firsts) as spans (key, first)
                 group by key
             ) changed join logs using (key) order by through",
            page = Self::OUTBOX_PAGE
        );
        let rows = self.store.query(&sql, &[&after.0]).await?;
        let through = rows.last().map_or(after, |row| BatchId(row.get("through")));
        Ok((rows.iter().map(unread).collect::<Result<_>>()?, through))
    }
}

impl Store {
    /// Has the reader start again on every log that has changed since `since`.
    pub async fn read_again(&self, reader: Reader, since: Millis) -> Result<()> {
        let sql = "insert into backlog select $1, key, 0 from logs where last_event_at >= $2
                   on conflict (reader, log) do update set position = 0";
        self.execute(sql, &[&reader.name(), &since.0]).await
    }

    pub async fn is_behind_on(&self, reader: Reader, log: LogKey) -> Result<bool> {
        let sql = "select from backlog where reader = $1 and log = $2
                   union all
                   select from outbox join readers on outbox.batch > readers.batch
                   where name = $1 and $2 = any (logs)
                   limit 1";
        self.returns_row(sql, &[&reader.name(), &log.0]).await
    }
}

fn unread(row: &Row) -> Result<Unread> {
    Ok(Unread {
        log: Log::from_row(row)?,
        position: Seq(unsigned(row, "position")),
        is_purged: row.get("is_purged"),
    })
}
