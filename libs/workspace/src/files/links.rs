//! The commits that a repository's index names for its submodules.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::stage::path_of;
use crate::git::{Git, entries};

pub struct Link {
    /// From the top of the repository that has it.
    pub path: PathBuf,
    pub commit: String,
}

impl Link {
    pub fn all_in(git: &Git) -> Result<Vec<Self>> {
        let mut links = Vec::new();
        for entry in entries(&git.run(&["ls-files", "-z", "--stage"])?) {
            if let Some(rest) = entry.strip_prefix(b"160000 ")
                && let Some(space) = memchr::memchr(b' ', rest)
                && let Some(tab) = memchr::memchr(b'\t', rest)
            {
                links.push(Self {
                    path: path_of(&rest[tab + 1..]).to_owned(),
                    commit: String::from_utf8_lossy(&rest[..space]).into_owned(),
                });
            }
        }
        Ok(links)
    }

    /// `work` is the top of the repository that has it.
    pub fn is_checked_out(&self, work: &Path) -> bool {
        work.join(&self.path).join(".git").exists()
    }

    /// A pull or a merge moves the link and leaves the checkout, which may not have that commit yet.
    pub fn is_ahead_of_checkout(&self, work: &Path) -> bool {
        if !self.is_checked_out(work) {
            return false;
        }
        let git = Git::at(&work.join(&self.path));
        let Ok(head) = git.line(&["rev-parse", "HEAD"]) else {
            return false;
        };
        let is_fetched = || git.run(&["cat-file", "-e", &self.commit]).is_ok();
        let is_after_head = || {
            git.run(&["merge-base", "--is-ancestor", &head, &self.commit])
                .is_ok()
        };
        head != self.commit && (!is_fetched() || is_after_head())
    }
}
