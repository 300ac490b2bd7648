//! A task: work for a role. It has a log of its own, and each attempt at it is a new session.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Actor, AdapterId, DEFAULT, Event, Fault, Fold, Millis, Outcome, Permissions, PoolId, Recorded,
    RoleName, SessionId, Settings, WorkspaceId,
};

/// A named preset for tasks. It is configuration: a task copies what it uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Role {
    pub name: RoleName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<AdapterId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_id: Option<WorkspaceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    #[serde(default = "Role::unattended")]
    pub permissions: Permissions,
    /// How many of its tasks run at once, across all runners.
    #[serde(default = "Role::one")]
    pub max_sessions: u32,
    /// How many attempts a task gets when its runs are lost.
    #[serde(default = "Role::one")]
    pub max_attempts: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub state: TaskState,
    pub work: Arc<TaskWork>,
    /// The last line of the agent's reply.
    pub head: Option<String>,
    /// Since it was last submitted.
    pub faults: Vec<Fault>,
    pub attempts: Vec<Attempt>,
    pub attempts_left: u32,
    /// Its place in its role's queue.
    pub queued_at: Millis,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub purged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

/// What is to be done, with the role as it was then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskWork {
    pub role: RoleName,
    pub text: String,
    pub owner: Actor,
    pub max_attempts: u32,
    /// Counts only if the role is deleted meanwhile.
    pub max_sessions: u32,
    pub settings: Arc<Settings>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub session_id: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskEnded {
    pub state: TaskState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<String>,
    /// The attempt that ended with it, if one was running.
    #[serde(flatten)]
    pub attempt: Option<Attempt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskCommand {
    /// Changes nothing if the task is known, unless it has failed.
    Submit(Arc<TaskWork>),
    Retry(Arc<TaskWork>),
    Cancel,
    /// Fails it if it is open, after a restore from backup.
    Recover,
    Purge,
    /// Purges it, unless it is open or has changed since.
    Expire {
        unchanged_since: Millis,
    },
}

impl Role {
    fn unattended() -> Permissions {
        Permissions::Reject
    }

    fn one() -> u32 {
        1
    }
}

impl TaskState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

impl Task {
    pub fn running_in(&self) -> Option<&SessionId> {
        self.attempts
            .last()
            .filter(|_| self.state == TaskState::Running)
            .map(|attempt| &attempt.session_id)
    }

    fn new(work: Arc<TaskWork>, now: Millis) -> Self {
        Self {
            state: TaskState::Queued,
            attempts_left: work.max_attempts,
            work,
            head: None,
            faults: Vec::new(),
            attempts: Vec::new(),
            queued_at: now,
            created_at: now,
            updated_at: now,
            purged: false,
        }
    }

    fn tombstone(now: Millis) -> Self {
        let work = TaskWork {
            role: RoleName::known(DEFAULT),
            text: String::new(),
            owner: Actor::named(""),
            max_attempts: 0,
            max_sessions: 0,
            settings: Arc::new(Settings::new(
                AdapterId::known(DEFAULT),
                PoolId::known(DEFAULT),
            )),
        };
        Self {
            state: TaskState::Cancelled,
            purged: true,
            ..Self::new(Arc::new(work), now)
        }
    }

    fn close_attempt(&mut self, ended: Option<&Attempt>) {
        self.attempts
            .last_mut()
            .zip(ended)
            .into_iter()
            .for_each(|(last, ended)| last.clone_from(ended));
    }
}

impl Fold for Task {
    fn evolve(state: &mut Option<Self>, Recorded { time, event, .. }: &Recorded) {
        match (event, state.as_mut()) {
            (Event::TaskQueued(work), None) => *state = Some(Self::new(work.clone(), *time)),
            (Event::TaskQueued(work), Some(task)) => {
                let attempts = std::mem::take(&mut task.attempts);
                *task = Self {
                    attempts,
                    created_at: task.created_at,
                    ..Self::new(work.clone(), *time)
                };
            }
            (Event::TaskStarted(attempt), Some(task)) => {
                task.state = TaskState::Running;
                task.attempts_left = task.attempts_left.saturating_sub(1);
                task.attempts.push(attempt.clone());
            }
            (Event::TaskRequeued(attempt), Some(task)) => {
                task.state = TaskState::Queued;
                task.close_attempt(Some(attempt));
            }
            (Event::TaskEnded(ended), Some(task)) => {
                (task.state, task.head) = (ended.state, ended.head.clone());
                task.close_attempt(ended.attempt.as_ref());
            }
            (Event::Fault(fault), Some(task)) => task.faults.push(fault.clone()),
            (Event::TaskPurged(_), _) => *state = Some(Self::tombstone(*time)),
            _ => {}
        }
        state.iter_mut().for_each(|task| task.updated_at = *time);
    }
}
