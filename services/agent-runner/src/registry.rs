//! The runs that this runner holds, and the slots that limit them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, Weak},
    time::Duration,
};

use daybook_bus::{DirectiveMessage, HeldRun};
use daybook_domain::{RunId, Seq, SessionRef, Stop};
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{
    checkpoint::Checkpointer, mask::Masker, stderr::StderrTail, sync::lock, transfers::Transfers,
    uplink::RunIdentity,
};

/// How long to wait for an idle run to make room.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Registry {
    runs: Mutex<HashMap<RunId, Arc<RunHandle>>>,
    slots: Arc<Semaphore>,
}

/// How the rest of the runner reaches a run.
pub struct RunHandle {
    pub id: RunId,
    pub session: SessionRef,
    /// The newest directive.
    pub directive: watch::Sender<Option<DirectiveMessage>>,
    /// Until when its processes may run. `None` until its claim is granted.
    pub lease: watch::Sender<Option<Instant>>,
    pub revoked: CancellationToken,
    /// Asks it to end if it is still idle.
    pub evict: Notify,
    /// Why it must end at once, though it still holds its session.
    aborted: watch::Sender<Option<String>>,
    pub masker: Masker,
    pub stderr: StderrTail,
    idle_since: Mutex<Option<Instant>>,
    /// Set once its files are ready. The run owns it.
    checkpointer: OnceLock<Weak<Checkpointer>>,
    transfers: OnceLock<Weak<Transfers>>,
}

impl Registry {
    pub fn new(max_runs: u32) -> Self {
        Self {
            runs: Mutex::default(),
            slots: Arc::new(Semaphore::new(max_runs as usize)),
        }
    }

    /// A run is added before it is claimed, since its first directive can overtake the answer.
    pub fn add(&self, id: RunId, session: SessionRef) -> Arc<RunHandle> {
        let masker = Masker::default();
        let handle = Arc::new(RunHandle {
            id,
            session,
            directive: watch::Sender::new(None),
            lease: watch::Sender::new(None),
            revoked: CancellationToken::new(),
            evict: Notify::new(),
            aborted: watch::Sender::new(None),
            idle_since: Mutex::new(None),
            stderr: StderrTail::new(masker.clone()),
            masker,
            checkpointer: OnceLock::new(),
            transfers: OnceLock::new(),
        });
        lock(&self.runs).insert(handle.id.clone(), handle.clone());
        handle
    }

    pub fn remove(&self, id: &RunId) {
        lock(&self.runs).remove(id);
    }

    pub fn get(&self, id: &RunId) -> Option<Arc<RunHandle>> {
        lock(&self.runs).get(id).cloned()
    }

    /// Those whose claim was granted.
    pub fn held(&self) -> Vec<Arc<RunHandle>> {
        lock(&self.runs)
            .values()
            .filter(|run| run.lease.borrow().is_some())
            .cloned()
            .collect()
    }

    pub fn has_free_slot(&self) -> bool {
        self.slots.available_permits() > 0
    }

    pub fn has_idle_run(&self) -> bool {
        self.longest_idle().is_some()
    }

    /// A free slot, or else that of the run which has been idle for longest.
    pub async fn take_slot(&self) -> Option<OwnedSemaphorePermit> {
        if let Ok(slot) = self.slots.clone().try_acquire_owned() {
            return Some(slot);
        }
        let idle = self.longest_idle()?;
        // So that nothing else picks the same run.
        idle.set_idle_since(None);
        idle.evict.notify_one();
        let slot = self.slots.clone().acquire_owned();
        tokio::time::timeout(EVICTION_TIMEOUT, slot)
            .await
            .ok()?
            .ok()
    }

    /// Asks them all to end, and returns whether there were any.
    pub fn evict_idle_runs(&self) -> bool {
        let mut idle = self.held();
        idle.retain(|run| run.idle_since().is_some());
        for run in &idle {
            run.evict.notify_one();
        }
        !idle.is_empty()
    }

    /// A session has one run, so any other here has lost it, and must let go of its folder.
    pub fn revoke_all_before(&self, granted: &RunHandle) {
        for run in self.held() {
            if run.session == granted.session && run.id != granted.id {
                run.revoked.cancel();
            }
        }
    }

    fn longest_idle(&self) -> Option<Arc<RunHandle>> {
        let runs = lock(&self.runs);
        let idle = runs
            .values()
            .filter_map(|run| Some((run.idle_since()?, run)));
        let (_, longest) = idle.min_by_key(|(since, _)| *since)?;
        Some(longest.clone())
    }
}

impl RunHandle {
    pub fn identity(&self) -> RunIdentity {
        RunIdentity {
            id: self.id.clone(),
            session: self.session.clone(),
            revoked: self.revoked.clone(),
        }
    }

    /// A directive that is not newer than the last is ignored.
    pub fn deliver(&self, message: DirectiveMessage) {
        self.directive.send_if_modified(|known| {
            let is_newer = known
                .as_ref()
                .is_none_or(|known| known.directive.seq < message.directive.seq);
            if is_newer {
                *known = Some(message);
            }
            is_newer
        });
    }

    /// What is to become of its files, if the run has been told to stop.
    pub fn stop(&self) -> Option<Stop> {
        self.directive.borrow().as_ref()?.directive.stop
    }

    pub async fn wait_for_stop(&self) {
        let mut directives = self.directive.subscribe();
        while self.stop().is_none() && directives.changed().await.is_ok() {}
    }

    pub fn abort(&self, reason: String) {
        self.aborted.send_replace(Some(reason));
    }

    /// Returns the reason.
    pub async fn wait_for_abort(&self) -> String {
        let mut aborted = self.aborted.subscribe();
        let reason = aborted.wait_for(Option::is_some).await;
        reason
            .ok()
            .and_then(|reason| reason.clone())
            .unwrap_or_default()
    }

    /// `sent_at` is when the confirmed request was sent. The run's processes stop well before the
    /// projector, which counts from later, could give the session to another.
    pub fn renew_lease(&self, sent_at: Instant, term: Duration) {
        let until = sent_at + term * 3 / 4;
        self.lease.send_if_modified(|lease| {
            // Each change wakes the shims of all its processes, so a small one is skipped.
            let is_much_later = lease.is_none_or(|known| until > known + term / 10);
            if is_much_later {
                *lease = Some(until);
            }
            is_much_later
        });
    }

    pub fn is_suspended(&self) -> bool {
        self.lease
            .borrow()
            .is_none_or(|until| until <= Instant::now())
    }

    /// `None` while it is busy, ending, or about to be evicted.
    pub fn idle_since(&self) -> Option<Instant> {
        *lock(&self.idle_since)
    }

    pub fn set_idle_since(&self, since: Option<Instant>) {
        *lock(&self.idle_since) = since;
    }

    pub fn checkpointer(&self) -> Option<Arc<Checkpointer>> {
        self.checkpointer.get()?.upgrade()
    }

    pub fn set_checkpointer(&self, checkpointer: &Arc<Checkpointer>) {
        self.checkpointer.set(Arc::downgrade(checkpointer)).ok();
    }

    pub fn transfers(&self) -> Option<Arc<Transfers>> {
        self.transfers.get()?.upgrade()
    }

    pub fn set_transfers(&self, transfers: &Arc<Transfers>) {
        self.transfers.set(Arc::downgrade(transfers)).ok();
    }

    pub fn describe(&self) -> HeldRun {
        let directive = match &*self.directive.borrow() {
            Some(message) => message.directive.seq,
            None => Seq(0),
        };
        HeldRun {
            session: self.session.clone(),
            run: self.id.clone(),
            directive,
        }
    }
}
