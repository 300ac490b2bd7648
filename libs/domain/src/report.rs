//! What a run says happened. Runners are not trusted to be right: `decide` checks each report
//! against the state.

use serde::{Deserialize, Serialize};

use crate::{
    Ask, Checkpoint, Choices, Declaration, Delta, Fault, Fields, FileWritten, Folders, JobFailed,
    JobId, ModelCalled, NetworkRefused, Outcome, RequestNo, Restored, RunEnded, SandboxKind, Saved,
    Seq, Session, ShellRan, Skipped, Tool, TurnId, Usage, WorkspacePushed, limit,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Ready(Ready),
    /// The run could prompt now. It does once a directive shows the turn as started.
    Starting(Offer),
    /// The turn cannot start, for this reason, and the agent is none the worse.
    CannotStart(Offer, String),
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
    ModelCalled(ModelCalled),
    NetworkRefused(NetworkRefused),
    /// Why the last call to the model failed, or `None` once it answers again.
    Retrying(TurnId, Option<String>),
    Finished {
        turn: TurnId,
        ending: Ending,
        usage: Usage,
        saved: Saved,
        /// How many of the turn's steers may have reached the agent. They go in order.
        steers_heard: usize,
    },
    Checkpointed(Checkpoint),
    /// As `Starting`, for a job.
    JobStarting(JobId),
    ShellRan(ShellRan),
    Pushed(WorkspacePushed),
    NothingToPush(JobId),
    FilesOpened(JobId),
    FileWritten(FileWritten),
    JobFailed(JobFailed),
    Fault(Fault),
    Ended {
        ended: RunEnded,
        /// Of the turn that ends with the run, if there is one.
        steers_heard: usize,
    },
}

/// A turn, as a directive offered it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub turn: TurnId,
    /// That directive's. The offer is void if the prompt, the model or the mode changed later.
    pub as_of: Seq,
}

/// The agent can be prompted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ready {
    pub restored: Restored,
    pub reason: Option<String>,
    /// The last run's folder was still there, so even turns that were not saved are not lost.
    pub kept_folder: bool,
    pub missing: Vec<Skipped>,
    pub sandbox: SandboxKind,
    pub can_steer: bool,
    pub made_to_ask: Vec<Tool>,
    pub folders: Option<Folders>,
    pub options: Box<Choices>,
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

impl Report {
    /// Whether its decision needs the tenant's limits. Most rounds have no such report.
    pub fn depends_on_tenant(&self, session: &Session) -> bool {
        // Only a goal or an interruption has one turn's end queue the next.
        if let Self::Finished { ending, .. } = self {
            return session.goal.is_some() || ending.outcome() == Outcome::Interrupted;
        }
        matches!(
            self,
            Self::Starting(_)
                | Self::CannotStart(..)
                | Self::JobStarting(_)
                | Self::Ended { .. }
                | Self::Asked { .. }
        )
    }

    /// Cuts what would make too large an event. A runner that keeps to the limits loses nothing.
    pub(crate) fn cut_to_fit(&mut self) {
        match self {
            Self::Update { fields, .. } => fields.cut_to_fit(),
            Self::Asked { ask, .. } => ask.cut_to_fit(),
            Self::Finished { ending, saved, .. } => {
                match ending {
                    Ending::Stopped(reason) => limit::truncate(reason, limit::NAME_CHARS),
                    Ending::Failed(error) | Ending::Interrupted(error) => {
                        limit::truncate(error, limit::ERROR_CHARS);
                    }
                }
                if let Saved::New(checkpoint) = saved {
                    cut_skipped(&mut checkpoint.skipped);
                }
            }
            Self::Checkpointed(checkpoint) => cut_skipped(&mut checkpoint.skipped),
            Self::Ready(ready) => {
                cut_skipped(&mut ready.missing);
                ready.options.cut_to_fit();
                ready.made_to_ask.sort();
                ready.made_to_ask.dedup();
                if let Some(Folders { cwd, home }) = &mut ready.folders {
                    limit::truncate(cwd, limit::ERROR_CHARS);
                    limit::truncate(home, limit::ERROR_CHARS);
                }
                if let Some(reason) = &mut ready.reason {
                    limit::truncate(reason, limit::PREVIEW_CHARS);
                }
            }
            Self::ModelCalled(call) => {
                limit::truncate(&mut call.host, limit::HOST_CHARS);
                limit::truncate(&mut call.model, limit::NAME_CHARS);
                call.usage = call.usage.plausible();
            }
            Self::NetworkRefused(refused) => {
                limit::truncate(&mut refused.host, limit::HOST_CHARS);
                limit::truncate(&mut refused.reason, limit::PREVIEW_CHARS);
            }
            Self::CannotStart(_, error) => limit::truncate(error, limit::ERROR_CHARS),
            Self::Retrying(_, detail) => {
                if let Some(detail) = detail {
                    limit::truncate(detail, limit::PREVIEW_CHARS);
                }
            }
            Self::ShellRan(ran) => cut_shell_output(ran),
            Self::Pushed(pushed) => {
                limit::truncate(&mut pushed.branch, limit::PREVIEW_CHARS);
                limit::truncate(&mut pushed.commit, limit::NAME_CHARS);
                if let Some(base) = &mut pushed.base {
                    limit::truncate(base, limit::PREVIEW_CHARS);
                }
                cut_skipped(&mut pushed.skipped);
                pushed.submodules.truncate(limit::SUBMODULES);
                for path in &mut pushed.submodules {
                    limit::truncate(path, limit::SKIPPED_CHARS);
                }
            }
            Self::FileWritten(written) => {
                limit::truncate(&mut written.path, limit::ERROR_CHARS);
                if let Some(reason) = &mut written.unsaved {
                    limit::truncate(reason, limit::SKIPPED_CHARS);
                }
            }
            Self::FilesOpened(_) | Self::NothingToPush(_) => {}
            Self::JobFailed(failed) => limit::truncate(&mut failed.error, limit::ERROR_CHARS),
            Self::Fault(fault) => {
                limit::truncate(&mut fault.kind, limit::NAME_CHARS);
                limit::truncate(&mut fault.reason, limit::ERROR_CHARS);
            }
            Self::Ended { ended, .. } => {
                if let Some(error) = &mut ended.error {
                    limit::truncate(error, limit::ERROR_CHARS);
                }
                ended.stderr = limit::last_chars(&ended.stderr, limit::STDERR_CHARS).into();
            }
            // Their decisions split, cut or refuse these.
            Self::Text(_) | Self::Reasoning(_) | Self::Declared(_) => {}
            Self::Starting(_) | Self::Withdrawn(_) | Self::JobStarting(_) => {}
        }
    }
}

fn cut_skipped(list: &mut Vec<Skipped>) {
    list.truncate(limit::SKIPPED_PATHS);
    for skipped in list {
        limit::truncate(&mut skipped.path, limit::SKIPPED_CHARS);
        limit::truncate(&mut skipped.reason, limit::SKIPPED_CHARS);
    }
}

fn cut_shell_output(ran: &mut ShellRan) {
    // A runner adds a line to full output when it stops the command.
    const OUTPUT_BYTES: usize = limit::SHELL_OUTPUT_BYTES + 100;
    for (text, max_bytes) in [
        (&mut ran.command, limit::ARGUMENT_BYTES),
        (&mut ran.output.stdout, OUTPUT_BYTES),
        (&mut ran.output.stderr, OUTPUT_BYTES),
    ] {
        let (start, is_whole) = limit::fitting(text, max_bytes);
        text.truncate(start.len());
        ran.output.truncated |= !is_whole;
    }
    let is_too_large = |exact: &mut String| !limit::fitting(exact, OUTPUT_BYTES * 4 / 3).1;
    if ran.output.stdout_base64.take_if(is_too_large).is_some() {
        ran.output.truncated = true;
    }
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
