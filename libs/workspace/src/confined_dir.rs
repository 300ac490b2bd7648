//! The only way, from outside a sandbox, into the folder that it controls. No link leads out of
//! it, and nothing in it can make the caller wait.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

pub struct ConfinedDir {
    dir: Dir,
}

/// Differs whenever a file has been written or replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    pub(crate) size: u64,
    modified_seconds: i64,
    modified_nanos: i64,
}

impl ConfinedDir {
    pub(crate) const LARGEST_READ: u64 = 1024 * 1024;
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        Ok(Self { dir })
    }

    pub(crate) fn subfolder(&self, name: &str) -> io::Result<Self> {
        let dir = self.dir.open_dir(name)?;
        Ok(Self { dir })
    }

    /// Replaces the file in one step.
    pub fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.write_with_mode(path, content, 0o600)
    }

    pub fn write_with_mode(&self, path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
        self.dir.create_dir_all(path.parent().unwrap_or(path))?;
        let draft = path.with_added_extension("daybook");
        self.remove(&draft);
        self.dir
            .open_with(
                &draft,
                OpenOptions::new().write(true).create_new(true).mode(mode),
            )?
            .write_all(content)?;
        self.dir.rename(draft, &self.dir, path)
    }

    /// Puts a link in the place of whatever is there. Only the sandbox can follow it.
    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        self.dir.create_dir_all(path.parent().unwrap_or(path))?;
        self.remove(path);
        self.dir.remove_dir_all(path).ok();
        self.dir.symlink_contents(target, path)
    }

    /// Only a regular file.
    pub(crate) fn open_file(&self, path: &Path) -> io::Result<std::fs::File> {
        // A pipe in the file's place would block an ordinary open.
        let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        let file = self
            .dir
            .open_with(path, OpenOptions::new().read(true).custom_flags(flags))?;
        if !file.metadata()?.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Ok(file.into_std())
    }

    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.read_up_to(path, Self::LARGEST_READ).ok()
    }

    pub(crate) fn read_up_to(&self, path: &Path, bytes: u64) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.open_file(path)?
            .take(bytes)
            .read_to_end(&mut content)?;
        Ok(content)
    }

    /// The paths of a folder's entries, sorted.
    pub(crate) fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in self.dir.read_dir(folder)? {
            paths.push(folder.join(entry?.file_name()));
        }
        paths.sort();
        Ok(paths)
    }

    pub fn remove(&self, path: &Path) {
        self.dir.remove_file(path).ok();
    }

    /// Makes an empty folder, in place of whatever is there.
    pub fn replace_folder(&self, path: &Path) -> io::Result<()> {
        self.remove(path);
        match self.dir.remove_dir_all(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            Ok(()) | Err(_) => self.make_folder(path),
        }
    }

    pub fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.dir.create_dir_all(path)
    }

    /// `None` if there is no such file.
    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        let file = self.dir.symlink_metadata(path).ok()?;
        Some(Stamp {
            inode: file.ino(),
            size: file.size(),
            modified_seconds: file.mtime(),
            modified_nanos: file.mtime_nsec(),
        })
    }

    /// `None` unless it is a directory that its owner can use.
    pub(crate) fn inode_of_directory(&self, name: &str) -> Option<u64> {
        let directory = self.dir.symlink_metadata(name).ok()?;
        (directory.is_dir() && directory.mode() & 0o500 == 0o500).then(|| directory.ino())
    }
}
