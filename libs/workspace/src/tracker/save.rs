//! Makes the next manifest. Whatever cannot be saved is named, and costs nothing else.

use std::{
    collections::{HashMap, HashSet},
    fs,
    io::{self, Read},
    time::Duration,
};

use anyhow::Result;
use daybook_checkpoint::{Entry, File, Header, Kind, Manifest, RelativePath, WORK};
use daybook_domain::Skipped;
use daybook_mask::SecretFinder;

use super::{
    SavedFile, Tracker,
    base::{in_repository, in_work},
    budget::{self, Choice, Item},
    clean::{is_unlisted, open_file, usual_mode},
    git_objects, originals,
    places::{GIT_INDEX, GIT_OBJECTS, shorten, skipped},
    rules::Standing,
    scan::{Found, Listing},
    scrub::Scrubber,
    uplink::ChunkWriter,
};
use crate::{
    layout::HOME,
    tracker_protocol::{SaveSpec, Snapshot},
};

/// What an entry costs besides its content, so that a million empty files count too.
const ENTRY_BYTES: u64 = 512;
const MOST_ENTRIES: u64 = 500_000;
/// A file this large is worth a short wait, so that it need not be read again next time.
const LARGE_BYTES: u64 = 4 * 1024 * 1024;
const LONGEST_WAIT: Duration = Duration::from_millis(20);

/// A manifest in the making.
pub struct Draft {
    pub manifest: Manifest,
    pub writer: ChunkWriter,
    pub secrets: Option<SecretFinder>,
    pub logins: Option<SecretFinder>,
    files: HashMap<RelativePath, SavedFile>,
    skipped: Vec<Skipped>,
    /// In the user's own directory. They are missing only from diffs.
    not_compared: Vec<Skipped>,
    is_shared: bool,
}

impl Tracker {
    pub(super) fn save_changes(&mut self, listing: &Listing, spec: &SaveSpec) -> Result<Snapshot> {
        let mut draft = self.new_draft(spec);
        let mut unknown = self.unknown_parts(listing);
        for (directory, _) in &listing.unreadable {
            draft.leave_out(directory, 0);
        }
        self.add_changes(&mut draft, listing, &unknown);
        self.add_deletions(&mut draft, listing, &unknown);
        if let Err(error) = self.add_git_state(&mut draft) {
            unknown.push((RelativePath::new(GIT_INDEX), String::new()));
            unknown.push((RelativePath::new(GIT_OBJECTS), format!("{error:#}")));
        }
        for (path, why) in &unknown {
            self.keep_previous(&mut draft, path, why);
        }
        draft.skipped.extend_from_slice(&self.survey.out_of_reach);
        mark_what_setup_made(&mut draft.manifest, &self.last, spec.is_after_setup);
        originals::add(&mut draft, &self.base, &self.last);

        let Draft {
            mut manifest,
            mut writer,
            files,
            mut skipped,
            not_compared,
            ..
        } = draft;
        shorten(&mut skipped);
        manifest.header.skipped = [skipped.clone(), not_compared].concat();
        shorten(&mut manifest.header.skipped);
        let mut pages = Vec::new();
        let id =
            manifest.write(|children, data| Ok(*pages.push_mut(writer.store(children, data)?)))?;
        writer.flush()?;

        let snapshot = Snapshot {
            manifest: id,
            bytes: manifest.entries.values().map(size_of).sum(),
            skipped,
        };
        let is_settled =
            files.values().all(|file| file.stat.is_some()) && !self.clean.has_unsettled();
        self.snapshot = is_settled.then(|| snapshot.clone());
        self.last = manifest;
        self.last_pages = pages;
        self.saved_files = files;
        Ok(snapshot)
    }

    fn new_draft(&self, spec: &SaveSpec) -> Draft {
        let mut writer = ChunkWriter::default();
        writer.held.extend(&self.last_pages);
        writer
            .held
            .extend(self.last.entries.values().flat_map(Entry::chunks));
        let header = Header {
            root: RelativePath::new(&self.places.root),
            base: self.base.id.clone(),
            no_diff: self.base.problem.clone(),
            skipped: Vec::new(),
        };
        Draft {
            manifest: Manifest {
                header,
                ..Manifest::default()
            },
            writer,
            secrets: SecretFinder::new(spec.secrets.clone()),
            logins: SecretFinder::new(spec.logins.clone()),
            files: HashMap::new(),
            skipped: Vec::new(),
            not_compared: Vec::new(),
            is_shared: self.places.is_shared,
        }
    }

    /// The directories that say nothing of what they should hold, each with why.
    fn unknown_parts(&self, listing: &Listing) -> Vec<(RelativePath, String)> {
        let mut parts = Vec::new();
        for (path, error) in &listing.unreadable {
            parts.push((path.clone(), format!("it cannot be read: {error}")));
        }
        let is_root_readable = !listing.found.is_empty();
        for name in [WORK, HOME] {
            let is_there = listing
                .get(name)
                .is_some_and(|found| found.stat.is_directory());
            let is_expected = name == HOME || self.base.problem.is_none();
            if !is_there && is_expected && (is_root_readable || parts.is_empty()) {
                let why = "it was removed, and is kept as it was last saved";
                parts.push((RelativePath::new(name), why.into()));
            }
        }
        parts
    }

    fn add_changes(
        &mut self,
        draft: &mut Draft,
        listing: &Listing,
        unknown: &[(RelativePath, String)],
    ) {
        let (changes, choice) = self.choose_changes(listing, unknown);
        let over_limit: Vec<_> = choice.not_taken(&changes).copied().collect();
        self.keep_last_versions(draft, &over_limit);
        for part in choice.left_out {
            let what = if part.items == 1 {
                "it".into()
            } else {
                format!("{} files in it", part.items)
            };
            let why = format!(
                "{what} would take the checkpoint past {} bytes (runner.max_checkpoint_bytes)",
                self.setup.max_bytes
            );
            draft.skip(&part.path, why);
        }
        for place in choice.taken {
            let found = changes[place];
            match self.kind_of(draft, found) {
                Ok(kind) => draft.insert(found.path.clone(), kind, is_unlisted(found)),
                // The agent may be at work. The next save sees what became of it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.keep_previous(draft, &found.path, "");
                }
                Err(error) => {
                    self.keep_previous(draft, &found.path, &error.to_string());
                    draft.leave_out(&found.path, found.stat.modified);
                }
            }
        }
    }

    /// All that needs an entry, and which of it fits the limit.
    pub(super) fn choose_changes<'a>(
        &self,
        listing: &'a Listing,
        unknown: &[(RelativePath, String)],
    ) -> (Vec<&'a Found>, Choice) {
        let mut changes = Vec::new();
        let mut items = Vec::new();
        for found in &listing.found {
            let is_clean = self.clean.is_clean(&found.path);
            if self.is_implied(found, is_clean) || is_under_any(&found.path, unknown) {
                continue;
            }
            let has_content = found.stat.is_file() && !is_clean;
            items.push(self.item(&found.path, if has_content { found.stat.size } else { 0 }));
            changes.push(found);
        }
        (changes, budget::fit(&items, self.setup.max_bytes))
    }

    fn item<'a>(&self, path: &'a RelativePath, content_bytes: u64) -> Item<'a> {
        let entry_bytes = ENTRY_BYTES.max(self.setup.max_bytes / MOST_ENTRIES);
        Item {
            path,
            bytes: content_bytes.saturating_add(entry_bytes),
        }
    }

    /// They have a limit of their own, so that they neither cost an edit nor pile up for ever.
    fn keep_last_versions(&self, draft: &mut Draft, over_limit: &[&Found]) {
        let mut items = Vec::new();
        for found in over_limit {
            draft.leave_out(&found.path, found.stat.modified);
            if let Some(entry) = self.last.entries.get(&found.path) {
                items.push(self.item(&found.path, size_of(entry)));
            }
        }
        for place in budget::fit(&items, self.setup.max_bytes).taken {
            let path = items[place].path;
            let entry = self.last.entries[path].clone();
            draft.manifest.entries.insert(path.clone(), entry);
        }
    }

    /// Whether a restore brings it back with no entry of its own.
    fn is_implied(&self, found: &Found, is_clean: bool) -> bool {
        if !found.stat.is_directory() {
            let is_index = self.base.is_clone && found.path.as_bytes() == GIT_INDEX.as_bytes();
            return is_index || (is_clean && self.base.files.contains_key(&found.path));
        }
        let is_own = [WORK, HOME]
            .map(str::as_bytes)
            .contains(&found.path.as_bytes());
        let has_files = self.base.directories.contains(&found.path) && !found.is_empty;
        let is_made = has_files || found.standing == Standing::Passage && found.is_empty;
        let replaces_file = self.base.files.contains_key(&found.path);
        is_own
            || (self.places.is_users_own(&found.path) && !replaces_file)
            || (is_made && found.stat.permissions() == usual_mode())
    }

    fn kind_of(&mut self, draft: &mut Draft, found: &Found) -> io::Result<Kind> {
        let Found { path, stat, .. } = found;
        if stat.is_directory() {
            Ok(Kind::Directory {
                mode: stat.permissions(),
            })
        } else if stat.is_symlink() {
            Ok(Kind::Symlink(RelativePath::new(fs::read_link(
                self.places.on_disk(path),
            )?)))
        } else if !stat.is_file() {
            Err(io::Error::other("it is a socket, a pipe or a device"))
        } else if self.clean.is_clean(path) {
            Ok(Kind::FromBase {
                path: self.clean.locate(path).1,
            })
        } else {
            self.save_file(draft, found).map_err(|error| {
                io::Error::new(error.kind(), format!("it cannot be read: {error}"))
            })
        }
    }

    fn save_file(&mut self, draft: &mut Draft, found: &Found) -> io::Result<Kind> {
        let Found { path, stat, .. } = found;
        if let Some(saved) = self.saved_files.remove(path) {
            if saved.stat == Some(*stat)
                && let Some(entry) = self.last.entries.get(path)
            {
                draft.files.insert(path.clone(), saved);
                return Ok(entry.kind.clone());
            }
            draft.writer.held.extend(saved.chunks);
        }
        if stat.size >= LARGE_BYTES {
            std::thread::sleep(stat.time_to_settle().min(LONGEST_WAIT));
        }
        let settled = stat.if_settled();
        let file = open_file(&self.places.on_disk(path))?.take(stat.size);
        // A login belongs to no session. Other secrets stay in the work, where an agent put them.
        let mut scrubber = if path.is_under(HOME) {
            Scrubber::new(file, draft.secrets.as_ref(), None)
        } else {
            Scrubber::new(file, draft.logins.as_ref(), draft.secrets.as_ref())
        };
        let written = draft.writer.write(&mut scrubber)?;
        let saved = SavedFile {
            stat: settled,
            chunks: written.chunks,
        };
        draft.files.insert(path.clone(), saved);
        Ok(Kind::File(File {
            mode: stat.permissions(),
            modified: stat.modified,
            size: scrubber.bytes_read(),
            content: written.root,
            secrets: scrubber.found,
        }))
    }

    fn add_deletions(
        &self,
        draft: &mut Draft,
        listing: &Listing,
        unknown: &[(RelativePath, String)],
    ) {
        let present: HashSet<_> = listing.found.iter().map(|found| &found.path).collect();
        for path in self.base.files.keys().chain(self.base.submodules.keys()) {
            if !present.contains(path) && !is_under_any(path, unknown) {
                draft.insert(path.clone(), Kind::Deleted, false);
            }
        }
    }

    fn add_git_state(&self, draft: &mut Draft) -> Result<()> {
        let Some(state) = &self.survey.state else {
            return Ok(());
        };
        let state = state
            .as_ref()
            .map_err(|why| anyhow::anyhow!("git cannot read it: {why}"))?;
        let content = draft.writer.write(&state.index[..])?.root;
        draft.insert(
            RelativePath::new(GIT_INDEX),
            Kind::GitIndex { content },
            true,
        );
        git_objects::save(
            draft,
            &state.objects,
            &self.last,
            &self.places,
            self.setup.max_bytes,
        )
    }

    /// It is named unless `why` is empty.
    fn keep_previous(&self, draft: &mut Draft, path: &RelativePath, why: &str) {
        let from_here = self.last.entries.range(path..);
        let with_prefix =
            from_here.take_while(|(other, _)| other.as_bytes().starts_with(path.as_bytes()));
        for (kept, entry) in with_prefix.filter(|(other, _)| other.is_under(path)) {
            draft.manifest.entries.insert(kept.clone(), entry.clone());
        }
        if !why.is_empty() {
            draft.skip(path, why);
        }
    }
}

impl Draft {
    pub fn insert(&mut self, path: RelativePath, kind: Kind, unlisted: bool) {
        let masked_path = self.masked_path(&path, &kind);
        self.manifest.entries.insert(
            path,
            Entry {
                unlisted,
                masked_path,
                ..Entry::new(kind)
            },
        );
    }

    fn masked_path(&self, path: &RelativePath, kind: &Kind) -> Option<RelativePath> {
        let secrets = self.secrets.as_ref()?;
        let name = in_repository(path);
        let has_secret = |bytes| !secrets.find_all(bytes).is_empty();
        if has_secret(name) || matches!(kind, Kind::Symlink(to) if has_secret(to.as_bytes())) {
            let name = String::from_utf8_lossy(name);
            return Some(in_work(secrets.mask(&name).as_bytes()));
        }
        None
    }

    fn leave_out(&mut self, path: &RelativePath, modified: i64) {
        let is_restored = !(self.is_shared && path.is_under(WORK));
        if is_restored && (self.manifest.left_out.len() as u64) < MOST_ENTRIES {
            self.manifest.left_out.insert(path.clone(), modified);
        }
    }

    pub fn skip(&mut self, path: &RelativePath, why: impl ToString) {
        let mut skipped = skipped(path, why);
        if let Some(secrets) = &self.secrets {
            skipped.path = secrets.mask(&skipped.path).into();
            skipped.reason = secrets.mask(&skipped.reason).into();
        }
        if self.is_shared && path.is_under(WORK) {
            self.not_compared.push(skipped);
        } else {
            self.skipped.push(skipped);
        }
    }
}

/// The mark lasts until the file is changed.
fn mark_what_setup_made(manifest: &mut Manifest, last: &Manifest, is_after_setup: bool) {
    for (path, entry) in &mut manifest.entries {
        let marked = last.entries.get(path).filter(|last| last.from_setup);
        entry.from_setup = match (marked.map(|last| &last.kind), &entry.kind) {
            (Some(Kind::File(old)), Kind::File(new)) => {
                old.content == new.content && old.mode == new.mode
            }
            (Some(old), new) => old == new,
            (None, _) => is_after_setup && !entry.unlisted,
        };
    }
}

fn is_under_any(path: &RelativePath, parts: &[(RelativePath, String)]) -> bool {
    parts.iter().any(|(part, _)| path.is_under(part))
}

fn size_of(entry: &Entry) -> u64 {
    match entry.kind {
        Kind::File(File { size, .. }) | Kind::GitObject { size, .. } => size,
        _ => 0,
    }
}
