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

use super::links::Link;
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
    for link in Link::all_in(git)? {
        if !declared.contains(&link.path) {
            // Its files are staged below. A `.git` of its own is dealt with there too.
            if !link.is_checked_out(work) && has_files(&work.join(&link.path)) {
                remove_link(git, &link.path)?;
            }
        } else if link.is_ahead_of_checkout(work) {
            let reason = "its checkout is behind the commit that the branch has for it; to go \
                          back to the checkout, `git add` it";
            skipped.push(skip(&link.path, reason));
            left_out.push(link.path);
        } else {
            ensure!(
                link.is_checked_out(work) || !has_files(&work.join(&link.path)),
                "the submodule {} has files and no .git, so git cannot commit them; move them \
                 elsewhere first",
                link.path.display()
            );
        }
    }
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
            remove_link(git, &path)?;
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

/// Another remote does not count, since whoever clones the branch has only this one.
pub fn is_on_origin(git: &Git, commit: &str) -> Result<bool> {
    Ok(git
        .run(&["rev-list", "-1", commit, "--not", "--remotes=origin"])?
        .is_empty())
}

pub fn is_clean(git: &Git) -> Result<bool> {
    Ok(git.run(&["status", "--porcelain"])?.is_empty())
}

fn has_files(folder: &Path) -> bool {
    folder
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some())
}

fn remove_link(git: &Git, path: &Path) -> Result<()> {
    let args = ["update-index", "--force-remove", "-z", "--stdin"];
    git.feed(&args, &terminated(path))?;
    Ok(())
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
    for link in Link::all_in(git)? {
        if link.is_checked_out(work) {
            nested.push(link.path);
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
    ensure!(
        is_clean(submodule)? && is_on_origin(submodule, "HEAD")?,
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
    let entry = [format!("100644 {empty}\t").as_bytes(), &terminated(&seed)].concat();
    git.feed(&["update-index", "-z", "--index-info"], &entry)?;
    Ok(())
}

fn terminated(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_bytes(), b"\0"].concat()
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn skip(path: &Path, reason: &str) -> Skipped {
    Skipped {
        path: path.to_string_lossy().into_owned(),
        reason: reason.into(),
    }
}
