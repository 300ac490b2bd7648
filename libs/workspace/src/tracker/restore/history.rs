//! Makes a clone fit to commit and to push when its checkpoint lacks some of its objects.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
};

use anyhow::Result;
use daybook_checkpoint::{RelativePath, WORK};
use daybook_domain::Skipped;

use crate::{
    git::{Git, entries},
    tracker::{
        base::{Base, in_repository},
        git_index,
        git_survey::own_git,
        places::{Places, skipped},
    },
};

struct Checkout<'a> {
    git: Git,
    path: &'a RelativePath,
    base: &'a Base,
    /// Lines for `git rev-list` that leave out what the upstream has, which is whole.
    not_upstream: &'a str,
}

/// Adds to `missing` each file that is the cause, with what was done.
pub fn repair(
    base: &Base,
    places: &Places,
    worktrees: &HashSet<RelativePath>,
    missing: &mut Vec<Skipped>,
) -> Result<()> {
    let tips = base
        .git
        .line(&["for-each-ref", "--format=^%(objectname)"])?;
    let not_upstream = format!("^{}\n{tips}\n", base.id.as_deref().unwrap_or_default());
    let checkout = |path| Checkout {
        git: own_git(&places.on_disk(path)).with_deadline(),
        path,
        base,
        not_upstream: &not_upstream,
    };
    let work = RelativePath::new(WORK);
    let clone = checkout(&work);
    let format = "--format=%(objectname) %(refname)";
    for line in clone
        .git
        .line(&["for-each-ref", format, "refs/heads"])?
        .lines()
    {
        if let Some((tip, name)) = line.split_once(' ') {
            clone.reset_if_incomplete(name, tip, missing)?;
        }
    }
    clone.repair_head_and_index(missing)?;
    for worktree in worktrees {
        // Git goes on listing one that was deleted or broken.
        checkout(worktree).repair_head_and_index(missing).ok();
    }
    Ok(())
}

impl Checkout<'_> {
    fn repair_head_and_index(&self, missing: &mut Vec<Skipped>) -> Result<()> {
        let is_detached = self.git.run(&["symbolic-ref", "--quiet", "HEAD"]).is_err();
        if is_detached {
            self.reset_if_incomplete("HEAD", &self.git.line(&["rev-parse", "HEAD"])?, missing)?;
        }
        let mut names = Vec::new();
        for path in git_index::paths_without_blob(&self.git, self.base)? {
            let name = in_repository(&path);
            names.extend([name, b"\0"].concat());
            let why = "what was staged of it was not saved, so it is no longer staged";
            missing.push(skipped(self.path.join(OsStr::from_bytes(name)), why));
        }
        if !names.is_empty() {
            let reset =
                "--literal-pathspecs reset --quiet --pathspec-from-file=- --pathspec-file-nul";
            self.git.feed(&Vec::from_iter(reset.split(' ')), &names)?;
        }
        Ok(())
    }

    /// The files and the index stay, and the reflog keeps the commits that are undone.
    fn reset_if_incomplete(&self, name: &str, tip: &str, missing: &mut Vec<Skipped>) -> Result<()> {
        let lacking = self.missing_objects(tip)?;
        if lacking.is_empty() {
            return Ok(());
        }
        let complete = self.last_complete_commit(tip)?;
        let update = [
            "update-ref",
            "--no-deref",
            "--create-reflog",
            "-m",
            "daybook: not saved whole",
        ];
        let outcome = match &complete {
            Some(commit) => {
                self.git.run(&[&update[..], &[name, commit]].concat())?;
                format!("was reset from {tip:.12} to {commit:.12}")
            }
            None => {
                // A repository cannot do without its HEAD, so that moves to a new, empty branch.
                if name == "HEAD" {
                    self.git
                        .run(&["symbolic-ref", name, &format!("refs/heads/was-{tip:.12}")])?;
                } else {
                    self.git.run(&[&update[..], &["-d", name]].concat())?;
                }
                format!("was at {tip:.12} and now has no commit")
            }
        };
        let branch = name.trim_start_matches("refs/heads/");
        let why = format!(
            "a commit has a version of it that was not saved, so {branch} {outcome}. The changes \
             since are uncommitted where it is checked out, and `git restore --source={tip:.12} \
             FILE` gets any other file"
        );
        let mut paths = self.paths_of(&lacking, tip)?;
        if paths.is_empty() {
            paths.insert(self.path.join(".git"));
        }
        missing.extend(paths.iter().map(|path| skipped(path, &why)));
        Ok(())
    }

    /// `None` if even the first commit lacks something.
    fn last_complete_commit(&self, tip: &str) -> Result<Option<String>> {
        let line = self.walk(&["--first-parent", "--parents"], tip)?;
        // Each commit's first parent. All before a complete commit are complete too.
        let parents: Vec<_> = line
            .lines()
            .filter_map(|ids| ids.split(' ').nth(1))
            .collect();
        let mut candidates = &parents[..];
        let mut complete = None;
        while let Some(&middle) = candidates.get(candidates.len() / 2) {
            let (later, from_middle) = candidates.split_at(candidates.len() / 2);
            if self.missing_objects(middle)?.is_empty() {
                complete = Some(middle.to_owned());
                candidates = later;
            } else {
                candidates = &from_middle[1..];
            }
        }
        Ok(complete)
    }

    fn missing_objects(&self, tip: &str) -> Result<HashSet<String>> {
        let listed = self.walk(&["--objects", "--no-object-names", "--missing=print"], tip)?;
        let ids = listed.lines().filter_map(|line| line.strip_prefix('?'));
        Ok(ids.map(String::from).collect())
    }

    /// Where the commits that lead to `tip` put these objects.
    fn paths_of(&self, objects: &HashSet<String>, tip: &str) -> Result<BTreeSet<RelativePath>> {
        let diff = "diff-tree --stdin -r -m -z --root --no-commit-id --no-renames";
        let commits = self.walk(&[], tip)?;
        // It fails if a tree is among them.
        let changes = self
            .git
            .feed(&Vec::from_iter(diff.split(' ')), commits.as_bytes());
        let changes = changes.unwrap_or_default();
        let mut paths = BTreeSet::new();
        // `:MODE MODE OLD NEW STATUS`, and then the path.
        for [change, name] in Vec::from_iter(entries(&changes)).as_chunks().0 {
            let change = String::from_utf8_lossy(change);
            if change
                .split(' ')
                .nth(3)
                .is_some_and(|new| objects.contains(new))
            {
                paths.insert(self.path.join(OsStr::from_bytes(name)));
            }
        }
        Ok(paths)
    }

    fn walk(&self, options: &[&str], tip: &str) -> Result<String> {
        let args = [&["rev-list", "--ignore-missing", "--stdin"], options].concat();
        let listed = self
            .git
            .feed(&args, format!("{tip}\n{}", self.not_upstream).as_bytes())?;
        Ok(String::from_utf8(listed)?)
    }
}
