//! What a Landlock jail may reach. Landlock needs no privilege, so it works in any container.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The first version of Landlock that has each of these.
pub mod abi {
    /// Linux 5.19.
    pub const RENAME: i32 = 2;
    /// Linux 6.2.
    pub const TRUNCATE: i32 = 3;
    /// Linux 6.12.
    pub const SIGNALS: i32 = 6;
}

/// Gemini needs a terminal of its own. `/dev/shm` is shared by all, so it is not here.
const DEVICES: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

#[derive(Serialize, Deserialize)]
pub struct Rules {
    read: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    write: Vec<PathBuf>,
}

#[cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "only Linux enforces rules")
)]
impl Rules {
    pub(crate) fn new(
        mut read: Vec<PathBuf>,
        hidden: Vec<PathBuf>,
        mut write: Vec<PathBuf>,
    ) -> Self {
        // Landlock itself keeps other processes' environments and files in /proc out of reach.
        read.push("/proc".into());
        write.extend(DEVICES.map(PathBuf::from));
        Self {
            read,
            hidden,
            write,
        }
    }

    pub(crate) fn writable(&self) -> &[PathBuf] {
        &self.write
    }

    pub(crate) fn readable(&self) -> Vec<PathBuf> {
        let mut readable = Vec::new();
        for path in self.real_read_paths() {
            self.around_hidden(&path, &mut readable);
        }
        readable
    }

    /// A folder whose only secrets are files may be listed, as Python must do to import a script's
    /// neighbours.
    pub(crate) fn listable(&self) -> Vec<PathBuf> {
        let holds_secret_folder = |path: &Path| {
            let mut hidden = self.hidden.iter();
            hidden.any(|hidden| hidden.starts_with(path) && hidden.is_dir())
        };
        self.real_read_paths()
            .filter(|path| path.is_dir() && !holds_secret_folder(path))
            .collect()
    }

    /// `path` has no links in it.
    pub(crate) fn shows(&self, path: &Path) -> bool {
        let holds = |folder: &PathBuf| path.starts_with(folder);
        self.write.iter().any(holds) || self.readable().iter().any(holds)
    }

    fn real_read_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.read.iter().filter_map(|path| path.canonicalize().ok())
    }

    /// A rule cannot make an exception, so a folder with something hidden in it gets a rule for
    /// each other entry.
    fn around_hidden(&self, path: &Path, readable: &mut Vec<PathBuf>) {
        if !self.hidden.iter().any(|hidden| hidden.starts_with(path)) {
            readable.push(path.into());
            return;
        }
        if self.hidden.iter().any(|hidden| hidden == path) {
            return;
        }
        let entries = path.read_dir().into_iter().flatten().flatten();
        // A rule on a link would be a rule on wherever it leads.
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        {
            self.around_hidden(&entry.path(), readable);
        }
    }
}
