//! Where a manifest's paths are on disk, and how they are named to people.

use std::path::{Path, PathBuf};

use daybook_checkpoint::{RelativePath, WORK};
use daybook_domain::{Skipped, limit};

use crate::{
    files::baseline,
    layout::{BASELINE, HOME},
    protocol::Tree,
    tracker_protocol::Setup,
};

/// A clone's own repository.
pub const GIT_DIR: &str = "work/.git";
pub const GIT_INDEX: &str = "work/.git/index";
pub const GIT_OBJECTS: &str = "work/.git/objects";
/// While a restore is under way: the paths that it must spare.
pub const UNSAVED_LIST: &str = ".daybook-restore.json";

pub struct Places {
    pub root: PathBuf,
    /// Under `root`, unless it is shared.
    pub work: PathBuf,
    /// The working directory is the user's own. Its changes are noted for diffs, and never
    /// restored.
    pub is_shared: bool,
}

impl Places {
    pub fn new(setup: &Setup) -> Self {
        Self {
            root: setup.root.clone(),
            work: setup.work.clone(),
            is_shared: matches!(setup.tree, Tree::Shared),
        }
    }

    /// A session in a subfolder is compared with the whole checkout, if it began so.
    pub fn follow_baseline(&mut self) {
        if self.is_shared
            && let Some(top) = baseline::top(&self.root.join(BASELINE))
            && self.work.starts_with(&top)
        {
            self.work = top;
        }
    }

    pub fn on_disk(&self, path: impl AsRef<Path>) -> PathBuf {
        match path.as_ref().strip_prefix(WORK) {
            Ok(in_work) if self.is_shared => self.work.join(in_work),
            Ok(_) | Err(_) => self.root.join(path),
        }
    }

    pub fn is_users_own(&self, path: &RelativePath) -> bool {
        self.is_shared && path.is_under(WORK)
    }
}

pub fn skipped(path: impl AsRef<Path>, reason: impl ToString) -> Skipped {
    let path = path.as_ref();
    let name = if path == Path::new(WORK) {
        PathBuf::from(".")
    } else if let Ok(in_work) = path.strip_prefix(WORK) {
        in_work.into()
    } else if let Ok(in_home) = path.strip_prefix(HOME) {
        Path::new("~").join(in_home)
    } else {
        Path::new("..").join(path)
    };
    Skipped {
        path: limit::first_chars(&name.to_string_lossy(), limit::SKIPPED_CHARS).into(),
        reason: limit::first_chars(&reason.to_string(), limit::SKIPPED_CHARS).into(),
    }
}

/// Cuts a list to what an event may hold. Its last line then counts the rest.
pub fn shorten(list: &mut Vec<Skipped>) {
    if list.len() > limit::SKIPPED_PATHS {
        let more = list.len() - (limit::SKIPPED_PATHS - 1);
        list.truncate(limit::SKIPPED_PATHS - 1);
        list.push(skipped(WORK, format!("and {more} more paths")));
    }
}
