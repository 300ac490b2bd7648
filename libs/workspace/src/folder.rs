//! Sessions' folders on the runner's disk. One outlasts its run, so that the next run here need not
//! clone and restore again. The checkpoint is the truth; a folder is used only if the session's
//! last run left it.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
};

use anyhow::{Result, anyhow};
use daybook_domain::{RunId, Seq, SessionRef, sha256, to_json};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use crate::layout::{HOME, TMP, WORK};

/// The only part of a folder that its sandbox can change.
const INSIDE: &str = "inside";
/// The upstream as it was cloned. The working directory's repository borrows its objects.
const REPOSITORY: &str = "base.git";
const LABEL: &str = "label.json";
/// A label is padded to this and written in place, which works on a full disk too.
const LABEL_BYTES: usize = 1_024;
const LEAST_FREE_BYTES: u64 = 32 * 1024 * 1024;

pub struct Folders {
    root: PathBuf,
    in_use: Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>,
    _sole_runner: File,
}

/// One session's folder, locked by one user at a time.
pub struct Folder {
    path: PathBuf,
    _guard: OwnedMutexGuard<()>,
}

/// Says whose a folder is. A folder without one is half made.
#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    pub session: SessionRef,
    /// The last run to use it.
    pub run: RunId,
    /// For a clone, the commit that the session began at.
    pub base: Option<String>,
    /// Whether a checkpoint was made of it as it is.
    pub saved: bool,
    /// That checkpoint left out some of its files, so it has the only copies.
    #[serde(default)]
    pub has_left_out: bool,
    /// Its run has not ended, or was killed.
    #[serde(default)]
    pub in_use: bool,
    /// A restore has begun in it, and not ended.
    #[serde(default)]
    pub needs_restore: bool,
    /// It was restored from a checkpoint that lacked some turns.
    #[serde(default)]
    pub lacks_turns: bool,
    /// The last rewind that it has followed.
    pub rewound_at: Option<Seq>,
    /// See [`boot_id`].
    pub boot: Option<String>,
}

/// What was found missing from a folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Damage {
    None,
    Home,
    WorkingDirectory,
}

/// Differs after each start of the machine, which may have lost writes that never reached its disk.
pub fn boot_id() -> Option<String> {
    static ID: LazyLock<Option<String>> = LazyLock::new(|| {
        let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        Some(id.trim().into())
    });
    ID.clone()
}

impl Folders {
    pub fn open(root: &Path) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(root.join("sessions"))?;
        let sole_runner = File::create(root.join("lock"))?;
        sole_runner
            .try_lock()
            .map_err(|_| anyhow!("another runner is using it"))?;
        Ok(Self {
            root: root.canonicalize()?,
            in_use: Mutex::default(),
            _sole_runner: sole_runner,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn free_bytes(&self) -> u64 {
        match rustix::fs::statvfs(&self.root) {
            Ok(disk) => disk.f_bavail.saturating_mul(disk.f_frsize),
            Err(_) => u64::MAX,
        }
    }

    /// A runner then leaves new work to others.
    pub fn is_disk_full(&self) -> bool {
        self.free_bytes() < LEAST_FREE_BYTES
    }

    /// Waits until nothing else uses the session's folder.
    pub async fn lock(&self, session: &SessionRef) -> Folder {
        // The same on every runner, since some programs file their state under the directory's
        // path.
        let name = &sha256(session.to_string())[..24];
        let path = self.root.join("sessions").join(name);
        Folder {
            _guard: self.mutex_of(&path).lock_owned().await,
            path,
        }
    }

    /// The folders that nothing is using, each locked as it is reached.
    pub fn unused(&self) -> impl Iterator<Item = Folder> {
        let entries = fs::read_dir(self.root.join("sessions"))
            .into_iter()
            .flatten();
        entries.filter_map(|entry| {
            let path = entry.ok()?.path();
            Some(Folder {
                _guard: self.mutex_of(&path).try_lock_owned().ok()?,
                path,
            })
        })
    }

    /// What the largest folder takes, whether or not it is in use, and its path.
    pub async fn largest(&self) -> Option<(u64, PathBuf)> {
        let mut sizes = Vec::new();
        for entry in fs::read_dir(self.root.join("sessions")).ok()?.flatten() {
            sizes.push((bytes_under(&entry.path()).await, entry.path()));
        }
        sizes.into_iter().max()
    }

    fn mutex_of(&self, path: &Path) -> Arc<tokio::sync::Mutex<()>> {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|_, mutex| mutex.strong_count() > 0);
        let mutex = in_use.get(path).and_then(Weak::upgrade).unwrap_or_default();
        in_use.insert(path.into(), Arc::downgrade(&mutex));
        mutex
    }
}

impl Folder {
    /// For the runner's own temporary files, which go when the folder does.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn inside(&self) -> PathBuf {
        self.path.join(INSIDE)
    }

    pub(crate) fn repository(&self) -> PathBuf {
        self.path.join(REPOSITORY)
    }

    /// Makes again the directories that every run needs, if the last one removed or locked them.
    /// Nothing of a run may be alive.
    pub fn repair(&self) -> io::Result<Damage> {
        let mut damage = Damage::None;
        let parts = [
            ("", Damage::None),
            (TMP, Damage::None),
            (HOME, Damage::Home),
            (WORK, Damage::WorkingDirectory),
        ];
        for (name, if_gone) in parts {
            let path = self.inside().join(name);
            match fs::symlink_metadata(&path) {
                Ok(found) if found.is_dir() => {
                    fs::set_permissions(&path, fs::Permissions::from_mode(found.mode() | 0o700))?;
                }
                Ok(_) | Err(_) => {
                    fs::remove_file(&path).ok();
                    fs::create_dir(&path)?;
                    if if_gone != Damage::None {
                        damage = if_gone;
                    }
                }
            }
        }
        Ok(damage)
    }

    pub fn label(&self) -> Option<Label> {
        serde_json::from_slice(&fs::read(self.path.join(LABEL)).ok()?).ok()
    }

    pub fn labelled_at(&self) -> Option<std::time::SystemTime> {
        self.path.join(LABEL).metadata().ok()?.modified().ok()
    }

    pub fn set_label(&self, label: &Label) -> Result<()> {
        let mut options = File::options();
        let mut file = options
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.path.join(LABEL))?;
        Ok(file.write_all(format!("{:LABEL_BYTES$}", to_json(label)).as_bytes())?)
    }

    pub async fn make_empty(&self) -> Result<()> {
        self.remove().await?;
        for name in [HOME, WORK, TMP] {
            fs::create_dir_all(self.inside().join(name))?;
        }
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        let path = self.path.clone();
        if !path.exists() {
            return Ok(());
        }
        fs::remove_file(path.join(LABEL)).ok();
        tokio::task::spawn_blocking(move || remove_tree(&path)).await??;
        Ok(())
    }
}

pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // Go's module cache, for one, is made of read-only directories. Each is opened before it is
    // read, since one with no permissions cannot be.
    let mut directories = vec![path.to_path_buf()];
    while let Some(directory) = directories.pop() {
        if fs::symlink_metadata(&directory).is_ok_and(|found| found.is_dir()) {
            fs::set_permissions(&directory, fs::Permissions::from_mode(0o700)).ok();
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            directories.extend(entries.map(|entry| entry.path()));
        }
    }
    fs::remove_dir_all(path)
}

/// What it takes on the disk, as far as that can be read.
async fn bytes_under(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let bytes =
        |entry: walkdir::DirEntry| Some(fs::symlink_metadata(entry.path()).ok()?.blocks() * 512);
    let count = move || entries.filter_map(bytes).sum();
    tokio::task::spawn_blocking(count).await.unwrap_or(0)
}
