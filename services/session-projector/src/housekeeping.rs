//! The leader's slow chores: old snapshots, expired rows, and sessions and tasks past their
//! tenant's retention.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use daybook_api::{
    Action,
    action::{PurgeSession, PurgeTask},
};
use daybook_bus::{Change, CommandRequest};
use daybook_domain::{AuditEntry, Command, LogName, Millis, TaskCommand, Tenant, TenantId};
use daybook_store::{ListPosition, LogKey, SessionQuery, Store, TaskQuery};
use daybook_telemetry::now;
use tokio::time::sleep;

use crate::projector::{Projector, with_timeout};

const INTERVAL: Duration = Duration::from_secs(5);
/// Of sessions, and again of tasks, for each tenant in one pass.
const EXPIRED_AT_ONCE: usize = 1_000;

pub async fn serve(projector: Arc<Projector>) {
    let clean_up = async {
        loop {
            sleep(INTERVAL).await;
            if let Err(error) = clean_up(&projector).await {
                tracing::warn!(%error, "housekeeping is put off");
            }
        }
    };
    tokio::join!(clean_up, refresh_snapshots(&projector.store));
}

/// Once a term is enough: whatever it misses is folded again when it is read.
async fn refresh_snapshots(store: &Store) {
    if let Err(error) = store.refresh_snapshots().await {
        tracing::warn!(%error, "cannot refresh the snapshots");
    }
}

async fn clean_up(projector: &Projector) -> Result<()> {
    while with_timeout(projector.store.delete_expired(now())).await? {}
    for tenant in with_timeout(projector.store.tenants("", usize::MAX)).await? {
        let kept_ms = tenant.audit_retention().as_millis() as u64;
        let oldest_kept = Millis(now().0.saturating_sub_unsigned(kept_ms));
        with_timeout(projector.store.delete_audit(&tenant.id, oldest_kept)).await?;
        apply_retention(projector, &tenant).await?;
    }
    Ok(())
}

/// It sends commands as any caller would, so there is one way to purge.
async fn apply_retention(projector: &Projector, tenant: &Tenant) -> Result<()> {
    let Some(retention) = tenant.retention_ms else {
        return Ok(());
    };
    let cutoff = Millis(now().0.saturating_sub_unsigned(retention));
    for change in with_timeout(expired(&projector.store, &tenant.id, cutoff)).await? {
        let log = change.log(&tenant.id);
        let action = match log {
            LogName::Task(..) => PurgeTask::INFO.name,
            LogName::Session(_) | LogName::Pane(..) => PurgeSession::INFO.name,
        };
        let mut request = CommandRequest::internal("retention", &tenant.id, change);
        let target = Some(log.id().into());
        request.audit = Some(AuditEntry::new(&request.requester, action, target, now()));
        // One that has changed meanwhile is refused.
        projector.command(&request).await?.ok();
    }
    Ok(())
}

async fn expired(store: &Store, tenant: &TenantId, unchanged_since: Millis) -> Result<Vec<Change>> {
    let before = Some(ListPosition {
        updated_at: unchanged_since,
        log: LogKey(0),
    });
    let mut changes = Vec::new();
    let query = SessionQuery {
        include_hidden: true,
        before,
        ..SessionQuery::default()
    };
    for row in store.sessions(tenant, query, EXPIRED_AT_ONCE).await? {
        if !row.session.has_work() {
            changes.push(Change::Session(
                row.name.id,
                Command::Expire { unchanged_since },
            ));
        }
    }
    let query = TaskQuery {
        before,
        ..TaskQuery::default()
    };
    for row in store.tasks(tenant, query, EXPIRED_AT_ONCE).await? {
        if !row.task.state.is_open() {
            changes.push(Change::Task(
                row.id,
                TaskCommand::Expire { unchanged_since },
            ));
        }
    }
    Ok(changes)
}
