//! A group commit: many logs' events, with their read models, report numbers and receipts, all or
//! nothing.

use std::{collections::HashMap, time::Duration};

use daybook_domain::{
    AuditEntry, DailyUsage, Event, PoolId, Recorded, Runner, RunnerId, Stored, TenantId, to_json,
};

use crate::{
    Epoch, Error, Log, Projection, Receipt, Result, Store,
    columns::bigint,
    read_models::ReadModels,
    rows::{LogRow, ReceiptRow, RunnerRow, SpanRow},
    span::Span,
};

/// A commit's place in the outbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(pub i64);

#[derive(Default)]
pub struct Batch {
    spans: Vec<SpanRow>,
    logs: Vec<LogRow>,
    receipts: Vec<ReceiptRow>,
    audit: Vec<serde_json::Value>,
    models: ReadModels,
    /// The sessions that may have chunks to let go of.
    to_collect: Vec<i64>,
    kept_uploads: Vec<String>,
    /// One statement cannot update a row twice, so only a runner's last heartbeat is kept.
    runners: HashMap<(PoolId, RunnerId), RunnerRow>,
}

impl Batch {
    /// `log` is as it stands after `events`. A log is added at most once.
    pub(crate) fn add_log(&mut self, log: &Log, events: &[Stored]) {
        let report = log.last_report.as_ref();
        self.logs.push(LogRow {
            key: log.key.0,
            tenant: log.name.tenant().as_str().into(),
            kind: log.name.kind().into(),
            id: log.name.id().into(),
            head: bigint(log.head.0),
            last_event_at: log.last_event_at.0,
            run: report.map(|mark| mark.run.as_str().into()),
            report: report.map_or(0, |mark| bigint(mark.number.0)),
            is_private: log.is_private,
        });
        for span in Span::cut(events) {
            self.spans.push(SpanRow {
                log: log.key.0,
                first: bigint(span.first.0),
                last: bigint(span.last.0),
                lines: span.lines,
            });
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

    pub fn add_receipt(&mut self, receipt: Receipt) {
        self.receipts.push(ReceiptRow {
            tenant: receipt.tenant.as_str().into(),
            key: receipt.key,
            fingerprint: receipt.fingerprint,
            log: receipt.log.map(|log| log.0),
            answer: receipt.answer,
            expires_at: receipt.expires_at.0,
        });
    }

    pub fn add_to_audit(&mut self, tenant: &TenantId, entry: &AuditEntry) {
        self.audit.push(crate::audit::columns(tenant, entry));
    }

    /// The blobs that came with this command now belong to its session.
    pub fn keep_upload(&mut self, upload: String) {
        self.kept_uploads.push(upload);
    }

    /// The runner counts as live for `lease` from the commit.
    pub fn add_runner(&mut self, runner: &Runner, lease: Duration) {
        let row = RunnerRow {
            pool: runner.pool.to_string(),
            id: runner.id.to_string(),
            info: to_json(runner),
            lease_ms: bigint(lease.as_millis()),
        };
        self.runners
            .insert((runner.pool.clone(), runner.id.clone()), row);
    }
}

impl Store {
    /// Commits if `epoch` still leads, even with nothing to write. `None` if it had no events.
    pub async fn commit(&self, epoch: Epoch, batch: Batch) -> Result<Option<BatchId>> {
        let audit = (!batch.audit.is_empty()).then(|| to_json(&batch.audit));
        let row = self
            .query_one(
                "select commit_batch($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                &[
                    &epoch.0,
                    &batch.spans,
                    &batch.logs,
                    &batch.receipts,
                    &batch.models.finish(),
                    &batch.to_collect,
                    &batch.kept_uploads,
                    &Vec::from_iter(batch.runners.into_values()),
                    &audit,
                ],
            )
            .await?;
        match row.get("commit_batch") {
            None => Err(Error::Deposed),
            Some(0) => Ok(None),
            Some(id) => Ok(Some(BatchId(id))),
        }
    }
}
