//! Reads the versions of files, a few at a time and within the limits, and masks their secrets.

use std::{ops::Range, time::Instant};

use daybook_checkpoint::{Error, Source, read_contents};
use daybook_mask::SecretFinder;

use crate::{
    Limits, MIB,
    pair::{Content, Pair, Version},
};

const BATCH_FILES: usize = 2_048;
const BATCH_BYTES: u64 = 4 * MIB;
/// A longer range is many secrets and what lies between them.
const LONGEST_SECRET: usize = 16 * 1024;

pub struct Reader<'a, S> {
    source: &'a S,
    limits: Limits,
    bytes_left: u64,
    deadline: Instant,
}

/// What a pair's versions hold. One that is not there or not kept is empty.
#[derive(Default)]
pub struct Contents {
    pub old: Vec<u8>,
    pub new: Vec<u8>,
    pub has_secrets: bool,
}

/// Why a pair was not read.
pub struct Unread(pub String);

pub type Read = Result<Contents, Unread>;

impl<'a, S: Source> Reader<'a, S> {
    pub fn new(source: &'a S, limits: Limits, deadline: Instant) -> Self {
        Self {
            source,
            limits,
            bytes_left: limits.read_bytes,
            deadline,
        }
    }

    /// For work that must leave time and bytes for the patch itself.
    pub fn with_quarter_of_limits(&self) -> Self {
        let limits = Limits {
            read_bytes: self.limits.read_bytes / 4,
            ..self.limits
        };
        let deadline = Instant::now() + limits.time / 4;
        Self::new(self.source, limits, deadline.min(self.deadline))
    }

    /// Takes at least one pair from the front of `unread`.
    pub async fn next_batch<'p>(
        &mut self,
        unread: &mut &'p [Pair],
    ) -> Result<Vec<(&'p Pair, Read)>, S::Error> {
        let mut batch = Vec::new();
        let mut versions = Vec::new();
        let bytes_before = self.bytes_left;
        while batch.len() < BATCH_FILES
            && bytes_before - self.bytes_left < BATCH_BYTES
            && let Some(pair) = unread.split_off_first()
        {
            let admitted = self.admit(pair);
            if admitted.is_ok() && !pair.has_same_content() {
                versions.extend(pair.versions());
            }
            batch.push((pair, admitted.map(|()| Contents::default())));
        }

        let mut read = self.read(&versions).await?.into_iter();
        for (pair, contents) in &mut batch {
            if let Ok(contents) = contents
                && !pair.has_same_content()
            {
                let mut take = |_| read.next().expect("each version was read");
                contents.old = pair.old.as_ref().map(&mut take).unwrap_or_default();
                contents.new = pair.new.as_ref().map(&mut take).unwrap_or_default();
                contents.mask(pair);
            }
        }
        Ok(batch)
    }

    fn admit(&mut self, pair: &Pair) -> Result<(), Unread> {
        let limits = self.limits;
        let bytes = pair.bytes_to_read();
        let why = if bytes == 0 {
            return Ok(());
        } else if pair.versions().any(|file| file.size > limits.file_bytes) {
            format!("it is over {} MiB", limits.file_bytes / MIB)
        } else if bytes > self.bytes_left {
            format!("a diff compares at most {} MiB", limits.read_bytes / MIB)
        } else if Instant::now() >= self.deadline {
            return Err(Unread::out_of_time());
        } else {
            self.bytes_left -= bytes;
            return Ok(());
        };
        Err(Unread(why))
    }

    async fn read(&self, versions: &[&Version]) -> Result<Vec<Vec<u8>>, S::Error> {
        let mut contents = Vec::new();
        let mut roots = Vec::new();
        let mut places = Vec::new();
        for version in versions {
            let start = match &version.content {
                Content::Stored(root) => {
                    roots.push(*root);
                    places.push(contents.len());
                    Vec::with_capacity(version.size as usize)
                }
                Content::Inline(bytes) => bytes.clone(),
                Content::NotKept => Vec::new(),
            };
            contents.push(start);
        }
        // A manifest comes from a sandbox, so its sizes are checked and not trusted.
        let add = |root: usize, bytes: &[u8]| {
            let place = places[root];
            contents[place].extend_from_slice(bytes);
            if contents[place].len() as u64 > versions[place].size {
                let why = format!("{} is larger than it says", versions[place].path);
                return Err(Error::Damaged(why).into());
            }
            Ok(())
        };
        read_contents(self.source, &roots, add).await?;
        Ok(contents)
    }
}

impl Unread {
    pub fn out_of_time() -> Self {
        Self("the diff ran out of time".into())
    }
}

impl Contents {
    /// A secret that is known in one version is masked in the other too, which may have been saved
    /// by a run that did not have it.
    fn mask(&mut self, pair: &Pair) {
        let old_ranges = secret_ranges(pair.old.as_ref(), &self.old);
        let new_ranges = secret_ranges(pair.new.as_ref(), &self.new);
        if old_ranges.is_empty() && new_ranges.is_empty() {
            return;
        }
        self.has_secrets = true;
        let mut values = Vec::new();
        for (content, ranges) in [(&self.old, &old_ranges), (&self.new, &new_ranges)] {
            for range in ranges.iter().filter(|range| range.len() <= LONGEST_SECRET) {
                values.extend(String::from_utf8(content[range.clone()].into()));
            }
        }
        let finder = SecretFinder::new(values);
        for (content, mut ranges) in [(&mut self.old, old_ranges), (&mut self.new, new_ranges)] {
            if let Some(finder) = &finder {
                ranges.extend(finder.find_all(content));
            }
            *content = daybook_mask::cover_bytes(content, ranges);
        }
    }
}

fn secret_ranges(version: Option<&Version>, content: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for range in version.iter().flat_map(|version| &version.secrets) {
        let range = range.start as usize..content.len().min(range.end as usize);
        if !range.is_empty() {
            ranges.push(range);
        }
    }
    ranges
}
