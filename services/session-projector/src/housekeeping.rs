//! The leader's slow chores: expired rows, and sessions and tasks past their tenant's retention.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use daybook_bus::{Change, CommandReply, CommandRequest, encode, random_id, subject};
use daybook_domain::{Actor, Command, Millis, TaskCommand, Tenant};
use daybook_store::{LogKey, SessionQuery, TaskQuery};
use daybook_telemetry::now;

use crate::{DATABASE_TIMEOUT, Projector, patiently};

const INTERVAL: Duration = Duration::from_secs(5);

pub async fn serve(projector: Arc<Projector>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = tidy(&projector).await {
            tracing::warn!(%error, "housekeeping is put off");
        }
    }
}

async fn tidy(projector: &Projector) -> Result<()> {
    while patiently(projector.store.delete_expired(now())).await? {}
    for tenant in patiently(projector.store.tenants("", usize::MAX)).await? {
        apply_retention(projector, &tenant).await?;
    }
    Ok(())
}

/// It asks as any caller would, so there is one way to purge.
async fn apply_retention(projector: &Projector, tenant: &Tenant) -> Result<()> {
    let Some(retention) = tenant.retention_ms else {
        return Ok(());
    };
    let cutoff = Millis(now().0.saturating_sub_unsigned(retention));
    let before = Some((cutoff, LogKey(0)));
    let query = SessionQuery {
        include_hidden: true,
        before,
        ..SessionQuery::default()
    };
    let sessions = patiently(projector.store.sessions(&tenant.id, query, 1_000))
        .await?
        .into_iter()
        .filter(|row| !row.session.is_busy());
    let query = TaskQuery {
        before,
        ..TaskQuery::default()
    };
    let tasks = patiently(projector.store.tasks(&tenant.id, query, 1_000))
        .await?
        .into_iter()
        .filter(|row| !row.task.state.is_open());

    let mut changes: Vec<_> = sessions
        .map(|row| {
            Change::Session(
                row.name.id,
                Command::Expire {
                    unchanged_since: cutoff,
                },
            )
        })
        .collect();
    changes.extend(tasks.map(|row| {
        Change::Task(
            row.id,
            TaskCommand::Expire {
                unchanged_since: cutoff,
            },
        )
    }));
    for change in changes {
        let (actor, tenant) = (Actor::named("retention"), tenant.id.clone());
        let request = CommandRequest {
            id: random_id("cmd"),
            idempotency: None,
            actor,
            tenant,
            change,
            traceparent: None,
        };
        let _: CommandReply = projector
            .bus
            .request(subject::COMMAND.into(), encode(&request), DATABASE_TIMEOUT)
            .await?;
    }
    Ok(())
}
