//! Stages all of a working directory, where `git add --all` alone would leave links to commits that
//! nobody else can fetch.

use std::{
    collections::HashSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use daybook_domain::Skipped;

use crate::git::{Git, entries};

/// Repositories inside repositories are found one level at a time.
const DEEPEST_NESTING: usize = 16;

/// `known` are the submodules that are pushed by themselves. Returns what is left out.
pub fn all<'a>(
    git: &Git,
    work: &Path,
    known: &HashSet<PathBuf>,
    from_setup: impl Iterator<Item = &'a Path>,
) -> Result<Vec<Skipped>> {
    let declared = declared_submodules(git);
    let mut seen = known.clone();
    let mut left_out = Vec::new();
    let mut skipped = Vec::new();
    for _ in 0..DEEPEST_NESTING {
        let mut nested = nested_repositories(git, work)?;
        nested.retain(|path| seen.insert(path.clone()));
        if nested.is_empty() {
            break;
        }
        for path in nested {
            let inner = Git::at(&work.join(&path));
            if declared.contains(&path) {
                check_fetchable(&inner, &path)?;
                continue;
            }
            git.feed(
                &["update-index", "--force-remove", "-z", "--stdin"],
                &listed([&path]),
            )?;
            if is_linked_worktree(&inner) {
                skipped.push(skip(
                    &path,
                    "it is a linked worktree, with a branch of its own",
                ));
                left_out.push(path);
            } else {
                adopt(git, &path)?;
            }
        }
    }

    // What the agent has staged itself stays staged.
    let from_setup: Vec<_> = from_setup
        .filter(|path| !known.iter().any(|sub| path.starts_with(sub)))
        .collect();
    let unstaged = git.run(&[
        "ls-files",
        "-z",
        "--others",
        "--modified",
        "--exclude-standard",
    ])?;
    let unstaged: HashSet<_> = entries(&unstaged).map(path_of).collect();
    let from_setup: Vec<_> = from_setup
        .into_iter()
        .filter(|path| unstaged.contains(path))
        .collect();
    if let [first, others @ ..] = &from_setup[..] {
        let reason = match others.len() {
            0 => "the workspace's setup made it".into(),
            more => format!("the workspace's setup made it, and {more} more"),
        };
        skipped.push(skip(first, &reason));
    }

    let mut pathspecs = b".\0".to_vec();
    for path in left_out.iter().map(PathBuf::as_path).chain(from_setup) {
        pathspecs.extend([b":(exclude,literal)", path.as_os_str().as_bytes(), b"\0"].concat());
    }
    git.feed(
        &[
            "add",
            "--all",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ],
        &pathspecs,
    )?;
    Ok(skipped)
}

pub fn is_on_a_remote(git: &Git) -> Result<bool> {
    Ok(git
        .run(&["rev-list", "-1", "HEAD", "--not", "--remotes"])?
        .is_empty())
}

/// Those that git would add as a link, and those that it has as one.
fn nested_repositories(git: &Git, work: &Path) -> Result<Vec<PathBuf>> {
    let mut nested = Vec::new();
    for entry in entries(&git.run(&["ls-files", "-z", "--others", "--exclude-standard"])?) {
        nested.extend(
            entry
                .strip_suffix(b"/")
                .map(|folder| path_of(folder).to_owned()),
        );
    }
    for entry in entries(&git.run(&["ls-files", "-z", "--stage"])?) {
        if entry.starts_with(b"160000 ")
            && let Some(tab) = memchr::memchr(b'\t', entry)
            && work.join(path_of(&entry[tab + 1..])).join(".git").exists()
        {
            nested.push(path_of(&entry[tab + 1..]).to_owned());
        }
    }
    Ok(nested)
}

fn declared_submodules(git: &Git) -> HashSet<PathBuf> {
    let args = [
        "config",
        "--file=.gitmodules",
        "-z",
        "--get-regexp",
        r"^submodule\..*\.path$",
    ];
    let settings = git.run(&args).unwrap_or_default();
    let value_of = |entry: &[u8]| Some(path_of(&entry[memchr::memchr(b'\n', entry)? + 1..]).into());
    entries(&settings).filter_map(value_of).collect()
}

/// For a submodule that the session added, or that could not be fetched for it. Daybook pushes only
/// to those that the repository had.
fn check_fetchable(submodule: &Git, path: &Path) -> Result<()> {
    let is_clean = submodule.run(&["status", "--porcelain"])?.is_empty();
    ensure!(
        is_clean && is_on_a_remote(submodule)?,
        "the submodule {} has changes that its own remote lacks, so nobody could clone the branch; \
         push them there first, or undo them",
        path.display()
    );
    Ok(())
}

fn is_linked_worktree(git: &Git) -> bool {
    let folders = git.line(&[
        "rev-parse",
        "--path-format=absolute",
        "--git-dir",
        "--git-common-dir",
    ]);
    folders.is_ok_and(|folders| {
        folders
            .split_once('\n')
            .is_some_and(|(own, common)| own != common)
    })
}

/// Git treats a folder as its own once its index has a file in it, whatever `.git` is there. The
/// file does not exist, so `git add --all` takes it out again.
fn adopt(git: &Git, folder: &Path) -> Result<()> {
    let empty = git.line(&["hash-object", "-w", "--stdin"])?;
    let seed = folder.join(".daybook-adopts-this-folder");
    let entry = [format!("100644 {empty}\t").as_bytes(), &listed([&seed])].concat();
    git.feed(&["update-index", "-z", "--index-info"], &entry)?;
    Ok(())
}

fn listed<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    let terminated = |path: &PathBuf| [path.as_os_str().as_bytes(), b"\0"].concat();
    paths.into_iter().flat_map(terminated).collect()
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn skip(path: &Path, reason: &str) -> Skipped {
    Skipped {
        path: path.to_string_lossy().into_owned(),
        reason: reason.into(),
    }
}
