//! A file before and after, as far as manifests tell.

use std::ops::Range;

use daybook_checkpoint::{Entry, Kind, Original, RelativePath};
use daybook_domain::{Change, ChangeStatus, ChunkId};
use sha1::{Digest, Sha1};
use sha2::Sha256;

const FILE_MODE: u32 = 0o100_644;
const EXECUTABLE_MODE: u32 = 0o100_755;
const LINK_MODE: u32 = 0o120_000;

/// It has at least one of its versions.
pub struct Pair {
    pub old: Option<Version>,
    pub new: Option<Version>,
    /// In percent, if the file was renamed.
    pub similarity: Option<u64>,
    /// Its name or its target as a link holds a secret. Its path is masked already.
    pub has_secret_name: bool,
}

pub struct Version {
    /// From the working directory.
    pub path: RelativePath,
    /// As git has it.
    pub mode: u32,
    pub content: Content,
    pub size: u64,
    pub secrets: Vec<Range<u64>>,
    /// Git's id of the blob, for a file of the base.
    pub object: Option<String>,
}

#[derive(PartialEq)]
pub enum Content {
    Stored(ChunkId),
    /// A link's target.
    Inline(Vec<u8>),
    /// An original that the checkpoint does not hold.
    NotKept,
}

/// What the repository names its objects by.
#[derive(Clone, Copy)]
pub enum ObjectHash {
    Sha1,
    Sha256,
}

impl Pair {
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.old.iter().chain(&self.new)
    }

    pub fn path(&self) -> &RelativePath {
        &self.versions().last().expect("it has a version").path
    }

    pub fn status(&self) -> ChangeStatus {
        match (&self.old, &self.new) {
            (None, _) => ChangeStatus::Added,
            (Some(_), None) => ChangeStatus::Deleted,
            (Some(_), Some(_)) if self.similarity.is_some() => ChangeStatus::Renamed,
            (Some(old), Some(new)) if old.is_link() != new.is_link() => ChangeStatus::TypeChanged,
            (Some(_), Some(_)) => ChangeStatus::Modified,
        }
    }

    /// What is known of it before it is read.
    pub fn change(&self) -> Change {
        let mut change = Change::new(self.path().to_string(), self.status());
        if let Some(old) = &self.old
            && self.similarity.is_some()
        {
            change.old_path = Some(old.path.to_string());
        }
        if let (Some(old), Some(new)) = (&self.old, &self.new)
            && old.mode != new.mode
        {
            change.old_mode = Some(format!("{:o}", old.mode));
            change.new_mode = Some(format!("{:o}", new.mode));
        }
        change
    }

    /// Whether it is known without reading that only its path or its mode can differ.
    pub fn has_same_content(&self) -> bool {
        let (Some(old), Some(new)) = (&self.old, &self.new) else {
            return false;
        };
        let is_same = old.content == new.content && old.content != Content::NotKept;
        old.is_link() == new.is_link() && (is_same || self.similarity == Some(100))
    }

    pub fn bytes_to_read(&self) -> u64 {
        if self.has_same_content() {
            return 0;
        }
        self.versions()
            .fold(0, |sum, version| sum.saturating_add(version.size))
    }
}

impl Version {
    /// `None` if git would see no file there.
    pub fn of_entry(path: &RelativePath, entry: &Entry) -> Option<Self> {
        let version = |mode, content, size| Self {
            path: path.clone(),
            mode,
            content,
            size,
            secrets: Vec::new(),
            object: None,
        };
        match &entry.kind {
            _ if entry.unlisted => None,
            Kind::File(file) => {
                let is_executable = file.mode & 0o100 != 0;
                let mode = if is_executable {
                    EXECUTABLE_MODE
                } else {
                    FILE_MODE
                };
                Some(Self {
                    secrets: file.secrets.clone(),
                    ..version(mode, Content::Stored(file.content), file.size)
                })
            }
            Kind::Symlink(target) => {
                let target = target.as_bytes();
                let content = Content::Inline(target.into());
                Some(version(LINK_MODE, content, target.len() as u64))
            }
            Kind::Directory { .. }
            | Kind::Deleted
            | Kind::FromBase { .. }
            | Kind::GitObject { .. }
            | Kind::GitIndex { .. } => None,
        }
    }

    pub fn of_original(path: &RelativePath, original: &Original) -> Self {
        Self {
            path: path.clone(),
            mode: original.mode,
            content: original.content.map_or(Content::NotKept, Content::Stored),
            size: original.size,
            secrets: original.secrets.clone(),
            object: Some(original.object.clone()),
        }
    }

    pub fn is_link(&self) -> bool {
        self.mode == LINK_MODE
    }
}

impl ObjectHash {
    /// `base` is the id of any object of the repository.
    pub fn of_base(base: Option<&str>) -> Self {
        match base {
            Some(id) if id.len() == 64 => Self::Sha256,
            Some(_) | None => Self::Sha1,
        }
    }

    pub fn blob_id(self, content: &[u8]) -> String {
        match self {
            Self::Sha1 => blob_id::<Sha1>(content),
            Self::Sha256 => blob_id::<Sha256>(content),
        }
    }

    /// What git writes for a file that is not there.
    pub fn null_id(self) -> String {
        match self {
            Self::Sha1 => "0".repeat(40),
            Self::Sha256 => "0".repeat(64),
        }
    }
}

fn blob_id<Hash: Digest>(content: &[u8]) -> String {
    let hash = Hash::new()
        .chain_update(format!("blob {}\0", content.len()))
        .chain_update(content);
    hex::encode(hash.finalize())
}
