//! Reading events, packed or not. Every reader comes through here, a bounded page at a time.

use daybook_domain::{LogName, Seq, Stored};
use tokio_postgres::Row;

use crate::{Error, LogKey, Result, Store, big, span::Span, unsigned};

pub const PAGE_EVENTS: usize = 5_000;
/// A page ends with the span that takes it past this size.
const PAGE_BYTES: usize = 1024 * 1024;

/// Where the next page of a range begins.
pub struct EventPage {
    pub log: LogKey,
    pub after: Seq,
    pub until: Seq,
}

impl Store {
    /// The first events in `after + 1 ..= until`: at most `limit`, and fewer if they are large.
    pub async fn events(
        &self,
        log: LogKey,
        after: Seq,
        until: Seq,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let near = until.min(Seq(after.0.saturating_add(limit as u64)));
        // Sequences have no gap, but for that before a purged log's tombstone.
        for until in [near, until] {
            let mut events = Vec::new();
            self.spans(log, after, until)
                .await?
                .iter()
                .try_for_each(|span| span.read(after, until, &mut events))?;
            if !events.is_empty() {
                return Ok(events);
            }
        }
        Ok(Vec::new())
    }

    pub async fn event(&self, log: LogKey, seq: Seq) -> Result<Stored> {
        let found = self
            .events(log, Seq(seq.0.saturating_sub(1)), seq, 1)
            .await?
            .pop();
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
        Ok(Seq(self
            .query_opt(sql, &[&tenant.as_str(), &kind, &id])
            .await?
            .map_or(0, |row| unsigned(&row, "head"))))
    }

    /// A page of the spans that overlap the range. One statement reads both tables, so packing cannot hide any.
    pub(crate) async fn spans(&self, log: LogKey, after: Seq, until: Seq) -> Result<Vec<Span>> {
        let sql = "select * from (
                select *, sum(size) over (order by first rows unbounded preceding) as bytes from (
                    (select first, last, size, packed, null as lines from packs
                     where log = $1 and last > $2 order by last limit least(greatest($3 - $2, 0), 64))
                    union all
                    (select first, last, octet_length(lines), null, lines from events
                     where log = $1 and last > $2 and first <= $3 and first >= (
                         select coalesce(max(first), 0) from events where log = $1 and first <= $2)
                     order by first limit $4)
                ) spans where first <= $3
            ) page where bytes - size < $5 order by first";
        let rows = self
            .query(
                sql,
                &[
                    &log.0,
                    &big(after.0),
                    &big(until.0),
                    &big(PAGE_EVENTS),
                    &big(PAGE_BYTES),
                ],
            )
            .await?;
        let mut spans: Vec<Span> = rows.iter().map(span).collect::<Result<_>>()?;
        // The range may hold more packs than were read, and then the unpacked spans are not next.
        spans.truncate(
            spans
                .chunk_by(|a, b| a.last.next() == b.first)
                .next()
                .map_or(0, <[_]>::len),
        );
        Ok(spans)
    }
}

impl EventPage {
    /// `None` once the range is read.
    pub async fn next(&mut self, store: &Store) -> Result<Option<Vec<Stored>>> {
        if self.after >= self.until {
            return Ok(None);
        }
        let events = store
            .events(self.log, self.after, self.until, PAGE_EVENTS)
            .await?;
        self.after = events.last().map_or(self.until, |last| last.seq);
        Ok(Some(events))
    }
}

fn span(row: &Row) -> Result<Span> {
    let lines = match row.get("packed") {
        Some(packed) => zstd::bulk::decompress(packed, row.get::<_, i32>("size") as usize)
            .map_err(|error| Error::Unreadable(format!("a pack is damaged: {error}")))?,
        None => row.get("lines"),
    };
    Ok(Span {
        first: Seq(unsigned(row, "first")),
        last: Seq(unsigned(row, "last")),
        lines,
    })
}
