//! Finds the files that may differ between two manifests. It reads only the pages that differ, so a
//! small turn is quick in a session that has changed much.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use daybook_checkpoint::{Entry, Header, Kind, Outline, RelativePath, Source, WORK, read_pages};
use daybook_domain::{ChunkId, Skipped};

use crate::{
    NoDiff,
    pair::{ObjectHash, Pair, Version},
};

/// The entries of one manifest that may be in memory. Each counts as its path and `ENTRY_BYTES`.
const MANIFEST_BYTES: usize = 192 * 1024 * 1024;
const ENTRY_BYTES: usize = size_of::<Entry>() + 64;

pub struct Listing {
    pub pairs: Vec<Pair>,
    pub skipped: Vec<Skipped>,
    pub setup_files: u64,
    pub hash: ObjectHash,
}

/// By their paths from the working directory.
type Entries = BTreeMap<RelativePath, Entry>;

pub async fn read<S>(
    source: &S,
    start: Option<ChunkId>,
    end: ChunkId,
    most_files: usize,
) -> Result<Listing, S::Error>
where
    S: Source<Error: From<NoDiff>>,
{
    let end = Outline::read(source, end).await?;
    if let Some(why) = &end.header.no_diff {
        return Err(NoDiff(why.clone()).into());
    }
    let start = match start {
        Some(id) => Outline::read(source, id).await?,
        None => Outline::default(),
    };
    let before = entries_not_in(source, &start, &end).await?;
    let after = entries_not_in(source, &end, &start).await?;

    let mut listing = Listing {
        pairs: Vec::new(),
        skipped: skipped_work(&end.header),
        setup_files: 0,
        hash: ObjectHash::of_base(end.header.base.as_deref()),
    };
    listing.add_pairs(before, after, start.header.base == end.header.base);
    listing.shorten(most_files);
    Ok(listing)
}

impl Listing {
    fn add_pairs(&mut self, mut before: Entries, after: Entries, has_same_base: bool) {
        for (path, new) in after {
            let old = before.remove(&path);
            // A file that has come to be ignored is not gone.
            if new.unlisted && !matches!(new.kind, Kind::Directory { .. }) {
                continue;
            }
            let Some(pair) = pair_of(&path, old.as_ref(), Some(&new)) else {
                continue;
            };
            if new.from_setup {
                self.setup_files += 1;
            } else {
                self.pairs.push(pair);
            }
        }
        // These are as in the base again, unless they have no entry for another reason.
        for (path, old) in before {
            let is_unknown = !has_same_base && old.original.is_some();
            if !is_unknown && !old.unlisted && !self.is_skipped(&path) {
                self.pairs.extend(pair_of(&path, Some(&old), None));
            }
        }
    }

    fn is_skipped(&self, path: &RelativePath) -> bool {
        let shown = path.to_string();
        self.skipped
            .iter()
            .any(|skipped| skipped.path == "." || Path::new(&shown).starts_with(&skipped.path))
    }

    /// So many files are a tree of dependencies, which lies deeper than the edits beside it.
    fn shorten(&mut self, most_files: usize) {
        if self.pairs.len() <= most_files {
            return;
        }
        self.pairs
            .sort_by_cached_key(|pair| pair.path().as_path().iter().count());
        let more = self.pairs.split_off(most_files);
        self.skipped.push(Skipped {
            path: more[0].path().to_string(),
            reason: format!(
                "a diff lists at most {most_files} files, and this is the first of {} more",
                more.len()
            ),
        });
    }
}

/// `None` if the entries show that nothing differs. A side with no entry is as in the base.
fn pair_of(path: &RelativePath, old: Option<&Entry>, new: Option<&Entry>) -> Option<Pair> {
    let entries = || old.into_iter().chain(new);
    let original = entries().find_map(|entry| entry.original.as_ref());
    let masked_path = entries().find_map(|entry| in_work(entry.masked_path.as_ref()?));
    let shown_path = masked_path.as_ref().unwrap_or(path);
    let version = |entry: Option<&Entry>| match entry {
        Some(entry) => Version::of_entry(shown_path, entry),
        None => Some(Version::of_original(shown_path, original?)),
    };
    let pair = Pair {
        old: version(old),
        new: version(new),
        similarity: None,
        has_secret_name: masked_path.is_some(),
    };
    match (&pair.old, &pair.new) {
        (None, None) => None,
        (Some(old), Some(new)) if old.mode == new.mode && pair.has_same_content() => None,
        _ => Some(pair),
    }
}

async fn entries_not_in<S>(source: &S, own: &Outline, other: &Outline) -> Result<Entries, S::Error>
where
    S: Source<Error: From<NoDiff>>,
{
    let shared: HashSet<_> = other.pages.iter().collect();
    let mut pages = own.pages.clone();
    pages.retain(|page| !shared.contains(page));
    let mut entries = Entries::new();
    let mut bytes = 0;
    let add = |path: RelativePath, entry: Entry| {
        let Some(path) = in_work(&path) else {
            return Ok(());
        };
        if path.as_path().iter().any(|name| name == ".git") {
            return Ok(());
        }
        bytes += ENTRY_BYTES + path.as_bytes().len();
        if bytes > MANIFEST_BYTES {
            let why = format!("over {} files have changed", entries.len());
            return Err(NoDiff(why).into());
        }
        entries.insert(path, entry);
        Ok(())
    };
    read_pages(source, &pages, add).await?;
    Ok(entries)
}

fn in_work(path: &RelativePath) -> Option<RelativePath> {
    let inside = path.as_path().strip_prefix(WORK).ok()?;
    (!inside.as_os_str().is_empty()).then(|| RelativePath::new(inside))
}

/// Less what no diff would show anyway: the agent's state and git's own files.
fn skipped_work(header: &Header) -> Vec<Skipped> {
    let mut skipped = header.skipped.clone();
    skipped.retain(|skipped| {
        let path = Path::new(&skipped.path);
        let is_outside = path.starts_with("~") || path.starts_with("..");
        !is_outside && !path.iter().any(|name| name == ".git")
    });
    skipped
}
