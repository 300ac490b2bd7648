//! Takes work from the pool's queue. An item is acknowledged once its claim is committed, or is known to be
//! unwanted. One that cannot be served now is left unanswered, and comes again.

use std::{sync::Arc, time::Duration};

use async_nats::Message;
use daybook_bus::{
    FromRunner, StoreRequest, Work, encode, random_id, streams::REDELIVERY, subject,
};
use daybook_domain::{AdapterId, Fault, RunClaimed, RunId, SessionRef, decide::Claim};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep},
};
use tracing::Instrument;

use crate::{Runner, registry::Handle, run, uplink};

const LONG_PULL: Duration = Duration::from_secs(2);
/// A full runner looks only now and then, so that work goes to one with a free slot if there is any.
const SHORT_PULL: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_millis(200);

pub async fn take_work(runner: Arc<Runner>, adapter: AdapterId) {
    let mut has_queue = false;
    while let Some(pulled) = runner
        .draining
        .run_until_cancelled(pull(&runner, &adapter, &mut has_queue))
        .await
    {
        let Some(delivery) = pulled.filter(|_| !runner.is_disk_full()) else {
            continue;
        };
        let admitted = runner
            .draining
            .run_until_cancelled(admit(&runner, &delivery))
            .await;
        let Some(Some((session, slot))) = admitted else {
            continue;
        };
        let serving = serve(runner.clone(), delivery, session);
        runner.tasks.spawn(async move {
            serving.await;
            drop(slot);
        });
    }
}

async fn pull(runner: &Runner, adapter: &AdapterId, has_queue: &mut bool) -> Option<Message> {
    if runner.adapters.find(adapter).is_err() || runner.is_disk_full() {
        sleep(5 * PAUSE).await;
        return None;
    }
    if !*has_queue {
        *has_queue = uplink::supply(runner, &StoreRequest::Queue(adapter.clone()), &[])
            .await
            .is_ok();
    }
    if !runner.runs.has_free_slot() {
        sleep(PAUSE).await;
    }
    let patience = if runner.runs.has_free_slot() {
        LONG_PULL
    } else {
        SHORT_PULL
    };
    match runner.bus.pull_work(runner.pool(), adapter, patience).await {
        Ok(delivery) => delivery,
        Err(error) => {
            tracing::warn!(%adapter, %error, "cannot pull work");
            *has_queue = false;
            sleep(PAUSE).await;
            None
        }
    }
}

/// Finds a slot for the work. Without a free one it first asks whether the work is still wanted, so that stale work
/// neither waits nor costs an idle run its slot.
async fn admit(runner: &Runner, delivery: &Message) -> Option<(SessionRef, OwnedSemaphorePermit)> {
    let Ok(Work { session }) = serde_json::from_slice(&delivery.payload) else {
        answer(runner, delivery, &Claim::Unknown).await;
        return None;
    };
    if !runner.runs.has_free_slot() {
        let wanted = uplink::supply(runner, &StoreRequest::Wanted(session.clone()), &[])
            .await
            .ok()?;
        let wanted: Option<bool> = serde_json::from_slice(&wanted).ok()?;
        if wanted != Some(true) {
            answer(
                runner,
                delivery,
                &wanted.map_or(Claim::Unknown, |_| Claim::Unwanted),
            )
            .await;
            return None;
        }
    }
    // It is this runner's until it is delivered again, so holding on to it keeps the queue's order.
    let until = Instant::now() + REDELIVERY;
    while Instant::now() < until {
        if let Some(slot) = runner.runs.take_slot().await {
            return Some((session, slot));
        }
        sleep(SHORT_PULL).await;
    }
    None
}

async fn answer(runner: &Runner, delivery: &Message, claim: &Claim) {
    match claim {
        // Work that must wait for its tenant is offered again. Left here, it would keep coming before other tenants'.
        Claim::Granted(_) | Claim::Unwanted | Claim::Later => {
            runner.bus.reply(delivery, "+ACK".into()).await;
        }
        Claim::Unknown => {
            tracing::error!(subject = %delivery.subject, "refusing work that names no session");
            // Every tenant of the pool can see this, so it names nothing.
            runner.note_fault(Fault::new(
                "delivery",
                "work that names no task or session was refused; the log has its subject",
            ));
            runner.bus.reply(delivery, "+TERM".into()).await;
        }
    }
}

async fn serve(runner: Arc<Runner>, delivery: Message, session: SessionRef) {
    let handle = runner.runs.add(RunId::known(random_id("run")), session);
    let claim = Box::pin(claim(&runner, &handle)).await;
    Box::pin(answer(&runner, &delivery, &claim)).await;
    // It shares a buffer with all that NATS sent along with it.
    drop(delivery);
    if let Claim::Granted(assignment) = claim {
        let span = tracing::info_span!("run", session = %handle.session, run = %handle.id);
        // In a task of its own, so that even a panic leaves the run's lease to expire.
        tokio::spawn(run::hold(runner.clone(), handle.clone(), assignment).instrument(span))
            .await
            .ok();
    }
    runner.runs.remove(&handle.id);
}

/// Asks until it is answered: a claim that may have been granted cannot just be dropped.
async fn claim(runner: &Runner, run: &Handle) -> Claim {
    let claimed = RunClaimed {
        run_id: run.id.clone(),
        runner: runner.id.clone(),
    };
    let request = encode(&FromRunner::Claim {
        session: run.session.clone(),
        claimed,
    });
    loop {
        let asked = Instant::now();
        match runner
            .bus
            .request(
                subject::from_pool(runner.pool()),
                request.clone(),
                uplink::TIMEOUT,
            )
            .await
        {
            Ok((claim @ Claim::Granted(_), lease_ms)) => {
                run.renew(asked, Duration::from_millis(lease_ms));
                return claim;
            }
            Ok((claim, _)) => return claim,
            Err(_) => sleep(uplink::RETRY).await,
        }
    }
}
