//! Takes work from the pool's queue. An item is acknowledged once its claim is committed, or is known to be
//! unwanted. One that cannot be served now is left unanswered, and comes again.

use std::{sync::Arc, time::Duration};

use async_nats::Message;
use daybook_bus::{FromRunner, Supply, Work, encode, random_id, subject};
use daybook_domain::{AdapterId, RunClaimed, RunId, decide::Claim};
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use crate::{Runner, registry::Handle, run, uplink};

const LONG_PULL: Duration = Duration::from_secs(2);
/// A full runner looks only now and then, so that work goes to one with a free slot if there is any.
const SHORT_PULL: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_millis(200);

pub async fn take_work(runner: Arc<Runner>, adapter: AdapterId) {
    let mut has_queue = false;
    while let Some(pulled) = runner.draining.run_until_cancelled(pull(&runner, &adapter, &mut has_queue)).await {
        let Some(delivery) = pulled else { continue };
        let Some(Some(slot)) = runner.draining.run_until_cancelled(runner.runs.take_slot()).await else { continue };
        let serving = serve(runner.clone(), delivery);
        runner.tasks.spawn(async move {
            serving.await;
            drop(slot);
        });
    }
}

async fn pull(runner: &Runner, adapter: &AdapterId, has_queue: &mut bool) -> Option<Message> {
    if runner.adapters.find(adapter).is_err() {
        sleep(5 * PAUSE).await;
        return None;
    }
    if !*has_queue {
        *has_queue = uplink::supply(runner, &Supply::Queue(adapter.clone()), &[]).await.is_ok();
    }
    if !runner.runs.has_free_slot() {
        sleep(PAUSE).await;
    }
    let patience = match (runner.runs.has_free_slot(), runner.runs.has_idle_run()) {
        (true, _) => LONG_PULL,
        (false, true) => SHORT_PULL,
        (false, false) => return None,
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

async fn serve(runner: Arc<Runner>, delivery: Message) {
    let Ok(Work { session }) = serde_json::from_slice(&delivery.payload) else {
        tracing::error!(subject = %delivery.subject, "refusing work that names no session");
        return runner.bus.reply(&delivery, "+TERM".into()).await;
    };
    let handle = runner.runs.add(RunId::known(random_id("run")), session);
    let claim = claim(&runner, &handle).await;
    if claim != Claim::Later {
        runner.bus.reply(&delivery, "+ACK".into()).await;
    }
    if let Claim::Granted(assignment) = claim {
        let span = tracing::info_span!("run", session = %handle.session, run = %handle.id);
        // In a task of its own, so that even a panic leaves the run's lease to expire.
        tokio::spawn(run::hold(runner.clone(), handle.clone(), assignment).instrument(span)).await.ok();
    }
    runner.runs.remove(&handle.id);
}

/// Asks until it is answered: a claim that may have been granted cannot just be dropped.
async fn claim(runner: &Runner, run: &Handle) -> Claim {
    let claimed = RunClaimed { run_id: run.id.clone(), runner: runner.id.clone() };
    let request = encode(&FromRunner::Claim { session: run.session.clone(), claimed });
    loop {
        let asked = Instant::now();
        match runner.bus.request(subject::from_pool(runner.pool()), request.clone(), uplink::PATIENCE).await {
            Ok((claim @ Claim::Granted(_), lease_ms)) => {
                run.renew(asked, Duration::from_millis(lease_ms));
                return claim;
            }
            Ok((claim, _)) => return claim,
            Err(_) => sleep(uplink::RETRY).await,
        }
    }
}
