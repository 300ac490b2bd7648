//! Renaming, stopping, archiving, destroying and purging. Each answers once it is done.

use std::time::Duration;

use daybook_api::{
    Code, NoArg, SessionView,
    action::{
        ArchiveSession, DestroySession, PurgeSession, SetTitle, StopSession, UnarchiveSession,
    },
};
use daybook_bus::RunnerRequest;
use daybook_domain::{Accepted, Command, LogName, PoolId, limit};
use daybook_store::LogKey;
use tokio::time::Instant;

use super::{sessions, tasks};
use crate::{
    call::{Call, Handle, unexpected},
    failure::{Failure, Result, require},
};

/// Time for an agent to ignore its cancel and for a large checkpoint, or for a dead runner's lease to expire.
pub(super) const TIMEOUT: Duration = Duration::from_mins(2);

impl Handle for SetTitle {
    async fn handle(call: &Call, title: String) -> Result<SessionView> {
        require(!title.trim().is_empty(), || {
            Code::Invalid.at("argument", "the title must not be empty")
        })?;
        call.command(Command::SetTitle(
            limit::first_chars(title.trim(), limit::TITLE_CHARS).into(),
        ))
        .await?;
        sessions::read(call).await
    }
}

impl Handle for StopSession {
    async fn handle(call: &Call, _: NoArg) -> Result<SessionView> {
        stop(call, Command::Stop).await
    }
}

impl Handle for ArchiveSession {
    async fn handle(call: &Call, _: NoArg) -> Result<SessionView> {
        stop(call, Command::Archive).await
    }
}

impl Handle for UnarchiveSession {
    async fn handle(call: &Call, _: NoArg) -> Result<SessionView> {
        call.command(Command::Unarchive).await?;
        sessions::read(call).await
    }
}

impl Handle for DestroySession {
    async fn handle(call: &Call, _: NoArg) -> Result<SessionView> {
        let view = stop(call, Command::Destroy).await?;
        sweep(call, &call.row().await?.session.settings.pool).await?;
        Ok(view)
    }
}

impl Handle for PurgeSession {
    async fn handle(call: &Call, _: NoArg) -> Result<()> {
        // Its task and the other attempts have the same text.
        let known = call.store().session(&call.name()?).await?;
        if let Some(task) = known.and_then(|row| row.session.settings.task_id.clone()) {
            tasks::purge_attempts(&call.unkeyed(), &task, call.session.as_ref()).await?;
            unless_gone(tasks::erase(&call.unkeyed(), &task).await)?;
        }
        purge(call).await
    }
}

pub(super) async fn purge(call: &Call) -> Result<()> {
    call.command(Command::Purge).await?;
    let Some(tombstone) = call.store().session(&call.name()?).await? else {
        return Ok(());
    };
    sweep(call, &tombstone.session.settings.pool).await?;
    until_erased(call, tombstone.log.key).await
}

/// The publisher erases a log's content just before it publishes the tombstone.
pub(super) async fn until_erased(call: &Call, log: LogKey) -> Result<()> {
    let deadline = Instant::now() + TIMEOUT;
    while call.store().has_unpublished(log).await? {
        require(Instant::now() < deadline, || {
            Code::Unavailable
                .because("the purge is recorded, and will finish when JetStream is back")
        })?;
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(())
}

/// What was purged before is no obstacle to purging what belongs with it.
pub(super) fn unless_gone(purged: Result<()>) -> Result<()> {
    match purged {
        Err(Failure::Public(error)) if matches!(error.code, Code::NoSession | Code::NoTask) => {
            Ok(())
        }
        other => other,
    }
}

async fn stop(call: &Call, command: Command) -> Result<SessionView> {
    let follower = call
        .gateway
        .feeds
        .follow(LogName::Session(call.name()?))
        .await?;
    match call.command(command).await? {
        Accepted::Stopping(None) => {}
        Accepted::Stopping(Some(run)) => {
            let gone = || async { Ok((!call.row().await?.session.is_held_by(&run)).then_some(())) };
            let stopped = follower.until(call, TIMEOUT, gone).await?;
            stopped.ok_or_else(|| {
                Code::Unavailable.because("the run has been told to stop, and has not ended yet")
            })?;
        }
        other => return unexpected(&other),
    }
    sessions::read(call).await
}

/// A runner that is away sweeps when it next starts, or within minutes of coming back.
async fn sweep(call: &Call, pool: &PoolId) -> Result<()> {
    let (runners, inquiry) = (
        call.store().runners(std::slice::from_ref(pool)).await?,
        RunnerRequest::Sweep(call.name()?),
    );
    futures::future::join_all(
        runners
            .iter()
            .map(|runner| call.inquire(pool, &runner.id, &inquiry, Duration::from_secs(20))),
    )
    .await;
    Ok(())
}
