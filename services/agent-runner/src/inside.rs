//! The runner's only way into the folder that an agent controls. No link leads out of it, and nothing in it can
//! make the runner wait.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

const LARGEST_READ: u64 = 1024 * 1024;

pub struct Inside(Dir);

/// Differs whenever a file has been written or replaced.
pub type Stamp = Option<(u64, u64, i64, i64)>;

impl Inside {
    pub fn open(path: &Path) -> io::Result<Self> {
        Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(Self)
    }

    /// Replaces the file in one step.
    pub fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.0.create_dir_all(path.parent().unwrap_or(path))?;
        let draft = path.with_added_extension("daybook");
        self.remove(&draft);
        self.0
            .open_with(
                &draft,
                OpenOptions::new().write(true).create_new(true).mode(0o600),
            )?
            .write_all(content)?;
        self.0.rename(draft, &self.0, path)
    }

    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        // A pipe in the file's place would block an ordinary open.
        let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        let mut content = Vec::new();
        self.0
            .open_with(path, OpenOptions::new().read(true).custom_flags(flags))
            .ok()?
            .take(LARGEST_READ)
            .read_to_end(&mut content)
            .ok()?;
        Some(content)
    }

    pub fn remove(&self, path: &Path) {
        self.0.remove_file(path).ok();
    }

    pub fn stamp(&self, path: &Path) -> Stamp {
        self.0
            .symlink_metadata(path)
            .ok()
            .map(|file| (file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
    }

    pub fn is_empty(&self, folder: &str) -> bool {
        self.0
            .read_dir(folder)
            .is_ok_and(|mut entries| entries.next().is_none())
    }
}
