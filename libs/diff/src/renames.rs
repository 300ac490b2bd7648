//! Makes one renamed file of a deleted and an added one, if at least half of it is the same.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    ffi::OsStr,
    hash::{DefaultHasher, Hasher},
    path::PathBuf,
};

use daybook_checkpoint::Source;
use daybook_domain::ChangeStatus;

use crate::{
    contents::Reader,
    hunks::lines,
    pair::{Content, ObjectHash, Pair, Version},
};

const LEAST_SIMILARITY: u64 = 50;
/// For each added file.
const MOST_CANDIDATES: usize = 4;
/// Of all the deleted files together, and again of one file.
const MOST_LINES: usize = 500_000;
/// A line that is in more deleted files than this says nothing of which one moved.
const MOST_FILES_WITH_LINE: usize = 64;

/// `deleted` and `added` are places in their lists.
struct Rename {
    deleted: usize,
    added: usize,
    similarity: u64,
}

/// The deleted files, by what they held.
#[derive(Default)]
struct Index {
    /// By the hash of a line: the files that have it, each with how many bytes it makes up there.
    files_with_line: HashMap<u64, Vec<(usize, u64)>>,
    lines: usize,
}

pub async fn find<S: Source>(
    reader: &mut Reader<'_, S>,
    pairs: Vec<Pair>,
    hash: ObjectHash,
) -> Result<Vec<Pair>, S::Error> {
    let mut deleted = Vec::new();
    let mut added = Vec::new();
    let mut others = Vec::new();
    let directories = directories_of(&pairs);
    for pair in pairs {
        // All empty files are alike.
        let is_empty = only(&pair).size == 0 && only(&pair).content != Content::NotKept;
        // A rename has no mode, so git would take the directory to lie beyond a link that stays.
        let is_link_and_directory =
            only(&pair).is_link() && directories.contains(pair.path().as_path());
        match pair.status() {
            _ if pair.has_secret_name || is_empty || is_link_and_directory => others.push(pair),
            ChangeStatus::Deleted => deleted.push(pair),
            ChangeStatus::Added => added.push(pair),
            ChangeStatus::Modified | ChangeStatus::Renamed | ChangeStatus::TypeChanged => {
                others.push(pair);
            }
        }
    }
    let stored = |version: &Version| match version.content {
        Content::Stored(root) => Some((root, version.is_link())),
        Content::Inline(_) | Content::NotKept => None,
    };
    let roots = |pairs: &[Pair]| Vec::from_iter(pairs.iter().map(|pair| stored(only(pair))));
    let same = identical(&deleted, &roots(&deleted), &added, &roots(&added));
    others.extend(join(&mut deleted, &mut added, same));

    if !deleted.is_empty() && !added.is_empty() {
        deleted.sort_by_cached_key(Pair::bytes_to_read);
        added.sort_by_cached_key(Pair::bytes_to_read);
        let mut reader = reader.with_quarter_of_limits();
        let alike = compare(&mut reader, &deleted, &added, hash).await?;
        others.extend(join(&mut deleted, &mut added, alike));
    }
    others.extend(deleted.into_iter().chain(added));
    Ok(others)
}

fn directories_of(pairs: &[Pair]) -> HashSet<PathBuf> {
    let mut directories = HashSet::new();
    for pair in pairs {
        for directory in pair.path().as_path().ancestors().skip(1) {
            if !directories.insert(directory.into()) {
                break;
            }
        }
    }
    directories
}

/// Pairs the files that have equal keys, first those that also have the same name.
fn identical<Key: Eq + std::hash::Hash>(
    deleted: &[Pair],
    deleted_keys: &[Option<Key>],
    added: &[Pair],
    added_keys: &[Option<Key>],
) -> Vec<Rename> {
    let mut renames = Vec::new();
    let mut is_deleted_taken = vec![false; deleted.len()];
    let mut is_added_taken = vec![false; added.len()];
    for by_name in [true, false] {
        let mut free: HashMap<_, Vec<usize>> = HashMap::new();
        for (place, key) in deleted_keys.iter().enumerate().rev() {
            if key.is_some() && !is_deleted_taken[place] {
                let name = file_name(&deleted[place]).filter(|_| by_name);
                free.entry((key, name)).or_default().push(place);
            }
        }
        for (place, key) in added_keys.iter().enumerate() {
            let name = file_name(&added[place]).filter(|_| by_name);
            if !is_added_taken[place]
                && let Some(source) = free.get_mut(&(key, name)).and_then(Vec::pop)
            {
                is_deleted_taken[source] = true;
                is_added_taken[place] = true;
                renames.push(Rename {
                    deleted: source,
                    added: place,
                    similarity: 100,
                });
            }
        }
    }
    renames
}

/// Reads the files, and returns the possible renames with the best first.
async fn compare<S: Source>(
    reader: &mut Reader<'_, S>,
    deleted: &[Pair],
    added: &[Pair],
    hash: ObjectHash,
) -> Result<Vec<Rename>, S::Error> {
    let mut index = Index::default();
    let mut deleted_ids = Vec::new();
    let mut unread = deleted;
    while !unread.is_empty() {
        for (pair, read) in reader.next_batch(&mut unread).await? {
            let old = only(pair);
            let mut id = old.object.clone();
            if let Ok(contents) = read
                && old.content != Content::NotKept
            {
                id = (!contents.has_secrets).then(|| hash.blob_id(&contents.old));
                if !old.is_link() {
                    index.add(deleted_ids.len(), &contents.old);
                }
            }
            deleted_ids.push(id.map(|id| (id, old.is_link())));
        }
    }

    let mut similar = Vec::new();
    let mut added_ids = Vec::new();
    let mut unread = added;
    while !unread.is_empty() {
        for (pair, read) in reader.next_batch(&mut unread).await? {
            let new = only(pair);
            let mut id = new.object.clone();
            if let Ok(contents) = read
                && new.content != Content::NotKept
            {
                id = (!contents.has_secrets).then(|| hash.blob_id(&contents.new));
                if !new.is_link() {
                    similar.extend(index.candidates(deleted, added_ids.len(), &contents.new));
                }
            }
            added_ids.push(id.map(|id| (id, new.is_link())));
        }
    }
    similar.sort_by_key(|rename| Reverse(rename.similarity));
    let mut renames = identical(deleted, &deleted_ids, added, &added_ids);
    renames.extend(similar);
    Ok(renames)
}

/// Takes the renamed files out of both lists. Of two renames that share a file, the first holds.
fn join(deleted: &mut Vec<Pair>, added: &mut Vec<Pair>, renames: Vec<Rename>) -> Vec<Pair> {
    let mut renamed = Vec::new();
    for rename in renames {
        let old = &mut deleted[rename.deleted].old;
        let new = &mut added[rename.added].new;
        if old.is_some() && new.is_some() {
            renamed.push(Pair {
                old: old.take(),
                new: new.take(),
                similarity: Some(rename.similarity),
                has_secret_name: false,
            });
        }
    }
    deleted.retain(|pair| pair.old.is_some());
    added.retain(|pair| pair.new.is_some());
    renamed
}

impl Index {
    fn add(&mut self, place: usize, content: &[u8]) {
        if self.lines >= MOST_LINES {
            return;
        }
        for (line, bytes) in bytes_by_line(content) {
            let files = self.files_with_line.entry(line).or_default();
            if files.len() <= MOST_FILES_WITH_LINE {
                files.push((place, bytes));
                self.lines += 1;
            }
        }
    }

    fn candidates(&self, deleted: &[Pair], added: usize, content: &[u8]) -> Vec<Rename> {
        if self.lines == 0 {
            return Vec::new();
        }
        let mut shared_bytes: HashMap<usize, u64> = HashMap::new();
        for (line, bytes) in bytes_by_line(content) {
            if let Some(files) = self.files_with_line.get(&line)
                && files.len() <= MOST_FILES_WITH_LINE
            {
                for (place, old_bytes) in files {
                    *shared_bytes.entry(*place).or_default() += bytes.min(*old_bytes);
                }
            }
        }
        let mut candidates = Vec::new();
        for (place, shared) in shared_bytes {
            let larger = only(&deleted[place]).size.max(content.len() as u64);
            // The same lines in another order are not the same file.
            let similarity = (100 * shared / larger).min(99);
            if similarity >= LEAST_SIMILARITY {
                candidates.push(Rename {
                    deleted: place,
                    added,
                    similarity,
                });
            }
        }
        candidates.sort_by_key(|rename| (Reverse(rename.similarity), rename.deleted));
        candidates.truncate(MOST_CANDIDATES);
        candidates
    }
}

/// By the hash of each line, how many of the file's bytes it makes up.
fn bytes_by_line(content: &[u8]) -> HashMap<u64, u64> {
    let mut bytes = HashMap::new();
    for line in lines(content).take(MOST_LINES) {
        let mut hasher = DefaultHasher::new();
        hasher.write(line);
        *bytes.entry(hasher.finish()).or_default() += line.len() as u64;
    }
    bytes
}

/// Of a file that was added or deleted.
fn only(pair: &Pair) -> &Version {
    pair.versions().next().expect("it has a version")
}

fn file_name(pair: &Pair) -> Option<&OsStr> {
    pair.path().as_path().file_name()
}
