//! What the tracker is asked and what it answers. Each message is a line of JSON, and then a body.

use std::path::PathBuf;

use daybook_domain::{ChunkId, Skipped, to_json};
use serde::{Deserialize, Serialize};

use crate::protocol::Tree;

/// A body of chunks ends with the one that takes it past this size.
pub const BATCH_BYTES: usize = 384 * 1024;

#[derive(Serialize, Deserialize)]
pub struct Frame<T> {
    pub message: T,
    pub body_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Always the first.
    Open(Setup),
    Save(SaveSpec),
    /// With what a [`Reply::Get`] asked for.
    Chunks,
}

/// `Put` and `Get` can come any number of times before a request's own reply.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Put,
    Get(Vec<ChunkId>),
    Opened { missing: Vec<Skipped> },
    Saved(Snapshot),
    Failed(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    /// The session's own folder and the working directory, as the sandbox shows them.
    pub root: PathBuf,
    pub work: PathBuf,
    pub tree: Tree,
    /// Paths under HOME to keep, and to leave out of those.
    pub state: Vec<String>,
    pub except: Vec<String>,
    pub max_bytes: u64,
    /// That of the session's last checkpoint.
    pub manifest: Option<ChunkId>,
    pub folder: FolderState,
    pub restore: RestoreCause,
}

/// Why a folder is to be restored, which decides what may be removed from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestoreCause {
    /// It holds nothing of the session's, so anything may.
    #[default]
    NewFolder,
    /// Only what a checkpoint can hold.
    Rewind,
    /// It may have lost something, and nothing may.
    Damage,
}

/// How a folder stands to the last checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FolderState {
    /// It is as the checkpoint has it.
    Saved,
    /// It may be newer.
    Unsaved,
    /// It is to be made as the checkpoint has it.
    ToRestore,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SaveSpec {
    /// Overwritten in the files under HOME.
    pub secrets: Vec<String>,
    /// Overwritten in every file.
    pub logins: Vec<String>,
    /// Look at every file, and not only where the kernel has seen a change.
    pub is_thorough: bool,
    /// Nothing but the workspace's `setup` has run.
    pub is_after_setup: bool,
}

/// The files, once they are saved.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub manifest: ChunkId,
    pub bytes: u64,
    pub skipped: Vec<Skipped>,
}

impl<T: Serialize> Frame<T> {
    pub fn encode(message: T, body: &[u8]) -> Vec<u8> {
        let line = to_json(&Self {
            message,
            body_bytes: body.len(),
        });
        [line.as_bytes(), b"\n", body].concat()
    }
}
