//! Receives what is sent to this runner: the leader's directives, and gateways' requests.

use std::sync::Arc;

use async_nats::{Message, Subscriber};
use bytes::Bytes;
use daybook_bus::{
    Bus, DirectiveMessage, FileReply, FileRequest, RunnerRequest, encode, frame, unframe,
};
use daybook_domain::{FileError, RunId};
use futures::StreamExt;

use crate::{registry::Registry, sweep::Sweeper, transfers::Transfers};

const REQUESTS_AT_ONCE: usize = 32;

/// Hands each directive to its run.
pub async fn deliver_directives(mut messages: Subscriber, runs: Arc<Registry>) {
    while let Some(message) = messages.next().await {
        match serde_json::from_slice::<DirectiveMessage>(&message.payload) {
            Ok(message) => {
                if let Some(run) = runs.get(&message.directive.run) {
                    run.deliver(message);
                }
            }
            Err(error) => tracing::error!(%error, "ignoring a directive"),
        }
    }
}

pub async fn answer_requests(
    messages: Subscriber,
    bus: Bus,
    runs: Arc<Registry>,
    sweeper: Sweeper,
) {
    let reply = |message| reply(message, &bus, &runs, &sweeper);
    messages.for_each_concurrent(REQUESTS_AT_ONCE, reply).await;
}

async fn reply(message: Message, bus: &Bus, runs: &Registry, sweeper: &Sweeper) {
    let Ok((request, body)) = unframe(&message.payload) else {
        return;
    };
    let answer = match request {
        RunnerRequest::Files(run, request) => {
            let transfers = runs.get(&run).and_then(|run| run.transfers());
            let bus = bus.clone();
            // It may wait for other transfers, whose requests must not wait for it.
            tokio::spawn(async move {
                let answer = answer_about_files(transfers, request, &body).await;
                bus.reply(&message, answer).await;
            });
            return;
        }
        RunnerRequest::Stderr(run) => match runs.get(&run) {
            Some(run) => run.stderr.masked(),
            None => String::new(),
        },
        RunnerRequest::Checkpoint(run) => match refresh_diff(runs, &run).await {
            Ok(()) => String::new(),
            Err(error) => format!("{error:#}"),
        },
        RunnerRequest::Sweep(session) => {
            sweeper.sweep_session(&session).await;
            String::new()
        }
    };
    bus.reply(&message, encode(&answer)).await;
}

async fn answer_about_files(
    transfers: Option<Arc<Transfers>>,
    request: FileRequest,
    body: &[u8],
) -> Bytes {
    let served = match transfers {
        Some(transfers) => transfers.serve(request, body).await,
        None => Err(FileError::NoRun),
    };
    match served {
        Ok((answer, part)) => frame(&FileReply::Ok(answer), &part),
        Err(error) => encode(&FileReply::Err(error)),
    }
}

async fn refresh_diff(runs: &Registry, run: &RunId) -> anyhow::Result<()> {
    match runs.get(run).and_then(|run| run.checkpointer()) {
        Some(checkpointer) => checkpointer.save_and_commit().await,
        // It has not touched the files yet, or is done with them, so the last checkpoint is
        // current.
        None => Ok(()),
    }
}
