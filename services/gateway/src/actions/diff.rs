//! `workspace:diff`: finds the two checkpoints to compare, and wakes no session for it.

use std::time::Duration;

use daybook_api::{Code, DiffQuery, action::DiffWorkspace};
use daybook_bus::RunnerRequest;
use daybook_checkpoint::{Chunk, Source};
use daybook_diff::{Limits, NoDiff};
use daybook_domain::{Checkpoint, ChunkId, Diff, Refusal, Session, SessionRef, TurnId};
use daybook_store::{SessionRow, Store};
use tokio::{
    runtime::Handle as Runtime,
    time::{Instant, timeout_at},
};

use super::{
    call::{Call, Handle},
    turn_end,
};
use crate::failure::{Failure, Result, require};

const CHECKPOINT_TIMEOUT: Duration = Duration::from_mins(1);
/// For its place among the gateway's diffs, and for the work.
const DIFF_TIMEOUT: Duration = Duration::from_mins(1);
const BYTES_PER_READ: usize = 4 * 1024 * 1024;

#[derive(Clone, PartialEq)]
struct Span {
    /// A manifest. `None` stands for the files that the session began with.
    start: Option<ChunkId>,
    end: Option<Checkpoint>,
    /// Turns that belong to it, and that `end` does not cover.
    unsaved_turns: Vec<TurnId>,
}

struct SessionChunks {
    store: Store,
    session: SessionRef,
}

impl Handle for DiffWorkspace {
    async fn handle(call: &Call, DiffQuery { turn_id }: DiffQuery) -> Result<Diff> {
        let mut row = call.load_session().await?;
        let is_up_to_now = turn_id.is_none() || turn_id == row.session.running_turn_id();
        if is_up_to_now && row.session.run.is_some() {
            take_checkpoint(call, &row.session).await?;
            row = call.load_session().await?;
        }
        let mut span = find_span(call, &row, turn_id).await?;
        loop {
            let failure = match compare(call, span.clone()).await {
                Ok(mut diff) => {
                    diff.truncated |= !span.unsaved_turns.is_empty();
                    diff.unsaved_turns = span.unsaved_turns;
                    return Ok(diff);
                }
                Err(failure @ Failure::Hidden { .. }) => failure,
                Err(failure) => return Err(failure),
            };
            // A checkpoint that a newer one has replaced may be collected while it is read.
            let newer = find_span(call, &call.load_session().await?, turn_id).await?;
            if newer == span {
                return Err(failure);
            }
            span = newer;
        }
    }
}

/// Returns once the session's checkpoint has the files as they are now.
async fn take_checkpoint(call: &Call, session: &Session) -> Result<()> {
    let Some(run) = &session.run else {
        return Ok(());
    };
    let request = RunnerRequest::Checkpoint(run.id.clone());
    let pool = &session.settings.pool;
    let error = call
        .ask_runner(pool, &run.runner, &request, CHECKPOINT_TIMEOUT)
        .await?;
    require(error.is_empty(), || Code::JobFailed.because(&error))
}

async fn find_span(call: &Call, row: &SessionRow, turn_id: Option<TurnId>) -> Result<Span> {
    let Some(turn_id) = turn_id else {
        return Ok(Span {
            start: None,
            end: row.session.checkpoint.clone(),
            unsaved_turns: row.session.ended_unsaved_turns(),
        });
    };
    let (start, end) = checkpoints_around(call, row, turn_id).await?;
    let start = match start {
        Some(start) if start.diff.is_some() && start.manifest.is_none() => {
            let why = format!("turn {turn_id} began at a checkpoint of 0.1.0; leave out turn_id");
            return Err(Code::NoCheckpoint.because(why).into());
        }
        Some(start) => start.manifest,
        None => None,
    };
    Ok(Span {
        start,
        end,
        unsaved_turns: Vec::new(),
    })
}

async fn checkpoints_around(
    call: &Call,
    row: &SessionRow,
    turn_id: TurnId,
) -> Result<(Option<Checkpoint>, Option<Checkpoint>)> {
    let store = call.store();
    let turn = store.turns(row, turn_id, false, 1).await?.pop();
    let turn = turn.filter(|turn| turn.id == turn_id);
    let turn = turn.ok_or(Refusal::NoTurn(turn_id))?;
    if let Some(forked_from) = row.session.forked_from()
        && turn.inheritance.is_some()
    {
        let refusal = Refusal::Inherited {
            turn: turn_id,
            parent: forked_from.session_id.clone(),
        };
        return Err(refusal.into());
    }
    if let Some(started) = turn.started
        && row.session.running_turn_id() == Some(turn_id)
    {
        let start = store.checkpoint_before(row.log.key, started).await?;
        return Ok((start, row.session.checkpoint.clone()));
    }
    let kept_turns = call.gateway.config.projector.kept_turns;
    let refuse = |why| turn_end::refusal_for(why, turn_id);
    let found = store.turn_checkpoints(row, turn_id, kept_turns).await?;
    let found = found.map_err(refuse)?;
    if !found.is_saved || found.end.is_none() {
        return Err(Refusal::NotSaved(turn_id).into());
    }
    Ok((found.start.map_err(refuse)?, found.end))
}

async fn compare(call: &Call, span: Span) -> Result<Diff> {
    let Some(end) = span.end else {
        return Ok(Diff::default());
    };
    let chunks = SessionChunks {
        store: call.store().clone(),
        session: call.session_ref()?,
    };
    let work = async move {
        match (end.manifest, &end.diff) {
            (Some(end), _) => {
                daybook_diff::between(&chunks, span.start, end, Limits::default()).await
            }
            (None, Some(stored)) => daybook_diff::read_stored(&chunks, stored).await,
            (None, None) => Ok(Diff::default()),
        }
    };
    let deadline = Instant::now() + DIFF_TIMEOUT;
    let too_long = |_| Code::Unavailable.because("the diff took too long; retry");
    let permit = timeout_at(deadline, call.gateway.diffs.clone().acquire_owned());
    let permit = permit.await.map_err(too_long)?;
    let runtime = Runtime::current();
    let thread = tokio::task::spawn_blocking(move || {
        // The thread has the permit, since it goes on if the caller hangs up.
        let _permit = permit;
        runtime.block_on(timeout_at(deadline, work))
    });
    thread.await.map_err(Failure::internal)?.map_err(too_long)?
}

impl Source for SessionChunks {
    type Error = Failure;

    async fn get(&self, ids: &[ChunkId]) -> Result<Vec<Chunk>> {
        Ok(self
            .store
            .chunks(&self.session, ids, BYTES_PER_READ)
            .await?)
    }
}

impl From<daybook_checkpoint::Error> for Failure {
    fn from(error: daybook_checkpoint::Error) -> Self {
        Self::internal(error)
    }
}

impl From<NoDiff> for Failure {
    fn from(NoDiff(why): NoDiff) -> Self {
        Code::JobFailed.because(why).into()
    }
}
