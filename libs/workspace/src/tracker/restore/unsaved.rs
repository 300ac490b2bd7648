//! Finds what only the folder has, before a restore changes the rules that say so.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    path::Path,
};

use daybook_checkpoint::{Kind, Manifest, RelativePath};
use daybook_domain::to_json;
use serde::{Deserialize, Serialize};

use super::Entries;
use crate::{
    tracker::{
        Tracker,
        clean::open_file,
        places::{Places, UNSAVED_LIST},
        rules::Standing,
        scan::Listing,
        stat::Stat,
    },
    tracker_protocol::RestoreCause,
};

/// The paths that no checkpoint holds as they are. Each stands for all that is below it.
#[derive(Default)]
pub struct Unsaved {
    paths: BTreeMap<RelativePath, Why>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Why {
    Ignored,
    /// It is over the limit, or cannot be read.
    LeftOut,
}

impl Unsaved {
    pub fn covers(&self, path: &RelativePath) -> bool {
        self.around(path).is_some()
    }

    /// The one that is `path`, or the nearest that has it inside.
    pub fn around(&self, path: &RelativePath) -> Option<(&RelativePath, &Why)> {
        let mut ancestors = path.as_path().ancestors();
        ancestors.find_map(|ancestor| self.paths.get_key_value(&RelativePath::new(ancestor)))
    }

    /// Once the restore is done.
    pub fn forget(places: &Places) {
        fs::remove_file(places.on_disk(UNSAVED_LIST)).ok();
    }

    /// A restore that is cut short may have replaced an ignore file, so the next needs this list.
    fn share_with_other_attempts(&mut self, places: &Places) {
        let file = places.on_disk(UNSAVED_LIST);
        if Stat::of(&file).is_ok_and(Stat::is_file)
            && let Ok(json) = fs::read(&file)
            && let Ok(earlier) = serde_json::from_slice::<Vec<_>>(&json)
        {
            self.paths = BTreeMap::from_iter(earlier);
            return;
        }
        Self::forget(places);
        // On a full disk, the restore may be what makes room.
        fs::write(file, to_json(&Vec::from_iter(&self.paths))).ok();
    }
}

impl Tracker {
    pub(super) fn find_unsaved(&mut self, target: &Manifest) -> Unsaved {
        if self.setup.restore == RestoreCause::NewFolder {
            return Unsaved::default();
        }
        let listing = self.list(true);
        self.clean.update(&listing, &self.base, &self.places);
        let (changes, choice) = self.choose_changes(&listing, &[]);
        let mut left_out = Vec::new();
        left_out.extend(choice.not_taken(&changes).map(|found| &found.path));
        left_out.extend(listing.unreadable.iter().map(|(path, _)| path));
        for found in &changes {
            if found.stat.is_file() && open_file(&self.places.on_disk(&found.path)).is_err() {
                left_out.push(&found.path);
            }
        }
        let mut paths = BTreeMap::new();
        paths.extend(
            self.ignored(&listing)
                .into_iter()
                .map(|path| (path, Why::Ignored)),
        );
        paths.extend(
            left_out
                .into_iter()
                .map(|path| (path.clone(), Why::LeftOut)),
        );
        paths.retain(|path, _| !self.places.is_users_own(path));
        let mut unsaved = Unsaved { paths };
        unsaved.share_with_other_attempts(&self.places);
        for path in target.left_out.keys() {
            unsaved.paths.insert(path.clone(), Why::LeftOut);
        }
        unsaved
    }

    /// The paths that cannot be restored without destroying something unsaved.
    pub(super) fn find_spared(
        &self,
        entries: &Entries,
        unsaved: &Unsaved,
    ) -> BTreeSet<RelativePath> {
        let mut holders = HashSet::new();
        for path in unsaved.paths.keys() {
            if Stat::of(&self.places.on_disk(path)).is_ok() {
                holders.extend(path.as_path().ancestors().skip(1));
            }
        }
        let of_base = self
            .base
            .files
            .keys()
            .filter(|path| !entries.contains_key(path));
        let of_entries = entries
            .iter()
            .map(|(path, entry)| (*path, Some(&entry.kind)));
        let mut spared = BTreeSet::new();
        for (path, kind) in of_base.map(|path| (path, None)).chain(of_entries) {
            let is_directory = match kind {
                Some(Kind::Deleted | Kind::GitObject { .. } | Kind::GitIndex { .. }) => continue,
                Some(Kind::Directory { .. }) => true,
                Some(Kind::File(_) | Kind::Symlink(_) | Kind::FromBase { .. }) | None => false,
            };
            let replaces_holder = !is_directory
                && holders.contains(path.as_path())
                && self.is_directory(path.as_path()) == Some(true);
            let replaces_unsaved = unsaved.around(path).is_some_and(|(around, _)| {
                let is_below_file =
                    around != path && self.is_directory(around.as_path()) == Some(false);
                is_below_file || self.has_other_than(path, kind)
            });
            if replaces_holder || replaces_unsaved {
                spared.insert(path.clone());
            }
        }
        spared
    }

    /// What is in the listing's directories, and not in the listing.
    fn ignored(&self, listing: &Listing) -> Vec<RelativePath> {
        let listed: HashSet<_> = listing.found.iter().map(|found| &found.path).collect();
        let mut ignored = Vec::new();
        for found in &listing.found {
            if found.stat.is_directory()
                && !matches!(found.standing, Standing::Git | Standing::State)
            {
                let children = fs::read_dir(self.places.on_disk(&found.path));
                let children = children.into_iter().flatten().flatten();
                let paths = children.map(|child| found.path.join(child.file_name()));
                ignored.extend(paths.filter(|path| !listed.contains(path)));
            }
        }
        ignored
    }

    /// `None` if nothing is there.
    fn is_directory(&self, path: &Path) -> Option<bool> {
        Stat::of(&self.places.on_disk(path))
            .ok()
            .map(Stat::is_directory)
    }

    /// Whether something else is at `path`. No `kind` stands for the base's file.
    fn has_other_than(&self, path: &RelativePath, kind: Option<&Kind>) -> bool {
        let on_disk = self.places.on_disk(path);
        let Ok(stat) = Stat::of(&on_disk) else {
            return false;
        };
        // The base can bring it back.
        if self.clean.is_clean(path) {
            return false;
        }
        match kind {
            Some(Kind::File(file)) => !stat.is_as(file),
            Some(Kind::Symlink(to)) => {
                !fs::read_link(on_disk).is_ok_and(|link| link == to.as_path())
            }
            Some(Kind::Directory { .. }) => !stat.is_directory(),
            Some(_) | None => true,
        }
    }
}
