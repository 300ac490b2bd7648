//! Finds the git checkout around a directory of the user's. A sandbox is opened to what this finds,
//! and an earlier one may have written the `.git`, so only a repository that agrees is believed.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{git::Git, tracker::read_line};

pub struct Checkout {
    pub top: PathBuf,
    /// What holds its objects and refs. That of a linked worktree or a submodule is outside `top`.
    pub repository: PathBuf,
}

impl Checkout {
    /// `None` also if the checkout ignores `directory`, which must have no links in it.
    pub fn around(directory: &Path) -> Option<Self> {
        let mut folders = directory.ancestors();
        let top = folders.find(|folder| folder.join(".git").exists())?;
        let repository = repository_of(top)?;
        let is_users_own =
            fs::metadata(&repository).ok()?.uid() == rustix::process::geteuid().as_raw();
        if !is_users_own || (top != directory && is_ignored(directory, top)) {
            return None;
        }
        Some(Self {
            top: top.into(),
            repository,
        })
    }
}

/// Where the checkout at `top` has its HEAD and its index.
pub fn git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.is_dir() {
        return Some(dot_git);
    }
    Some(top.join(read_line(&dot_git)?.strip_prefix("gitdir: ")?))
}

fn repository_of(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    let git_dir = git_dir(top)?.canonicalize().ok()?;
    if git_dir.starts_with(top) {
        return is_repository(&git_dir).then_some(git_dir);
    }
    let real = |path: &str| git_dir.join(path).canonicalize().ok();
    if let Some(link_back) = read_line(&git_dir.join("gitdir")) {
        // Not by its `commondir`, which could name any repository.
        let worktrees = git_dir.parent()?;
        let repository = worktrees.parent()?;
        let is_worktree = real(&link_back)? == dot_git && worktrees.ends_with("worktrees");
        return (is_worktree && is_repository(repository)).then(|| repository.into());
    }
    let config = git_dir.join("config");
    let read = ["config", "--file", config.to_str()?, "core.worktree"];
    let worktree = Git::at(Path::new("/")).with_deadline().line(&read).ok()?;
    (real(&worktree)? == top && is_repository(&git_dir)).then_some(git_dir)
}

fn is_repository(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

fn is_ignored(directory: &Path, top: &Path) -> bool {
    let check = [
        "check-ignore",
        "--quiet",
        "--no-index",
        &directory.to_string_lossy(),
    ];
    Git::at(top).with_deadline().run(&check).is_ok()
}
