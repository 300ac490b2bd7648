//! Puts the sections together. Past the limit it drops whole files, the largest first, so that the
//! rest still applies.

use std::{
    collections::{BinaryHeap, HashSet},
    path::Path,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use daybook_domain::{ChangeStatus, Diff};

use crate::{
    pair::Pair,
    section::{NO_ROOM, Section},
};

pub struct Patch<'a> {
    sections: Vec<(&'a Pair, Section)>,
    /// The size and the place of each section that is not omitted.
    by_size: BinaryHeap<(usize, usize)>,
    bytes: usize,
    limit: usize,
}

impl<'a> Patch<'a> {
    pub fn new(limit: usize) -> Self {
        Self {
            sections: Vec::new(),
            by_size: BinaryHeap::new(),
            bytes: 0,
            limit,
        }
    }

    /// The size of the largest section that it would keep.
    pub fn room(&self) -> usize {
        let largest = self.by_size.peek().map_or(0, |(bytes, _)| *bytes);
        largest.max(self.limit - self.bytes)
    }

    pub fn add(&mut self, pair: &'a Pair, section: Section) {
        self.bytes += section.text.len();
        self.by_size.push((section.text.len(), self.sections.len()));
        self.sections.push((pair, section));
        while self.bytes > self.limit
            && let Some((bytes, place)) = self.by_size.pop()
        {
            self.bytes -= bytes;
            self.sections[place].1.omit(NO_ROOM);
        }
    }

    pub fn finish(mut self) -> Diff {
        while self.omit_blocked() {}
        self.sections.sort_by_key(|(pair, _)| pair.path());
        let mut diff = Diff::default();
        let mut patch = Vec::with_capacity(self.bytes);
        let mut paths = Vec::new();
        for (pair, section) in self.sections {
            patch.extend(section.text);
            paths.extend(pair.versions().map(|version| &version.path));
            diff.truncated |= section.change.omitted.is_some();
            diff.changes.push(section.change);
        }
        paths.sort();
        paths.dedup();
        diff.files = paths.into_iter().map(ToString::to_string).collect();
        match String::from_utf8(patch) {
            Ok(text) => diff.patch = text,
            Err(error) => {
                diff.patch = String::from_utf8_lossy(error.as_bytes()).into();
                diff.patch_base64 = Some(BASE64_STANDARD.encode(error.as_bytes()));
            }
        }
        diff
    }

    /// A file whose removal is omitted stays, so no directory can take its place, and no file that
    /// of its directory. Returns whether that cost another file.
    fn omit_blocked(&mut self) -> bool {
        let mut files = HashSet::new();
        let mut directories: HashSet<&Path> = HashSet::new();
        for (pair, section) in &self.sections {
            let is_removed = matches!(pair.status(), ChangeStatus::Deleted | ChangeStatus::Renamed);
            if let Some(old) = &pair.old
                && is_removed
                && section.change.omitted.is_some()
            {
                files.insert(old.path.as_path());
                directories.extend(old.path.as_path().ancestors());
            }
        }
        let mut has_omitted = false;
        for (pair, section) in &mut self.sections {
            let path = pair.path().as_path();
            if !files.is_empty()
                && section.change.omitted.is_none()
                && (directories.contains(path) || path.ancestors().any(|at| files.contains(at)))
            {
                section.omit("it takes the place of a file that is omitted");
                has_omitted = true;
            }
        }
        has_omitted
    }
}
