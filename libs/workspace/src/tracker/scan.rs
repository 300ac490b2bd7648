//! Keeps a picture of the files that count, and reads again only the directories that changed.

use std::{collections::BTreeMap, ffi::OsString, fs, io};

use daybook_checkpoint::{RelativePath, WORK};

use super::{
    base::Base,
    places::Places,
    rules::{OwnRules, Rules, Scope, Standing},
    stat::Stat,
    watcher::{Changes, Watch, Watcher},
};

/// A user gets only some hundred watchers, and this many entries are read in no time.
const ENTRIES_WITHOUT_WATCHER: usize = 32;
const DEEPEST: usize = 256;

#[derive(Default)]
pub struct Scanner {
    root: Directory,
    watcher: Option<Watcher>,
    /// The watcher would learn of any change.
    is_all_watched: bool,
    entries_read: usize,
}

#[derive(Default)]
struct Directory {
    children: BTreeMap<OsString, Node>,
    rules: OwnRules,
    watch: Option<Watch>,
    /// Why it could not be read.
    error: Option<String>,
}

struct Node {
    stat: Stat,
    standing: Standing,
    directory: Option<Box<Directory>>,
}

/// All that counts, with each directory before what is in it.
#[derive(Default)]
pub struct Listing {
    pub found: Vec<Found>,
    /// Directories, each with why it could not be read.
    pub unreadable: Vec<(RelativePath, String)>,
    /// The directories that have a `.git`.
    pub repositories: Vec<RelativePath>,
}

pub struct Found {
    pub path: RelativePath,
    pub stat: Stat,
    pub standing: Standing,
    /// It is a directory, in which nothing counts.
    pub is_empty: bool,
}

/// One scan.
struct Pass<'a> {
    places: &'a Places,
    rules: &'a Rules,
    base: &'a Base,
    watcher: Option<&'a Watcher>,
    changes: Changes,
    has_changed: bool,
    is_all_watched: bool,
    entries_read: usize,
}

/// A directory as a scan comes to it.
struct Visit<'a> {
    path: RelativePath,
    standing: Standing,
    outer: &'a Scope,
    depth: usize,
    /// It is read even if no change was seen in it, and so is all below it.
    is_thorough: bool,
}

impl Scanner {
    /// Returns whether anything has changed. `is_thorough` does not rely on the watcher.
    pub fn scan(&mut self, places: &Places, rules: &Rules, base: &Base, is_thorough: bool) -> bool {
        let is_large = self.entries_read.max(base.files.len()) > ENTRIES_WITHOUT_WATCHER;
        if is_large && self.watcher.is_none() {
            self.watcher = Watcher::new();
        }
        let changes = self
            .watcher
            .as_ref()
            .map(Watcher::take_changes)
            .unwrap_or_default();
        if self.is_all_watched && changes.directories.is_empty() && !is_thorough {
            return false;
        }
        let visit = Visit {
            path: RelativePath::default(),
            standing: Standing::Listed,
            outer: &Scope::default(),
            depth: 0,
            is_thorough: is_thorough || changes.overflowed,
        };
        let mut pass = Pass {
            places,
            rules,
            base,
            watcher: self.watcher.as_ref(),
            changes,
            has_changed: false,
            is_all_watched: true,
            entries_read: 0,
        };
        pass.visit(&mut self.root, visit);
        self.is_all_watched = pass.is_all_watched;
        self.entries_read = pass.entries_read;
        pass.has_changed
    }

    pub fn listing(&self) -> Listing {
        let mut listing = Listing::default();
        listing.add(&self.root, &RelativePath::default());
        listing
    }
}

impl Listing {
    pub fn get(&self, path: &str) -> Option<&Found> {
        self.found
            .iter()
            .find(|found| found.path.as_bytes() == path.as_bytes())
    }

    fn add(&mut self, directory: &Directory, path: &RelativePath) {
        if let Some(error) = &directory.error {
            self.unreadable.push((path.clone(), error.clone()));
        }
        if directory.rules.is_repository {
            self.repositories.push(path.clone());
        }
        for (name, node) in &directory.children {
            let path = path.join(name);
            self.found.push(Found {
                path: path.clone(),
                stat: node.stat,
                standing: node.standing,
                is_empty: node
                    .directory
                    .as_ref()
                    .is_some_and(|inner| inner.children.is_empty()),
            });
            if let Some(inner) = &node.directory {
                self.add(inner, &path);
            }
        }
    }
}

impl Pass<'_> {
    fn visit(&mut self, directory: &mut Directory, mut visit: Visit) {
        // A repository's `info/exclude` is in another directory.
        let is_stale = visit.is_thorough
            || !directory.is_watched()
            || directory.rules.is_repository
            || directory
                .watch
                .is_some_and(|watch| self.changes.directories.contains(&watch));
        if is_stale && let Some(watcher) = self.watcher {
            // Before it is read, so that no change falls between the two. A directory that was
            // replaced can have the inode of the old one, and needs a new watch.
            directory.watch = watcher.watch(&self.places.on_disk(&visit.path));
        }
        if is_stale && !matches!(visit.standing, Standing::Git | Standing::State) {
            visit.is_thorough |= self
                .rules
                .refresh(&mut directory.rules, &visit.path, self.places);
        }
        let scope = visit.outer.within(&directory.rules);
        if is_stale {
            self.read(directory, &visit, &scope);
        }
        self.is_all_watched &= directory.is_watched();
        for (name, node) in &mut directory.children {
            if let Some(inner) = &mut node.directory {
                let inner_visit = Visit {
                    path: visit.path.join(name),
                    standing: node.standing,
                    outer: &scope,
                    depth: visit.depth + 1,
                    is_thorough: visit.is_thorough,
                };
                self.visit(inner, inner_visit);
            }
        }
    }

    fn read(&mut self, directory: &mut Directory, visit: &Visit, scope: &Scope) {
        let mut old = std::mem::take(&mut directory.children);
        let (entries, error) = match self.entries(visit, scope) {
            Ok(entries) => (entries, None),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        self.has_changed |= error != directory.error;
        directory.error = error;
        for (name, mut node) in entries {
            match old.remove(&name) {
                Some(same) if same.stat == node.stat && same.standing == node.standing => {
                    node = same;
                }
                Some(_) | None => self.has_changed = true,
            }
            directory.children.insert(name, node);
        }
        self.has_changed |= !old.is_empty();
    }

    fn entries(&mut self, visit: &Visit, scope: &Scope) -> io::Result<Vec<(OsString, Node)>> {
        if visit.depth > DEEPEST {
            return Err(io::Error::other("it is nested too deeply"));
        }
        let mut entries = Vec::new();
        for entry in fs::read_dir(self.places.on_disk(&visit.path))? {
            let entry = entry?;
            self.entries_read += 1;
            let name = entry.file_name();
            let path = visit.path.join(&name);
            let is_directory = entry.file_type()?.is_dir();
            let Some(standing) =
                self.rules
                    .standing(&path, is_directory, visit.standing, scope, self.base)
            else {
                continue;
            };
            let metadata = if self.places.is_shared && path.as_bytes() == WORK.as_bytes() {
                fs::metadata(&self.places.work)
            } else {
                entry.metadata()
            };
            let stat = match metadata {
                Ok(metadata) => Stat::from(&metadata),
                // The agent may be at work.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => return Err(error),
            };
            let directory = stat.is_directory().then(Box::default);
            entries.push((
                name,
                Node {
                    stat,
                    standing,
                    directory,
                },
            ));
        }
        Ok(entries)
    }
}

impl Directory {
    fn is_watched(&self) -> bool {
        self.watch.is_some()
            && self.error.is_none()
            && !self.children.values().any(|node| node.stat.has_other_names)
    }
}
