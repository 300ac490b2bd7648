//! What is sent to this runner: the leader's directives, and gateways' questions.

use std::sync::Arc;

use anyhow::Result;
use daybook_bus::{DirectiveMessage, RunnerRequest, encode, subject};
use futures::StreamExt;

use crate::{Runner, sweep};

const AT_ONCE: usize = 32;

/// Subscribes before it returns, so that no claim is made before its directives can arrive.
pub async fn take_directives(runner: Arc<Runner>) -> Result<impl Future<Output = ()>> {
    let mut orders = runner
        .bus
        .nats
        .subscribe(subject::directives(runner.pool(), &runner.id))
        .await?;
    Ok(async move {
        while let Some(message) = orders.next().await {
            match serde_json::from_slice::<DirectiveMessage>(&message.payload) {
                Ok(order) => runner
                    .runs
                    .get(&order.directive.run)
                    .into_iter()
                    .for_each(|run| run.deliver(order.clone())),
                Err(error) => tracing::error!(%error, "ignoring a directive"),
            }
        }
    })
}

pub async fn answer(runner: Arc<Runner>) -> Result<impl Future<Output = ()>> {
    let inquiries = runner
        .bus
        .nats
        .subscribe(subject::runner_requests(runner.pool(), &runner.id))
        .await?;
    Ok(inquiries.for_each_concurrent(AT_ONCE, move |message| {
        let runner = runner.clone();
        async move {
            if let Ok(inquiry) = serde_json::from_slice(&message.payload) {
                runner
                    .bus
                    .reply(&message, encode(&look_into(&runner, inquiry).await))
                    .await;
            }
        }
    }))
}

async fn look_into(runner: &Runner, inquiry: RunnerRequest) -> String {
    match inquiry {
        RunnerRequest::Stderr(run) => runner
            .runs
            .get(&run)
            .map(|run| run.stderr.tail())
            .unwrap_or_default(),
        RunnerRequest::Checkpoint(run) => match runner
            .runs
            .get(&run)
            .and_then(|run| run.checkpointer.get().cloned())
        {
            Some(checkpointer) => checkpointer
                .refresh_diff()
                .await
                .err()
                .map(|error| format!("{error:#}"))
                .unwrap_or_default(),
            // It has not touched the files yet, so the last checkpoint is current.
            None => String::new(),
        },
        RunnerRequest::Sweep(session) => {
            sweep::session(runner, &session).await;
            String::new()
        }
    }
}
