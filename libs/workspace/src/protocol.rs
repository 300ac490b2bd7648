//! What the files helper is asked and what it answers. It reads a line of JSON and perhaps an
//! archive, and writes a line of JSON and perhaps a pack.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The session's own folder, as the sandbox shows it.
    pub root: PathBuf,
    pub job: FileJob,
}

/// What the working directory is.
#[derive(Clone, Serialize, Deserialize)]
pub enum Tree {
    Private,
    Shared,
    /// It began at the commit `base`, and borrows its objects from the bare `repository`.
    Clone {
        base: String,
        repository: PathBuf,
    },
}

#[derive(Serialize, Deserialize)]
pub enum FileJob {
    /// Notes what a shared directory holds, for later diffs.
    Baseline,
    UnpackOldArchive {
        with_git: bool,
    },
    /// Commits what is uncommitted. Answers with the commit, and then a pack of its whole history.
    Commit {
        message: String,
    },
}
