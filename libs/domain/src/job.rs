//! A job: something that a run does in the session's files without the agent. Like a turn, it
//! starts at most once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Author, JobId, Millis, PushPurpose, SessionId, Skipped};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Job {
    /// Starts the agent, to learn what it offers. `run.ready` ends it.
    ListOptions {},
    Shell {
        command: String,
        timeout_ms: u64,
    },
    Push {
        branch: String,
        /// With none, it says which files changed.
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        /// With none, it is the session's.
        #[serde(skip_serializing_if = "Option::is_none")]
        author: Option<Author>,
        /// The people whose prompts the session has run.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        contributors: Vec<Author>,
        /// Absent for `workspace:push`.
        #[serde(skip_serializing_if = "Option::is_none")]
        purpose: Option<PushPurpose>,
    },
    /// Only has a run make the files ready, so that they can be read or uploaded to.
    OpenFiles {},
    /// Puts a file in place, whose bytes the run has been sent as `upload`.
    WriteFile {
        path: String,
        upload: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenJob {
    pub id: JobId,
    pub job: Job,
    pub started: bool,
    /// Its caller is waiting, so if no run starts it by then, none ever does.
    pub start_by: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobQueued {
    pub job_id: JobId,
    pub job: Job,
    pub start_by: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobRef {
    pub job_id: JobId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobFailed {
    pub job_id: JobId,
    pub error: String,
}

/// How a shell command ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShellOutput {
    pub stdout: String,
    /// The exact bytes, if `stdout` is not them and no output is `masked` or over the limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_base64: Option<String>,
    pub stderr: String,
    /// Null if it was stopped at its time limit.
    pub exit_code: Option<i32>,
    pub is_error: bool,
    /// Output past the limit was left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// The output has `***` in place of a secret.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub masked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShellRan {
    /// Absent for a workspace's `setup`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<JobId>,
    pub command: String,
    #[serde(flatten)]
    pub output: ShellOutput,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspacePushed {
    pub job_id: JobId,
    pub branch: String,
    pub commit: String,
    /// The branch that the session began from, if it began from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// What is in the working directory and not in the commit, besides what git ignores.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// The paths of those that had commits of their own, and were pushed to the same branch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<String>,
}

impl SessionId {
    /// Where it pushes to by default.
    pub fn own_branch(&self) -> String {
        format!("daybook/{self}")
    }
}
