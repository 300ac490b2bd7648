//! Makes a folder as a manifest has it, whatever it holds now: a new clone, or a later turn.
//!
//! What no checkpoint could bring back is neither removed nor overwritten.

mod disk;
mod files;
mod history;
mod leftovers;
mod unsaved;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use daybook_checkpoint::{Entry, Kind, Manifest, RelativePath, WORK, read_content};
use daybook_domain::Skipped;
use futures::executor::block_on;

use self::{files::Restorer, unsaved::Unsaved};
use super::{
    Tracker,
    base::in_repository,
    clean::usual_mode,
    git_index, git_objects,
    git_survey::own_git,
    places::{GIT_DIR, GIT_INDEX, GIT_OBJECTS, Places, shorten, skipped},
    pristine::Pristine,
    scan::Found,
    uplink::Uplink,
};
use crate::{
    layout::{BASELINE, HOME, TMP},
    origin::alternates,
    protocol::Tree,
    tracker_protocol::RestoreCause,
    tree::remove_tree,
};

type Entries<'a> = BTreeMap<&'a RelativePath, &'a Entry>;

/// Removing a `.gitignore` can show more to remove, but not for ever.
const MOST_PASSES: usize = 8;

pub fn restore_baseline(places: &Places, manifest: &Manifest) -> Result<()> {
    let entries = manifest
        .entries
        .iter()
        .filter(|(path, _)| path.is_under(BASELINE));
    Restorer::new(places).write(&entries.collect())
}

impl Tracker {
    /// Returns what could not be restored.
    pub(super) fn restore(&mut self, manifest: &Manifest) -> Result<Vec<Skipped>> {
        let lost_base = manifest
            .header
            .base
            .as_deref()
            .filter(|base| self.base.is_clone && Some(*base) != self.base.id.as_deref());
        // The user's own directory is left alone. So is a new clone's `.git`, if the commits in
        // the manifest have lost their history.
        let is_left_alone = |places: &Places, path: &RelativePath| {
            places.is_users_own(path) || (lost_base.is_some() && path.is_under(GIT_DIR))
        };
        let mut entries: Entries = manifest.entries.iter().collect();
        entries.retain(|path, _| !is_left_alone(&self.places, path));

        let unsaved = self.find_unsaved(manifest);
        self.open_directories()?;
        let listing = self.list(false);
        self.clean.update(&listing, &self.base, &self.places);
        let spared = self.find_spared(&entries, &unsaved);
        if !self.places.is_shared {
            self.check_out_base(&entries, &spared)?;
        }
        let mut to_write = entries.clone();
        to_write.retain(|path, _| !spared.contains(path));
        let mut restorer = Restorer::new(&self.places);
        restorer.write(&to_write)?;
        restorer.relocate_worktrees(&to_write, &manifest.header.root);
        let mut missing = restorer.missing;

        let must_stay = |places: &Places, path: &RelativePath| {
            is_left_alone(places, path) || unsaved.covers(path)
        };
        // Once with the later index too, which alone shows the ignored files that were added by
        // force.
        self.remove_extras(&entries, must_stay)?;
        if lost_base.is_none()
            && let Err(error) = self.restore_git(&entries, &mut missing)
        {
            missing.push(skipped(GIT_DIR, format!("{error:#}")));
        }
        self.remove_extras(&entries, must_stay)?;
        missing.extend(self.settle_leftovers(manifest, &entries, &unsaved, &spared));
        missing.extend(self.skipped_and_gone(manifest));
        disk::set_directory_modes(&self.places, &to_write);
        Unsaved::forget(&self.places);
        shorten(&mut missing);
        Ok(missing)
    }

    /// Gives every directory the usual mode, so that all can be seen and changed.
    fn open_directories(&mut self) -> io::Result<()> {
        loop {
            let mut has_opened = false;
            for found in self.list(true).found {
                let is_unusual =
                    found.stat.is_directory() && found.stat.permissions() != usual_mode();
                if is_unusual && !self.places.is_users_own(&found.path) {
                    disk::set_mode(&self.places.on_disk(&found.path), usual_mode())?;
                    has_opened |= found.stat.permissions() & 0o500 != 0o500;
                }
            }
            if !has_opened {
                return Ok(());
            }
        }
    }

    /// Brings back the base's files that have no entry, and its copies in linked worktrees.
    fn check_out_base(&self, entries: &Entries, spared: &BTreeSet<RelativePath>) -> Result<()> {
        let mut by_checkout: BTreeMap<PathBuf, Vec<u8>> = BTreeMap::new();
        let mut add = |path: &RelativePath, in_base: &RelativePath| {
            let name = in_repository(in_base);
            if let Some(checkout) = path.as_bytes().strip_suffix(name)
                && self.base.files.contains_key(in_base)
                && !self.clean.is_clean(path)
                && !spared.contains(path)
            {
                let checkout = self.places.root.join(std::ffi::OsStr::from_bytes(checkout));
                by_checkout
                    .entry(checkout)
                    .or_default()
                    .extend([name, b"\0"].concat());
            }
        };
        for path in self
            .base
            .files
            .keys()
            .filter(|path| !entries.contains_key(path))
        {
            add(path, path);
        }
        for (path, entry) in entries {
            if let Kind::FromBase { path: in_base } = &entry.kind {
                add(path, in_base);
            }
        }
        if by_checkout.is_empty() {
            return Ok(());
        }
        let pristine = Pristine::new(&self.base)?;
        for (checkout, names) in by_checkout {
            disk::make_directory(&self.places.root, &checkout)?;
            pristine.check_out(&names, &checkout)?;
        }
        Ok(())
    }

    fn restore_git(&self, entries: &Entries, missing: &mut Vec<Skipped>) -> Result<()> {
        let Tree::Clone { base, .. } = &self.setup.tree else {
            return Ok(());
        };
        let entry_at = |path| {
            entries
                .get(&RelativePath::new(path))
                .map(|entry| &entry.kind)
        };
        if !matches!(entry_at(GIT_DIR), Some(Kind::Directory { .. })) {
            remove_tree(&self.places.on_disk(GIT_OBJECTS)).ok();
            return Ok(());
        }
        let info = self.places.on_disk(GIT_OBJECTS).join("info");
        disk::make_directory(&self.places.root, &info)?;
        fs::write(info.join("alternates"), alternates(Path::new(".git"), 0))?;
        let git = own_git(&self.places.work).with_deadline();
        for name in git_objects::drop_dangling_refs(&git)? {
            missing.push(skipped(Path::new(GIT_DIR).join(name), "its commit is gone"));
        }
        if let Some(Kind::GitIndex { content }) = entry_at(GIT_INDEX) {
            let changes = block_on(read_content(&Uplink, *content))?;
            git_index::restore(&git, &self.places.on_disk(GIT_INDEX), base, &changes)?;
        }
        history::repair(&self.base, &self.places, &self.survey.worktrees, missing)
    }

    /// It comes after the files are written, so that it is the manifest's ignore files that say
    /// what stays.
    fn remove_extras(
        &mut self,
        entries: &Entries,
        must_stay: impl Fn(&Places, &RelativePath) -> bool,
    ) -> io::Result<()> {
        if self.setup.restore == RestoreCause::Damage {
            return Ok(());
        }
        for _ in 0..MOST_PASSES {
            let listing = self.list(false);
            let is_extra = |found: &&Found| {
                !self.is_wanted(found, entries) && !must_stay(&self.places, &found.path)
            };
            let mut has_removed_rules = false;
            for found in listing.found.iter().rev().filter(is_extra) {
                let path = self.places.on_disk(&found.path);
                if found.stat.is_directory() {
                    // One with files of the base in it, or ignored ones, stays.
                    fs::remove_dir(path).ok();
                } else {
                    fs::remove_file(&path)?;
                    has_removed_rules |= path.ends_with(".gitignore") || path.ends_with("exclude");
                }
            }
            if !has_removed_rules {
                break;
            }
        }
        Ok(())
    }

    fn is_wanted(&self, found: &Found, entries: &Entries) -> bool {
        match entries.get(&found.path) {
            Some(entry) => entry.kind != Kind::Deleted,
            None if found.stat.is_directory() => {
                let own = [WORK, HOME, TMP].map(Path::new);
                self.base.submodules.contains_key(&found.path)
                    || own.contains(&found.path.as_path())
            }
            None => self.base.files.contains_key(&found.path),
        }
    }
}
