//! Knows which files are as the base has them: in the working directory, and in each linked
//! worktree, which would otherwise be a copy of the whole repository to save.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::LazyLock,
};

use anyhow::Result;
use daybook_checkpoint::{RelativePath, WORK};
use rustix::{fs::Mode, process::umask};
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::{
    base::{Base, BaseFile, in_repository},
    git_index,
    places::Places,
    pristine::Pristine,
    rules::{Standing, read_line},
    scan::{Found, Listing},
    stat::Stat,
};
use crate::git::{Git, entries};

/// Past this much to check, git's index is asked first, which saves reading most of it.
const FILES_TO_HASH: usize = 64;
const BYTES_TO_HASH: u64 = 8 * 1024 * 1024;

#[derive(Default)]
pub struct CleanFiles {
    verdicts: HashMap<RelativePath, Verdict>,
    /// The linked worktrees of the clone.
    worktrees: Vec<RelativePath>,
}

struct Verdict {
    /// `None` if the file was too new for this to be relied on next time.
    stat: Option<Stat>,
    is_clean: bool,
}

/// A file that may be clean.
struct Unchecked<'a> {
    found: &'a Found,
    in_base: RelativePath,
    original: &'a BaseFile,
}

impl CleanFiles {
    pub fn is_clean(&self, path: &RelativePath) -> bool {
        self.verdicts
            .get(path)
            .is_some_and(|verdict| verdict.is_clean)
    }

    /// Whether a later write could go unseen.
    pub fn has_unsettled(&self) -> bool {
        self.verdicts.values().any(|verdict| verdict.stat.is_none())
    }

    /// The checkout that a path is in, and its path in the base.
    pub fn locate(&self, path: &RelativePath) -> (&Path, RelativePath) {
        for worktree in &self.worktrees {
            if let Ok(inside) = path.as_path().strip_prefix(worktree) {
                return (worktree.as_path(), RelativePath::new(WORK).join(inside));
            }
        }
        (Path::new(WORK), path.clone())
    }

    pub fn update(&mut self, listing: &Listing, base: &Base, places: &Places) {
        if base.files.is_empty() {
            return;
        }
        self.worktrees = linked_worktrees(listing, base, places);
        let mut old = std::mem::take(&mut self.verdicts);
        let mut verdicts = HashMap::with_capacity(old.len());
        let mut unchecked: HashMap<&Path, Vec<Unchecked>> = HashMap::new();
        for found in listing
            .found
            .iter()
            .filter(|found| !found.stat.is_directory())
        {
            if let Some((path, verdict)) = old.remove_entry(&found.path)
                && verdict.stat == Some(found.stat)
            {
                verdicts.insert(path, verdict);
                continue;
            }
            let (checkout, in_base) = self.locate(&found.path);
            if let Some(original) = base.files.get(&in_base)
                && has_mode_of(found.stat, original, places)
            {
                unchecked.entry(checkout).or_default().push(Unchecked {
                    found,
                    in_base,
                    original,
                });
            }
        }
        for (checkout, files) in unchecked {
            let bytes: u64 = files.iter().map(|file| file.found.stat.size).sum();
            let vouch = || {
                let is_little = files.len() <= FILES_TO_HASH && bytes <= BYTES_TO_HASH;
                // The hash of a file in LFS is not that of its pointer.
                if is_little && base.lfs_objects.is_empty() {
                    return HashSet::new();
                }
                let has_own_attributes = self.has_own_attributes(listing, base, places);
                clean_by_git(&files, &places.on_disk(checkout), base, has_own_attributes)
                    .unwrap_or_default()
            };
            check(&files, vouch, places, &mut verdicts);
        }
        self.verdicts = verdicts;
    }

    /// Whether git may now convert a clone's files in another way than the base says.
    fn has_own_attributes(&self, listing: &Listing, base: &Base, places: &Places) -> bool {
        let is_own = |found: &Found| {
            let path = found.path.as_path();
            if !path.ends_with(".gitattributes") {
                return path.ends_with(".git/info/attributes");
            }
            let original = base.files.get(&self.locate(&found.path).1);
            !original.is_some_and(|file| is_blob(&places.on_disk(path), found.stat, &file.object))
        };
        base.is_clone && listing.found.iter().any(is_own)
    }
}

/// `vouch` gives those that are known to be clean without being read.
fn check(
    files: &[Unchecked],
    vouch: impl FnOnce() -> HashSet<RelativePath>,
    places: &Places,
    verdicts: &mut HashMap<RelativePath, Verdict>,
) {
    // Taken before the files are looked at, so that a write after that changes them.
    let stats: Vec<_> = files
        .iter()
        .map(|file| file.found.stat.if_settled())
        .collect();
    let vouched = vouch();
    for (file, stat) in files.iter().zip(stats) {
        let path = &file.found.path;
        let is_clean = vouched.contains(&file.in_base)
            || is_blob(
                &places.on_disk(path),
                file.found.stat,
                &file.original.object,
            );
        verdicts.insert(path.clone(), Verdict { stat, is_clean });
    }
}

fn linked_worktrees(listing: &Listing, base: &Base, places: &Places) -> Vec<RelativePath> {
    let mut worktrees = listing.repositories.clone();
    worktrees.retain(|path| {
        let link = read_line(&places.on_disk(path).join(".git"));
        base.is_clone && link.is_some_and(|link| link.contains(".git/worktrees/"))
    });
    // One inside another comes first.
    worktrees.reverse();
    worktrees
}

/// Whether a checkout would give it this mode. In the user's own directory only git's view counts.
fn has_mode_of(stat: Stat, original: &BaseFile, places: &Places) -> bool {
    if stat.git_mode() != original.mode {
        return false;
    }
    let usual = if original.mode == 0o100_755 {
        usual_mode()
    } else {
        usual_mode() & 0o666
    };
    stat.is_symlink() || (stat.is_file() && (places.is_shared || stat.permissions() == usual))
}

/// That of a new directory.
pub fn usual_mode() -> u32 {
    static USUAL: LazyLock<u32> = LazyLock::new(|| {
        let mask = umask(Mode::empty());
        umask(mask);
        0o777 & !mask.as_raw_mode()
    });
    *USUAL
}

pub fn is_unlisted(found: &Found) -> bool {
    found.standing != Standing::Listed
}

/// Asks the repository and each submodule that has one of `files`.
fn clean_by_git(
    files: &[Unchecked],
    checkout: &Path,
    base: &Base,
    has_own_attributes: bool,
) -> Result<HashSet<RelativePath>> {
    let mut clean = HashSet::new();
    for top in base.checked_out.iter().chain([&RelativePath::new(WORK)]) {
        let is_inside = |file: &Unchecked| file.in_base.as_path().starts_with(top);
        if files.iter().any(is_inside) {
            let inner = checkout.join(OsStr::from_bytes(in_repository(top)));
            clean.extend(clean_by_index(&inner, top, base).unwrap_or_default());
        }
    }
    if has_own_attributes {
        Pristine::new(base)?.retain_converted_alike(&git_in(checkout), &mut clean)?;
    }
    Ok(clean)
}

fn git_in(checkout: &Path) -> Git {
    Git::at(checkout)
        .with("GIT_CEILING_DIRECTORIES", checkout.join(".."))
        .with_deadline()
}

/// The files that git's index has as the base does, and that git finds unchanged.
/// `top` is where the checkout is in the base.
fn clean_by_index(
    checkout: &Path,
    top: &RelativePath,
    base: &Base,
) -> Result<HashSet<RelativePath>> {
    let git = git_in(checkout);
    let mut clean = HashSet::new();
    for mut entry in git_index::list(&git)? {
        entry.path = top.join(OsStr::from_bytes(in_repository(&entry.path)));
        if entry.is_as_in(base) {
            clean.insert(entry.path);
        }
    }
    let status =
        "status --porcelain=v1 -z --untracked-files=no --no-renames --ignore-submodules=all";
    for line in entries(&git.run(&Vec::from_iter(status.split(' ')))?) {
        if let [_, in_directory, _, path @ ..] = line
            && *in_directory != b' '
        {
            clean.remove(&top.join(OsStr::from_bytes(path)));
        }
    }

    Ok(clean)
}

fn is_blob(path: &Path, stat: Stat, object: &str) -> bool {
    let id = if object.len() == 40 {
        blob_id::<Sha1>(path, stat)
    } else {
        blob_id::<Sha256>(path, stat)
    };
    id.is_ok_and(|id| id == object)
}

fn blob_id<Hash: Digest>(path: &Path, stat: Stat) -> io::Result<String> {
    let mut hash = Hash::new();
    hash.update(format!("blob {}\0", stat.size));
    if stat.is_symlink() {
        hash.update(fs::read_link(path)?.as_os_str().as_bytes());
    } else {
        let mut file = open_file(path)?;
        let mut buffer = vec![0; 64 * 1024];
        while let read @ 1.. = file.read(&mut buffer)? {
            hash.update(&buffer[..read]);
        }
    }
    Ok(hex::encode(hash.finalize()))
}

/// It may have been replaced since it was found, by a link or by a pipe that would block.
pub fn open_file(path: &Path) -> io::Result<File> {
    use rustix::fs::OFlags;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}
