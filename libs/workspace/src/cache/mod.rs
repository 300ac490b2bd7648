//! What a runner keeps so that a session can start at once: a mirror of each repository, and the
//! result of each `setup`. No session's sandbox can reach it, and an entry's name has its tenant in
//! it.

mod base;
mod mirror;
mod prepared;

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

pub use base::{BaseRequest, Fetched};
use daybook_domain::{sha256, to_json};
pub use prepared::Recipe;
use serde::Serialize;
use tokio_util::task::TaskTracker;

use crate::{
    locks::{Locked, PathLocks},
    tree::{bytes_under, remove_tree},
};

/// An entry that has not been used for this long goes.
const KEEP_UNUSED: Duration = Duration::from_hours(7 * 24);

pub struct Cache {
    root: PathBuf,
    max_bytes: u64,
    locks: PathLocks,
    /// Of the entries that have not changed since they were measured.
    sizes: Mutex<HashMap<PathBuf, u64>>,
    background: TaskTracker,
}

impl Cache {
    pub fn open(data_dir: &Path, max_bytes: u64) -> io::Result<Arc<Self>> {
        let root = data_dir.join("cache");
        fs::create_dir_all(&root)?;
        let background = TaskTracker::new();
        background.close();
        Ok(Arc::new(Self {
            root,
            max_bytes,
            locks: PathLocks::default(),
            sizes: Mutex::default(),
            background,
        }))
    }

    /// Waits until no copy is being made in the background.
    pub async fn settle(&self) {
        self.background.wait().await;
    }

    /// Removes what has long been unused, and then the least recently used until the rest fits.
    pub async fn trim(&self) {
        self.trim_to(self.max_bytes).await;
    }

    /// Removes all that is not in use.
    pub async fn clear(&self) {
        self.trim_to(0).await;
    }

    async fn trim_to(&self, max_bytes: u64) {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.root).into_iter().flatten().flatten() {
            let used_at = entry.metadata().and_then(|found| found.modified());
            entries.push((used_at.unwrap_or(SystemTime::UNIX_EPOCH), entry.path()));
        }
        entries.sort();
        let mut kept_bytes = 0;
        for (used_at, path) in entries.into_iter().rev() {
            let bytes = self.bytes_of(&path).await;
            let is_stale = used_at.elapsed().is_ok_and(|age| age > KEEP_UNUSED);
            if (is_stale || kept_bytes + bytes > max_bytes)
                && let Some(entry) = self.locks.try_lock(path)
            {
                self.remove(&entry).await;
            } else {
                kept_bytes += bytes;
            }
        }
    }

    /// Waits until nothing else uses the entry, which may not exist yet.
    async fn lock(&self, key: &impl Serialize) -> Locked {
        self.locks.lock(self.path_of(key)).await
    }

    fn path_of(&self, key: &impl Serialize) -> PathBuf {
        self.root.join(&sha256(to_json(key))[..32])
    }

    fn note_used(&self, entry: &Locked) {
        self.forget_size(&entry.path);
        if let Ok(folder) = fs::File::open(&entry.path) {
            folder.set_modified(SystemTime::now()).ok();
        }
    }

    async fn remove(&self, entry: &Locked) {
        self.forget_size(&entry.path);
        // It is renamed first, so that a crash leaves no half of it under its own name.
        let doomed = entry
            .path
            .with_extension(format!("{:x}", rand::random::<u32>()));
        if fs::rename(&entry.path, &doomed).is_ok() {
            tokio::task::spawn_blocking(move || remove_tree(&doomed))
                .await
                .ok();
        }
    }

    async fn bytes_of(&self, path: &Path) -> u64 {
        let known = self
            .sizes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(path)
            .copied();
        let bytes = match known {
            Some(bytes) => bytes,
            None => bytes_under(path).await,
        };
        let mut sizes = self.sizes.lock().unwrap_or_else(PoisonError::into_inner);
        sizes.insert(path.into(), bytes);
        bytes
    }

    fn forget_size(&self, path: &Path) {
        self.sizes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_entry_goes_after_seven_days_unused() {
        let data_dir = tempfile::tempdir().unwrap();
        let cache = Cache::open(data_dir.path(), u64::MAX).unwrap();
        let [younger, older] = [7 * 24 - 1, 7 * 24 + 1].map(|hours| {
            let entry = cache.root.join(hours.to_string());
            fs::create_dir(&entry).unwrap();
            let used_at = SystemTime::now() - Duration::from_hours(hours);
            fs::File::open(&entry)
                .unwrap()
                .set_modified(used_at)
                .unwrap();
            entry
        });

        cache.trim().await;

        assert!(younger.exists() && !older.exists());
    }
}
