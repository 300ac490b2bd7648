//! One run, from its claim to its last report: prepare the files, serve turns and jobs, save, and leave.

mod agent;
mod checkpoint;
mod jobs;
mod keys;
mod output;
mod place;
mod serve;
mod stderr;

use std::sync::Arc;

pub use checkpoint::Checkpointer;
use daybook_domain::{Assignment, EndReason, Report, RunEnded, Stop, limit};
pub use stderr::Stderr;

use self::{place::Place, serve::Server};
use crate::{
    Runner,
    folder::Folder,
    registry::Handle,
    uplink::{Outbox, Supplier},
};

/// Why a run is ending.
struct Leaving {
    reason: EndReason,
    error: Option<String>,
}

/// Returns once the run's end is committed, or it has lost its session. Its processes do not outlast it.
pub async fn hold(runner: Arc<Runner>, handle: Arc<Handle>, assignment: Assignment) {
    let outbox = Outbox::new(handle.clone(), runner.uplink.clone());
    let supplier = Supplier {
        runner: runner.clone(),
        run: handle.clone(),
    };
    let held = async {
        let folder = Arc::new(runner.folders.hold(&handle.session).await);
        let Leaving { reason, error } = work(supplier, &outbox, &folder, assignment).await;
        if stop_order(&handle) == Some(Stop::Discard)
            && let Err(error) = folder.remove().await
        {
            tracing::error!(%error, "cannot remove the session's folder");
        }
        tracing::info!(?reason, "ended");
        let error = error.map(|error| handle.stderr.brief(&error));
        outbox.push(Report::Ended(RunEnded {
            reason,
            error,
            stderr: handle.stderr.tail(),
        }));
        outbox.flush().await;
    };
    if handle.revoked.run_until_cancelled(held).await.is_none() {
        tracing::info!("revoked");
        runner
            .tasks
            .spawn(crate::sweep::now(runner.clone(), handle.session.clone()));
    }
}

/// Steps that soon pass are boxed, here and below, or every idle run would keep room for them.
async fn work(
    supplier: Supplier,
    outbox: &Outbox,
    folder: &Arc<Folder>,
    assignment: Assignment,
) -> Leaving {
    let Supplier { runner, run } = supplier.clone();
    let mut orders = run.orders.subscribe();
    let told_to_stop = async {
        orders
            .wait_for(|order| {
                order
                    .as_ref()
                    .is_some_and(|order| order.directive.stop.is_some())
            })
            .await
            .is_ok()
    };
    let place = tokio::select! {
        prepared = Box::pin(Place::prepare(supplier, outbox.clone(), folder.clone(), assignment)) => match prepared {
            Ok(place) => Arc::new(place),
            Err(error) => return Leaving::after(EndReason::StartFailed, format!("{error:#}")),
        },
        _ = told_to_stop => return EndReason::Stopped.into(),
        () = runner.draining.cancelled() => return EndReason::Drained.into(),
    };
    let checkpointer = Checkpointer::start(place.clone());
    let leaving = Server::new(place.clone(), checkpointer.clone())
        .serve()
        .await;
    if stop_order(&run) != Some(Stop::Discard) {
        Box::pin(checkpointer.save_last()).await;
    }
    leaving
}

fn stop_order(run: &Handle) -> Option<Stop> {
    run.orders.borrow().as_ref()?.directive.stop
}

impl Leaving {
    fn after(reason: EndReason, error: impl ToString) -> Self {
        Self {
            reason,
            error: Some(error.to_string()),
        }
    }
}

impl From<EndReason> for Leaving {
    fn from(reason: EndReason) -> Self {
        Self {
            reason,
            error: None,
        }
    }
}

const ERROR_CHARS: usize = 4 * limit::PREVIEW_CHARS;
