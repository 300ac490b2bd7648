//! Stops a run that takes more of its container than it may. That keeps the run's work and the
//! runner, where Kubernetes would evict the pod for its files, and has no limit on its processes.

use std::{path::Path, sync::Arc, time::Duration};

use daybook_sandbox::count_descendants;
use daybook_workspace::bytes_under;
use tokio::time::{Instant, sleep};

use crate::{exclusive, registry::Registry, sweep::Sweeper};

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
        let folders = &self.sweeper.folders;
        loop {
            let began = Instant::now();
            self.measure().await;
            if folders.is_quota_spent() {
                self.sweeper.sweep_unused().await;
                self.free_space().await;
                sleep(INTERVAL).await;
            } else {
                self.pause(began.elapsed() * PAUSE_FACTOR).await;
            }
        }
    }

    /// Returns the part that is in `/tmp`.
    async fn measure(&self) -> u64 {
        let folders = &self.sweeper.folders;
        let mut in_tmp = 0;
        if self.is_exclusive {
            in_tmp = bytes_under(Path::new(exclusive::TMP)).await;
        }
        let used = in_tmp + bytes_under(folders.root()).await;
        folders.set_quota_left(self.max_bytes.saturating_sub(used));
        in_tmp
    }

    /// Whoever takes the most gives way: a run, or a folder that one has left.
    async fn free_space(&self) {
        let folders = &self.sweeper.folders;
        let mut largest_unused = 0;
        for folder in folders.unused() {
            largest_unused = largest_unused.max(bytes_under(folder.path()).await);
        }
        let mut runs = Vec::new();
        for run in self.sweeper.runs.held() {
            runs.push((folders.bytes_of(&run.session).await, run));
        }
        let in_tmp = self.measure().await;
        if !folders.is_quota_spent() {
            return;
        }
        match runs.into_iter().max_by_key(|(bytes, _)| *bytes) {
            Some((bytes, run)) if bytes + in_tmp >= largest_unused => run.abort(format!(
                "the runner's files are at their limit of {} bytes (runner.max_disk_bytes), so the \
                 run was stopped",
                self.max_bytes
            )),
            // It is about to be wiped.
            None if in_tmp >= largest_unused => {}
            Some(_) | None => self.sweeper.make_room().await,
        }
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
