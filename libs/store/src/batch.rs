//! A group commit: many logs' events, with their read models, report numbers and receipts, all or
//! nothing.

use std::{collections::HashMap, time::Duration};

use daybook_domain::{
    AuditEntry, DailyUsage, Event, Millis, PoolId, Recorded, ReportNo, RunId, Runner, RunnerId,
    Seq, Stored, TenantId, to_json,
};
use serde::Serialize;

use crate::{
    Epoch, Error, Log, LogKey, Projection, Receipt, Result, Store,
    columns::bigint,
    read_models::{JsonRows, ReadModels},
    span::Span,
};

/// A commit's place in the outbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(pub i64);

#[derive(Default)]
pub struct Batch {
    spans: SpanColumns,
    logs: JsonRows,
    receipts: JsonRows,
    audit: JsonRows,
    models: ReadModels,
    /// The sessions that may have chunks to let go of.
    to_collect: Vec<i64>,
    kept_uploads: Vec<String>,
    /// One statement cannot update a row twice, so only a runner's last heartbeat is kept.
    runners: HashMap<(PoolId, RunnerId), RunnerRow>,
}

#[derive(Default)]
struct SpanColumns {
    logs: Vec<i64>,
    firsts: Vec<i64>,
    lasts: Vec<i64>,
    lines: Vec<Vec<u8>>,
}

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
    is_private: bool,
}

#[derive(Serialize)]
struct RunnerRow {
    pool: PoolId,
    id: RunnerId,
    info: String,
    lease_ms: i64,
}

impl Batch {
    /// `log` is as it stands after `events`. A log is added at most once.
    pub(crate) fn add_log(&mut self, log: &Log, events: &[Stored]) {
        let report = log.last_report.as_ref();
        self.logs.push(&LogRow {
            key: log.key,
            tenant: log.name.tenant(),
            kind: log.name.kind(),
            id: log.name.id(),
            head: log.head,
            last_event_at: log.last_event_at,
            run: report.map(|mark| &mark.run),
            report: report.map(|mark| mark.number).unwrap_or_default(),
            is_private: log.is_private,
        });
        for span in Span::cut(events) {
            self.spans.logs.push(log.key.0);
            self.spans.firsts.push(bigint(span.first.0));
            self.spans.lasts.push(bigint(span.last.0));
            self.spans.lines.push(span.lines);
        }
    }

    /// Brings the read models up to `state`, which follows `events`. `counted` is the log's
    /// spending as the totals have it.
    pub(crate) fn add_snapshot<T: Projection>(
        &mut self,
        log: &Log,
        state: Option<&T>,
        events: &[Recorded],
        counted: &[DailyUsage],
    ) {
        for recorded in events {
            self.models.add_event(log.key, recorded);
        }
        self.models.add_state(log, state, counted);
        let has_checkpoint = state.and_then(T::checkpoint).is_some();
        let may_free_chunks = |recorded: &Recorded| match &recorded.event {
            Event::RunEnded(_) | Event::SessionDestroyed(_) | Event::SessionPurged(_) => true,
            Event::TurnEnded(_) => has_checkpoint,
            event => event.checkpoint().is_some(),
        };
        if events.iter().any(may_free_chunks) {
            self.to_collect.push(log.key.0);
        }
    }

    pub fn add_receipt(&mut self, receipt: &Receipt) {
        self.receipts.push(receipt);
    }

    pub fn add_to_audit(&mut self, tenant: &TenantId, entry: &AuditEntry) {
        self.audit.push(&crate::audit::columns(tenant, entry));
    }

    /// The blobs that came with this command now belong to its session.
    pub fn keep_upload(&mut self, upload: String) {
        self.kept_uploads.push(upload);
    }

    /// The runner counts as live for `lease` from the commit.
    pub fn add_runner(&mut self, runner: &Runner, lease: Duration) {
        let row = RunnerRow {
            pool: runner.pool.clone(),
            id: runner.id.clone(),
            info: to_json(runner),
            lease_ms: bigint(lease.as_millis()),
        };
        self.runners.insert((row.pool.clone(), row.id.clone()), row);
    }
}

impl Store {
    /// Commits if `epoch` still leads, even with nothing to write. Returns the outbox batch if
    /// there were events.
    pub async fn commit(&self, epoch: Epoch, batch: Batch) -> Result<Option<BatchId>> {
        let runners = JsonRows::from_iter(batch.runners.values());
        let row = self
            .query_one(
                "select commit_batch($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
                &[
                    &epoch.0,
                    &batch.spans.logs,
                    &batch.spans.firsts,
                    &batch.spans.lasts,
                    &batch.spans.lines,
                    &batch.logs.finish(),
                    &batch.receipts.finish(),
                    &batch.models.finish(),
                    &batch.to_collect,
                    &batch.kept_uploads,
                    &runners.finish(),
                    &batch.audit.finish(),
                ],
            )
            .await?;
        match row.get(0) {
            None => Err(Error::Deposed),
            Some(0) => Ok(None),
            Some(id) => Ok(Some(BatchId(id))),
        }
    }
}
