//! What changed since the session began. The work is done in an index and an object store of our
//! own, so the user's repository is only read.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt, path::Path};

use anyhow::{Context, Result};
use daybook_domain::Diff;
use tempfile::TempDir;

use super::git::{Git, entries};
use crate::{layout::BASELINE, protocol::Tree};

pub const PATCH_BYTES: u64 = 8 * 1024 * 1024;
/// How much that git does not already have may go into a baseline, which every checkpoint carries.
const BASELINE_FILES: usize = 2_000;
const BASELINE_BYTES: u64 = 8 * 1024 * 1024;

/// Git on the working directory, writing only to places of our own.
struct Scratch {
    git: Git,
    is_repository: bool,
    _folder: TempDir,
}

pub fn take_baseline(root: &Path) -> Result<()> {
    let baseline = root.join(BASELINE);
    fs::create_dir_all(baseline.join("objects"))?;
    let Scratch {
        git,
        is_repository,
        _folder,
    } = Scratch::new(Path::new(".git").is_dir(), Some(&baseline), true)?;
    let (unsaved, whole) = git.start_of(
        &[
            "ls-files",
            "-z",
            "--others",
            "--modified",
            "--exclude-standard",
        ],
        &[],
        1 << 20,
    )?;
    let sizes: Vec<_> = entries(&unsaved)
        .map(|path| fs::symlink_metadata(OsStr::from_bytes(path)).map_or(0, |file| file.len()))
        .collect();
    if whole && sizes.len() <= BASELINE_FILES && sizes.iter().sum::<u64>() <= BASELINE_BYTES {
        // One unreadable file must not cost the whole baseline.
        git.run(&["add", "--all", "--ignore-errors"]).ok();
    } else if !is_repository {
        return Ok(());
    }
    let tree = git
        .line(&["write-tree"])
        .or_else(|_| git.line(&["rev-parse", "HEAD^{tree}"]))?;
    Ok(fs::write(baseline.join("tree"), tree)?)
}

pub fn diff(root: &Path, tree: &Tree) -> Result<Diff> {
    let baseline = root.join(BASELINE);
    let (Scratch { git, _folder, .. }, base) =
        match tree {
            Tree::Clone { base } => (Scratch::new(true, None, false)?, base.clone()),
            Tree::Private => {
                let scratch = Scratch::new(false, None, false)?;
                let empty = scratch.git.line(&["write-tree"])?;
                (scratch, empty)
            }
            Tree::Shared => {
                let base = fs::read_to_string(baseline.join("tree")).ok().with_context(|| {
                format!(
                    "there is nothing to compare with: the directory is no git repository and \
                     held over {BASELINE_FILES} files or {} MiB when the session began, or the \
                     runner has no git",
                    BASELINE_BYTES >> 20
                )
            })?;
                (
                    Scratch::new(Path::new(".git").is_dir(), Some(&baseline), false)?,
                    base,
                )
            }
        };
    git.run(&["add", "--all", "--intent-to-add", "--ignore-errors"])
        .ok();
    let plain = [
        "diff",
        "--no-ext-diff",
        "--no-textconv",
        "--no-color",
        "--no-renames",
        "--src-prefix=a/",
        "--dst-prefix=b/",
    ];
    let (names, all_names) = git.start_of(
        &[&plain[..], &["--name-only", "-z", &base, "--"]].concat(),
        &[],
        PATCH_BYTES / 4,
    )?;
    if names.is_empty() {
        return Ok(Diff::default());
    }
    let (patch, whole) = git.start_of(
        &[&plain[..], &["--binary", &base, "--"]].concat(),
        &[],
        PATCH_BYTES,
    )?;
    Ok(Diff {
        patch: String::from_utf8_lossy(&patch).into(),
        files: entries(&names)
            .map(|name| String::from_utf8_lossy(name).into())
            .collect(),
        truncated: !(whole && all_names),
    })
}

impl Scratch {
    /// With `keep`, new objects go into the baseline.
    fn new(is_repository: bool, baseline: Option<&Path>, keep: bool) -> Result<Self> {
        let folder = TempDir::new()?;
        let index = folder.path().join("index");
        let own_objects = folder.path().join("objects");
        let mut known_objects: Vec<_> = baseline
            .iter()
            .map(|baseline| baseline.join("objects"))
            .collect();
        let mut git = Git::default();
        if is_repository {
            let places = git.line(&[
                "rev-parse",
                "--path-format=absolute",
                "--git-path",
                "index",
                "--git-path",
                "objects",
            ])?;
            let (their_index, their_objects) = places
                .split_once('\n')
                .context("git did not say where its index is")?;
            // Its index spares us from reading unchanged files. Git judges those by the index's own
            // time.
            if let Ok(original) = fs::metadata(their_index) {
                fs::copy(their_index, &index)?;
                fs::File::open(&index)?.set_modified(original.modified()?)?;
            }
            known_objects.push(their_objects.into());
            fs::create_dir(&own_objects)?;
        } else {
            git = git.with("GIT_DIR", folder.path());
            git.run(&["init", "--quiet", "--template="])?;
            git = git.with("GIT_WORK_TREE", std::env::current_dir()?);
        }
        let objects = if keep {
            known_objects.remove(0)
        } else {
            own_objects
        };
        let alternates: Vec<_> = known_objects
            .iter()
            .map(|path| daybook_domain::to_json(&path.to_string_lossy()))
            .collect();
        let git = git
            .with("GIT_INDEX_FILE", index)
            .with("GIT_OBJECT_DIRECTORY", objects)
            .with("GIT_ALTERNATE_OBJECT_DIRECTORIES", alternates.join(":"));
        Ok(Self {
            git,
            is_repository,
            _folder: folder,
        })
    }
}
