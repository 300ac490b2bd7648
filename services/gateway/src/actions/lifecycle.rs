//! Renaming, stopping, archiving, destroying and purging. Each answers once it is done.

use std::{collections::BTreeSet, time::Duration};

use daybook_api::{
    Code, NoArg, Purged, SessionView,
    action::{
        ArchiveSession, DestroySession, PurgeSession, SetTitle, StopSession, UnarchiveSession,
    },
};
use daybook_bus::RunnerRequest;
use daybook_domain::{Accepted, Command, LogName, SessionRef, limit};
use daybook_store::Reader;
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::{
    call::{Call, Handle, unexpected},
    sessions,
};
use crate::failure::{Result, require};

/// Time for an agent to ignore its cancel and for a large checkpoint, or for a dead runner's lease
/// to expire.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_mins(2);
const SWEEP_TIMEOUT: Duration = Duration::from_secs(20);
const ERASE_POLL_INTERVAL: Duration = Duration::from_millis(25);

impl Handle for SetTitle {
    async fn handle(call: &Call, title: String) -> Result<SessionView> {
        let title = limit::first_chars(title.trim(), limit::TITLE_CHARS);
        require(!title.is_empty(), || {
            Code::Invalid.at("argument", "the title must not be empty")
        })?;
        call.command(Command::SetTitle(title.into())).await?;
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
        let session = call.session_ref()?;
        sweep(call, &session).await?;
        let kept_turns = call.gateway.config.projector.kept_turns;
        call.store().collect(&session, kept_turns).await?;
        erase_objects(call).await?;
        Ok(view)
    }
}

impl Handle for PurgeSession {
    async fn handle(call: &Call, _: NoArg) -> Result<Purged> {
        until_erased(call, call.command(Command::Purge).await?).await
    }
}

/// Waits until the content of every log that a command has purged is gone.
pub(super) async fn until_erased(call: &Call, accepted: Accepted) -> Result<Purged> {
    let Accepted::Purged(logs) = &accepted else {
        return unexpected(&accepted);
    };
    let deadline = Instant::now() + STOP_TIMEOUT;
    let mut forks = BTreeSet::new();
    for name in logs {
        if let LogName::Session(session) = name {
            sweep(call, session).await?;
            forks.extend(call.store().forks_of(session).await?);
        }
        let Some(log) = call.store().log(name).await? else {
            continue;
        };
        // The publisher erases the log's content, in Postgres and on JetStream.
        while call
            .store()
            .is_behind_on(Reader::JetStream, log.key)
            .await?
        {
            require(Instant::now() < deadline, || {
                Code::Unavailable
                    .because("the purge is recorded, and will finish when JetStream is back")
            })?;
            sleep(ERASE_POLL_INTERVAL).await;
        }
    }
    erase_objects(call).await?;
    Ok(Purged {
        forks: forks.into_iter().collect(),
    })
}

/// The leader would erase them too, a little later.
async fn erase_objects(call: &Call) -> Result<()> {
    let erasing = Box::pin(call.store().erase_loose_objects(call.tenant()));
    let obstacle = match timeout(STOP_TIMEOUT, erasing).await {
        Ok(Err(daybook_store::Error::Objects(fault))) => fault.to_string(),
        Ok(erased) => return Ok(erased?),
        Err(_) => "there is much to erase".into(),
    };
    let why = format!("it is recorded, and its bytes will be erased later: {obstacle}");
    Err(Code::Unavailable.because(why).into())
}

async fn stop(call: &Call, command: Command) -> Result<SessionView> {
    let follower = call.follow_session().await?;
    let accepted = call.command(command).await?;
    let Accepted::Stopping(run) = &accepted else {
        return unexpected(&accepted);
    };
    if let Some(run) = run {
        let if_ended = || async {
            let row = call.load_session().await?;
            Ok(Some(row).filter(|row| !row.session.is_held_by(run)))
        };
        let stopped = call.wait_until(follower, STOP_TIMEOUT, if_ended).await?;
        require(stopped.is_some(), || {
            Code::Unavailable.because("the run has been told to stop, and has not ended yet")
        })?;
    }
    sessions::read(call).await
}

/// Has the pool's runners remove the session's folder. One that is down does so when it next
/// starts, or within minutes of coming back.
async fn sweep(call: &Call, session: &SessionRef) -> Result<()> {
    let Some(row) = call.store().session(session).await? else {
        return Ok(());
    };
    let pool = &row.session.settings.pool;
    let runners = call.store().runners(std::slice::from_ref(pool)).await?;
    let request = RunnerRequest::Sweep(session.clone());
    let sweeps = runners
        .iter()
        .map(|runner| call.ask_runner(pool, &runner.id, &request, SWEEP_TIMEOUT));
    join_all(sweeps).await;
    Ok(())
}
