//! Reading events. Every reader comes through here, a bounded page at a time.

use daybook_domain::{LogName, Millis, Seq, Stored};
use tokio_postgres::Row;

use crate::{Error, LogKey, Result, Store, big, unsigned};

pub const PAGE_EVENTS: usize = 5_000;
/// A page ends with the event that takes it past this size.
const PAGE_BYTES: i64 = 4 * 1024 * 1024;

/// Where the next page of a range begins.
pub struct EventPage {
    pub log: LogKey,
    pub after: Seq,
    pub until: Seq,
}

impl Store {
    /// The first events in `after + 1 ..= until`: at most `limit`, and fewer if they are large.
    pub async fn events(&self, log: LogKey, after: Seq, until: Seq, limit: usize) -> Result<Vec<Stored>> {
        let sql = "select seq, time, kind, data from (
                       select *, sum(octet_length(data)) over (order by seq rows unbounded preceding) as bytes
                       from events where log = $1 and seq > $2 and seq <= $3 order by seq limit $4
                   ) page where bytes - octet_length(data) < $5";
        let rows = self.query(sql, &[&log.0, &big(after.0), &big(until.0), &big(limit), &PAGE_BYTES]).await?;
        Ok(rows.iter().map(stored).collect())
    }

    pub async fn event(&self, log: LogKey, seq: Seq) -> Result<Stored> {
        let found = self.events(log, Seq(seq.0.saturating_sub(1)), seq, 1).await?.pop();
        found.ok_or_else(|| Error::Unreadable(format!("event {seq} of log {} is missing", log.0)))
    }

    /// Visits every event in `after + 1 ..= until`.
    pub async fn each_event(
        &self,
        log: LogKey,
        after: Seq,
        until: Seq,
        mut visit: impl FnMut(Stored) -> Result<()>,
    ) -> Result<()> {
        let mut page = EventPage { log, after, until };
        while let Some(events) = page.next(self).await? {
            events.into_iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }

    /// Zero for a log that has not begun.
    pub async fn head(&self, log: &LogName) -> Result<Seq> {
        let (tenant, kind, id) = log.parts();
        let sql = "select head from logs where tenant = $1 and kind = $2 and id = $3";
        Ok(Seq(self.query_opt(sql, &[&tenant.as_str(), &kind, &id]).await?.map_or(0, |row| unsigned(&row, "head"))))
    }
}

impl EventPage {
    /// `None` once the range is read.
    pub async fn next(&mut self, store: &Store) -> Result<Option<Vec<Stored>>> {
        if self.after >= self.until {
            return Ok(None);
        }
        let events = store.events(self.log, self.after, self.until, PAGE_EVENTS).await?;
        self.after = events.last().map_or(self.until, |last| last.seq);
        Ok(Some(events))
    }
}

fn stored(row: &Row) -> Stored {
    let kind: String = row.get(2);
    Stored {
        seq: Seq(row.get::<_, i64>(0).cast_unsigned()),
        time: Millis(row.get(1)),
        kind: kind.into(),
        data: row.get(3),
    }
}
