//! Sessions' folders on the runner's disk. One outlasts its run, so that the next run here need not
//! clone and restore again. The checkpoint is the truth; a folder is used only if the session's
//! last run left it.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::{Result, anyhow};
use daybook_domain::{RunId, Seq, SessionRef, sha256, to_json};
use serde::{Deserialize, Serialize};

use crate::{
    layout::{HOME, REPOSITORY, TMP, WORK},
    locks::{Locked, PathLocks},
    tree::{bytes_under, remove_own_entries, remove_tree},
};

/// The only part of a folder that its sandbox can change.
const INSIDE: &str = "inside";

const LABEL: &str = "label.json";
/// A label is padded to this and written in place, which works on a full disk too.
const LABEL_BYTES: usize = 1_024;
const LEAST_FREE_BYTES: u64 = 32 * 1024 * 1024;
const SPARE_BYTES: u64 = 2 * 1024 * 1024 * 1024;
/// Where an exclusive runner has the folder that is in use.
const STAGE: &str = "run";

pub struct Folders {
    root: PathBuf,
    locks: PathLocks,
    /// What is left of a quota when it was last measured.
    quota_left: AtomicU64,
    _sole_runner: File,
}

/// One session's folder, locked by one user at a time.
pub struct Folder {
    /// Set while it is on the stage.
    stage: Option<Locked>,
    /// At its own path.
    own: Locked,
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
    /// It was used on the stage. What is in it may name its own path.
    #[serde(default)]
    pub was_staged: bool,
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
        let folders = Self {
            root: root.canonicalize()?,
            locks: PathLocks::default(),
            quota_left: AtomicU64::new(u64::MAX),
            _sole_runner: sole_runner,
        };
        folders.clear_stage()?;
        Ok(folders)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn free_bytes(&self) -> u64 {
        let quota_left = self.quota_left.load(Ordering::Relaxed);
        self.free_on_disk().min(quota_left)
    }

    pub fn free_on_disk(&self) -> u64 {
        match rustix::fs::statvfs(&self.root) {
            Ok(disk) => disk.f_bavail.saturating_mul(disk.f_frsize),
            Err(_) => u64::MAX,
        }
    }

    /// For a quota that the disk does not know of.
    pub fn set_quota_left(&self, bytes: u64) {
        self.quota_left.store(bytes, Ordering::Relaxed);
    }

    pub fn is_quota_spent(&self) -> bool {
        self.quota_left.load(Ordering::Relaxed) < LEAST_FREE_BYTES
    }

    /// What the folder of a session that has a run takes. Where the stage is used, it is there.
    pub async fn bytes_of(&self, session: &SessionRef) -> u64 {
        bytes_under(&self.path_of(session)).await + bytes_under(&self.root.join(STAGE)).await
    }

    /// Saved folders and the cache then go.
    pub fn is_short_of_space(&self) -> bool {
        self.free_bytes() < SPARE_BYTES
    }

    /// A runner then leaves new work to others.
    pub fn is_disk_full(&self) -> bool {
        self.free_bytes() < LEAST_FREE_BYTES
    }

    /// Waits until nothing else uses the session's folder.
    pub async fn lock(&self, session: &SessionRef) -> Folder {
        Folder {
            own: self.locks.lock(self.path_of(session)).await,
            stage: None,
        }
    }

    /// Moves a folder to the one path that every session has on an exclusive runner, until it is
    /// dropped.
    pub async fn stage(&self, folder: &mut Folder) -> io::Result<()> {
        let stage = self.locks.lock(self.root.join(STAGE)).await;
        self.clear_stage()?;
        if folder.own.path.exists() {
            fs::rename(&folder.own.path, &stage.path)?;
        }
        folder.stage = Some(stage);
        Ok(())
    }

    /// A runner that was killed has left its folder there.
    fn clear_stage(&self) -> io::Result<()> {
        let stage = self.root.join(STAGE);
        let moved_back = read_label(&stage)
            .is_some_and(|label| fs::rename(&stage, self.path_of(&label.session)).is_ok());
        if !moved_back && stage.exists() {
            remove_tree(&stage)?;
        }
        Ok(())
    }

    /// The same on every runner, since some programs file their state under the directory's path.
    fn path_of(&self, session: &SessionRef) -> PathBuf {
        let name = &sha256(session.to_string())[..24];
        self.root.join("sessions").join(name)
    }

    /// The folders that nothing is using, each locked as it is reached.
    pub fn unused(&self) -> impl Iterator<Item = Folder> {
        let entries = fs::read_dir(self.root.join("sessions"))
            .into_iter()
            .flatten();
        entries.filter_map(|entry| {
            Some(Folder {
                own: self.locks.try_lock(entry.ok()?.path())?,
                stage: None,
            })
        })
    }

    /// What the largest folder takes, whether or not it is in use, and its path.
    pub async fn largest(&self) -> Option<(u64, PathBuf)> {
        let entries = fs::read_dir(self.root.join("sessions")).ok()?.flatten();
        let mut sizes = Vec::new();
        for path in entries
            .map(|entry| entry.path())
            .chain([self.root.join(STAGE)])
        {
            sizes.push((bytes_under(&path).await, path));
        }
        sizes.into_iter().max()
    }
}

impl Folder {
    /// For the runner's own temporary files, which go when the folder does.
    pub fn path(&self) -> &Path {
        &self.stage.as_ref().unwrap_or(&self.own).path
    }

    pub fn is_staged(&self) -> bool {
        self.stage.is_some()
    }

    pub(crate) fn inside(&self) -> PathBuf {
        self.path().join(INSIDE)
    }

    pub(crate) fn repository(&self) -> PathBuf {
        self.path().join(REPOSITORY)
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
        read_label(self.path())
    }

    pub fn labelled_at(&self) -> Option<std::time::SystemTime> {
        self.path().join(LABEL).metadata().ok()?.modified().ok()
    }

    pub fn set_label(&self, label: &Label) -> Result<()> {
        let mut options = File::options();
        let mut file = options
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.path().join(LABEL))?;
        Ok(file.write_all(format!("{:LABEL_BYTES$}", to_json(label)).as_bytes())?)
    }

    pub async fn make_empty(&self) -> Result<()> {
        self.remove().await?;
        Ok(self.empty_inside()?)
    }

    /// The folder that the sandbox sees stays the same one.
    pub fn empty_inside(&self) -> io::Result<()> {
        fs::create_dir_all(self.inside())?;
        remove_own_entries(&self.inside())?;
        for name in [HOME, WORK, TMP] {
            fs::create_dir(self.inside().join(name))?;
        }
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        let path = self.path().to_owned();
        if !path.exists() {
            return Ok(());
        }
        fs::remove_file(path.join(LABEL)).ok();
        tokio::task::spawn_blocking(move || remove_tree(&path)).await??;
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Some(stage) = &self.stage {
            // If this fails, the next run clears the stage.
            fs::rename(&stage.path, &self.own.path).ok();
        }
    }
}

fn read_label(folder: &Path) -> Option<Label> {
    serde_json::from_slice(&fs::read(folder.join(LABEL)).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn space_is_short_under_2_gib_and_the_disk_is_full_under_32_mib() {
        let data_dir = tempfile::tempdir().unwrap();
        let folders = Folders::open(data_dir.path()).unwrap();
        let with_room = |bytes| {
            folders.set_quota_left(bytes);
            (folders.is_short_of_space(), folders.is_disk_full())
        };

        assert_eq!(with_room(2 << 30), (false, false));
        assert_eq!(with_room((2 << 30) - 1), (true, false));
        assert_eq!(with_room(32 << 20), (true, false));
        assert_eq!(with_room((32 << 20) - 1), (true, true));
    }
}
