//! After a restore from backup. Whatever was open then may have run since, so none of it may run now.

use std::time::Duration;

use anyhow::{Context, Result};
use daybook_bus::{Change, CommandRequest, random_id};
use daybook_domain::{Actor, Command, Millis, TaskCommand, TenantId};
use daybook_store::LogKey;
use daybook_telemetry::now;

use crate::{LEADER_SILENCE, Options, Projector, inbox::Input, leader::Leader, round::Round};

/// Leads for one short term, in which it ends all that is open. Then it empties the streams, and leaves the events
/// in the outbox for the next leader to publish. Returns how many sessions and tasks were open.
pub async fn recover(options: Options) -> Result<usize> {
    let projector = Projector::new(options).await?;
    let (store, events) = (&projector.store, &projector.config.events);
    store.ping().await?;
    store.migrate().await?;
    tokio::time::sleep(LEADER_SILENCE + Duration::from_millis(100)).await;
    anyhow::ensure!(projector.bus.is_connected(), "NATS is unreachable");
    let epoch = store
        .campaign(LEADER_SILENCE, None)
        .await?
        .context("a projector is running; stop them all first")?;

    // With an empty board, no task starts while others are being ended.
    let mut leader = Leader::new(
        projector.clone(),
        epoch,
        Default::default(),
        tokio::sync::mpsc::channel(1).0,
    )
    .await?;
    let mut ended = 0;
    loop {
        let tasks = store.open_tasks(LogKey(0)).await?.into_iter();
        let mut inputs: Vec<_> = tasks
            .map(|row| {
                input(
                    row.log.name.parts().0,
                    Change::Task(row.id, TaskCommand::Recover),
                )
            })
            .collect();
        if inputs.is_empty() {
            let sessions = store.active_sessions(LogKey(0)).await?.into_iter();
            inputs.extend(sessions.map(|row| {
                input(
                    &row.name.tenant,
                    Change::Session(row.name.id, Command::Recover),
                )
            }));
        }
        if inputs.is_empty() {
            break;
        }
        ended += inputs.len();
        Round::new(&mut leader).play(inputs).await?;
    }

    projector.bus.reset_streams().await?;
    store
        .publish_again(Millis(
            now()
                .0
                .saturating_sub_unsigned(events.max_age.as_millis() as u64),
        ))
        .await?;
    store.resign(epoch).await?;
    Ok(ended)
}

fn input(tenant: &TenantId, change: Change) -> Input {
    let (id, actor, tenant) = (random_id("cmd"), Actor::named("recover"), tenant.clone());
    Input::Command(
        "_INBOX.nobody".into(),
        CommandRequest {
            id,
            idempotency: None,
            actor,
            tenant,
            change,
            traceparent: None,
        },
    )
}
