//! What changed between two checkpoints, as a patch for `git apply`. It needs their chunks, and no
//! repository.
//!
//! `listing` finds the files that differ, `renames` pairs those that moved, `section` writes each
//! one's part of the patch, and `patch` chooses the parts that fit. The work is done inside the
//! future, so poll it on a thread that may block.

mod binary;
mod contents;
mod hunks;
mod listing;
mod pair;
mod patch;
mod renames;
mod section;
mod stored;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use daybook_checkpoint::Source;
use daybook_domain::{ChunkId, Diff};
pub use stored::read_stored;

use crate::{contents::Reader, patch::Patch, section::Context};

const MIB: u64 = 1024 * 1024;

/// What one diff may cost. A file that is past one of these is listed, with why it is omitted.
#[derive(Clone, Copy)]
pub struct Limits {
    pub patch_bytes: usize,
    /// Of each version of a file.
    pub file_bytes: u64,
    /// Of all the files that are read.
    pub read_bytes: u64,
    /// Past this many, the files that lie deepest are only counted.
    pub files: usize,
    /// After this long, no more files are compared.
    pub time: Duration,
}

/// Why there can be no diff, for the caller to read.
#[derive(Debug)]
pub struct NoDiff(pub String);

impl Default for Limits {
    fn default() -> Self {
        Self {
            patch_bytes: 8 * MIB as usize,
            file_bytes: 16 * MIB,
            read_bytes: 256 * MIB,
            files: 100_000,
            time: Duration::from_secs(20),
        }
    }
}

/// From the manifest `start`, or from what the session began with, to the manifest `end`.
pub async fn between<S>(
    source: &S,
    start: Option<ChunkId>,
    end: ChunkId,
    limits: Limits,
) -> Result<Diff, S::Error>
where
    S: Source<Error: From<NoDiff>>,
{
    let deadline = Instant::now() + limits.time;
    let listing = listing::read(source, start, end, limits.files).await?;
    let mut reader = Reader::new(source, limits, deadline);
    let mut pairs = renames::find(&mut reader, listing.pairs, listing.hash).await?;
    // The smallest come first, so that it is the largest that a limit cuts off.
    pairs.sort_by_cached_key(pair::Pair::bytes_to_read);

    let mut patch = Patch::new(limits.patch_bytes);
    let mut unread = &pairs[..];
    while !unread.is_empty() {
        for (pair, contents) in reader.next_batch(&mut unread).await? {
            let context = Context {
                hash: listing.hash,
                room: patch.room(),
                deadline,
            };
            if let Some(section) = section::write(pair, contents, context) {
                patch.add(pair, section);
            }
        }
    }
    let mut diff = patch.finish();
    diff.truncated |= !listing.skipped.is_empty();
    diff.skipped = listing.skipped;
    diff.setup_files = (listing.setup_files > 0).then_some(listing.setup_files);
    Ok(diff)
}
