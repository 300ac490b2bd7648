//! The runs that this runner holds, and the slots that limit them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use daybook_bus::{DirectiveMessage, HeldRun};
use daybook_domain::{RunId, Seq, SessionRef};
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{
    lock,
    run::{Checkpointer, Stderr},
};

/// How long to wait for an idle run to make room.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Registry {
    runs: Mutex<HashMap<RunId, Arc<Handle>>>,
    slots: Arc<Semaphore>,
}

/// How the rest of the runner reaches a run.
pub struct Handle {
    pub id: RunId,
    pub session: SessionRef,
    /// The newest directive.
    pub orders: watch::Sender<Option<DirectiveMessage>>,
    /// Until when its processes may run. `None` until its claim is granted.
    pub lease: watch::Sender<Option<Instant>>,
    pub revoked: CancellationToken,
    /// Asks it to end if it is still idle.
    pub evict: Notify,
    pub idle_since: Mutex<Option<Instant>>,
    pub stderr: Stderr,
    pub checkpointer: OnceLock<Arc<Checkpointer>>,
}

impl Registry {
    pub fn new(max_runs: u32) -> Self {
        Self {
            runs: Mutex::default(),
            slots: Arc::new(Semaphore::new(max_runs as usize)),
        }
    }

    /// A run is added before it is claimed, since its first directive can overtake the answer.
    pub fn add(&self, id: RunId, session: SessionRef) -> Arc<Handle> {
        let handle = Arc::new(Handle {
            id,
            session,
            orders: watch::Sender::new(None),
            lease: watch::Sender::new(None),
            revoked: CancellationToken::new(),
            evict: Notify::new(),
            idle_since: Mutex::new(None),
            stderr: Stderr::default(),
            checkpointer: OnceLock::new(),
        });
        lock(&self.runs).insert(handle.id.clone(), handle.clone());
        handle
    }

    pub fn remove(&self, id: &RunId) {
        lock(&self.runs).remove(id);
    }

    pub fn get(&self, id: &RunId) -> Option<Arc<Handle>> {
        lock(&self.runs).get(id).cloned()
    }

    /// Those whose claim was granted.
    pub fn held(&self) -> Vec<Arc<Handle>> {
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
        *lock(&idle.idle_since) = None;
        idle.evict.notify_one();
        tokio::time::timeout(EVICTION_TIMEOUT, self.slots.clone().acquire_owned())
            .await
            .ok()?
            .ok()
    }

    fn longest_idle(&self) -> Option<Arc<Handle>> {
        let runs = lock(&self.runs);
        let idle = runs
            .values()
            .filter_map(|run| Some(((*lock(&run.idle_since))?, run)));
        idle.min_by_key(|(since, _)| *since)
            .map(|(_, run)| run.clone())
    }
}

impl Handle {
    pub fn deliver(&self, order: DirectiveMessage) {
        self.orders.send_if_modified(|known| {
            let newer = known
                .as_ref()
                .is_none_or(|known| known.directive.seq < order.directive.seq);
            if newer {
                *known = Some(order);
            }
            newer
        });
    }

    /// `asked` is when the confirmed request was sent. The run's processes stop well before the projector, which
    /// counts from later, could give the session to another.
    pub fn renew(&self, asked: Instant, term: Duration) {
        let until = asked + term * 3 / 4;
        self.lease.send_if_modified(|lease| {
            let worth_telling = lease.is_none_or(|known| until > known + term / 10);
            if worth_telling {
                *lease = Some(until);
            }
            worth_telling
        });
    }

    pub fn is_suspended(&self) -> bool {
        self.lease
            .borrow()
            .is_none_or(|until| until <= Instant::now())
    }

    pub fn describe(&self) -> HeldRun {
        let directive = self
            .orders
            .borrow()
            .as_ref()
            .map_or(Seq(0), |order| order.directive.seq);
        HeldRun {
            session: self.session.clone(),
            run: self.id.clone(),
            directive,
        }
    }
}
