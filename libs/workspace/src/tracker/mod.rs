//! The tracker: a process that stays in a session's sandbox, restores its files and saves what
//! changes. It is there because the files, and the git configuration among them, are untrusted.
//!
//! It stays so that it can remember. A turn that changed nothing costs it one look at its watcher,
//! and any other only the directories and files that changed.

mod base;
mod budget;
mod clean;
mod git_index;
mod git_objects;
mod git_survey;
mod originals;
mod places;
mod pristine;
mod restore;
pub(crate) mod rules;
mod save;
mod scan;
pub(crate) mod scrub;
mod stat;
mod uplink;
mod watcher;

use std::collections::HashMap;

use anyhow::{Result, bail};
use daybook_checkpoint::{Kind, Manifest, RelativePath};
use daybook_domain::{ChunkId, Skipped};
use futures::executor::block_on;

pub use self::rules::{common_git_dir, read_line};
use self::{
    base::Base,
    clean::CleanFiles,
    git_survey::Survey,
    places::Places,
    rules::Rules,
    scan::{Listing, Scanner},
    stat::Stat,
    uplink::Uplink,
};
use crate::tracker_protocol::{FolderState, Reply, Request, SaveSpec, Setup, Snapshot};

struct Tracker {
    setup: Setup,
    places: Places,
    base: Base,
    rules: Rules,
    scanner: Scanner,
    clean: CleanFiles,
    survey: Survey,
    /// The session's last manifest. The store holds all that it refers to.
    last: Manifest,
    last_pages: Vec<ChunkId>,
    /// Its files that are known to be on disk as it has them.
    saved_files: HashMap<RelativePath, SavedFile>,
    /// The last answer, while it holds for as long as no scan finds a change.
    snapshot: Option<Snapshot>,
}

struct SavedFile {
    /// `None` if it was read too soon after a write for its times to show the next.
    stat: Option<Stat>,
    chunks: Vec<ChunkId>,
}

/// The `main` of `daybook internal tracker`. It ends at its first failure, after saying why.
pub fn serve_tracker() -> Result<()> {
    if let Err(error) = serve() {
        Uplink.send(&Reply::Failed(format!("{error:#}")), &[])?;
    }
    Ok(())
}

fn serve() -> Result<()> {
    let Request::Open(setup) = Uplink.receive()?.0 else {
        bail!("it was not opened");
    };
    let (mut tracker, missing) = Tracker::open(setup)?;
    Uplink.send(&Reply::Opened { missing }, &[])?;
    // While the agent starts, so that the first save has no more to do than the others.
    let listing = tracker.list(false);
    tracker
        .clean
        .update(&listing, &tracker.base, &tracker.places);
    drop(listing);
    loop {
        let Request::Save(spec) = Uplink.receive()?.0 else {
            bail!("it can only save");
        };
        Uplink.send(&Reply::Saved(tracker.save(&spec)?), &[])?;
    }
}

impl Tracker {
    /// Also returns what could not be restored.
    fn open(setup: Setup) -> Result<(Self, Vec<Skipped>)> {
        let mut places = Places::new(&setup);
        let manifest = match setup.manifest {
            Some(id) => block_on(Manifest::read(&Uplink, id))?,
            None => Manifest::default(),
        };
        if setup.folder == FolderState::ToRestore {
            // A shared directory's base is among these, and is needed first.
            restore::restore_baseline(&places, &manifest)?;
        }
        places.follow_baseline();
        let base = Base::open(&setup.tree, &places)?;
        let mut tracker = Self {
            rules: Rules::new(&setup, &base, &places),
            scanner: Scanner::default(),
            clean: CleanFiles::default(),
            survey: Survey::default(),
            last: Manifest::default(),
            last_pages: Vec::new(),
            saved_files: HashMap::new(),
            snapshot: None,
            setup,
            places,
            base,
        };
        let mut missing = Vec::new();
        if tracker.setup.folder == FolderState::ToRestore {
            missing = tracker.restore(&manifest)?;
        }
        // Otherwise its entries are changes to another commit.
        if manifest.header.base == tracker.base.id {
            tracker.remember(manifest);
        }
        Ok((tracker, missing))
    }

    fn remember(&mut self, manifest: Manifest) {
        if self.setup.folder != FolderState::Unsaved {
            for (path, entry) in &manifest.entries {
                if let Kind::File(file) = &entry.kind
                    && let Ok(stat) = Stat::of(&self.places.on_disk(path))
                    && stat.is_as(file)
                {
                    let saved = SavedFile {
                        stat: Some(stat),
                        chunks: Vec::new(),
                    };
                    self.saved_files.insert(path.clone(), saved);
                }
            }
        }
        self.last = manifest;
    }

    fn save(&mut self, spec: &SaveSpec) -> Result<Snapshot> {
        let has_changed =
            self.scanner
                .scan(&self.places, &self.rules, &self.base, spec.is_thorough);
        if !has_changed
            && self.survey.knows_users_index(&self.places)
            && let Some(snapshot) = &self.snapshot
        {
            return Ok(snapshot.clone());
        }
        let listing = self.list_scanned();
        self.clean.update(&listing, &self.base, &self.places);
        self.save_changes(&listing, spec)
    }

    /// All that is to be saved, as it is now.
    fn list(&mut self, is_thorough: bool) -> Listing {
        self.scanner
            .scan(&self.places, &self.rules, &self.base, is_thorough);
        self.list_scanned()
    }

    /// Git's state says which ignored files count after all, so a change to it takes another scan.
    fn list_scanned(&mut self) -> Listing {
        let listing = self.scanner.listing();
        self.survey.update(&listing, &self.base, &self.places);
        if !self.rules.set_from(&self.survey) {
            return listing;
        }
        self.scanner
            .scan(&self.places, &self.rules, &self.base, true);
        self.scanner.listing()
    }
}
