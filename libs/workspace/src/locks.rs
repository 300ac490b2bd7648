//! Lets one user at a time have a folder.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use tokio::sync::OwnedMutexGuard;

#[derive(Default)]
pub struct PathLocks {
    in_use: Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>,
}

pub struct Locked {
    pub path: PathBuf,
    _guard: OwnedMutexGuard<()>,
}

impl PathLocks {
    pub async fn lock(&self, path: PathBuf) -> Locked {
        Locked {
            _guard: self.mutex_of(&path).lock_owned().await,
            path,
        }
    }

    pub fn try_lock(&self, path: PathBuf) -> Option<Locked> {
        Some(Locked {
            _guard: self.mutex_of(&path).try_lock_owned().ok()?,
            path,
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
