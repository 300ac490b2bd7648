//! After a restore from backup. Whatever was open then may have run since, so none of it may run
//! now.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use daybook_bus::{Change, CommandRequest};
use daybook_domain::{Command, Fault, Millis, ScheduleRun, TaskCommand, TenantId};
use daybook_store::{LogKey, Reader, Store};
use daybook_telemetry::now;
use tokio::sync::mpsc;

use crate::{
    condition::LEADER_TIMEOUT,
    inbox::Input,
    projector::{Options, Projector},
    publisher::Handoff,
    round::{self, Term},
};

/// Leads for one short term, in which it ends all that is open. Then it empties the streams, and
/// leaves the events for the next leader to publish. Returns how many sessions and
/// tasks were open.
pub async fn recover(options: Options) -> Result<usize> {
    let projector = Projector::new(options).await?;
    let store = &projector.store;
    store.try_migrate().await?;
    tokio::time::sleep(LEADER_TIMEOUT + Duration::from_millis(100)).await;
    ensure!(projector.bus.is_connected(), "NATS is unreachable");
    let epoch = store
        .campaign(LEADER_TIMEOUT, None)
        .await?
        .context("a projector is running; stop them all first")?;

    // Its task queues stay empty, so no task starts while others are being ended.
    let (offers, _) = mpsc::channel(1);
    let (forge_news, _) = mpsc::unbounded_channel();
    let handoff = Handoff::default();
    let mut term = Term::new(projector.clone(), epoch, handoff, offers, forge_news).await?;
    let mut ended = 0;
    loop {
        let inputs = next_to_end(store).await?;
        if inputs.is_empty() {
            break;
        }
        ended += inputs.len();
        round::play(&mut term, inputs).await?;
    }

    pass_over_schedules(store).await?;

    projector.bus.reset_streams().await?;
    let max_age_ms = projector.config.events.max_age.as_millis() as u64;
    let oldest_kept = Millis(now().0.saturating_sub_unsigned(max_age_ms));
    store.read_again(Reader::JetStream, oldest_kept).await?;
    store.publish_audit_again(oldest_kept).await?;
    store.resign(epoch).await?;
    Ok(ended)
}

/// A time that has come since the backup may have had its task.
async fn pass_over_schedules(store: &Store) -> Result<()> {
    let now = now();
    for row in store.due_schedules(now, usize::MAX).await? {
        let timetable = row.schedule.timetable()?;
        let why = "it may have run before the database was restored";
        let run = ScheduleRun {
            due_at: timetable.latest_by(now).unwrap_or(now),
            task_id: None,
            fault: Some(Fault::new("recover", why)),
        };
        let next = timetable.next_after(now);
        store.advance_schedule(&row, &run, next).await?;
    }
    Ok(())
}

/// Tasks go first, or the end of an attempt's session would queue its task again.
async fn next_to_end(store: &Store) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for row in store.open_tasks(LogKey(0)).await? {
        inputs.push(command(
            row.log.name.tenant(),
            Change::Task(row.id, TaskCommand::Recover),
        ));
    }
    if inputs.is_empty() {
        for row in store.active_sessions(LogKey(0)).await? {
            inputs.push(command(
                &row.name.tenant,
                Change::Session(row.name.id, Command::Recover),
            ));
        }
    }
    Ok(inputs)
}

fn command(tenant: &TenantId, change: Change) -> Input {
    Input::Command {
        reply: "_INBOX.nobody".into(),
        request: CommandRequest::internal("recover", tenant, change).into(),
    }
}
