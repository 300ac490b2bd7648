//! What the files helper is asked and what it answers. It reads a line of JSON and perhaps an
//! archive, and writes a line of JSON and perhaps an archive.

use std::path::PathBuf;

use daybook_domain::Diff;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The session's own folder, as the sandbox shows it.
    pub root: PathBuf,
    pub tree: Tree,
    pub job: FileJob,
}

/// What the working directory is.
#[derive(Clone, Serialize, Deserialize)]
pub enum Tree {
    Private,
    Shared,
    Clone { base: String },
}

#[derive(Serialize, Deserialize)]
pub enum FileJob {
    /// Notes what a shared directory holds, for later diffs.
    Baseline,
    /// Answers with a [`Saved`], and then the archive unless there is nothing to keep.
    Save(SaveSpec),
    Restore,
    /// Commits what is uncommitted. Answers with the commit, and then a pack of its whole history.
    Commit {
        message: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct SaveSpec {
    /// Paths under HOME to keep.
    pub state: Vec<String>,
    /// Paths under HOME to leave out.
    pub except: Vec<String>,
    /// Overwritten in the files under HOME.
    pub secrets: Vec<String>,
    /// Overwritten in every file.
    pub logins: Vec<String>,
    pub max_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub diff: Result<Diff, String>,
    /// Why no archive follows.
    pub refusal: Option<String>,
}
