//! Sessions' folders on the runner's disk. One outlasts its run, so that the next run here need not clone and
//! restore again. The checkpoint is the truth; a folder is used only if the session's last run left it.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
};

use anyhow::{Result, anyhow};
use daybook_domain::{RunId, SessionRef, sha256, to_json};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use crate::lock;

/// The only part of a folder that its agent can reach. It holds the folders below.
const INSIDE: &str = "inside";
pub const HOME: &str = "home";
pub const WORK: &str = "work";
pub const TMP: &str = "tmp";
/// What a shared directory held when the session began.
pub const BASELINE: &str = "baseline";
const LABEL: &str = "label.json";

pub struct Folders {
    root: PathBuf,
    in_use: Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>,
    _sole_runner: File,
}

/// One session's folder, held by one user at a time.
pub struct Folder {
    path: PathBuf,
    _held: OwnedMutexGuard<()>,
}

/// A folder without one is half made.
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
        rustix::fs::statvfs(&self.root)
            .map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// The name is the same on every runner, since some agents file their state under the directory's path.
    pub async fn hold(&self, session: &SessionRef) -> Folder {
        let path = self
            .root
            .join("sessions")
            .join(&sha256(session.to_string())[..24]);
        Folder {
            _held: self.turnstile(&path).lock_owned().await,
            path,
        }
    }

    /// The folders that nothing is using, each held as it is reached.
    pub fn dormant(&self) -> impl Iterator<Item = Folder> {
        let paths = fs::read_dir(self.root.join("sessions"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        paths.filter_map(|path| {
            Some(Folder {
                _held: self.turnstile(&path).try_lock_owned().ok()?,
                path,
            })
        })
    }

    fn turnstile(&self, path: &Path) -> Arc<tokio::sync::Mutex<()>> {
        let mut in_use = lock(&self.in_use);
        in_use.retain(|_, turnstile| turnstile.strong_count() > 0);
        let turnstile = in_use.get(path).and_then(Weak::upgrade).unwrap_or_default();
        in_use.insert(path.into(), Arc::downgrade(&turnstile));
        turnstile
    }
}

impl Folder {
    /// For the runner's own temporary files, which go when the folder does.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn inside(&self) -> PathBuf {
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
        [HOME, WORK, TMP]
            .iter()
            .try_for_each(|name| fs::create_dir_all(self.inside().join(name)))?;
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        let path = self.path.clone();
        if !path.exists() {
            return Ok(());
        }
        fs::remove_file(path.join(LABEL)).ok();
        tokio::task::spawn_blocking(move || {
            fs::remove_dir_all(&path).or_else(|_| {
                // Go's module cache, for one, is made of read-only directories.
                for entry in walkdir::WalkDir::new(&path)
                    .into_iter()
                    .flatten()
                    .filter(|entry| entry.file_type().is_dir())
                {
                    fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o700)).ok();
                }
                fs::remove_dir_all(&path)
            })
        })
        .await??;
        Ok(())
    }
}
