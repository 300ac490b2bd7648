//! Reading events, packed or not. Every reader comes through here, a bounded page at a time.

use daybook_domain::{Seq, Stored};
use tokio_postgres::Row;

use crate::{
    Error, LogKey, Result, Store,
    columns::{bigint, unsigned},
    span::Span,
};

pub const PAGE_EVENTS: usize = 5_000;
/// A page ends with the span that takes it past this size.
const PAGE_BYTES: usize = 1024 * 1024;

impl Store {
    /// The first events in `after + 1 ..= until`: at most `limit`, and fewer if they are large.
    pub async fn events(
        &self,
        log: LogKey,
        after: Seq,
        until: Seq,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let page_end = until.min(Seq(after.0.saturating_add(limit as u64)));
        let events = self.read_range(log, after, page_end).await?;
        if !events.is_empty() {
            return Ok(events);
        }
        // Sequences have no gap, but for that before a purged log's tombstone.
        self.read_range(log, after, until).await
    }

    /// An event that the state refers to, so its type is known.
    pub async fn event(&self, log: LogKey, seq: Seq) -> Result<Stored> {
        let found = self
            .read_range(log, Seq(seq.0.saturating_sub(1)), seq)
            .await?
            .pop();
        found.ok_or_else(|| Error::Unreadable(format!("event {seq} of log {} is missing", log.0)))
    }

    /// Visits every event in `after + 1 ..= until`.
    pub async fn each_event(
        &self,
        log: LogKey,
        mut after: Seq,
        until: Seq,
        mut visit: impl FnMut(Stored) -> Result<()>,
    ) -> Result<()> {
        while after < until {
            let events = self.events(log, after, until, PAGE_EVENTS).await?;
            after = events.last().map_or(until, |last| last.seq);
            for event in events {
                visit(event)?;
            }
        }
        Ok(())
    }

    /// A page of the spans that overlap the range. One statement reads both tables, so packing
    /// cannot hide any.
    pub(crate) async fn spans(&self, log: LogKey, after: Seq, until: Seq) -> Result<Vec<Span>> {
        let sql = "select * from read_spans($1, $2, $3, $4, $5)";
        let rows = self
            .query(
                sql,
                &[
                    &log.0,
                    &bigint(after.0),
                    &bigint(until.0),
                    &bigint(PAGE_EVENTS),
                    &bigint(PAGE_BYTES),
                ],
            )
            .await?;
        let mut spans: Vec<Span> = Vec::new();
        for row in &rows {
            // The range may hold more packs than were read, and then the unpacked spans are not
            // next.
            if let Some(previous) = spans.last()
                && previous.last.next() != Seq(unsigned(row, "first"))
            {
                break;
            }
            spans.push(read_span(row)?);
        }
        Ok(spans)
    }

    async fn read_range(&self, log: LogKey, after: Seq, until: Seq) -> Result<Vec<Stored>> {
        let mut events = Vec::new();
        for span in self.spans(log, after, until).await? {
            span.read(after, until, &mut events)?;
        }
        Ok(events)
    }
}

pub(crate) fn read_span(row: &Row) -> Result<Span> {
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
