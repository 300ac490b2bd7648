//! A session's files, as callers list, read and write them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{JobId, Millis};

const PATH_BYTES: usize = 4_000;
const NAME_BYTES: usize = 255;

/// A path from the working directory, with no `.` or `..` in it. It need not be UTF-8, and is empty
/// for the directory itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FilePath(#[serde(with = "hex")] Vec<u8>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileEntry {
    pub name: String,
    /// Only for a name that is not UTF-8: its bytes, as they are written in a URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoded_name: Option<String>,
    pub r#type: FileType,
    /// In bytes, for a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    pub modified_at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileType {
    File,
    Directory,
    Link,
    /// A pipe, a socket or a device.
    Other,
}

/// Some of a directory's entries, in the order of their names' bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileListing {
    pub entries: Vec<FileEntry>,
    /// The name of the last, if more follow.
    pub more_after: Option<FilePath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileWritten {
    pub job_id: JobId,
    pub path: String,
    /// In bytes.
    pub size: u64,
    /// Why no checkpoint has the file, which is then lost if the session moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsaved: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum FileError {
    #[error("there is no such file or directory")]
    NotFound,
    #[error("it leads out of the session's working directory")]
    Outside,
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is not a directory, or a file is in the place of one")]
    NotADirectory,
    #[error("it holds one of the session's secrets, so reading it needs `exec` and edit access")]
    HoldsSecret,
    #[error("git ignores it or it is in .git, so reading it needs `exec` and edit access")]
    Ignored,
    #[error("too many of the session's files are being read or written")]
    TooMany,
    #[error("no run has the session's files open")]
    NoRun,
    #[error("{0}")]
    Failed(String),
}

impl FilePath {
    pub fn parse(path: &[u8]) -> Result<Self, &'static str> {
        if path.starts_with(b"/") {
            return Err("must be relative to the session's working directory");
        }
        if path.contains(&0) {
            return Err("must not contain NUL");
        }
        let mut names: Vec<_> = path.split(|byte| *byte == b'/').collect();
        names.retain(|name| !matches!(*name, b"" | b"."));
        if names.iter().any(|name| *name == b"..") {
            return Err("must not contain `..`");
        }
        if path.len() > PATH_BYTES || names.iter().any(|name| name.len() > NAME_BYTES) {
            return Err("is too long");
        }
        Ok(Self(names.join(&b'/')))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|byte| *byte == b'/')
    }

    pub fn to_hex(&self) -> String {
        hex::encode(&self.0)
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        Self::parse(&hex::decode(text).ok()?).ok()
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl FileError {
    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}
