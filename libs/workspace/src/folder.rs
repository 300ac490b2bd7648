//! Sessions' folders on the runner's disk. One outlasts its run, so that the next run here need not
//! clone and restore again. The checkpoint is the truth; a folder is used only if the session's
//! last run left it.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use anyhow::{Result, anyhow};
use daybook_domain::{RunId, SessionRef, sha256, to_json};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use crate::layout::{HOME, TMP, WORK};

/// The only part of a folder that its sandbox can reach.
const INSIDE: &str = "inside";
const LABEL: &str = "label.json";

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
    /// Whether a checkpoint has all that is in it.
    pub saved: bool,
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

    pub fn label(&self) -> Option<Label> {
        serde_json::from_slice(&fs::read(self.path.join(LABEL)).ok()?).ok()
    }

    pub fn labelled_at(&self) -> Option<std::time::SystemTime> {
        self.path.join(LABEL).metadata().ok()?.modified().ok()
    }

    pub fn set_label(&self, label: &Label) -> Result<()> {
        let draft = self.path.join("label.new");
        fs::write(&draft, to_json(label))?;
        Ok(fs::rename(draft, self.path.join(LABEL))?)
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

fn remove_tree(path: &Path) -> std::io::Result<()> {
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // Go's module cache, for one, is made of read-only directories.
    for entry in walkdir::WalkDir::new(path).into_iter().flatten() {
        if entry.file_type().is_dir() {
            fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o700)).ok();
        }
    }
    fs::remove_dir_all(path)
}
