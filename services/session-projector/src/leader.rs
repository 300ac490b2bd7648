//! One term as leader: the loop of rounds, and the tasks that run beside it.

use std::{convert::Infallible, sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use daybook_store::{Batch, Epoch};
use tokio::{
    runtime::Handle,
    sync::mpsc,
    task::{JoinSet, spawn_blocking},
};
use tokio_util::sync::CancellationToken;

use crate::{
    audit_feed, collector, forges, housekeeping,
    inbox::{Inbox, TICK},
    indexer, offers, packer,
    projector::{Projector, with_timeout},
    publisher,
    round::{self, Term},
    task_queues::TaskQueues,
    webhooks,
};

pub async fn lead(projector: &Arc<Projector>, epoch: Epoch) -> Result<Infallible> {
    let mut background = JoinSet::new();
    let (offers, offered) = mpsc::channel(offers::BACKLOG);
    let (handoff, publishing) = publisher::start(projector.clone(), epoch);
    let (forge_news, forge_inbox) = mpsc::unbounded_channel();
    let load = async {
        projector.store.record_bucket().await?;
        let mut term = Term::new(projector.clone(), epoch, handoff, offers, forge_news).await?;
        term.schedule.tasks = TaskQueues::load(&projector.store).await?;
        anyhow::Ok(term)
    };
    let mut term = tokio::select! {
        term = load => term?,
        Err(error) = keep_renewing(projector, epoch) => return Err(error),
    };
    background.spawn(offers::serve(projector.clone(), offered));
    background.spawn(publishing);
    background.spawn(audit_feed::serve(projector.clone()));
    background.spawn(housekeeping::serve(projector.clone()));
    background.spawn(collector::serve(projector.clone()));
    background.spawn(on_own_thread(packer::serve(projector.clone())));
    background.spawn(on_own_thread(indexer::serve(
        projector.store.clone(),
        epoch,
    )));
    background.spawn(webhooks::serve(projector.clone()));
    background.spawn(forges::serve(projector.clone(), forge_inbox));

    let mut inbox = Inbox::open(&projector.bus).await?;
    loop {
        let inputs = inbox.take().await?;
        let began = Instant::now();
        let wrote_events = with_timeout(round::play(&mut term, inputs)).await?;
        projector.condition.note_round(began, wrote_events);
        ensure!(
            background.try_join_next().is_none(),
            "a task of the leader has stopped"
        );
    }
}

/// Loading may take longer than a standby waits. Without this, each would depose the other for
/// ever.
async fn keep_renewing(projector: &Projector, epoch: Epoch) -> Result<Infallible> {
    loop {
        tokio::time::sleep(TICK).await;
        with_timeout(projector.leader_store.commit(epoch, Batch::default())).await?;
    }
}

/// For work that computes for milliseconds on end, which on a worker of the runtime would hold up
/// rounds. Dropping the future stops the work, and a panic in the work ends the future.
async fn on_own_thread(work: impl Future<Output = ()> + Send + 'static) {
    let stop = CancellationToken::new();
    let _stop_on_drop = stop.clone().drop_guard();
    let runtime = Handle::current();
    let thread = spawn_blocking(move || runtime.block_on(stop.run_until_cancelled(work)));
    thread.await.ok();
}
