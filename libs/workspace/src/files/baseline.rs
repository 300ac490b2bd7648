//! What a shared directory held when its session began, as a git tree. The work is done in an index
//! and an object store of our own, so the user's repository is only read.

use std::{
    ffi::OsStr,
    fs,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use daybook_domain::to_json;

use crate::{
    checkout::git_dir,
    git::{Git, entries},
    tracker::{common_git_dir, read_line},
};

/// How much that git does not already have may go into a baseline, which checkpoints hold.
const MOST_FILES: usize = 2_000;
const MOST_BYTES: u64 = 8 * 1024 * 1024;

/// The file that names the directory, unless that is the working directory.
const TOP: &str = "top";

pub fn take(directory: &Path, baseline: &Path) -> Result<()> {
    fs::create_dir_all(baseline.join("objects"))?;
    if directory != std::env::current_dir()? {
        fs::write(baseline.join(TOP), directory.as_os_str().as_bytes())?;
    }
    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    // Its index spares us from reading unchanged files. Git judges those by the index's own time.
    if let Some(their_index) = users_index(directory)
        && let Ok(original) = fs::metadata(&their_index)
    {
        fs::copy(their_index, &index)?;
        fs::File::open(&index)?.set_modified(original.modified()?)?;
    }
    let git = reader(directory, baseline)?.with("GIT_INDEX_FILE", index);
    if is_small(&git, directory) {
        // One unreadable file must not cost the whole baseline.
        git.run(&["add", "--all", "--ignore-errors"]).ok();
    } else if users_objects(directory).is_none() {
        return Ok(());
    }
    let tree = git
        .line(&["write-tree"])
        .or_else(|_| git.line(&["rev-parse", "HEAD^{tree}"]))?;
    Ok(fs::write(baseline.join("tree"), tree)?)
}

/// The checkout that it was taken of, if that is above the working directory.
pub fn top(baseline: &Path) -> Option<PathBuf> {
    read_line(&baseline.join(TOP)).map(PathBuf::from)
}

pub fn users_index(directory: &Path) -> Option<PathBuf> {
    users_objects(directory)?;
    Some(git_dir(directory)?.join("index"))
}

/// Git on the directory, with the baseline's objects and those of the user's repository.
pub fn reader(directory: &Path, baseline: &Path) -> Result<Git> {
    let mut git = Git::at(directory).with_deadline();
    if let Some(their_objects) = users_objects(directory) {
        let their_objects = to_json(&their_objects.to_string_lossy());
        git = git.with("GIT_ALTERNATE_OBJECT_DIRECTORIES", their_objects);
    } else {
        git = git.with("GIT_DIR", std::env::temp_dir().join("daybook-baseline.git"));
        git.run(&["init", "--quiet", "--template="])?;
        git = git.with("GIT_WORK_TREE", directory);
    }
    Ok(git.with("GIT_OBJECT_DIRECTORY", baseline.join("objects")))
}

pub fn why_none() -> String {
    format!(
        "there is nothing to compare with: the directory is no git repository and held over \
         {MOST_FILES} files or {} MiB when the session began, or the runner has no git",
        MOST_BYTES >> 20
    )
}

/// `None` unless the directory is a checkout whose repository the sandbox can read.
fn users_objects(directory: &Path) -> Option<PathBuf> {
    let objects = common_git_dir(directory)?.join("objects");
    objects.read_dir().is_ok().then_some(objects)
}

/// Whether what git does not have yet is within the limits.
fn is_small(git: &Git, directory: &Path) -> bool {
    let args = [
        "ls-files",
        "-z",
        "--others",
        "--modified",
        "--exclude-standard",
    ];
    // Git fails if it is cut short here.
    let listed = git.stream(&args, &[], |output| {
        let mut start = Vec::new();
        output.take(1 << 20).read_to_end(&mut start)?;
        Ok(start)
    });
    let Ok(listed) = listed else { return false };
    let size = |path| {
        fs::symlink_metadata(directory.join(OsStr::from_bytes(path))).map_or(0, |file| file.len())
    };
    entries(&listed).count() <= MOST_FILES && entries(&listed).map(size).sum::<u64>() <= MOST_BYTES
}
