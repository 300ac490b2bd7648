//! One term as leader: the loop of rounds, and the tasks that run beside it.

use std::{convert::Infallible, sync::Arc};

use anyhow::{Result, ensure};
use daybook_store::Epoch;
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    housekeeping,
    inbox::Inbox,
    offers, packer,
    projector::{Projector, with_timeout},
    publisher,
    round::{self, Term},
    task_queues::TaskQueues,
};

pub async fn lead(projector: &Arc<Projector>, epoch: Epoch) -> Result<Infallible> {
    let mut background = JoinSet::new();
    let (offers, offered) = mpsc::channel(offers::BACKLOG);
    let (handoff, publishing) = publisher::start(projector.clone());
    background.spawn(offers::serve(projector.clone(), offered));
    background.spawn(publishing);
    background.spawn(housekeeping::serve(projector.clone()));
    background.spawn(packer::serve(projector.clone()));

    let mut term = Term::new(projector.clone(), epoch, handoff, offers).await?;
    term.schedule.tasks = TaskQueues::load(&projector.store).await?;
    let mut inbox = Inbox::open(&projector.bus).await?;
    loop {
        let inputs = inbox.take().await?;
        with_timeout(round::play(&mut term, inputs)).await?;
        ensure!(
            background.try_join_next().is_none(),
            "a task of the leader has stopped"
        );
    }
}
