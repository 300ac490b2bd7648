//! A task is queued, attempted in a new session, and given a verdict.

use std::sync::Arc;

use super::{Context, RESTORED};
use crate::{
    Aggregate, Attempt, AttemptResult, Chosen, Command, Empty, Event, Fault, FollowUp, Millis,
    Outcome, Prompt, Refusal, Requester, Session, SessionId, Task, TaskCommand, TaskEnded,
    TaskState, TaskWork, limit, name_of,
};

/// `waiting` is how many tasks of the role wait already.
pub fn command(
    log: &mut Aggregate<Task>,
    command: TaskCommand,
    waiting: usize,
    context: Context,
) -> Result<(), Refusal> {
    let Some(task) = &log.state else {
        return match command {
            TaskCommand::Submit(work) => queue(log, work, waiting, context),
            TaskCommand::SubmitOnce { until, .. } if until <= context.now => {
                Err(Refusal::Overtaken)
            }
            TaskCommand::SubmitOnce { work, .. } => queue(log, work, waiting, context),
            _ => Err(Refusal::NoTask),
        };
    };
    if task.purged {
        return match command {
            TaskCommand::Submit(_) | TaskCommand::SubmitOnce { .. } => Err(Refusal::Purged),
            _ => Err(Refusal::NoTask),
        };
    }
    let now = context.now;
    match command {
        TaskCommand::Submit(work) => {
            if task.state == TaskState::Failed {
                queue(log, work, waiting, context)?;
            }
        }
        TaskCommand::SubmitOnce { .. } => {}
        TaskCommand::Retry(work) => match task.state {
            TaskState::Failed | TaskState::Cancelled => queue(log, work, waiting, context)?,
            TaskState::Queued | TaskState::Running | TaskState::Done => {
                return Err(Refusal::TaskState(format!(
                    "it is {}",
                    name_of(&task.state)
                )));
            }
        },
        TaskCommand::Cancel => {
            if let Some(session) = task.running_in() {
                // The end of its turn then settles the task.
                log.follow_ups.push(FollowUp::StopSession(session.clone()));
            } else if task.state == TaskState::Queued {
                end_unattempted(log, TaskState::Cancelled, now);
            }
        }
        TaskCommand::Purge => {
            for attempt in &task.attempts {
                log.follow_ups
                    .push(FollowUp::PurgeSession(attempt.session_id.clone()));
            }
            log.emit(now, Event::TaskPurged(Empty {}));
        }
        // Its attempts' sessions expire by their own age.
        TaskCommand::Expire { unchanged_since } => {
            if task.state.is_open() || task.updated_at > unchanged_since {
                return Err(Refusal::Busy);
            }
            log.emit(now, Event::TaskPurged(Empty {}));
        }
        TaskCommand::Recover => {
            if task.state.is_open() {
                let attempt = task.running_in().map(|session| Attempt {
                    session_id: session.clone(),
                    outcome: Some(Outcome::Interrupted),
                });
                log.emit(now, Event::Fault(Fault::new("recover", RESTORED)));
                log.emit(
                    now,
                    Event::TaskEnded(TaskEnded {
                        state: TaskState::Failed,
                        head: None,
                        attempt,
                    }),
                );
            }
        }
    }
    Ok(())
}

/// Creates the session for an attempt at `work`. Tell the task with [`attempted`].
pub fn create_session(
    session: &mut Aggregate<Session>,
    id: &SessionId,
    work: &TaskWork,
    context: Context,
) -> Result<(), Refusal> {
    let mut settings = work.settings.clone();
    if let Some(options) = &mut Arc::make_mut(&mut settings).pull_request {
        options.branch.get_or_insert_with(|| id.own_branch());
    }
    let create = Command::Create {
        title: None,
        settings,
        chosen: Chosen::default(),
        prompt: Some(Prompt::text(&work.text)),
    };
    let submitter = Requester {
        actor: work.owner.clone(),
        principal: work.principal.clone(),
        scopes: Vec::new(),
    };
    super::command(session, create, &submitter, context)?;
    Ok(())
}

/// Records the session in which a queued task now runs, or fails the task if none could be made.
pub fn attempted(log: &mut Aggregate<Task>, session: Result<SessionId, Refusal>, now: Millis) {
    match session {
        Ok(session_id) => log.emit(
            now,
            Event::TaskStarted(Attempt {
                session_id,
                outcome: None,
            }),
        ),
        Err(refusal) => {
            log.emit(now, Event::Fault(Fault::new("start", refusal.to_string())));
            end_unattempted(log, TaskState::Failed, now);
        }
    }
}

/// Gives the verdict on an attempt whose turn has ended, and has its agent closed.
pub fn settle(
    log: &mut Aggregate<Task>,
    session_id: &SessionId,
    result: &AttemptResult,
    now: Millis,
) {
    if !result.is_pushing {
        log.follow_ups
            .push(FollowUp::StopSession(session_id.clone()));
    }
    let Some(task) = &log.state else { return };
    if task.running_in() != Some(session_id) {
        return;
    }
    let has_attempts_left = task.attempts_left > 0;
    for fault in result.faults() {
        log.emit(now, Event::Fault(fault));
    }
    let attempt = Attempt {
        session_id: session_id.clone(),
        outcome: Some(result.outcome),
    };
    let state = match result.outcome {
        Outcome::Interrupted if has_attempts_left => {
            log.emit(now, Event::TaskRequeued(attempt));
            return;
        }
        Outcome::Done => TaskState::Done,
        Outcome::Cancelled => TaskState::Cancelled,
        Outcome::Failed | Outcome::Interrupted => TaskState::Failed,
    };
    log.emit(
        now,
        Event::TaskEnded(TaskEnded {
            state,
            head: result.last_line.clone(),
            attempt: Some(attempt),
        }),
    );
}

/// For what goes wrong after its verdict.
pub fn add_fault(log: &mut Aggregate<Task>, fault: Fault, now: Millis) {
    if log.state.as_ref().is_some_and(|task| !task.purged) {
        log.emit(now, Event::Fault(fault));
    }
}

fn queue(
    log: &mut Aggregate<Task>,
    work: Arc<TaskWork>,
    waiting: usize,
    context: Context,
) -> Result<(), Refusal> {
    context.check_spending(work.principal.as_ref())?;
    if waiting >= limit::QUEUED_TASKS {
        return Err(Refusal::TooManyTasks);
    }
    if let Some(task) = &log.state
        && task.attempts.len() >= limit::ATTEMPTS
    {
        let reason = format!("it has had {} attempts; use a new id", limit::ATTEMPTS);
        return Err(Refusal::TaskState(reason));
    }
    log.emit(context.now, Event::TaskQueued(work));
    Ok(())
}

fn end_unattempted(log: &mut Aggregate<Task>, state: TaskState, now: Millis) {
    log.emit(
        now,
        Event::TaskEnded(TaskEnded {
            state,
            head: None,
            attempt: None,
        }),
    );
}
