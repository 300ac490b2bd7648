//! The table of events: each one's public type, and its data as it is stored and published.

use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::{
    AdapterId, Attempt, Checkpoint, DailyUsage, Delta, Fields, FileWritten, GoalChanged,
    GoalCreated, InteractionOpened, InteractionResolved, JobFailed, JobId, JobQueued, JobRef,
    Millis, ModelCalled, ModelRetrying, NetworkRefused, OptionsUpdate, Pane, PaneMoved, PoolId,
    Principal, PullRequestChanged, PullRequestFailed, PullRequestRequested, PullRequestReviewed,
    RunClaimed, RunEnded, RunReady, RunStopping, Seq, SessionAccess, SessionConfigured,
    SessionForked, SessionRewound, SessionShared, Settings, ShellRan, TaskEnded, TaskWork,
    TurnEnded, TurnQueued, TurnRef, TurnSteered, WorkspaceId, WorkspacePushed, limit, to_json,
};

macro_rules! events {
    ($($(#[doc = $doc:literal])+ $kind:literal => $variant:ident($data:ty),)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Event {
            $($(#[doc = $doc])+ $variant($data),)*
        }

        impl Event {
            /// The CloudEvents type, without `daybook.`.
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $kind,)*
                }
            }

            /// `None` for a type that this version does not know. A later one may have written it.
            pub fn decode(kind: &str, data: &str) -> serde_json::Result<Option<Self>> {
                match kind {
                    $($kind => Ok(Some(Self::$variant(serde_json::from_str(data)?))),)*
                    _ => Ok(None),
                }
            }

            pub const KINDS: &[&str] = &[$($kind,)*];

            /// Every type, with what it means and the schema of its data.
            pub fn catalog(schemas: &mut SchemaGenerator) -> Vec<EventType> {
                vec![$(EventType {
                    kind: $kind,
                    meaning: concat!($($doc),+).trim(),
                    schema: schemas.subschema_for::<$data>(),
                },)*]
            }

            fn data(&self) -> String {
                match self {
                    $(Self::$variant(data) => to_json(data),)*
                }
            }
        }
    };
}

events! {
    /// The session was created, or created again after it was destroyed.
    "session.created" => SessionCreated(SessionCreated),
    /// It begins where a turn of another session ended. This follows `session.created`.
    "session.forked" => SessionForked(SessionForked),
    /// Its conversation, memory and files are back at the end of a turn.
    "session.rewound" => SessionRewound(SessionRewound),
    /// Its title changed, it came back from the archive, or a pane gave it a workspace.
    "session.updated" => SessionUpdated(SessionUpdated),
    /// Some of its settings changed.
    "session.configured" => SessionConfigured(SessionConfigured),
    /// Others have more access to it, or less.
    "session.shared" => SessionShared(SessionShared),
    /// It is hidden from lists and takes no prompts.
    "session.archived" => SessionArchived(Empty),
    /// Its checkpoint and files are dropped.
    "session.destroyed" => SessionDestroyed(Empty),
    /// Its earlier events are erased. This tombstone keeps only what it spent.
    "session.purged" => SessionPurged(SessionPurged),
    /// A runner holds the session.
    "run.claimed" => RunClaimed(RunClaimed),
    /// The agent is up.
    "run.ready" => RunReady(RunReady),
    /// The run was told to stop.
    "run.stopping" => RunStopping(RunStopping),
    /// The run is over.
    "run.ended" => RunEnded(RunEnded),
    /// A prompt was accepted.
    "turn.queued" => TurnQueued(TurnQueued),
    /// A turn that waits has another prompt, and keeps its place.
    "turn.edited" => TurnEdited(TurnQueued),
    /// The prompt is going to the agent, and will never go to one again.
    "turn.started" => TurnStarted(TurnRef),
    /// The running turn is given more words.
    "turn.steered" => TurnSteered(TurnSteered),
    /// The agent is being told to stop the turn.
    "turn.cancelling" => TurnCancelling(TurnRef),
    /// Every queued turn gets exactly one of these.
    "turn.ended" => TurnEnded(TurnEnded),
    /// Part of the agent's message.
    "text.delta" => Text(Delta),
    /// Part of the agent's reasoning.
    "reasoning.delta" => Reasoning(Delta),
    /// `turn_id` and the fields of an ACP `tool_call`.
    "tool.called" => ToolCalled(Fields),
    /// `turn_id` and the fields of an ACP `tool_call_update`.
    "tool.updated" => ToolUpdated(Fields),
    /// `turn_id` and the fields of an ACP `plan`.
    "plan.updated" => PlanUpdated(Fields),
    /// `turn_id` and the fields of an ACP `usage_update`, with `turnCostUsd` if the agent gives a
    /// cost.
    "usage.updated" => UsageUpdated(Fields),
    /// The proxy counted a call to a model.
    "model.called" => ModelCalled(ModelCalled),
    /// A call to the model failed, and the agent is trying again.
    "model.retrying" => ModelRetrying(ModelRetrying),
    /// The model answers again.
    "model.recovered" => ModelRecovered(TurnRef),
    /// A connection was refused. There is one of these for each host in a turn.
    "network.refused" => NetworkRefused(NetworkRefused),
    /// `turn_id` and any other ACP update, as it came.
    "agent.update" => AgentUpdate(Fields),
    /// The agent asks for an approval or an answer.
    "interaction.opened" => InteractionOpened(InteractionOpened),
    /// It was answered, or closed unanswered.
    "interaction.resolved" => InteractionResolved(InteractionResolved),
    /// A new checkpoint replaces the one before.
    "checkpoint.saved" => CheckpointSaved(Checkpoint),
    /// A shell command, a push or work on a file was accepted.
    "job.queued" => JobQueued(JobQueued),
    /// A run is starting it, and none will again.
    "job.started" => JobStarted(JobRef),
    /// It could not be done, or its result was lost.
    "job.failed" => JobFailed(JobFailed),
    /// A shell command, or a workspace's setup, has run.
    "shell.ran" => ShellRan(ShellRan),
    /// The session's changes were pushed.
    "workspace.pushed" => WorkspacePushed(WorkspacePushed),
    /// A push for a pull request found that the session has changed nothing.
    "workspace.unchanged" => WorkspaceUnchanged(JobRef),
    /// A pull request is to be opened or updated, once the push before this has ended.
    "pullRequest.requested" => PullRequestRequested(PullRequestRequested),
    /// The session has a pull request.
    "pullRequest.opened" => PullRequestOpened(PullRequestChanged),
    /// Its state or its checks have changed, or it was asked for again.
    "pullRequest.updated" => PullRequestUpdated(PullRequestChanged),
    /// It could not be opened or updated.
    "pullRequest.failed" => PullRequestFailed(PullRequestFailed),
    /// Its review comments and failed checks have become a turn.
    "pullRequest.reviewed" => PullRequestReviewed(PullRequestReviewed),
    /// What came of that turn is posted on it.
    "pullRequest.answered" => PullRequestAnswered(TurnRef),
    /// A run that was started for a caller to reach the files has them ready.
    "files.opened" => FilesOpened(JobRef),
    /// A caller has written a file.
    "file.written" => FileWritten(FileWritten),
    /// The session has a new goal.
    "goal.created" => GoalCreated(GoalCreated),
    /// The goal starts no turns until it is resumed.
    "goal.paused" => GoalPaused(GoalChanged),
    /// The goal is active again.
    "goal.resumed" => GoalResumed(GoalChanged),
    /// The agent cannot go on, or the budget is spent.
    "goal.blocked" => GoalBlocked(GoalChanged),
    /// The agent declared the goal complete.
    "goal.completed" => GoalCompleted(GoalChanged),
    /// The goal was removed.
    "goal.cancelled" => GoalCancelled(GoalChanged),
    /// The task was submitted, or submitted again.
    "task.queued" => TaskQueued(Arc<TaskWork>),
    /// An attempt at it began, in a new session.
    "task.started" => TaskStarted(Attempt),
    /// That attempt's run was lost, and the task waits for another.
    "task.requeued" => TaskRequeued(Attempt),
    /// It is done, failed or cancelled.
    "task.ended" => TaskEnded(TaskEnded),
    /// Its earlier events are erased.
    "task.purged" => TaskPurged(Empty),
    /// A terminal pane is starting.
    "pane.registered" => PaneRegistered(Pane),
    /// It holds another session.
    "pane.moved" => PaneMoved(PaneMoved),
    /// It was stopped.
    "pane.removed" => PaneRemoved(Empty),
    /// Something went wrong that changes no state.
    "fault.recorded" => Fault(Fault),
}

/// A row of the table, for the API's description.
pub struct EventType {
    pub kind: &'static str,
    pub meaning: &'static str,
    pub schema: Schema,
}

/// An event in its place in a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Recorded {
    pub seq: Seq,
    pub time: Millis,
    pub event: Event,
}

/// An event as it is stored. `data` is never parsed and written again, so every surface shows the
/// same bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub seq: Seq,
    pub time: Millis,
    pub kind: std::borrow::Cow<'static, str>,
    pub data: String,
}

/// The caller behind an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Actor {
    /// The token's name, or the email of a person who has signed in.
    pub token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Empty {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionCreated {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub owner: String,
    /// Who that is. Absent before 0.2.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<Principal>,
    #[serde(default)]
    pub access: SessionAccess,
    pub settings: Arc<Settings>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionUpdated {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_id: Option<WorkspaceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archived: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionPurged {
    pub adapter: AdapterId,
    pub pool: PoolId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_id: Option<WorkspaceId>,
    pub owner: String,
    pub spending: Vec<DailyUsage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    pub kind: String,
    pub reason: String,
}

impl Event {
    /// The types that end a caller's wait.
    pub const ENDINGS: &[&str] = &[
        "turn.ended",
        "interaction.opened",
        "task.ended",
        "task.purged",
        "run.ready",
        "run.ended",
        "shell.ran",
        "workspace.pushed",
        "workspace.unchanged",
        "pullRequest.opened",
        "pullRequest.updated",
        "pullRequest.failed",
        "files.opened",
        "file.written",
        "job.failed",
        "session.purged",
    ];

    /// The checkpoint that this event puts in force. Its chunks are kept only because of this.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        match self {
            Self::CheckpointSaved(checkpoint)
            | Self::SessionForked(SessionForked { checkpoint, .. })
            | Self::SessionRewound(SessionRewound { checkpoint, .. }) => Some(checkpoint),
            _ => None,
        }
    }

    /// Whether `session:options` may have another answer after it.
    pub fn changes_options(&self) -> bool {
        match self {
            Self::AgentUpdate(update) => OptionsUpdate::of(update).is_some(),
            _ => matches!(self, Self::RunReady(_) | Self::SessionConfigured(_)),
        }
    }

    pub fn ended_job(&self) -> Option<JobId> {
        match self {
            Self::JobFailed(JobFailed { job_id, .. })
            | Self::FilesOpened(JobRef { job_id })
            | Self::WorkspaceUnchanged(JobRef { job_id })
            | Self::FileWritten(FileWritten { job_id, .. })
            | Self::WorkspacePushed(WorkspacePushed { job_id, .. }) => Some(*job_id),
            Self::ShellRan(ran) => ran.job_id,
            Self::RunReady(ready) => ready.job_id,
            _ => None,
        }
    }

    /// Whether this is the agent's output, which is plentiful and changes nothing that a reader or
    /// a runner acts on.
    pub fn is_output(&self) -> bool {
        if let Self::AgentUpdate(update) = self {
            return OptionsUpdate::of(update).is_none();
        }
        matches!(
            self,
            Self::Text(_)
                | Self::Reasoning(_)
                | Self::ToolCalled(_)
                | Self::ToolUpdated(_)
                | Self::PlanUpdated(_)
                | Self::UsageUpdated(_)
        )
    }
}

impl Recorded {
    /// The actor joins the event's data.
    pub fn store(&self, actor: Option<&Actor>) -> Stored {
        let mut data = self.event.data();
        if let Some(actor) = actor {
            // Reopens the object, to add a member.
            data.pop();
            let comma = if data == "{" { "" } else { "," };
            data = format!(r#"{data}{comma}"actor":{}}}"#, to_json(actor));
        }
        Stored {
            seq: self.seq,
            time: self.time,
            kind: self.event.kind().into(),
            data,
        }
    }
}

impl Stored {
    /// Whether all that came before it in its log is to be erased.
    pub fn is_tombstone(&self) -> bool {
        self.kind.ends_with(".purged")
    }

    /// `None` for a type that this version does not know.
    pub fn decode(&self) -> serde_json::Result<Option<Recorded>> {
        let event = Event::decode(&self.kind, &self.data)?;
        Ok(event.map(|event| Recorded {
            seq: self.seq,
            time: self.time,
            event,
        }))
    }
}

impl Actor {
    pub fn named(token: &str) -> Self {
        Self {
            token: token.into(),
            on_behalf_of: None,
        }
    }

    /// The person if one is named, else the token.
    pub fn name(&self) -> &str {
        self.on_behalf_of.as_ref().unwrap_or(&self.token)
    }
}

impl Fault {
    /// The kind with which a runner leaves a session to others.
    pub(crate) const UNFIT_RUNNER: &str = "unfit_runner";
    pub(crate) const PULL_REQUEST: &str = "pull_request";

    pub fn new(kind: &str, reason: impl AsRef<str>) -> Self {
        Self {
            kind: kind.into(),
            reason: limit::first_chars(reason.as_ref(), limit::ERROR_CHARS).into(),
        }
    }
}
