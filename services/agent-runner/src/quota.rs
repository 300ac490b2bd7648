//! Stops a run that takes more of its container than it may. That keeps the run's work and the
//! runner, where Kubernetes would evict the pod for its files, and has no limit on its processes.

use std::{path::Path, sync::Arc, time::Duration};

use daybook_sandbox::count_descendants;
use daybook_workspace::bytes_under;
use tokio::time::{Instant, sleep};

use crate::{
    exclusive,
    registry::{Registry, RunHandle},
    sweep::Sweeper,
};

const INTERVAL: Duration = Duration::from_secs(1);
/// So that measuring many files takes no more than a twentieth of a core.
const PAUSE_FACTOR: u32 = 20;

pub struct DiskQuota {
    pub max_bytes: u64,
    pub is_exclusive: bool,
    pub sweeper: Sweeper,
}

impl DiskQuota {
    pub async fn enforce(self) {
        loop {
            let began = Instant::now();
            if self.is_passed().await {
                self.sweeper.sweep_unused().await;
                // One that starts after this is not what was measured.
                let runs = self.sweeper.runs.held();
                if self.is_passed().await {
                    self.stop_largest(runs).await;
                }
            }
            self.pause(began.elapsed() * PAUSE_FACTOR).await;
        }
    }

    async fn is_passed(&self) -> bool {
        let folders = &self.sweeper.folders;
        let used = bytes_under(folders.root()).await + self.tmp_bytes().await;
        folders.set_quota_left(self.max_bytes.saturating_sub(used));
        used > self.max_bytes
    }

    async fn tmp_bytes(&self) -> u64 {
        if self.is_exclusive {
            bytes_under(Path::new(exclusive::TMP)).await
        } else {
            0
        }
    }

    async fn stop_largest(&self, runs: Vec<Arc<RunHandle>>) {
        let folders = &self.sweeper.folders;
        let mut sizes = Vec::new();
        for run in runs {
            let bytes = folders.bytes_of(&run.session).await + self.tmp_bytes().await;
            sizes.push((bytes, run));
        }
        let Some((bytes, run)) = sizes.into_iter().max_by_key(|(bytes, _)| *bytes) else {
            return;
        };
        // What a stopped run has left is for the sweeper, and must not cost the others their turns.
        for folder in folders.unused() {
            if bytes_under(folder.path()).await > bytes {
                return;
            }
        }
        run.abort(format!(
            "the runner's files passed {} bytes (runner.max_disk_bytes), so the run was stopped",
            self.max_bytes
        ));
    }

    /// It ends early once the disk has taken as much as was left of the quota.
    async fn pause(&self, at_most: Duration) {
        let folders = &self.sweeper.folders;
        let deadline = Instant::now() + at_most;
        let least_free = folders.free_on_disk().saturating_sub(folders.free_bytes());
        sleep(INTERVAL).await;
        while Instant::now() < deadline && folders.free_on_disk() > least_free {
            sleep(INTERVAL).await;
        }
    }
}

/// For an exclusive runner, where all that is below the runner is its one run's.
pub async fn limit_processes(runs: Arc<Registry>, max_processes: usize) {
    loop {
        sleep(INTERVAL).await;
        let Some(run) = runs.held().pop() else {
            continue;
        };
        let count = tokio::task::spawn_blocking(count_descendants).await;
        if count.is_ok_and(|count| count > max_processes) {
            run.abort(format!(
                "the run had more than {max_processes} processes and threads \
                 (runner.max_processes), so it was stopped"
            ));
        }
    }
}
