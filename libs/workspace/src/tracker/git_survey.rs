//! Asks git what its files alone do not say. That takes processes, so it is done only when
//! something in a `.git` has changed.
//!
//! A clone's `.git` is saved file by file, like any other folder. That keeps its branches, tags,
//! remotes, worktrees and a rebase under way without knowing of them. Only the index and the
//! objects are too large for that, and are saved as what differs from the base.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use anyhow::Result;
use daybook_checkpoint::{RelativePath, WORK};
use daybook_domain::Skipped;

use super::{
    base::Base,
    git_index,
    git_objects::{self, Object},
    places::{GIT_DIR, Places, skipped},
    rules::{Standing, read_line},
    scan::{Found, Listing},
    stat::Stat,
};
use crate::{
    files::baseline,
    git::{Git, entries},
};

const MOST_NESTED_REPOSITORIES: usize = 32;
const LARGEST_STATE_FILE: u64 = 4 * 1024 * 1024;
/// In the clone's `.git`: what names objects that are not the session's own, or names none.
const NO_ROOTS: [&str; 9] = [
    "index",
    "packed-refs",
    "FETCH_HEAD",
    "refs/remotes",
    "logs/refs/remotes",
    "hooks",
    "modules",
    "lfs",
    "shallow",
];

#[derive(Default)]
pub struct Survey {
    /// Of every file in every `.git`.
    fingerprint: Option<u64>,
    /// A shared directory's `.git` is not scanned.
    users_index: Option<Stat>,
    /// Ignored files that an index has and the base does not.
    pub tracked: HashSet<RelativePath>,
    pub worktrees: HashSet<RelativePath>,
    pub out_of_reach: Vec<Skipped>,
    /// `None` unless the working directory is a clone that has its `.git`.
    pub state: Option<Result<GitState, String>>,
}

pub struct GitState {
    /// How the index differs from the base.
    pub index: Vec<u8>,
    /// The objects from which all its own are reached.
    roots: BTreeSet<String>,
    pub objects: Vec<Object>,
}

impl Survey {
    pub fn knows_users_index(&self, places: &Places) -> bool {
        self.users_index == users_index(places)
    }
    pub fn update(&mut self, listing: &Listing, base: &Base, places: &Places) {
        let git_files: Vec<_> = listing
            .found
            .iter()
            .filter(|found| found.standing == Standing::Git)
            .collect();
        let fingerprint = Some(fingerprint(&git_files));
        if fingerprint == self.fingerprint && self.knows_users_index(places) {
            return;
        }
        let last = std::mem::take(self).state.and_then(Result::ok);
        self.fingerprint = fingerprint;
        self.users_index = users_index(places);
        if self.users_index.is_some() {
            self.add_ignored_in_index(&RelativePath::new(WORK), places);
            self.tracked.retain(|path| !base.files.contains_key(path));
        }
        self.find_worktrees(&git_files, places);
        let nested = listing
            .repositories
            .iter()
            .filter(|path| !(base.id.is_some() && path.as_path() == Path::new(WORK)));
        for repository in nested.take(MOST_NESTED_REPOSITORIES) {
            self.add_ignored_in_index(repository, places);
        }
        if base.is_clone
            && listing
                .get(GIT_DIR)
                .is_some_and(|found| found.stat.is_directory())
        {
            let state = self.survey_clone(&git_files, last, base, places);
            self.state = Some(state.map_err(|error| format!("{error:#}")));
        }
    }

    fn find_worktrees(&mut self, git_files: &[&Found], places: &Places) {
        for found in git_files {
            let path = found.path.as_path();
            let is_link = path.ends_with("gitdir")
                && path
                    .ancestors()
                    .nth(2)
                    .is_some_and(|up| up.ends_with("worktrees"));
            if !is_link {
                continue;
            }
            let file = places.on_disk(path);
            let Some(dot_git) = read_line(&file) else {
                continue;
            };
            let mut worktree = file.with_file_name(dot_git);
            worktree.pop();
            let real = worktree.canonicalize().unwrap_or(worktree);
            if let Ok(inside) = real.strip_prefix(&places.root) {
                self.worktrees.insert(RelativePath::new(inside));
            } else {
                let why = "this worktree is outside the session's folder";
                self.out_of_reach.push(skipped(&real, why));
            }
        }
    }

    fn add_ignored_in_index(&mut self, repository: &RelativePath, places: &Places) {
        let git = own_git(&places.on_disk(repository)).with_deadline();
        let listed = git.run(&[
            "ls-files",
            "-z",
            "--cached",
            "--ignored",
            "--exclude-standard",
        ]);
        for path in entries(&listed.unwrap_or_default()) {
            self.tracked
                .insert(repository.join(OsStr::from_bytes(path)));
        }
    }

    fn survey_clone(
        &mut self,
        git_files: &[&Found],
        last: Option<GitState>,
        base: &Base,
        places: &Places,
    ) -> Result<GitState> {
        let git = own_git(&places.work).with_deadline();
        let in_index = git_index::list(&git)?;
        let index = git_index::changes(&git, &in_index, base)?;
        let added = in_index
            .into_iter()
            .filter(|entry| !base.files.contains_key(&entry.path));
        self.tracked.extend(added.map(|entry| entry.path));

        let roots = roots(&git, git_files, base, places)?;
        // `git status` rewrites the index, and changes none of this. A worktree has another index.
        let objects = match last {
            Some(last)
                if last.index == index && last.roots == roots && self.worktrees.is_empty() =>
            {
                last.objects
            }
            Some(_) | None => git_objects::list(&git, &roots, base)?,
        };
        Ok(GitState {
            index,
            roots,
            objects,
        })
    }
}

/// Git in this repository, and in none around it.
pub fn own_git(checkout: &Path) -> Git {
    let git = Git::at(checkout).with("GIT_DIR", checkout.join(".git"));
    git.with("GIT_WORK_TREE", checkout)
}

fn users_index(places: &Places) -> Option<Stat> {
    if !places.is_shared {
        return None;
    }
    Stat::of(&baseline::users_index(&places.work)?).ok()
}

fn fingerprint(git_files: &[&Found]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for found in git_files {
        // Git replaces most files and appends to its logs, so the inode or the size shows a second
        // write even within one tick.
        (&found.path, found.stat).hash(&mut hasher);
    }
    hasher.finish()
}

/// What its refs point to, less the remotes', and every id in its logs and its files of state.
fn roots(
    git: &Git,
    git_files: &[&Found],
    base: &Base,
    places: &Places,
) -> Result<BTreeSet<String>> {
    let format = "--format=%(objectname) %(refname)";
    let as_cloned = base.git.line(&["for-each-ref", format, "refs/tags"])?;
    let as_cloned: HashSet<_> = as_cloned.lines().collect();
    let mut text = String::new();
    for line in git.line(&["for-each-ref", format])?.lines() {
        if !line.contains(" refs/remotes/") && !as_cloned.contains(line) {
            text.extend([line, "\n"]);
        }
    }
    for found in git_files {
        let Ok(name) = found.path.as_path().strip_prefix(GIT_DIR) else {
            continue;
        };
        let is_state = found.stat.is_file()
            && found.stat.size <= LARGEST_STATE_FILE
            && !name.ends_with("index")
            && !NO_ROOTS.iter().any(|other| name.starts_with(other));
        if is_state && let Ok(content) = fs::read(places.on_disk(&found.path)) {
            text.extend([&*String::from_utf8_lossy(&content), "\n"]);
        }
    }
    let id_length = base.id.as_ref().map_or(0, String::len);
    let words = text.split(|character: char| !character.is_ascii_hexdigit());
    Ok(words
        .filter(|word| word.len() == id_length)
        .map(String::from)
        .collect())
}
