//! A task: work for a role. It has a log of its own, and each attempt at it is a new session.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Actor, AdapterId, DEFAULT, Event, Fault, LogState, Millis, Network, Outcome, Permissions,
    PoolId, Principal, PullRequestOptions, Recorded, RoleName, Rules, SessionId, Settings,
    TurnEnded, WorkspaceId,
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
    /// No `allow` or `ask` rule overrides the `permissions` `reject`.
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    pub rules: Rules,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
    /// The cap on what each attempt at one of its tasks may spend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_usd: Option<f64>,
    /// Opened for each task that is `done` and has changed something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequestOptions>,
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
    /// The branch, tag or commit that its attempts start from, if the submitter chose one.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub git_ref: Option<String>,
    pub owner: Actor,
    /// Who that is. Absent before 0.2.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<Principal>,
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

/// How the turn of an attempt ended.
#[derive(Clone, Debug, PartialEq)]
pub struct AttemptResult {
    pub outcome: Outcome,
    pub error: Option<String>,
    /// Of the agent's reply, unless all of it is blank.
    pub last_line: Option<String>,
    pub refused_approvals: u32,
    /// Its run is still needed, for the role's pull request.
    pub is_pushing: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskCommand {
    /// Changes nothing if the task is known, unless it has failed.
    Submit(Arc<TaskWork>),
    /// For a schedule. It changes nothing if the task is known, and is refused from `until`, when
    /// the next falls due.
    SubmitOnce {
        work: Arc<TaskWork>,
        until: Millis,
    },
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

impl AttemptResult {
    pub(crate) fn new(ended: &TurnEnded, refused_approvals: u32) -> Self {
        let mut lines = ended.final_text.lines().map(str::trim);
        Self {
            outcome: ended.outcome,
            error: ended.error.clone(),
            last_line: lines.rfind(|line| !line.is_empty()).map(String::from),
            refused_approvals,
            is_pushing: false,
        }
    }

    pub(crate) fn faults(&self) -> Vec<Fault> {
        let mut faults = Vec::new();
        if self.refused_approvals > 0 {
            let reason = format!(
                "{} permission ask(s) refused; the role's `permissions` decide what is allowed",
                self.refused_approvals
            );
            faults.push(Fault::new("permission", reason));
        }
        if let Some(error) = &self.error {
            match self.outcome {
                Outcome::Cancelled => {}
                Outcome::Interrupted => faults.push(Fault::new("run", error)),
                Outcome::Done | Outcome::Failed => faults.push(Fault::new("acp", error)),
            }
        }
        faults
    }
}

impl Task {
    pub fn running_in(&self) -> Option<&SessionId> {
        if self.state != TaskState::Running {
            return None;
        }
        self.attempts.last().map(|attempt| &attempt.session_id)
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
            git_ref: None,
            owner: Actor::named(""),
            principal: None,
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

    fn close_attempt(&mut self, ended: &Attempt) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.clone_from(ended);
        }
    }
}

impl LogState for Task {
    const SNAPSHOT_VERSION: i16 = 1;

    fn evolve(state: &mut Option<Self>, recorded: &Recorded) {
        let now = recorded.time;
        match &recorded.event {
            Event::TaskQueued(work) => {
                let mut task = Self::new(work.clone(), now);
                if let Some(earlier) = state.take() {
                    task.attempts = earlier.attempts;
                    task.created_at = earlier.created_at;
                }
                *state = Some(task);
            }
            Event::TaskPurged(_) => *state = Some(Self::tombstone(now)),
            _ => {}
        }
        let Some(task) = state else { return };
        task.updated_at = now;
        match &recorded.event {
            Event::TaskStarted(attempt) => {
                task.state = TaskState::Running;
                task.attempts_left = task.attempts_left.saturating_sub(1);
                task.attempts.push(attempt.clone());
            }
            Event::TaskRequeued(attempt) => {
                task.state = TaskState::Queued;
                task.close_attempt(attempt);
            }
            Event::TaskEnded(ended) => {
                task.state = ended.state;
                task.head.clone_from(&ended.head);
                if let Some(attempt) = &ended.attempt {
                    task.close_attempt(attempt);
                }
            }
            Event::Fault(fault) => task.faults.push(fault.clone()),
            _ => {}
        }
    }
}
