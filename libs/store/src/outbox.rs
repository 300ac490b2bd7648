//! The commits whose events JetStream is not yet known to hold, in commit order.

use daybook_domain::{LogName, Seq};

use crate::{BatchId, EventPage, Log, LogKey, Result, Store, unsigned};

impl Store {
    /// The next batches after `after`: one range for each log, and with each the last of those batches.
    pub async fn unpublished(&self, after: BatchId) -> Result<Vec<(BatchId, LogName, EventPage)>> {
        let sql = "with page as (select * from outbox where batch > $1 order by batch limit 1024)
            select (select max(batch) from page) as batch, after, last, logs.* from (
                select log, min(first) - 1 as after, max(last) as last, min(batch) as oldest
                from page, unnest(logs, firsts, lasts) as spans (log, first, last) group by log
            ) ranges, lateral (select * from logs where key = ranges.log offset 0) logs
            order by oldest, key";
        let rows = self.query(sql, &[&after.0]).await?;
        let ranges = rows.iter().map(|row| {
            let log = Log::from_row(row)?;
            let events =
                EventPage { log: log.key, after: Seq(unsigned(row, "after")), until: Seq(unsigned(row, "last")) };
            Ok((BatchId(row.get("batch")), log.name, events))
        });
        ranges.collect()
    }

    /// Advances the published mark. It needs no epoch: what JetStream holds is a fact, whoever saw it.
    pub async fn mark_published(&self, through: BatchId) -> Result<()> {
        self.execute("delete from outbox where batch <= $1", &[&through.0]).await.map(drop)
    }

    /// Replaces the outbox with every log that has changed since `since`, whole.
    pub async fn publish_again(&self, since: daybook_domain::Millis) -> Result<()> {
        let sql = "with dropped as (delete from outbox)
                   insert into outbox (logs, firsts, lasts)
                   select array[key], '{1}', array[head] from logs where last_event_at >= $1 order by last_event_at";
        self.execute(sql, &[&since.0]).await.map(drop)
    }

    pub async fn has_unpublished(&self, log: LogKey) -> Result<bool> {
        self.execute("select from outbox where $1 = any (logs) limit 1", &[&log.0]).await
    }
}
