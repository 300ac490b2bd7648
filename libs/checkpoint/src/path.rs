//! A path in a manifest. A file's name is any bytes, so it is not always text.

use std::{
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Component, Path},
};

use serde::{Deserialize, Serialize};

/// The working directory's name in a session's folder.
pub const WORK: &str = "work";

/// From the session's folder, such as `work/src/main.rs`, or where a link leads. Paths sort by
/// their bytes, so a directory comes before what is in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub struct RelativePath(Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(Vec<u8>),
}

impl RelativePath {
    pub fn new(path: impl AsRef<OsStr>) -> Self {
        Self(path.as_ref().as_bytes().into())
    }

    #[must_use]
    pub fn join(&self, name: impl AsRef<OsStr>) -> Self {
        if self.0.is_empty() {
            return Self::new(name);
        }
        Self([&self.0, &b"/"[..], name.as_ref().as_bytes()].concat())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// Whether it is `folder`, or in it.
    pub fn is_under(&self, folder: impl AsRef<Path>) -> bool {
        self.as_path().starts_with(folder)
    }

    /// Whether it names something below where it starts, and nothing else.
    pub fn is_plain(&self) -> bool {
        let mut components = self.as_path().components();
        !self.0.is_empty() && components.all(|part| matches!(part, Component::Normal(_)))
    }
}

impl AsRef<Path> for RelativePath {
    fn as_ref(&self) -> &Path {
        self.as_path()
    }
}

impl fmt::Display for RelativePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_path().display().fmt(formatter)
    }
}

impl From<Spelling> for RelativePath {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(text) => Self(text.into_bytes()),
            Spelling::Bytes(bytes) => Self(bytes),
        }
    }
}

impl From<RelativePath> for Spelling {
    fn from(path: RelativePath) -> Self {
        match String::from_utf8(path.0) {
            Ok(text) => Self::Text(text),
            Err(error) => Self::Bytes(error.into_bytes()),
        }
    }
}
