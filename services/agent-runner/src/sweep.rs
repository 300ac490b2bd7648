//! Removes the folders of sessions that have moved on, were destroyed or purged, or have long been
//! saved.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use daybook_domain::{FolderUse, SessionRef};
use daybook_workspace::{Cache, Folder, Folders};
use tokio::time::{Instant, sleep, timeout};

use crate::{registry::Registry, uplink::Projector};

const INTERVAL: Duration = Duration::from_mins(5);
const KEEP_SAVED: Duration = Duration::from_hours(24);
const FILLER_BYTES: u64 = 64 * 1024 * 1024;
const SPACE_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// How long to wait for a revoked run to let go of its folder.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Sweeper {
    pub folders: Arc<Folders>,
    pub cache: Arc<Cache>,
    pub runs: Arc<Registry>,
    pub projector: Projector,
}

impl Sweeper {
    /// The first pass, at start, catches what was destroyed or purged while this runner was down.
    pub async fn sweep_forever(self) {
        loop {
            self.sweep_unused().await;
            // A quota makes its own room, since it knows what a run has in /tmp.
            if self.folders.is_disk_full() && !self.folders.is_quota_spent() {
                self.make_room().await;
            }
            let swept_at = Instant::now();
            sleep(SPACE_CHECK_INTERVAL).await;
            while swept_at.elapsed() < INTERVAL && !self.folders.is_short_of_space() {
                sleep(SPACE_CHECK_INTERVAL).await;
            }
        }
    }

    pub async fn sweep_unused(&self) {
        for folder in self.folders.unused() {
            self.sweep(folder).await;
        }
        if self.folders.is_short_of_space() {
            self.cache.clear().await;
        } else {
            self.cache.trim().await;
        }
    }

    /// Removes one session's folder if it is no longer needed, and revokes the run that is using
    /// it.
    pub async fn sweep_session(&self, session: &SessionRef) {
        for run in self.runs.held() {
            if run.session == *session
                && let Ok(FolderUse::None) = self.projector.use_of_folder(session, &run.id).await
            {
                run.revoked.cancel();
            }
        }
        // A run that still holds the folder may belong to a new session with the same id.
        if let Ok(folder) = timeout(LOCK_TIMEOUT, self.folders.lock(session)).await {
            self.sweep(folder).await;
        }
    }

    /// For a disk that is full with no saved folder left to remove. One session must not keep all
    /// others from this runner.
    pub async fn make_room(&self) {
        // Their folders are saved by the next pass, and cost no work.
        if self.runs.evict_idle_runs() {
            return;
        }
        // If it is small, something else has filled the disk.
        let Some((FILLER_BYTES.., largest)) = self.folders.largest().await else {
            return;
        };
        // No other session pays for one that is still filling it.
        let Some(folder) = self
            .folders
            .unused()
            .find(|folder| folder.path() == largest)
        else {
            tracing::warn!(folder = %largest.display(), "the disk is full of a folder in use");
            return;
        };
        tracing::warn!(folder = %largest.display(), "the disk is full, so unsaved files go");
        folder.remove().await.ok();
    }

    async fn sweep(&self, folder: Folder) {
        if let Err(error) = self.remove_unless_needed(&folder).await {
            tracing::warn!(folder = %folder.path().display(), %error, "cannot sweep");
        }
    }

    async fn remove_unless_needed(&self, folder: &Folder) -> Result<()> {
        if self.is_needed(folder).await? {
            return Ok(());
        }
        folder.remove().await
    }

    async fn is_needed(&self, folder: &Folder) -> Result<bool> {
        let Some(label) = folder.label() else {
            return Ok(false);
        };
        let age = folder.labelled_at().and_then(|time| time.elapsed().ok());
        let is_old = age.is_some_and(|age| age > KEEP_SAVED);
        let keeps_saved = !is_old && (label.has_left_out || !self.folders.is_short_of_space());
        if label.saved && !keeps_saved {
            return Ok(false);
        }
        match self
            .projector
            .use_of_folder(&label.session, &label.run)
            .await?
        {
            FolderUse::None => Ok(false),
            FolderUse::Cache => Ok(keeps_saved),
            FolderUse::Newest => Ok(true),
        }
    }
}
