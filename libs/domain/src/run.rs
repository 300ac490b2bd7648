//! A run: the process that holds a session for a while, and the checkpoint that the next one starts
//! from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BlobId, Json, Millis, RunId, RunnerId, SandboxKind, Seq, TurnId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub runner: RunnerId,
    pub since: Millis,
    pub stop: Option<Stop>,
}

/// What is left of the run before the present one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastRun {
    pub id: RunId,
    /// Where its `run.ended` is.
    pub ended: Seq,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunReady {
    pub runner: RunnerId,
    pub restored: Restored,
    /// Turns that ran after the checkpoint was taken.
    pub lost_turns: Vec<TurnId>,
    pub sandbox: SandboxKind,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    /// The last turn that it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
    /// The runner's own notes, among them the agent's `sessionId`.
    pub data: Json,
    /// The agent's state and the changed files. Absent when there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<BlobId>,
    pub bytes: u64,
    /// What `workspace:diff` answers while no run is live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<BlobId>,
}

impl Checkpoint {
    pub fn blobs(&self) -> impl Iterator<Item = &BlobId> {
        self.archive.iter().chain(&self.diff)
    }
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
