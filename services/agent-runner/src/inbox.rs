//! Receives what is sent to this runner: the leader's directives, and gateways' requests.

use std::sync::Arc;

use async_nats::{Message, Subscriber};
use daybook_bus::{Bus, DirectiveMessage, RunnerRequest, encode};
use daybook_domain::RunId;
use futures::StreamExt;

use crate::{registry::Registry, sweep::Sweeper};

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
    if let Ok(request) = serde_json::from_slice(&message.payload) {
        let answer = answer(request, runs, sweeper).await;
        bus.reply(&message, encode(&answer)).await;
    }
}

async fn answer(request: RunnerRequest, runs: &Registry, sweeper: &Sweeper) -> String {
    match request {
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
