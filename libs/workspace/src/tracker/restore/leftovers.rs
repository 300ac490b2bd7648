//! Names where a restored folder differs from its checkpoint's turn: what stayed, and what is gone.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use daybook_checkpoint::{Manifest, RelativePath};
use daybook_domain::Skipped;

use super::{
    Entries, disk,
    unsaved::{Unsaved, Why},
};
use crate::{
    tracker::{Tracker, places::skipped, stat::Stat},
    tracker_protocol::RestoreCause,
};

const STAYS: &str = "no checkpoint holds it as it is, so it was left in place";

impl Tracker {
    /// Returns what stayed though the checkpoint has something else there, or nothing. What git
    /// ignored until a rewind stays ignored, or the next push would publish a `.env`.
    pub(super) fn settle_leftovers(
        &mut self,
        target: &Manifest,
        entries: &Entries,
        unsaved: &Unsaved,
        spared: &BTreeSet<RelativePath>,
    ) -> Vec<Skipped> {
        let listing = self.list(false);
        let mut leftovers = BTreeMap::new();
        for found in &listing.found {
            if self.setup.restore == RestoreCause::Rewind
                && !found.stat.is_directory()
                && !self.is_wanted(found, entries)
                && let Some((around, why)) = unsaved.around(&found.path)
            {
                // A folder that the checkpoint has too must go on being saved.
                let is_wanted =
                    entries.contains_key(around) || self.base.directories.contains(around);
                let path = if is_wanted && *why == Why::Ignored {
                    &found.path
                } else {
                    around
                };
                leftovers.insert(path, *why);
            }
        }
        leftovers.extend(spared.iter().map(|path| (path, Why::LeftOut)));
        // Those belong to the checkpoint's own turn.
        leftovers.retain(|path, _| {
            let mut ancestors = path.as_path().ancestors();
            !ancestors.any(|ancestor| target.left_out.contains_key(&RelativePath::new(ancestor)))
        });

        let mut named = Vec::new();
        for (path, why) in leftovers {
            let mut repositories = listing.repositories.iter().rev();
            let repository =
                repositories.find(|repository| path != *repository && path.is_under(repository));
            let is_excluded = why == Why::Ignored
                && repository.is_some_and(|repository| self.exclude(repository, path).is_ok());
            let outcome = if is_excluded {
                ".git/info/exclude now ignores it"
            } else {
                "It now counts as the session's work"
            };
            named.push(skipped(path, format!("{STAYS}. {outcome}")));
        }
        named
    }

    /// What the checkpoint names as skipped, less what the folder has just as it was then.
    pub(super) fn skipped_and_gone(&self, target: &Manifest) -> Vec<Skipped> {
        let mut is_intact: BTreeMap<String, bool> = BTreeMap::new();
        for (path, modified) in &target.left_out {
            let stat = Stat::of(&self.places.on_disk(path));
            // A folder has no time to tell by, and an older one may have been restored.
            let is_same = stat.is_ok_and(|stat| {
                stat.modified == *modified
                    && !(stat.is_directory() && self.setup.restore == RestoreCause::NewFolder)
            });
            for ancestor in path.as_path().ancestors() {
                *is_intact.entry(skipped(ancestor, "").path).or_insert(true) &= is_same;
            }
        }
        let mut gone = target.header.skipped.clone();
        gone.retain(|skipped| {
            let path = Path::new(&skipped.path);
            let is_in_work = !path.starts_with("~") && !path.starts_with("..");
            is_intact.get(&skipped.path) != Some(&true) && !(self.places.is_shared && is_in_work)
        });
        gone
    }

    /// Fails in a linked worktree, which has no ignore file of its own.
    fn exclude(&self, repository: &RelativePath, path: &RelativePath) -> io::Result<()> {
        let git_dir = self.places.on_disk(repository).join(".git");
        if !Stat::of(&git_dir)?.is_directory() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        disk::make_directory(&self.places.root, &git_dir.join("info"))?;
        let file = git_dir.join("info/exclude");
        if Stat::of(&file).is_ok_and(|stat| !stat.is_file()) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let inside = path
            .as_path()
            .strip_prefix(repository)
            .map_err(io::Error::other)?;
        let mut line = b"\n/".to_vec();
        for &byte in inside.as_os_str().as_bytes() {
            match byte {
                b'\\' | b'*' | b'?' | b'[' | b' ' => line.extend([b'\\', byte]),
                b'\n' | b'\r' => line.push(b'?'),
                _ => line.push(byte),
            }
        }
        line.push(b'\n');
        fs::File::options()
            .append(true)
            .create(true)
            .open(file)?
            .write_all(&line)
    }
}
