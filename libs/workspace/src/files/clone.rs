//! What a clone has that its origin does not: commits, branches, the stash, the index and changed
//! files.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::git::{Git, entries};

/// By name, each as git prints or reads it.
pub type GitState = BTreeMap<String, Vec<u8>>;

const STASH_FORMAT: &str = "--format=%H %gs";

/// The clone's git state, and the changed paths. Its size follows the changes, not the repository.
pub fn survey(base: &str, max_bytes: u64) -> Result<(GitState, BTreeSet<PathBuf>)> {
    let git = Git::default();
    let status = git.run(&[
        "status",
        "--porcelain=v1",
        "-z",
        "--untracked-files=all",
        "--no-renames",
        "--ignore-submodules=dirty",
    ])?;
    let nested = changed_repositories(&git, base)?;
    let of_nested = if nested.is_empty() {
        None
    } else {
        Some(".git/modules")
    };
    let files = entries(&status)
        .map(path_of)
        .chain(entries(&nested).map(|path| OsStr::from_bytes(path).into()));
    let files: BTreeSet<_> = files
        .chain(
            [".git/MERGE_HEAD", ".git/MERGE_MSG"]
                .into_iter()
                .chain(of_nested)
                .map(PathBuf::from),
        )
        .collect();

    let head = git.line(&["rev-parse", "HEAD"])?;
    let branches = git.line(&[
        "for-each-ref",
        "--format=%(objectname) %(refname)",
        "refs/heads",
    ])?;
    let stash = git.line(&["stash", "list", STASH_FORMAT])?;
    let tips = branches
        .lines()
        .chain(stash.lines())
        .filter_map(|line| line.split(' ').next())
        .chain([head.as_str()]);
    let wanted: String = tips
        .filter(|tip| *tip != base)
        .map(|tip| format!("{tip}\n"))
        .collect();
    let mut state = GitState::new();
    if !wanted.is_empty() {
        let revisions = format!("{wanted}^{base}\n");
        let pack = git.start_of(
            &[
                "pack-objects",
                "--revs",
                "--stdout",
                "--quiet",
                "--threads=1",
            ],
            revisions.as_bytes(),
            max_bytes + 1,
        )?;
        state.insert("commits".into(), pack.0);
    }
    if entries(&status).any(|entry| !b" ?".contains(&entry[0])) {
        let staged = ["diff-index", "--cached", "--binary", "--patch", "HEAD"];
        state.insert(
            "staged".into(),
            git.start_of(&staged, &[], max_bytes + 1)?.0,
        );
    }
    let branch = git
        .line(&["symbolic-ref", "--quiet", "HEAD"])
        .unwrap_or_default();
    let texts = [
        ("head", head),
        ("branch", branch),
        ("branches", branches),
        ("stash", stash),
    ];
    state.extend(texts.map(|(name, text)| (name.into(), text.into_bytes())));
    state.extend([("status".into(), status), ("nested".into(), nested)]);
    Ok((state, files))
}

/// Brings a new clone to that state, with a gap where each changed file is to be unpacked.
pub fn restore(state: &GitState) -> Result<()> {
    let git = Git::default();
    let text = |name: &str| {
        state
            .get(name)
            .map(|bytes| String::from_utf8_lossy(bytes))
            .unwrap_or_default()
    };
    if let Some(pack) = state.get("commits") {
        git.feed(&["index-pack", "--stdin"], pack)?;
    }
    git.run(&["checkout", "--quiet", "--force", "--detach", &text("head")])?;
    // What `setup` made and git does not ignore is in the checkpoint too, as the agent left it.
    git.run(&["clean", "-ffdq"])?;
    git.feed(
        &["update-ref", "--stdin"],
        &git.run(&["for-each-ref", "--format=delete %(refname)", "refs/heads"])?,
    )?;
    for (commit, name) in text("branches")
        .lines()
        .filter_map(|line| line.split_once(' '))
    {
        git.run(&["update-ref", name, commit])?;
    }
    if !text("branch").is_empty() {
        git.run(&["symbolic-ref", "HEAD", &text("branch")])?;
    }
    for (commit, message) in text("stash")
        .lines()
        .rev()
        .filter_map(|line| line.split_once(' '))
    {
        git.run(&["stash", "store", "--message", message, commit])?;
    }
    if let Some(patch) = state.get("staged") {
        // The index of a merge with conflicts cannot be put back. The files still are.
        git.feed(&["apply", "--cached"], patch).ok();
    }
    let list = |name| entries(state.get(name).map_or(&[], Vec::as_slice));
    for path in list("status")
        .map(path_of)
        .chain(list("nested").map(|path| OsStr::from_bytes(path).into()))
    {
        fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .ok();
        // A folder that is left empty may have to make way for a file.
        path.ancestors()
            .skip(1)
            .filter(|folder| *folder != Path::new(""))
            .try_for_each(fs::remove_dir)
            .ok();
    }
    Ok(())
}

/// Returns the commit that has everything.
pub fn commit(message: &str) -> Result<String> {
    let git = Git::default();
    git.run(&["add", "--all"])?;
    if git
        .run(&["diff-index", "--cached", "--quiet", "HEAD"])
        .is_err()
    {
        git.feed(
            &["commit", "--quiet", "--no-verify", "--file=-"],
            message.as_bytes(),
        )?;
    }
    git.line(&["rev-parse", "HEAD"])
}

/// Writes a pack of HEAD and its history to stdout.
pub fn write_history() -> Result<()> {
    let packed = Git::default()
        .command(
            &["pack-objects", "--revs", "--stdout", "--quiet"],
            b"HEAD\n",
        )?
        .status()?;
    ensure!(packed.success(), "git could not pack the commits");
    Ok(())
}

/// The submodules and nested repositories that hold work. Git knows each only by a commit, so they
/// are saved whole.
fn changed_repositories(git: &Git, base: &str) -> Result<Vec<u8>> {
    let index = git.run(&["ls-files", "-z", "--stage"])?;
    let links = entries(&index).filter_map(|entry| {
        str::from_utf8(entry.strip_prefix(b"160000 ")?)
            .ok()?
            .split_once('\t')
    });
    let present: Vec<_> = links
        .map(|(_, path)| path)
        .filter(|path| Path::new(path).join(".git").exists())
        .collect();
    if present.is_empty() {
        return Ok(Vec::new());
    }
    git.run(
        &[
            &[
                "--literal-pathspecs",
                "diff",
                "--name-only",
                "-z",
                "--ignore-submodules=none",
                base,
                "--",
            ],
            &present[..],
        ]
        .concat(),
    )
}

fn path_of(status_entry: &[u8]) -> PathBuf {
    OsStr::from_bytes(status_entry.get(3..).unwrap_or_default()).into()
}
