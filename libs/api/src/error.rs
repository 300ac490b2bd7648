//! The table of errors. Every surface takes its code, status and wording from here.

use daybook_domain::Refusal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($number:literal $name:ident: $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $(#[doc = $meaning] $name,)*
            /// A code from a newer server.
            Other(u32),
        }

        impl Code {
            pub const ALL: &[(u32, &str)] = &[$(($number, $meaning),)*];

            pub fn number(self) -> u32 {
                match self {
                    $(Self::$name => $number,)*
                    Self::Other(number) => number,
                }
            }

            pub fn from_number(number: u32) -> Self {
                match number {
                    $($number => Self::$name,)*
                    _ => Self::Other(number),
                }
            }
        }
    };
}

codes! {
    40001 Invalid:
        "An invalid argument, an unknown action, a segment with no colon, or GET on a write",
    40101 Unauthenticated: "No valid token",
    40301 Forbidden: "The caller lacks a scope or access, or the tenant may not use that pool or folder",
    40401 NoSession: "No such session or agent",
    40402 NoTurn: "No such turn",
    40403 NoAdapter: "No runner of the pool offers that adapter or sandbox",
    40404 NoWorkspace: "No such workspace",
    40405 NoInteraction: "No such interaction",
    40406 NoBlob: "No such blob",
    40407 NoPlugin: "No such plugin or command, or the plugin is disabled",
    40408 NoSecret: "No such secret",
    40409 NoToken: "No such token",
    40410 NoRole: "No such role",
    40411 NoTask: "No such task",
    40412 NoPane: "No such pane",
    40413 NoFile: "No such file or directory",
    40414 NoPerson: "No such person",
    40415 NoWebhook: "No such webhook",
    40416 NoSchedule: "No such schedule",
    40901 Busy:
        "The session is busy, and `ifBusy` is `reject`, or a rewind or a pull request has waited its time",
    40902 AlreadyAnswered: "The interaction is already answered",
    40903 Closed: "The session is archived or destroyed",
    40904 JobFailed: "A shell command, a push, a pull request or work on a file could not be carried out",
    40905 NotSetUp: "The server or the workspace lacks a setting that this needs",
    40906 WrongDriver:
        "The session runs in a terminal and cannot be steered, or on a runner and takes no hooks",
    40907 NoCheckpoint:
        "The turn has no checkpoint: it never ran, has not ended, was not saved or is not kept",
    40908 NotQueued: "The turn has started or ended, so its prompt cannot change",
    40913 GoalExists: "The session already has a goal",
    40914 NoGoal: "The session has no goal",
    40915 GoalStatus: "Not allowed in the goal's status",
    40916 TaskState: "Not allowed in the task's state",
    40930 OtherAdapter: "The session's checkpoint belongs to another adapter",
    40931 KeyReused: "The idempotency key was used with another request",
    40932 Purged: "The id was purged",
    40933 IdInUse: "A private session has the id, or another than the fork that is asked for",
    40934 OtherSetup: "The workspace is registered already, with another value for this setting",
    40935 OtherViewer: "The console's cookie now stands for another than the page was opened by",
    41301 TooLarge: "The body or a field is over its limit",
    42901 QueueFull: "A queue is full",
    42902 SpendingCap: "The cap of the tenant, the person, the session or the role is reached",
    50001 Internal: "An internal error; the server's log has it under the `request_id`",
    50301 Unavailable: "Unavailable for now; retry with the same idempotency key",
    50302 NoProvider: "The identity provider cannot be reached, or does not accept this server",
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{msg}")]
pub struct ApiError {
    pub code: Code,
    pub msg: String,
    pub details: Vec<Detail>,
}

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Detail {
    pub path: String,
    pub message: String,
}

impl Code {
    pub fn http_status(self) -> u16 {
        (self.number() / 100) as u16
    }

    pub fn because(self, msg: impl Into<String>) -> ApiError {
        ApiError {
            code: self,
            msg: msg.into(),
            details: Vec::new(),
        }
    }

    /// An error about the field at `path`.
    pub fn at(self, path: &str, message: impl ToString) -> ApiError {
        let detail = Detail {
            path: path.into(),
            message: message.to_string(),
        };
        ApiError {
            code: self,
            msg: format!("{path}: {}", detail.message),
            details: vec![detail],
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let code = match &refusal {
            Refusal::OtherSetting { name, .. } => return Code::Invalid.at(name, &refusal),
            Refusal::InvalidResponse(_) | Refusal::NotAClone | Refusal::TooManyRewinds => {
                Code::Invalid
            }
            Refusal::NotOffered { selector, .. } => {
                return Code::Invalid.at(selector.name(), &refusal);
            }
            Refusal::PrivacyIsFixed(_) => return Code::Invalid.at("access", &refusal),
            Refusal::TooManyShares => return Code::Invalid.at("people", &refusal),
            Refusal::ViewOnly(_)
            | Refusal::NotOwner(_)
            | Refusal::ApprovedForTask
            | Refusal::ApprovesInAdvance(_) => Code::Forbidden,
            Refusal::NotQueued(_) => Code::NotQueued,
            Refusal::PushToBase { .. } => Code::JobFailed,
            Refusal::NoSession => Code::NoSession,
            Refusal::NoTurn(_) => Code::NoTurn,
            Refusal::NoInteraction(_) => Code::NoInteraction,
            Refusal::AlreadyAnswered(_) => Code::AlreadyAnswered,
            Refusal::Busy | Refusal::NotIdle | Refusal::PullRequestUnderWay => Code::Busy,
            Refusal::NoForge | Refusal::NoForgeCredential => Code::NotSetUp,
            Refusal::OtherBranch(_) => return Code::Invalid.at("branch", &refusal),
            Refusal::Overtaken => Code::Unavailable,
            Refusal::NoEndedTurn
            | Refusal::NeverRan(_)
            | Refusal::NotEnded(_)
            | Refusal::NotSaved(_)
            | Refusal::NotKept(_)
            | Refusal::Inherited { .. } => Code::NoCheckpoint,
            Refusal::IdInUse => Code::IdInUse,
            Refusal::Archived | Refusal::Destroyed => Code::Closed,
            Refusal::Purged => Code::Purged,
            Refusal::OtherAdapter(_) => Code::OtherAdapter,
            Refusal::QueueFull
            | Refusal::TooManyComments
            | Refusal::TooManyJobs
            | Refusal::TooManyTasks => Code::QueueFull,
            Refusal::NoTask => Code::NoTask,
            Refusal::TaskState(_) => Code::TaskState,
            Refusal::NoPane => Code::NoPane,
            Refusal::InTerminal | Refusal::DrivenByRunner => Code::WrongDriver,
            Refusal::SpendingCap
            | Refusal::PersonCap(_)
            | Refusal::SessionCap { .. }
            | Refusal::RoleCap { .. } => Code::SpendingCap,
            Refusal::GoalExists => Code::GoalExists,
            Refusal::NoGoal => Code::NoGoal,
            Refusal::GoalStatus(_) => Code::GoalStatus,
            Refusal::KeyReused => Code::KeyReused,
        };
        code.because(refusal.to_string())
    }
}
