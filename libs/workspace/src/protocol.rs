//! What the files helper is asked and what it answers. It reads a line of JSON and perhaps an
//! archive, and writes a line of JSON.

use std::path::PathBuf;

use daybook_checkpoint::RelativePath;
use daybook_domain::{Author, FilePath, Skipped};
use serde::{Deserialize, Serialize};

use crate::origin::Origin;

/// In the session's folder: for each repository to push, its `pack` and its `lfs` objects.
pub const OUTGOING: &str = "tmp/daybook-push";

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
    /// Notes what a shared directory holds, for later diffs. `top` is that directory, or the
    /// checkout around it.
    Baseline {
        top: PathBuf,
    },
    UnpackOldArchive {
        with_git: bool,
    },
    ListRefs,
    /// `before` is what the working directory was checked out from, unless it is empty.
    CheckOut {
        before: Option<Origin>,
    },
    /// Answers with the path of a file that holds one of them.
    FindSecret {
        secrets: Vec<String>,
    },
    /// Answers with [`Committed`].
    Commit(CommitSpec),
    NotePushed {
        pushed: Vec<Outgoing>,
        branch: String,
    },
    /// This and the next two answer with a `Result`, whose error is a `FileError`.
    List(ListSpec),
    /// Answers with the file's size, and then its bytes.
    Read(ReadSpec),
    /// Its bytes follow the request. Answers with [`Placed`].
    Write {
        path: FilePath,
        size: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub struct ListSpec {
    pub path: FilePath,
    /// Only the names that sort after this one.
    pub after: FilePath,
    pub limit: usize,
    /// A name that holds one of them is left out.
    pub secrets: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ReadSpec {
    pub path: FilePath,
    /// A file that holds one of them is refused.
    pub secrets: Vec<String>,
    /// Whether it may be in `.git`, or one that git ignores. Those are where people keep keys.
    pub with_ignored: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Placed {
    /// Where the file is, once links are followed.
    pub path: PathBuf,
    pub is_ignored: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CommitSpec {
    /// With none, it says which files changed, and ends with `trailer`.
    pub message: Option<String>,
    pub trailer: String,
    pub author: Option<Author>,
    /// Each but the author is credited in a trailer.
    pub contributors: Vec<Author>,
    /// From the working directory: the files that are still as `setup` left them.
    pub from_setup: Vec<RelativePath>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Committed {
    /// In the order in which to push them. The clone itself is last.
    pub outgoing: Vec<Outgoing>,
    pub skipped: Vec<Skipped>,
}

#[derive(Serialize, Deserialize)]
pub struct Outgoing {
    /// Among the origin's repositories.
    pub place: usize,
    pub commit: String,
    pub uses_lfs: bool,
}
