//! A run: the process that holds a session for a while.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Choices, Folders, Grant, JobId, Millis, RunId, RunnerId, SandboxKind, Seq, Skipped, Tool,
    TurnId,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub runner: RunnerId,
    pub since: Millis,
    pub stop: Option<Stop>,
    pub open_network: bool,
    /// Its agent is up, and takes words in the middle of a turn.
    pub can_steer: bool,
    /// The tools that had `deny` or `ask` rules when it began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restricted: Vec<Tool>,
    /// Those of them about which its agent asks only for that reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub made_to_ask: Vec<Tool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folders: Option<Folders>,
}

/// What is left of the run before the present one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastRun {
    pub id: RunId,
    /// Where its `run.ended` is.
    pub ended: Seq,
}

/// What the folder that a run left on its runner's disk is still good for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FolderUse {
    None,
    /// The session was rewound since. The folder only spares the next run a clone and its setup.
    Cache,
    /// It has the session's newest files.
    Newest,
}

/// What becomes of a run's files when it is told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Save,
    Discard,
}

/// How much of the earlier conversation a new agent has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Restored {
    /// There was none.
    None,
    /// It loaded its own state.
    Native,
    /// It is given a transcript with its first prompt.
    Transcript,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    /// A caller stopped, archived or destroyed the session.
    Stopped,
    Idle,
    /// Its runner is shutting down.
    Drained,
    /// The agent exited by itself.
    Exited,
    /// The agent was silent, ignored a cancel or broke the protocol.
    Killed,
    StartFailed,
    /// Its lease expired.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunClaimed {
    pub run_id: RunId,
    pub runner: RunnerId,
    /// The run has its runner's own network, with no guard.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub open_network: bool,
    /// The tools that have `deny` or `ask` rules. With any, the agent may not skip asking.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restricted: Vec<Tool>,
    /// Earlier approvals that end here, since a rule now denies them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revoked: Vec<Grant>,
}

/// A runner that asks for a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claimant {
    pub run_id: RunId,
    pub runner: RunnerId,
    /// Its sandboxes that can hold a run to its `network`.
    #[serde(default)]
    pub guarding_sandboxes: Vec<SandboxKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunReady {
    pub runner: RunnerId,
    pub restored: Restored,
    /// With `transcript`: why the agent did not load its own state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Turns that ran after the checkpoint was taken.
    pub lost_turns: Vec<TurnId>,
    /// What the files were restored without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Skipped>,
    pub sandbox: SandboxKind,
    /// The agent takes words in the middle of a turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_steer: bool,
    /// The tools about which the agent asks only because there are rules for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub made_to_ask: Vec<Tool>,
    /// What the paths in rules begin from. Absent before 0.2.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folders: Option<Folders>,
    /// What it offers, and would use if the session named no model or mode. Absent before 0.2.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Box<Choices>>,
    /// The job that asked for those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunStopping {
    pub files: Stop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunEnded {
    pub reason: EndReason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The end of the agent's stderr, masked.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}

impl RunEnded {
    pub fn because(reason: EndReason) -> Self {
        Self {
            reason,
            error: None,
            stderr: String::new(),
        }
    }
}
