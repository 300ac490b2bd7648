//! The commits whose events JetStream is not yet known to hold, in commit order.

use std::collections::{HashMap, VecDeque};

use daybook_domain::{LogName, Seq, Stored};

use crate::{BatchId, EventRange, Log, LogKey, PAGE_EVENTS, Result, Store, columns::unsigned};

/// Past this, what was read ahead is dropped, and read again when it is needed.
const READ_AHEAD_BYTES: usize = 16 * 1024 * 1024;

/// The events of some batches, in the order in which they were committed and first handed to the
/// publisher.
pub struct Unpublished {
    pub through: BatchId,
    spans: VecDeque<(LogName, EventRange)>,
    /// For each log, where its last span here ends, and the events that were read along with an
    /// earlier one.
    ahead: HashMap<LogKey, (Seq, VecDeque<Stored>)>,
    ahead_bytes: usize,
}

impl Unpublished {
    /// The next events, all of one log. A query serves many of that log's spans.
    pub async fn next(&mut self, store: &Store) -> Result<Option<(LogName, Vec<Stored>)>> {
        let Some((name, span)) = self.spans.pop_front() else {
            return Ok(None);
        };
        if self.ahead_bytes > READ_AHEAD_BYTES {
            for (_, events) in self.ahead.values_mut() {
                *events = VecDeque::new();
            }
            self.ahead_bytes = 0;
        }
        let bytes = |event: &Stored| event.data.len() + size_of::<Stored>();
        let (end, ahead) = self
            .ahead
            .get_mut(&span.log)
            .expect("each span's log is there");
        if ahead.is_empty() {
            *ahead = store
                .events(span.log, span.after, *end, PAGE_EVENTS)
                .await?
                .into();
            self.ahead_bytes += ahead.iter().map(bytes).sum::<usize>();
        }
        let events: Vec<_> = ahead
            .drain(..ahead.partition_point(|event| event.seq <= span.until))
            .collect();
        self.ahead_bytes -= events.iter().map(bytes).sum::<usize>();
        if let Some(last) = events.last().filter(|last| last.seq < span.until) {
            self.spans.push_front((
                name.clone(),
                EventRange {
                    after: last.seq,
                    ..span
                },
            ));
        }
        Ok(Some((name, events)))
    }
}

impl Store {
    /// The next batches after `after`, if there are any.
    pub async fn unpublished(&self, after: BatchId) -> Result<Option<Unpublished>> {
        let sql = "select batch, first - 1 as after, last, logs.*
            from (select * from outbox where batch > $1 order by batch limit 128) outbox,
                unnest(logs, firsts, lasts) with ordinality as spans (log, first, last, place),
                lateral (select * from logs where key = spans.log offset 0) logs
            order by batch, place";
        let rows = self.query(sql, &[&after.0]).await?;
        let Some(through) = rows.last().map(|row| BatchId(row.get("batch"))) else {
            return Ok(None);
        };
        let mut unpublished = Unpublished {
            through,
            spans: VecDeque::new(),
            ahead: HashMap::new(),
            ahead_bytes: 0,
        };
        for row in &rows {
            let (log, until) = (Log::from_row(row)?, Seq(unsigned(row, "last")));
            unpublished.ahead.insert(log.key, (until, VecDeque::new()));
            unpublished.spans.push_back((
                log.name,
                EventRange {
                    log: log.key,
                    after: Seq(unsigned(row, "after")),
                    until,
                },
            ));
        }
        Ok(Some(unpublished))
    }

    /// Advances the published mark. It needs no epoch: what JetStream holds is a fact, whoever saw
    /// it.
    pub async fn mark_published(&self, through: BatchId) -> Result<()> {
        self.execute("delete from outbox where batch <= $1", &[&through.0])
            .await
    }

    /// Replaces the outbox with every log that has changed since `since`, whole.
    pub async fn publish_again(&self, since: daybook_domain::Millis) -> Result<()> {
        let sql = "with dropped as (delete from outbox)
                   insert into outbox (logs, firsts, lasts)
                   select array[key], '{1}', array[head] from logs
                   where last_event_at >= $1 order by last_event_at";
        self.execute(sql, &[&since.0]).await
    }

    pub async fn has_unpublished(&self, log: LogKey) -> Result<bool> {
        self.returns_row(
            "select from outbox where $1 = any (logs) limit 1",
            &[&log.0],
        )
        .await
    }
}
