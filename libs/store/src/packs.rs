//! Packing: joining a log's spans into compressed rows, which read as the same events at the same
//! sequences.

use daybook_domain::{Millis, Seq};

use crate::{
    LogKey, Result, Store,
    columns::{bigint, unsigned},
    span::{SPAN_BYTES, Span},
};

/// A log that is still busy is packed once this many of its events are not.
const BACKLOG_EVENTS: i64 = 2_000;
/// A turn's checkpoint follows within this time, and so gets into the same pack.
const REST_MS: i64 = 3_000;

impl Store {
    /// The next few logs after `after` that are worth packing: those with a backlog, and those at
    /// rest. A last event from the future was made before the clock was set back.
    pub async fn logs_to_pack(&self, after: LogKey, now: Millis) -> Result<Vec<LogKey>> {
        let sql = "select logs_to_pack($1, $2, $3, $4)";
        let rows = self
            .query(sql, &[&after.0, &now.0, &BACKLOG_EVENTS, &REST_MS])
            .await?;
        Ok(rows.iter().map(|row| LogKey(row.get(0))).collect())
    }

    /// Makes one pack of the log's oldest spans.
    pub async fn pack(&self, log: LogKey) -> Result<()> {
        let sql = "select * from oldest_spans($1, $2, $3)";
        let rows = self
            .query(sql, &[&log.0, &(2 * BACKLOG_EVENTS), &bigint(SPAN_BYTES)])
            .await?;
        let spans = rows.iter().map(|row| Span {
            first: Seq(unsigned(row, "first")),
            last: Seq(unsigned(row, "last")),
            lines: row.get("lines"),
        });
        let Some((pack, count)) = Span::join(spans) else {
            return Ok(());
        };
        let packed = pack.pack();
        let sql = "select pack_spans(
                       ($1::bigint, $2::bigint, $3::bigint, $4::bigint::integer, $5::bytea), $6)";
        let first = bigint(pack.first.0);
        let last = bigint(pack.last.0);
        let size = bigint(pack.lines.len());
        self.execute(
            sql,
            &[&log.0, &first, &last, &size, &packed, &bigint(count)],
        )
        .await
    }
}
