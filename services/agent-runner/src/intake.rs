//! Takes work from the pool's queue, claims it and starts its run. An item is acknowledged once its
//! claim is committed, or is known to be unwanted. One that cannot be served now is left
//! unanswered, and comes again.

use std::{sync::Arc, time::Duration};

use async_nats::Message;
use daybook_bus::{
    Bus, ClaimReply, FromRunner, PROTOCOL, Work, encode, random_id, streams::REDELIVERY,
};
use daybook_domain::{
    AdapterId, Assignment, Claimant, Fault, PoolId, RunId, RunnerId, SessionRef, decide::Claim,
};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep},
};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::{
    exclusive,
    faults::RecentFaults,
    host::Host,
    registry::{Registry, RunHandle},
    run::{self, Outcome, RunContext},
    shutdown::Shutdown,
    sweep::Sweeper,
    uplink::{Outbox, Projector, RunStore, SendQueue, retry_forever},
};

const LONG_PULL: Duration = Duration::from_secs(2);
/// A full runner looks only now and then, so that work goes to one with a free slot if there is
/// any.
const SHORT_PULL: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_millis(200);
/// How often to look again while the agent is not installed or the disk is full.
const UNAVAILABLE_PAUSE: Duration = Duration::from_secs(1);

pub struct Intake {
    pub runner: RunnerId,
    pub pool: PoolId,
    pub bus: Bus,
    pub projector: Projector,
    pub send_queue: Arc<SendQueue>,
    pub host: Arc<Host>,
    pub runs: Arc<Registry>,
    pub faults: Arc<RecentFaults>,
    pub sweeper: Sweeper,
    pub shutdown: Shutdown,
    /// The drain waits for these.
    pub tasks: TaskTracker,
}

/// Work that has a slot on this runner.
struct Admitted {
    session: SessionRef,
    slot: OwnedSemaphorePermit,
}

impl Intake {
    /// Returns when the runner begins to drain.
    pub async fn take_work(self: Arc<Self>, adapter: AdapterId) {
        let take_all = async {
            let mut has_queue = false;
            loop {
                if let Some(delivery) = self.pull(&adapter, &mut has_queue).await
                    && !self.host.folders.is_disk_full()
                    && let Some(admitted) = self.admit(&delivery).await
                {
                    self.tasks
                        .spawn(self.clone().claim_and_run(delivery, admitted));
                }
            }
        };
        tokio::select! {
            biased;
            () = self.shutdown.draining.cancelled() => {}
            () = take_all => {}
        }
    }

    async fn pull(&self, adapter: &AdapterId, has_queue: &mut bool) -> Option<Message> {
        if self.host.adapters.find(adapter).is_err() || self.host.folders.is_disk_full() {
            sleep(UNAVAILABLE_PAUSE).await;
            return None;
        }
        if !*has_queue {
            *has_queue = self.projector.ensure_queue(adapter).await.is_ok();
        }
        if !self.runs.has_free_slot() {
            sleep(PAUSE).await;
        }
        let timeout = if self.runs.has_free_slot() {
            LONG_PULL
        } else {
            SHORT_PULL
        };
        match self.bus.pull_work(&self.pool, adapter, timeout).await {
            Ok(delivery) => delivery,
            Err(error) => {
                tracing::warn!(%adapter, %error, "cannot pull work");
                *has_queue = false;
                sleep(PAUSE).await;
                None
            }
        }
    }

    /// Finds a slot for the work. Without a free one it first asks whether the work is still
    /// wanted, so that stale work neither waits nor costs an idle run its slot.
    async fn admit(&self, delivery: &Message) -> Option<Admitted> {
        let Ok(Work { session }) = serde_json::from_slice(&delivery.payload) else {
            self.reject(delivery).await;
            return None;
        };
        if !self.runs.has_free_slot() {
            match self.projector.needs_run(&session).await.ok()? {
                Some(true) => {}
                Some(false) => {
                    self.acknowledge(delivery).await;
                    return None;
                }
                None => {
                    self.reject(delivery).await;
                    return None;
                }
            }
        }
        // It is this runner's until it is delivered again, so holding on to it keeps the queue's
        // order.
        let deadline = Instant::now() + REDELIVERY;
        while Instant::now() < deadline {
            if let Some(slot) = self.runs.take_slot().await {
                return Some(Admitted { session, slot });
            }
            sleep(SHORT_PULL).await;
        }
        None
    }

    async fn claim_and_run(self: Arc<Self>, delivery: Message, admitted: Admitted) {
        let handle = self
            .runs
            .add(RunId::known(random_id("run")), admitted.session);
        // The delivery is dropped here: it shares a buffer with all that NATS sent along with it.
        if let Some(assignment) = Box::pin(self.claim(&handle, delivery)).await {
            self.runs.revoke_all_before(&handle);
            self.run(&handle, *assignment).await;
        }
        self.runs.remove(&handle.id);
        if self.host.config.exclusive {
            self.wipe().await;
        }
        drop(admitted.slot);
    }

    /// No other run may start until it has worked.
    async fn wipe(&self) {
        self.host.cache.settle().await;
        while let Err(error) = exclusive::wipe().await {
            let reason = format!("it cannot wipe what a run left, so it takes no work: {error}");
            self.faults.add(Fault::new("disk", reason));
            sleep(UNAVAILABLE_PAUSE).await;
        }
    }

    /// Asks until it is answered: a claim that may have been granted cannot just be dropped.
    async fn claim(&self, run: &RunHandle, delivery: Message) -> Option<Box<Assignment>> {
        let request = encode(&FromRunner::Claim {
            session: run.session.clone(),
            claimed: Claimant {
                guarding_sandboxes: self.host.sandboxes.guarding(),
                run_id: run.id.clone(),
                runner: self.runner.clone(),
            },
            protocol: PROTOCOL,
        });
        let try_once = || async {
            let sent_at = Instant::now();
            let ClaimReply { claim, lease_ms } = self.projector.request(request.clone()).await?;
            if matches!(claim, Claim::Granted(_)) {
                run.renew_lease(sent_at, Duration::from_millis(lease_ms));
            }
            Ok(claim)
        };
        match retry_forever(try_once).await {
            Claim::Granted(assignment) => {
                self.acknowledge(&delivery).await;
                return Some(assignment);
            }
            // Work that must wait for its tenant is offered again. Left here, it would keep coming
            // before other tenants'.
            Claim::Unwanted | Claim::Later => self.acknowledge(&delivery).await,
            Claim::Unknown => self.reject(&delivery).await,
            // It is delivered again, perhaps to a runner that can.
            Claim::Unfit => {}
        }
        None
    }

    async fn run(&self, handle: &Arc<RunHandle>, assignment: Assignment) {
        let context = Arc::new(RunContext::new(
            self.host.clone(),
            handle.clone(),
            assignment,
            RunStore::new(handle.identity(), self.projector.clone()),
            Outbox::new(handle.identity(), self.send_queue.clone()),
            self.shutdown.clone(),
        ));
        let span = tracing::info_span!("run", session = %handle.session, run = %handle.id);
        // In a task of its own, so that even a panic leaves the run's lease to expire.
        let outcome = tokio::spawn(run::execute(context).instrument(span)).await;
        if let Ok(Outcome::Revoked) = outcome {
            let sweeper = self.sweeper.clone();
            let draining = self.shutdown.draining.clone();
            let session = handle.session.clone();
            self.tasks.spawn(async move {
                draining
                    .run_until_cancelled(sweeper.sweep_session(&session))
                    .await;
            });
        }
    }

    async fn acknowledge(&self, delivery: &Message) {
        self.bus.reply(delivery, "+ACK".into()).await;
    }

    /// Has work that names no session never delivered again.
    async fn reject(&self, delivery: &Message) {
        tracing::error!(subject = %delivery.subject, "refusing work that names no session");
        // Every tenant of the pool can see this, so it names nothing.
        self.faults.add(Fault::new(
            "delivery",
            "work that names no task or session was refused; the log has its subject",
        ));
        self.bus.reply(delivery, "+TERM".into()).await;
    }
}
