//! What a manifest says of one path. A path with no entry is as in the base: the commit that a
//! clone began at, what a shared directory held, or nothing.

use std::ops::{Not, Range};

use daybook_domain::ChunkId;
use serde::{Deserialize, Serialize};

use crate::RelativePath;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    /// What the base has at this path, so that a diff needs no repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<Original>,
    /// It is saved, and is no change to show: it is git's own, in a linked worktree, or matches a
    /// `.gitignore` outside any repository.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub unlisted: bool,
    /// It is still as the workspace's `setup` left it, so it is not the session's own change.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub from_setup: bool,
    /// Its path as it may be shown, if that or a link's target holds a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masked_path: Option<RelativePath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File(File),
    Symlink(RelativePath),
    Directory {
        mode: u32,
    },
    /// The base has something here.
    Deleted,
    /// A copy of the file that the base has at another path. It is always unlisted.
    FromBase {
        path: RelativePath,
    },
    /// A git object that the base lacks, at the path that it has when it is loose.
    GitObject {
        kind: String,
        size: u64,
        content: ChunkId,
    },
    /// How git's index differs from the base.
    GitIndex {
        content: ChunkId,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// The permission bits.
    pub mode: u32,
    /// In nanoseconds since 1970.
    pub modified: i64,
    pub size: u64,
    pub content: ChunkId,
    /// Where it holds a secret of its run, which must not be shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<Range<u64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Original {
    /// As git has it: `0o100644`, `0o100755`, or `0o120000` for a link.
    pub mode: u32,
    /// Git's id of the blob, in hex.
    pub object: String,
    /// As it was checked out. `None` if it was too large, or too many files have changed.
    pub content: Option<ChunkId>,
    /// Of `content`.
    pub size: u64,
    /// As [`File::secrets`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<Range<u64>>,
}

impl Entry {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            original: None,
            unlisted: false,
            from_setup: false,
            masked_path: None,
        }
    }

    /// The roots of the content that it refers to.
    pub fn chunks(&self) -> impl Iterator<Item = ChunkId> {
        let own = match self.kind {
            Kind::File(File { content, .. })
            | Kind::GitObject { content, .. }
            | Kind::GitIndex { content } => Some(content),
            Kind::Symlink(_) | Kind::Directory { .. } | Kind::Deleted | Kind::FromBase { .. } => {
                None
            }
        };
        let original = self.original.as_ref().and_then(|original| original.content);
        own.into_iter().chain(original)
    }
}
