//! A group commit: many logs' events, with their read models, report numbers and receipts, all or nothing.

use std::{collections::HashMap, time::Duration};

use daybook_domain::{
    Checkpoint, DailyUsage, Event, LogName, Millis, Pane, PoolId, Recorded, ReportNo, RunId,
    Runner, RunnerId, Seq, Session, Stored, Task, TenantId, to_json,
};
use serde::Serialize;
use serde_json::json;
use tokio_postgres::Row;

use crate::{
    Epoch, Error, Receipt, Result, Store, big, read_models::ReadModels, span::Span, unsigned,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct LogKey(pub i64);

/// A commit's place in the outbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(pub i64);

/// A log, and how far it has come.
#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub key: LogKey,
    pub name: LogName,
    pub head: Seq,
    pub last_event_at: Millis,
    /// The last report that was applied.
    pub report: Option<(RunId, ReportNo)>,
}

#[derive(Default)]
pub struct Batch<'a> {
    spans: Vec<(LogKey, Span)>,
    logs: Rows,
    receipts: Rows,
    models: ReadModels,
    kept_checkpoints: Rows,
    runners: HashMap<(&'a PoolId, &'a RunnerId), (&'a Runner, Duration)>,
}

/// Rows as the JSON array that the SQL functions take.
#[derive(Default)]
pub(crate) struct Rows(String);

impl<'a> Batch<'a> {
    /// `log` is as it stands after `events`. A log is added at most once.
    pub fn add_log(&mut self, log: &Log, events: &[Stored]) {
        #[derive(Serialize)]
        struct LogRow<'a> {
            key: LogKey,
            tenant: &'a TenantId,
            kind: &'a str,
            id: &'a str,
            head: Seq,
            last_event_at: Millis,
            run: Option<&'a RunId>,
            report: ReportNo,
        }
        let Log {
            key,
            head,
            last_event_at,
            ..
        } = *log;
        let (tenant, kind, id) = log.name.parts();
        let (run, report) = log
            .report
            .as_ref()
            .map(|(run, report)| (Some(run), *report))
            .unwrap_or_default();
        self.logs.push(&LogRow {
            key,
            tenant,
            kind,
            id,
            head,
            last_event_at,
            run,
            report,
        });
        self.spans
            .extend(Span::cut(events).into_iter().map(|span| (key, span)));
    }

    /// Brings the read models up to `session`, the state after `events`. `counted` is its spending before them.
    pub fn add_session(
        &mut self,
        log: &Log,
        session: &Session,
        events: &[Recorded],
        counted: &[DailyUsage],
    ) {
        events
            .iter()
            .for_each(|recorded| self.models.note(log.key, recorded));
        self.models.add_session(log, session, counted);
        // While a run lives, it may be uploading its next checkpoint. It waits for the last one's commit first.
        let drops_parts = |recorded: &Recorded| {
            matches!(
                recorded.event,
                Event::CheckpointSaved(_) | Event::RunEnded(_) | Event::SessionDestroyed(_)
            )
        };
        if events.iter().any(drops_parts) {
            let ids: Vec<_> = session
                .checkpoint
                .iter()
                .flat_map(Checkpoint::blobs)
                .collect();
            self.kept_checkpoints
                .push(&json!({"log": log.key, "ids": ids}));
        }
    }

    pub fn add_task(&mut self, log: &Log, task: &Task) {
        self.models.add_task(log, task);
    }

    pub fn add_pane(&mut self, log: &Log, pane: Option<&Pane>) {
        self.models.add_pane(log, pane);
    }

    pub fn add_receipt(&mut self, receipt: &Receipt) {
        self.receipts.push(receipt);
    }

    /// The runner counts as live for `lease` from the commit.
    pub fn add_runner(&mut self, runner: &'a Runner, lease: Duration) {
        self.runners
            .insert((&runner.pool, &runner.id), (runner, lease));
    }
}

impl Store {
    /// Commits if `epoch` still leads, even with nothing to write. Returns the outbox batch if there were events.
    pub async fn commit(&self, epoch: Epoch, batch: Batch<'_>) -> Result<Option<BatchId>> {
        let spans = || batch.spans.iter();
        let mut runners = Rows::default();
        for (runner, lease) in batch.runners.values() {
            let lease_ms = big(lease.as_millis());
            runners.push(&json!({"pool": runner.pool, "id": runner.id, "info": to_json(runner), "lease_ms": lease_ms}));
        }

        let row = self
            .query_one(
                "select commit_batch($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
                &[
                    &epoch.0,
                    &spans().map(|(key, _)| key.0).collect::<Vec<_>>(),
                    &spans()
                        .map(|(_, span)| big(span.first.0))
                        .collect::<Vec<_>>(),
                    &spans()
                        .map(|(_, span)| big(span.last.0))
                        .collect::<Vec<_>>(),
                    &spans().map(|(_, span)| &span.lines[..]).collect::<Vec<_>>(),
                    &batch.logs.finish(),
                    &batch.receipts.finish(),
                    &batch.models.finish(),
                    &batch.kept_checkpoints.finish(),
                    &runners.finish(),
                ],
            )
            .await?;
        let id: i64 = row.get::<_, Option<_>>(0).ok_or(Error::Deposed)?;
        Ok((id > 0).then_some(BatchId(id)))
    }
}

impl Log {
    pub fn new(key: LogKey, name: LogName) -> Self {
        Self {
            key,
            name,
            head: Seq(0),
            last_event_at: Millis(0),
            report: None,
        }
    }

    pub(crate) fn from_row(row: &Row) -> Result<Self> {
        let name = LogName::from_parts(row.get("tenant"), row.get("kind"), row.get("id"));
        let run = row
            .get::<_, Option<&str>>("run")
            .and_then(|run| run.parse().ok());
        Ok(Self {
            key: LogKey(row.get("key")),
            name: name.ok_or_else(|| Error::Unreadable("a log has a bad name".into()))?,
            head: Seq(unsigned(row, "head")),
            last_event_at: Millis(row.get("last_event_at")),
            report: run.map(|run| (run, ReportNo(unsigned(row, "report")))),
        })
    }
}

impl Rows {
    pub(crate) fn push(&mut self, row: &impl Serialize) {
        self.0.push(if self.0.is_empty() { '[' } else { ',' });
        self.0.push_str(&to_json(row));
    }

    pub(crate) fn finish(self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0 + "]")
    }
}
