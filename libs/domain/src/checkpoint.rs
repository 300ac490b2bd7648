//! A checkpoint: the saved files and memory that the next run starts from.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{BlobId, Json, TurnId, limit, sha256};

/// The SHA-256 of a chunk.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChunkId(#[serde(with = "hex")] pub [u8; 32]);

/// Shows that a runner has a chunk as it is stored. An id shows nothing: events and other chunks
/// name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkProof(#[serde(with = "hex")] pub [u8; 16]);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    /// The last turn that it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
    /// The runner's own notes, among them the agent's `sessionId`.
    pub data: Json,
    /// The agent's state and the changed files. Absent if the session has never run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<ChunkId>,
    /// The size of the files that it holds.
    pub bytes: u64,
    /// What it could not hold.
    #[serde(default)]
    pub skipped: Vec<Skipped>,
    /// In a checkpoint of 0.1.0, which has no manifest: its files, as a compressed tar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<BlobId>,
    /// In a checkpoint of 0.1.0: what `workspace:diff` answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<BlobId>,
}

/// A checkpoint's `data`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notes {
    /// The agent's own id of the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(flatten)]
    pub cost: RunningCost,
    /// For a clone, the commit that the session began at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// What the files were restored without, until an agent has been told.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Skipped>,
}

/// What an agent says that its own session has cost. A new process of it may count on from there,
/// or from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningCost {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// What its last turn cost for each token, by which to judge the next figure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usd_per_token: Option<f64>,
    /// It has been seen to count from zero.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counts_afresh: bool,
}

/// A file or a folder that is not saved as it is now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    /// From the working directory, or from `~`.
    pub path: String,
    pub reason: String,
}

/// How a turn's files and memory were saved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Saved {
    /// The last checkpoint has them.
    Unchanged,
    New(Checkpoint),
    Failed(String),
}

impl Checkpoint {
    /// One that covers no turn and holds no files.
    pub fn empty(notes: &Notes) -> Self {
        Self {
            turn_id: None,
            data: Json::of(notes),
            manifest: None,
            bytes: 0,
            skipped: Vec::new(),
            archive: None,
            diff: None,
        }
    }

    /// Empty if its data is no object of notes.
    pub fn notes(&self) -> Notes {
        self.data.read().unwrap_or_default()
    }

    /// Whichever turns they cover.
    pub fn holds_the_same_as(&self, other: &Self) -> bool {
        self.manifest == other.manifest && self.data == other.data
    }

    /// The chunks that all its others are reached from.
    pub fn roots(&self) -> Vec<ChunkId> {
        let archives = self.archive.iter().chain(&self.diff);
        archives
            .map(ChunkId::of_archive)
            .chain(self.manifest)
            .collect()
    }
}

impl Notes {
    /// The newest come first, and the oldest go if there are too many.
    pub fn add_missing(&mut self, more: impl IntoIterator<Item = Skipped>) {
        for skipped in more {
            if !self.missing.contains(&skipped) {
                self.missing.insert(0, skipped);
            }
        }
        self.missing.truncate(limit::SKIPPED_PATHS);
    }
}

impl Skipped {
    /// For a clone that had to begin at another commit.
    pub fn base_is_gone(old: &str, new: &str) -> Self {
        Self {
            path: ".git".into(),
            reason: format!(
                "the repository no longer has {old:.12}, where the session began. The changed files \
                 are laid over {new:.12}, uncommitted, so check the diff. The session's own \
                 commits, branches and stash are gone"
            ),
        }
    }
}

impl ChunkId {
    /// The chunk whose children are the parts of something that 0.1.0 saved. Their stored bytes,
    /// joined, are one zstd stream, and their ids are no hashes of them.
    pub fn of_archive(archive: &BlobId) -> Self {
        let mut id = [0; 32];
        hex::decode_to_slice(sha256(format!("archive {archive}")), &mut id).expect("it is hex");
        Self(id)
    }
}

impl fmt::Display for ChunkId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for ChunkId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl JsonSchema for ChunkId {
    fn schema_name() -> Cow<'static, str> {
        "ChunkId".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9a-f]{64}$"})
    }
}
