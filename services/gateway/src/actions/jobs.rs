//! What needs a session's files: shell commands and pushes.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use daybook_api::{
    Code, Push, Pushed, Shell,
    action::{PushWorkspace, RunShell},
};
use daybook_domain::{Accepted, Capacity, Command, Event, Job, Seq, Settings, ShellOutput, Stored};
use daybook_telemetry::now;

use super::{
    call::{Call, Handle, unexpected},
    checks::{check_branch, check_optional_text, check_text},
    waiting::LONGEST_WAIT,
};
use crate::failure::{Failure, Result, require};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);
/// How long a job waits for a run and its clone. After that it never runs.
const START_TIMEOUT: Duration = Duration::from_mins(5);
/// With no live runner to start it, a job waits only as long as one takes to come back.
const NO_RUNNER_TIMEOUT: Duration = Duration::from_secs(20);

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
        let session = call.load_session().await?.session;
        match run(
            call,
            &session.settings,
            Job::Shell {
                command,
                timeout_ms,
            },
        )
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
        if let Some(branch) = &branch {
            check_branch("branch", branch)?;
        }
        check_optional_text("message", message.as_deref())?;
        let row = call.load_session().await?;
        let push = Job::Push {
            branch: branch.unwrap_or_else(|| row.name.id.own_branch()),
            message,
            author: call.caller.author(),
            contributors: Vec::new(),
            purpose: None,
        };
        match run(call, &row.session.settings, push).await? {
            Event::WorkspacePushed(pushed) => Ok(Pushed {
                branch: pushed.branch,
                commit: pushed.commit,
                skipped: pushed.skipped,
                submodules: pushed.submodules,
            }),
            other => Err(Failure::internal(format!(
                "a push ended with {}",
                other.kind()
            ))),
        }
    }
}

/// Queues a job, and returns the event that ends it well.
pub(super) async fn run(call: &Call, settings: &Settings, job: Job) -> Result<Event> {
    let ended = run_unless_needless(call, settings, job).await?;
    ended.ok_or_else(|| Failure::internal("the job was not queued"))
}

pub(super) async fn capacity_for(call: &Call, settings: &Settings) -> Result<Capacity> {
    let pools = std::slice::from_ref(&settings.pool);
    let runners = call.store().runners(pools).await?;
    Ok(Capacity::of(&runners, &settings.pool, &settings.adapter))
}

pub(super) async fn start_timeout(call: &Call, settings: &Settings) -> Result<Duration> {
    Ok(match capacity_for(call, settings).await? {
        Capacity::NoRunner => NO_RUNNER_TIMEOUT,
        Capacity::Full | Capacity::Free => START_TIMEOUT,
    })
}

/// `None` if the leader finds that there is nothing to do.
pub(super) async fn run_unless_needless(
    call: &Call,
    settings: &Settings,
    job: Job,
) -> Result<Option<Event>> {
    let follower = call.follow_session().await?;
    let start_timeout = start_timeout(call, settings).await?;
    let start_by = now().plus(start_timeout);
    let accepted = call.command(Command::StartJob { job, start_by }).await?;
    let (id, since) = match accepted {
        Accepted::Job { id, since } => (id, since),
        Accepted::Done => return Ok(None),
        other => return unexpected(&other),
    };

    let searched = AtomicU64::new(since.0);
    let timeout = start_timeout + 3 * LONGEST_WAIT;
    let is_end = |event: &Event| event.ended_job() == Some(id);
    match call
        .wait_until(follower, timeout, || find_ending(call, is_end, &searched))
        .await?
    {
        Some(Event::JobFailed(failed)) => Err(Code::JobFailed.because(failed.error).into()),
        Some(event) => Ok(Some(event)),
        None => Err(not_ended_yet()),
    }
}

pub(super) fn not_ended_yet() -> Failure {
    let why = "it has not ended yet; retry with the same Idempotency-Key to go on waiting";
    Code::Unavailable.because(why).into()
}

/// Looks for the first such event after the sequence `searched`, and moves that on.
pub(super) async fn find_ending(
    call: &Call,
    is_wanted: impl Fn(&Event) -> bool,
    searched: &AtomicU64,
) -> Result<Option<Event>> {
    let log = call.load_session().await?.log;
    let mut found = None;
    let visit = |stored: Stored| {
        if found.is_none()
            && Event::ENDINGS.contains(&&*stored.kind)
            && let Some(recorded) = stored.decode()?
            && is_wanted(&recorded.event)
        {
            found = Some(recorded.event);
        }
        Ok(())
    };
    let after = Seq(searched.load(Ordering::Relaxed));
    call.store()
        .each_event(log.key, after, log.head, visit)
        .await?;
    searched.store(log.head.0, Ordering::Relaxed);
    Ok(found)
}
