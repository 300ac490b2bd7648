//! What a run says happened. Runners are not trusted to be right: `decide` checks each report
//! against the state.

use serde::{Deserialize, Serialize};

use crate::{
    Ask, Checkpoint, Declaration, Delta, Fault, Fields, JobFailed, JobId, Outcome, RequestNo,
    Restored, RunEnded, SandboxKind, ShellRan, TurnId, Usage, WorkspacePushed,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Ready {
        restored: Restored,
        sandbox: SandboxKind,
    },
    /// The run could prompt now. It does once a directive shows the turn as started.
    Starting(TurnId),
    Text(Delta),
    Reasoning(Delta),
    Update {
        turn: Option<TurnId>,
        kind: UpdateKind,
        fields: Fields,
    },
    Asked {
        request: RequestNo,
        outstanding: Vec<RequestNo>,
        ask: Ask,
    },
    /// The agent no longer wants an answer.
    Withdrawn(RequestNo),
    Declared(Declaration),
    Finished {
        turn: TurnId,
        ending: Ending,
        usage: Usage,
    },
    Checkpointed(Checkpoint),
    /// As `Starting`, for a job.
    JobStarting(JobId),
    ShellRan(ShellRan),
    Pushed(WorkspacePushed),
    JobFailed(JobFailed),
    Fault(Fault),
    Ended(RunEnded),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UpdateKind {
    ToolCall,
    ToolUpdate,
    Plan,
    Usage,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// The agent replied, with this ACP stop reason.
    Stopped(String),
    Failed(String),
    /// The turn was cut short through no fault of the agent's.
    Interrupted(String),
}

impl Ending {
    pub(crate) fn outcome(&self) -> Outcome {
        match self {
            Self::Stopped(reason) if reason == "end_turn" => Outcome::Done,
            Self::Stopped(reason) if reason == "cancelled" => Outcome::Cancelled,
            Self::Stopped(_) | Self::Failed(_) => Outcome::Failed,
            Self::Interrupted(_) => Outcome::Interrupted,
        }
    }

    pub(crate) fn stop_reason(&self) -> Option<String> {
        match self {
            Self::Stopped(reason) => Some(reason.clone()),
            Self::Failed(_) | Self::Interrupted(_) => None,
        }
    }

    pub(crate) fn error(&self) -> Option<String> {
        match self {
            Self::Stopped(reason) if self.outcome() == Outcome::Failed => {
                Some(format!("agent stopped the turn: {reason}"))
            }
            Self::Stopped(_) => None,
            Self::Failed(error) | Self::Interrupted(error) => Some(error.clone()),
        }
    }
}
