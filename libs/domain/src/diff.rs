//! What changed in a session's files, as `workspace:diff` answers it.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Skipped, TurnId};

/// What changed in a session's files since it began, or in one turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    /// For `git apply`. Bytes that are not UTF-8 show as U+FFFD.
    pub patch: String,
    /// The patch's exact bytes, if they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_base64: Option<String>,
    /// Every path that changed. A renamed file has both of its paths here.
    pub files: Vec<String>,
    /// In the order of the patch.
    #[serde(default)]
    pub changes: Vec<Change>,
    /// Paths that no checkpoint holds as they are, so that their changes are not known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// The session's last turns, if they were not saved. Their changes may be missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsaved_turns: Vec<TurnId>,
    /// How many files are not listed because they are as the workspace's `setup` left them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup_files: Option<u64>,
    /// The patch is not whole: a change is `omitted`, a path is `skipped`, or a turn is unsaved.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub truncated: bool,
}

/// One file of a diff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub path: String,
    pub status: ChangeStatus,
    /// Where a renamed file was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_path: Option<String>,
    /// Both are given if the mode changed, as git writes it: `100644`, `100755` for an executable,
    /// or `120000` for a link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_mode: Option<String>,
    /// In lines. Absent for a binary file, and for one whose lines were not compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletions: Option<u64>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub binary: bool,
    /// The patch has `***` where the file has a secret.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub masked: bool,
    /// What the file held when the session began was not kept. The patch replaces or deletes it
    /// whole, as it would a binary file.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub no_original: bool,
    /// Why the patch lacks this file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeStatus {
    Added,
    /// Its content or its mode.
    Modified,
    Deleted,
    Renamed,
    /// A file became a link, or a link a file. The patch deletes the one and adds the other.
    TypeChanged,
}

impl Change {
    pub fn new(path: String, status: ChangeStatus) -> Self {
        Self {
            path,
            status,
            old_path: None,
            old_mode: None,
            new_mode: None,
            additions: None,
            deletions: None,
            binary: false,
            masked: false,
            no_original: false,
            omitted: None,
        }
    }

    pub fn add_lines(&mut self, additions: u64, deletions: u64) {
        *self.additions.get_or_insert(0) += additions;
        *self.deletions.get_or_insert(0) += deletions;
    }
}
