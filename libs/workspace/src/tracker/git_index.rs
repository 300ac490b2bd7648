//! A clone's index, as the entries in which it differs from the base.
//!
//! They are saved as `git ls-files -z --stage -v` prints them, with two tags of Daybook's own.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    io::BufRead,
    path::Path,
};

use anyhow::{Context, Result};
use daybook_checkpoint::RelativePath;

use super::base::{Base, BaseFile, SUBMODULE_MODE, in_repository, in_work, split_at_tab};
use crate::git::{Git, entries};

const PLAIN: char = 'H';
const REMOVED: char = '-';
const INTENDED: char = 'I';
/// The ids of the empty blob begin so, in SHA-1 and in SHA-256.
const EMPTY_BLOBS: [&str; 2] = ["e69de29bb2d1d643", "473a0f4c3be8a936"];

pub struct IndexEntry {
    /// `S` skips the worktree, and lower case is assumed unchanged.
    tag: char,
    file: BaseFile,
    stage: String,
    pub path: RelativePath,
}

impl IndexEntry {
    pub fn is_as_in(&self, base: &Base) -> bool {
        let original = base
            .files
            .get(&self.path)
            .or_else(|| base.submodules.get(&self.path));
        self.tag == PLAIN && original == Some(&self.file)
    }

    /// `MODE OBJECT STAGE\tPATH`, as `git update-index --index-info` takes it.
    fn info(&self) -> Vec<u8> {
        let fields = format!("{:o} {} {}\t", self.file.mode, self.file.object, self.stage);
        [fields.as_bytes(), in_repository(&self.path), b"\0"].concat()
    }

    fn removal(path: &RelativePath, like: &BaseFile) -> Self {
        let object = "0".repeat(like.object.len()).into();
        Self {
            tag: REMOVED,
            file: BaseFile { mode: 0, object },
            stage: "0".into(),
            path: path.clone(),
        }
    }
}

pub fn list(git: &Git) -> Result<Vec<IndexEntry>> {
    parse(&git.run(&["ls-files", "-z", "--stage", "-v"])?)
}

pub fn changes(git: &Git, index: &[IndexEntry], base: &Base) -> Result<Vec<u8>> {
    let changed: Vec<_> = index.iter().filter(|entry| !entry.is_as_in(base)).collect();
    let is_empty = |entry: &&IndexEntry| {
        EMPTY_BLOBS
            .iter()
            .any(|start| entry.file.object.starts_with(start))
    };
    let mut intended = HashSet::new();
    if changed.iter().any(is_empty) {
        let listed = git.run(&["diff-files", "-z", "--name-only", "--diff-filter=A"])?;
        intended.extend(entries(&listed).map(in_work));
    }
    let present: HashSet<_> = index.iter().map(|entry| &entry.path).collect();
    let mut removed: Vec<_> = base
        .indexed()
        .filter(|(path, _)| !present.contains(path))
        .collect();
    removed.sort_by_key(|(path, _)| *path);

    let mut text = Vec::new();
    let mut add = |tag: char, entry: &IndexEntry| {
        text.extend([tag as u8, b' ']);
        text.extend(entry.info());
    };
    for (path, file) in removed {
        add(REMOVED, &IndexEntry::removal(path, file));
    }
    for entry in changed {
        add(
            if intended.contains(&entry.path) {
                INTENDED
            } else {
                entry.tag
            },
            entry,
        );
    }
    Ok(text)
}

/// With any of these in the index, git can commit nothing.
pub fn paths_without_blob(git: &Git, base: &Base) -> Result<BTreeSet<RelativePath>> {
    let mut index = list(git)?;
    index.retain(|entry| !entry.is_as_in(base) && entry.file.mode != SUBMODULE_MODE);
    let ids: String = index
        .iter()
        .map(|entry| format!("{}\n", entry.file.object))
        .collect();
    let answers = git.feed(&["cat-file", "--batch-check"], ids.as_bytes())?;
    let mut paths = BTreeSet::new();
    for (entry, answer) in index.into_iter().zip(answers.lines()) {
        if answer?.ends_with(" missing") {
            paths.insert(entry.path);
        }
    }
    Ok(paths)
}

/// The entries that stay keep what they know of their files, so git need not read those again.
pub fn restore(git: &Git, file: &Path, base: &str, changes: &[u8]) -> Result<()> {
    let has_flags = |entry: &IndexEntry| ![PLAIN, 'M'].contains(&entry.tag);
    if !list(git).is_ok_and(|index| !index.iter().any(has_flags)) {
        fs::remove_file(file).ok();
    }
    git.run(&["read-tree", "--reset", "--no-sparse-checkout", base])?;
    let changes = parse(changes)?;
    let mut info = Vec::new();
    // A path's entry must go before its stages of a conflict can come.
    for entry in &changes {
        info.extend(IndexEntry::removal(&entry.path, &entry.file).info());
    }
    for entry in changes
        .iter()
        .filter(|entry| ![REMOVED, INTENDED].contains(&entry.tag))
    {
        info.extend(entry.info());
    }
    if !info.is_empty() {
        git.feed(&["update-index", "-z", "--index-info"], &info)?;
    }

    let for_tags = |tags: &[char], args: &[&str]| {
        let mut paths = Vec::new();
        for entry in changes.iter().filter(|entry| tags.contains(&entry.tag)) {
            paths.extend([in_repository(&entry.path), b"\0"].concat());
        }
        if !paths.is_empty() {
            git.feed(args, &paths)?;
        }
        anyhow::Ok(())
    };
    for_tags(
        &['S', 's'],
        &["update-index", "--skip-worktree", "-z", "--stdin"],
    )?;
    for_tags(
        &['h', 's'],
        &["update-index", "--assume-unchanged", "-z", "--stdin"],
    )?;
    let from_stdin = ["--pathspec-from-file=-", "--pathspec-file-nul"];
    for_tags(
        &[INTENDED],
        &[
            &["--literal-pathspecs", "add", "--intent-to-add", "--force"][..],
            &from_stdin,
        ]
        .concat(),
    )
}

fn parse(listed: &[u8]) -> Result<Vec<IndexEntry>> {
    let parse_line = |line| {
        let (fields, path) = split_at_tab(line)?;
        let [tag, mode, object, stage] = fields[..] else {
            return None;
        };
        Some(IndexEntry {
            tag: tag.chars().next()?,
            file: BaseFile {
                mode: u32::from_str_radix(mode, 8).ok()?,
                object: object.into(),
            },
            stage: stage.into(),
            path: in_work(path),
        })
    };
    let parsed: Option<_> = entries(listed).map(parse_line).collect();
    parsed.context("git listed its index strangely")
}
