//! The files that a session began with, which no checkpoint needs to hold.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use anyhow::{Context, Result};
use daybook_checkpoint::{RelativePath, WORK};

use walkdir::WalkDir;

use super::places::Places;
use crate::{
    files::baseline,
    git::{Git, entries},
    layout::{BASELINE, TMP},
    origin::{Origin, bare_path},
    protocol::Tree,
};

pub const SUBMODULE_MODE: u32 = 0o160_000;

#[derive(Default)]
pub struct Base {
    /// Of its commit or tree.
    pub id: Option<String>,
    /// Reads its objects. For a clone, that is a repository which the session cannot change.
    pub git: Git,
    pub files: HashMap<RelativePath, BaseFile>,
    pub directories: HashSet<RelativePath>,
    /// They are empty directories, until they are checked out.
    pub submodules: HashMap<RelativePath, BaseFile>,
    /// Where submodules are checked out. Their files are among `files`, and in no index of the
    /// clone's own.
    pub checked_out: Vec<RelativePath>,
    /// The tree that has all of `files`.
    pub tree: String,
    /// The names of the LFS objects that it has.
    pub lfs_objects: HashSet<OsString>,
    pub is_clone: bool,
    /// Why a shared directory has none.
    pub problem: Option<String>,
}

#[derive(PartialEq)]
pub struct BaseFile {
    pub mode: u32,
    pub object: Box<str>,
}

impl Base {
    pub fn open(tree: &Tree, places: &Places) -> Result<Self> {
        match tree {
            Tree::Private => Ok(Self::default()),
            Tree::Clone { repository, .. } => Self::of_clone(repository, places),
            // Without it the session lacks only its diff.
            Tree::Shared => Ok(Self::of_directory(places).unwrap_or_else(|error| Self {
                problem: Some(format!("{error:#}")),
                ..Self::default()
            })),
        }
    }

    /// What a clean index of the clone has.
    pub fn indexed(&self) -> impl Iterator<Item = (&RelativePath, &BaseFile)> {
        let is_inside = |path: &RelativePath| {
            let mut submodules = self.checked_out.iter();
            submodules.any(|submodule| path != submodule && path.as_path().starts_with(submodule))
        };
        let all = self.files.iter().chain(&self.submodules);
        all.filter(move |(path, _)| !is_inside(path))
    }

    fn of_clone(repository: &Path, places: &Places) -> Result<Self> {
        let origin = Origin::read(repository)?;
        // LFS must write as it reads, and finds the base's objects beside those of git.
        let git = Git::at(&places.work)
            .with("GIT_DIR", repository)
            .with("GIT_WORK_TREE", &places.work)
            .with(
                "GIT_ALTERNATE_OBJECT_DIRECTORIES",
                repository.join("objects"),
            )
            .with("GIT_CONFIG_COUNT", "1")
            .with("GIT_CONFIG_KEY_0", "lfs.storage")
            .with(
                "GIT_CONFIG_VALUE_0",
                places.root.join(TMP).join("daybook-lfs"),
            );
        let mut base = Self {
            id: Some(origin.commit().into()),
            is_clone: true,
            ..Self::list(git, &origin.tree)?
        };
        for (place, each) in origin.repositories.iter().enumerate() {
            let objects = WalkDir::new(bare_path(repository, place).join("lfs/objects"));
            let objects = objects
                .into_iter()
                .flatten()
                .filter(|found| found.file_type().is_file());
            base.lfs_objects
                .extend(objects.map(|found| found.file_name().into()));
            if let Some(submodule) = &each.submodule {
                let path = RelativePath::new(WORK).join(&submodule.path);
                let link = BaseFile {
                    mode: SUBMODULE_MODE,
                    object: each.commit.as_str().into(),
                };
                base.directories.insert(path.clone());
                base.submodules.insert(path.clone(), link);
                base.checked_out.push(path);
            }
        }
        Ok(base)
    }

    fn of_directory(places: &Places) -> Result<Self> {
        let folder = places.root.join(BASELINE);
        let tree = fs::read_to_string(folder.join("tree")).ok();
        let tree = tree.with_context(baseline::why_none)?;
        Self::list(baseline::reader(&places.work, &folder)?, &tree)
    }

    fn list(git: Git, id: &str) -> Result<Self> {
        let listed = git.run(&["ls-tree", "-r", "-z", "--full-tree", id])?;
        let mut base = Self {
            id: Some(id.into()),
            tree: id.into(),
            git,
            ..Self::default()
        };
        for line in entries(&listed) {
            let (path, file) = parse_entry(line).context("git listed its files strangely")?;
            for directory in path.as_path().ancestors().skip(1) {
                if !base.directories.insert(RelativePath::new(directory)) {
                    break;
                }
            }
            if file.mode == SUBMODULE_MODE {
                base.directories.insert(path.clone());
                base.submodules.insert(path, file);
            } else {
                base.files.insert(path, file);
            }
        }
        Ok(base)
    }
}

/// `MODE TYPE OBJECT\tPATH`
fn parse_entry(line: &[u8]) -> Option<(RelativePath, BaseFile)> {
    let (fields, path) = split_at_tab(line)?;
    let [mode, _, object] = fields[..] else {
        return None;
    };
    let file = BaseFile {
        mode: u32::from_str_radix(mode, 8).ok()?,
        object: object.into(),
    };
    Some((in_work(path), file))
}

/// The words and the path of a line in one of git's listings.
pub fn split_at_tab(line: &[u8]) -> Option<(Vec<&str>, &[u8])> {
    let tab = line.iter().position(|byte| *byte == b'\t')?;
    Some((
        str::from_utf8(&line[..tab]).ok()?.split(' ').collect(),
        &line[tab + 1..],
    ))
}

/// For a path that git printed.
pub fn in_work(path: &[u8]) -> RelativePath {
    RelativePath::new(WORK).join(OsStr::from_bytes(path))
}

/// As git is to be given it.
pub fn in_repository(path: &RelativePath) -> &[u8] {
    path.as_path()
        .strip_prefix(WORK)
        .unwrap_or(Path::new(""))
        .as_os_str()
        .as_bytes()
}
