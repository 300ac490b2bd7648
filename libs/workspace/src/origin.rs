//! What a session was cloned from. It is written beside the repository that the clone borrows its
//! objects from, where the sandbox can read it and not change it.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};
use daybook_domain::to_json;
use serde::{Deserialize, Serialize};

use crate::layout::REPOSITORY;

const FILE: &str = "daybook.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// The clone itself, and then its submodules, each after the one that has it.
    pub repositories: Vec<Repository>,
    /// The tree of the clone's commit, with each submodule's files in the place of its link.
    pub tree: String,
    /// The branch to be on. With none, HEAD is detached.
    pub branch: Option<String>,
    /// Whether the commit is the newest of the default branch.
    pub is_default: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    pub url: String,
    pub commit: String,
    pub uses_lfs: bool,
    /// `None` for the clone itself.
    pub submodule: Option<Submodule>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submodule {
    /// The place of the repository that has it.
    pub parent: usize,
    pub name: String,
    /// From the top of the clone.
    pub path: PathBuf,
    /// As `.gitmodules` has it.
    pub listed_url: String,
}

impl Origin {
    pub(crate) fn read(base: &Path) -> Result<Self> {
        let text = fs::read(base.join(FILE)).context("the clone's base is missing")?;
        Ok(serde_json::from_slice(&text)?)
    }

    pub(crate) fn write(&self, base: &Path) -> Result<()> {
        Ok(fs::write(base.join(FILE), to_json(self))?)
    }

    pub(crate) fn written_at(base: &Path) -> Result<SystemTime> {
        Ok(fs::metadata(base.join(FILE))?.modified()?)
    }

    pub fn commit(&self) -> &str {
        &self.repositories[0].commit
    }

    /// Where the repository at this place is checked out, from the top of the clone.
    pub(crate) fn work_path(&self, place: usize) -> &Path {
        match &self.repositories[place].submodule {
            Some(submodule) => &submodule.path,
            None => Path::new(""),
        }
    }

    /// Where git keeps it, from the top of the clone.
    pub(crate) fn git_path(&self, place: usize) -> PathBuf {
        match &self.repositories[place].submodule {
            Some(submodule) => self
                .git_path(submodule.parent)
                .join("modules")
                .join(&submodule.name),
            None => ".git".into(),
        }
    }
}

/// The bare copy of the repository at this place.
pub fn bare_path(base: &Path, place: usize) -> PathBuf {
    match place {
        0 => base.into(),
        _ => base.join(format!("modules/{place}")),
    }
}

/// A bare repository's packed refs, as a clone of it has them.
pub fn refs_of_clone(bare: &Path) -> Vec<u8> {
    let packed = fs::read(bare.join("packed-refs")).unwrap_or_default();
    let mut refs = Vec::with_capacity(packed.len());
    for line in packed.split_inclusive(|byte| *byte == b'\n') {
        match memchr::memmem::find(line, b" refs/heads/") {
            Some(at) => {
                let name = &line[at + " refs/heads/".len()..];
                refs.extend([&line[..at], b" refs/remotes/origin/", name].concat());
            }
            None => refs.extend(line),
        }
    }
    refs
}

/// Lets the repository at `git_path`, from the top of the clone, borrow the objects of the one at
/// `place`. It is relative, so that the session's folder can be anywhere.
pub fn alternates(git_path: &Path, place: usize) -> String {
    let to_folder = up_from(&git_path.join("objects")).join("../..");
    let objects = bare_path(&to_folder.join(REPOSITORY), place).join("objects");
    format!("{}\n", objects.display())
}

/// The way from a folder back to where its path begins.
pub fn up_from(folder: &Path) -> PathBuf {
    folder.components().map(|_| "..").collect()
}
