//! What needs a session's files: shell commands, pushes and diffs.

use std::{sync::Mutex, time::Duration};

use daybook_api::{
    Code, NoArg, Push, Pushed, Shell,
    action::{DiffWorkspace, PushWorkspace, RunShell},
};
use daybook_bus::RunnerRequest;
use daybook_domain::{
    Accepted, Capacity, Command, Diff, Event, Job, Session, ShellOutput, Stored, WorkspacePushed,
};
use daybook_telemetry::now;

use super::{LONGEST_WAIT, check_text, workspaces};
use crate::{
    call::{Call, Handle, unexpected},
    failure::{Failure, Result, require},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);
/// How long a job waits for a run and its clone. After that it never runs.
const START_TIMEOUT: Duration = Duration::from_mins(5);
/// With no live runner to start it, a job waits only as long as one takes to come back.
const NO_RUNNER_TIMEOUT: Duration = Duration::from_secs(20);
const DIFF_BYTES: usize = 64 * 1024 * 1024;

impl Handle for RunShell {
    async fn handle(
        call: &Call,
        Shell {
            command,
            timeout_ms,
        }: Shell,
    ) -> Result<ShellOutput> {
        check_text("command", &command)?;
        let timeout_ms = timeout_ms.unwrap_or(DEFAULT_TIMEOUT.as_millis() as u64);
        let longest = LONGEST_WAIT.as_millis() as u64;
        require((1..=longest).contains(&timeout_ms), || {
            Code::Invalid.at("timeoutMs", format!("must be from 1 to {longest}"))
        })?;
        match run(call, |_| Job::Shell {
            command,
            timeout_ms,
        })
        .await?
        {
            Event::ShellRan(ran) => Ok(ran.output),
            other => Err(Failure::internal(format!(
                "a shell command ended with {}",
                other.kind()
            ))),
        }
    }
}

impl Handle for PushWorkspace {
    async fn handle(call: &Call, Push { branch, message }: Push) -> Result<Pushed> {
        workspaces::check_ref("branch", &branch)?;
        message
            .iter()
            .try_for_each(|message| check_text("message", message))?;
        let message = |session: &Session| {
            message
                .or(session.title.clone())
                .unwrap_or_else(|| "Changes from a Daybook session".into())
        };
        match run(call, |session| Job::Push {
            branch,
            message: message(session),
        })
        .await?
        {
            Event::WorkspacePushed(WorkspacePushed { branch, commit, .. }) => {
                Ok(Pushed { branch, commit })
            }
            other => Err(Failure::internal(format!(
                "a push ended with {}",
                other.kind()
            ))),
        }
    }
}

impl Handle for DiffWorkspace {
    /// Every checkpoint carries a diff, so reading one never has to wake a session.
    async fn handle(call: &Call, _: NoArg) -> Result<Diff> {
        let session = call.row().await?.session;
        if let Some(run) = &session.run {
            let complaint = call
                .inquire(
                    &session.settings.pool,
                    &run.runner,
                    &RunnerRequest::Checkpoint(run.id.clone()),
                    DEFAULT_TIMEOUT,
                )
                .await?;
            require(complaint.is_empty(), || {
                Code::JobFailed.because(complaint.clone())
            })?;
        }
        loop {
            let row = call.row().await?;
            let Some(id) = row
                .session
                .checkpoint
                .and_then(|checkpoint| checkpoint.diff)
            else {
                return Ok(Diff::default());
            };
            match call.store().checkpoint_blob(row.log.key, &id).await? {
                Some(packed) => {
                    let json =
                        zstd::bulk::decompress(&packed, DIFF_BYTES).map_err(Failure::internal)?;
                    let diff: std::result::Result<Diff, String> = serde_json::from_slice(&json)?;
                    return Ok(diff.map_err(|why| Code::JobFailed.because(why))?);
                }
                None if call.store().head(&row.log.name).await? == row.log.head => {
                    return Err(Failure::internal("a diff is missing"));
                }
                // A newer checkpoint has just replaced it.
                None => {}
            }
        }
    }
}

/// Queues a job, and returns the event that ends it well.
async fn run(call: &Call, job: impl FnOnce(&Session) -> Job) -> Result<Event> {
    let row = call.row().await?;
    let follower = call.gateway.feeds.follow(row.log.name.clone()).await?;
    let settings = &row.session.settings;
    let runners = call
        .store()
        .runners(std::slice::from_ref(&settings.pool))
        .await?;
    let patience = match Capacity::of(&runners, &settings.pool, &settings.adapter) {
        Capacity::NoRunner => NO_RUNNER_TIMEOUT,
        Capacity::Full | Capacity::Free => START_TIMEOUT,
    };
    let (id, since) = match call
        .command(Command::StartJob {
            job: job(&row.session),
            start_by: now().plus(patience),
        })
        .await?
    {
        Accepted::Job { id, since } => (id, since),
        other => return unexpected(&other),
    };
    let searched = Mutex::new(since);
    let searched = || searched.lock().expect("nothing panics under this lock");
    let result = || async {
        let head = call.row().await?.log.head;
        let (after, mut found) = (*searched(), None);
        let visit = |stored: Stored| {
            if Event::ENDINGS.contains(&&*stored.kind) {
                found = found
                    .take()
                    .or(Some(stored.decode()?.event).filter(|event| event.ended_job() == Some(id)));
            }
            Ok(())
        };
        call.store()
            .each_event(row.log.key, after, head, visit)
            .await?;
        *searched() = head;
        Ok(found)
    };
    match follower
        .until(call, patience + 3 * LONGEST_WAIT, result)
        .await?
    {
        Some(Event::JobFailed(failed)) => Err(Code::JobFailed.because(failed.error).into()),
        Some(event) => Ok(event),
        None => Err(Code::Unavailable
            .because("it has not ended yet; retry with the same Idempotency-Key to go on waiting")
            .into()),
    }
}
