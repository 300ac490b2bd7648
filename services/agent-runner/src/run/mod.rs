//! One run, from its claim to its last report: prepare the files, serve turns and jobs, save, and
//! end.
//!
//! Steps that soon pass are boxed, here and below, or every idle run would keep room for them.

mod agent;
mod approvals;
mod attachments;
mod clone;
mod context;
mod egress;
mod end;
mod gate;
mod jobs;
mod keys;
mod ledger;
mod main_loop;
mod output;
mod plugins;
mod prepare;
mod prompt;
mod remote;
mod subagent_text;
mod surroundings;

use std::sync::Arc;

pub use context::RunContext;
use daybook_domain::{EndReason, Report, RunEnded, Stop};
use daybook_workspace::{Folder, Label};

use self::{end::RunEnd, main_loop::MainLoop};

pub enum Outcome {
    /// Its end is committed.
    Ended,
    /// It lost its session, and was cut short.
    Revoked,
}

/// The run's processes do not outlast this.
pub async fn execute(run: Arc<RunContext>) -> Outcome {
    let revoked = &run.handle.revoked;
    // Boxed, since `run_until_cancelled` would keep room for the future twice.
    match revoked
        .run_until_cancelled(Box::pin(run_to_end(&run)))
        .await
    {
        Some(()) => Outcome::Ended,
        None => {
            tracing::info!("revoked");
            Outcome::Revoked
        }
    }
}

async fn run_to_end(run: &Arc<RunContext>) {
    let RunEnd {
        reason,
        error,
        steers_heard,
    } = work(run).await;
    tracing::info!(?reason, "ended");
    let ended = RunEnded {
        reason,
        error: error.map(|error| run.masker.mask_and_shorten(&error)),
        stderr: run.handle.stderr.masked(),
    };
    run.outbox.push(Report::Ended {
        ended,
        steers_heard,
    });
    run.outbox.flush().await;
}

async fn work(run: &Arc<RunContext>) -> RunEnd {
    let folders = &run.host.folders;
    let mut folder = folders.lock(&run.handle.session).await;
    if run.config().exclusive
        && let Err(error) = folders.stage(&mut folder).await
    {
        return RunEnd::start_failed(&error.into());
    }
    let folder = Arc::new(folder);
    let end = work_in(&folder, run).await;
    if run.handle.stop() == Some(Stop::Discard)
        && let Err(error) = folder.remove().await
    {
        tracing::error!(%error, "cannot remove the session's folder");
    }
    end
}

async fn work_in(folder: &Arc<Folder>, run: &Arc<RunContext>) -> RunEnd {
    let prepared = tokio::select! {
        prepared = Box::pin(prepare::workspace(run, folder.clone())) => prepared,
        () = run.handle.wait_for_stop() => return RunEnd::because(EndReason::Stopped),
        why = run.handle.wait_for_abort() => return RunEnd::with_error(EndReason::StartFailed, why),
        () = run.shutdown.draining.cancelled() => return RunEnd::because(EndReason::Drained),
    };
    let prepared = match prepared {
        Ok(prepared) => Arc::new(prepared),
        Err(error) => return RunEnd::start_failed(&error),
    };
    run.handle.set_checkpointer(&prepared.checkpointer);
    run.handle.set_transfers(&prepared.transfers);
    let end = MainLoop::new(run.clone(), prepared.clone()).run().await;
    prepared.egress.proxy.stop().await;
    if run.handle.stop() != Some(Stop::Discard) {
        let label = Label {
            saved: Box::pin(prepared.checkpointer.save_last()).await,
            has_left_out: !prepared.checkpointer.skipped().is_empty(),
            in_use: false,
            ..prepared.label.clone()
        };
        if let Err(error) = folder.set_label(&label) {
            tracing::warn!(%error, "cannot label the session's folder");
        }
    }
    end
}
