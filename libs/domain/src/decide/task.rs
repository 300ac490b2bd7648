//! A task's course: queued, attempted in a new session, and given a verdict.

use std::sync::Arc;

use super::{Context, RESTORED};
use crate::{
    Attempt, Command, Empty, Event, Fault, Ledger, Millis, Outcome, Prompt, Recorded, Refusal,
    Session, SessionId, Task, TaskCommand, TaskEnded, TaskState, TaskWork, TurnEnded, limit,
    name_of,
};

impl Ledger<Task> {
    /// `waiting` is how many tasks of the role wait already. Returns the session that must be stopped, if any.
    pub fn command(
        &mut self,
        command: TaskCommand,
        waiting: usize,
        context: Context,
    ) -> Result<Option<SessionId>, Refusal> {
        let submits = matches!(command, TaskCommand::Submit(_));
        match &self.state {
            Some(Task { purged: true, .. }) if submits => return Err(Refusal::Purged),
            Some(Task { purged: true, .. }) | None if !submits => return Err(Refusal::NoTask),
            _ => {}
        }
        let known = self.state.as_ref();
        let (state, running) = (
            known.map(|task| task.state),
            known.and_then(Task::running_in).cloned(),
        );
        match (command, state) {
            (TaskCommand::Submit(work), None | Some(TaskState::Failed))
            | (TaskCommand::Retry(work), Some(TaskState::Failed | TaskState::Cancelled)) => {
                self.queue(work, waiting, context)?;
            }
            (TaskCommand::Retry(_), state) => {
                return Err(Refusal::TaskState(format!("it is {}", name_of(&state))));
            }
            (TaskCommand::Cancel, Some(TaskState::Queued)) => {
                self.end(TaskState::Cancelled, None, None, context.now);
            }
            (TaskCommand::Cancel, _) => return Ok(running),
            (TaskCommand::Expire { unchanged_since }, _)
                if known.is_some_and(|task| {
                    task.state.is_open() || task.updated_at > unchanged_since
                }) =>
            {
                return Err(Refusal::Busy);
            }
            (TaskCommand::Purge | TaskCommand::Expire { .. }, _) => {
                self.emit(context.now, Event::TaskPurged(Empty {}));
                return Ok(running);
            }
            (TaskCommand::Recover, Some(TaskState::Queued | TaskState::Running)) => {
                let attempt = running.map(|session_id| Attempt {
                    session_id,
                    outcome: Some(Outcome::Interrupted),
                });
                self.emit(context.now, Event::Fault(Fault::new("recover", RESTORED)));
                self.end(TaskState::Failed, None, attempt, context.now);
            }
            (TaskCommand::Submit(_) | TaskCommand::Recover, _) => {}
        }
        Ok(None)
    }

    /// Begins an attempt at a queued task in `session`, which must be new. Returns that session's events.
    pub fn attempt(
        &mut self,
        session_id: &SessionId,
        session: &mut Option<Session>,
        context: Context,
    ) -> Vec<Recorded> {
        let Some(Task {
            state: TaskState::Queued,
            work,
            ..
        }) = &self.state
        else {
            return Vec::new();
        };
        let (settings, prompt) = (work.settings.clone(), Some(Prompt::text(&work.text)));
        let create = Command::Create {
            title: None,
            settings,
            adapter_chosen: true,
            prompt,
        };
        match super::command(session, create, &work.owner, context) {
            Ok((events, _)) => {
                self.emit(
                    context.now,
                    Event::TaskStarted(Attempt {
                        session_id: session_id.clone(),
                        outcome: None,
                    }),
                );
                events
            }
            Err(refusal) => {
                self.emit(
                    context.now,
                    Event::Fault(Fault::new("start", refusal.to_string())),
                );
                self.end(TaskState::Failed, None, None, context.now);
                Vec::new()
            }
        }
    }

    /// Gives the verdict on an attempt whose turn has ended, after `refused` approvals were refused in it.
    pub fn settle(&mut self, session_id: &SessionId, ended: &TurnEnded, refused: u32, now: Millis) {
        let Some(task) = self
            .state
            .as_ref()
            .filter(|task| task.running_in() == Some(session_id))
        else {
            return;
        };
        let (attempts_left, outcome) = (task.attempts_left, ended.outcome);
        let attempt = Attempt {
            session_id: session_id.clone(),
            outcome: Some(outcome),
        };
        if refused > 0 {
            let reason = format!(
                "{refused} permission ask(s) refused; the role's `permissions` decide what is allowed"
            );
            self.emit(now, Event::Fault(Fault::new("permission", reason)));
        }
        if let Some(error) = ended
            .error
            .as_ref()
            .filter(|_| outcome != Outcome::Cancelled)
        {
            let kind = if outcome == Outcome::Interrupted {
                "run"
            } else {
                "acp"
            };
            self.emit(now, Event::Fault(Fault::new(kind, error)));
        }
        let state = match outcome {
            Outcome::Interrupted if attempts_left > 0 => {
                return self.emit(now, Event::TaskRequeued(attempt));
            }
            Outcome::Done => TaskState::Done,
            Outcome::Cancelled => TaskState::Cancelled,
            Outcome::Failed | Outcome::Interrupted => TaskState::Failed,
        };
        let head = ended
            .final_text
            .lines()
            .map(str::trim)
            .rfind(|line| !line.is_empty());
        self.end(state, head.map(String::from), Some(attempt), now);
    }

    fn queue(
        &mut self,
        work: Arc<TaskWork>,
        waiting: usize,
        context: Context,
    ) -> Result<(), Refusal> {
        context.check_spending()?;
        if waiting >= limit::QUEUED_TASKS {
            return Err(Refusal::TooManyTasks);
        }
        if self
            .state
            .as_ref()
            .is_some_and(|task| task.attempts.len() >= limit::ATTEMPTS)
        {
            return Err(Refusal::TaskState(format!(
                "it has had {} attempts; use a new id",
                limit::ATTEMPTS
            )));
        }
        self.emit(context.now, Event::TaskQueued(work));
        Ok(())
    }

    fn end(
        &mut self,
        state: TaskState,
        head: Option<String>,
        attempt: Option<Attempt>,
        now: Millis,
    ) {
        self.emit(
            now,
            Event::TaskEnded(TaskEnded {
                state,
                head,
                attempt,
            }),
        );
    }
}
