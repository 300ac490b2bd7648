//! Who holds a session, and what follows when a run ends.

use serde::{Deserialize, Serialize};

use super::Draft;
use crate::{
    Assignment, Claimant, EndReason, Ending, Event, Fault, Network, PoolId, RunClaimed, RunEnded,
    RunStopping, Stop, Usage, limit,
};

/// The answer to a runner that asks for a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Claim {
    Granted(Box<Assignment>),
    /// The session needs a run, but may not have one yet.
    Later,
    /// This runner cannot enforce the session's `network`. Another may.
    Unfit,
    /// It needs none.
    Unwanted,
    /// The pool has no such session.
    Unknown,
}

impl Draft<'_> {
    pub(super) fn claim(&mut self, pool: &PoolId, claimant: Claimant, at_run_limit: bool) -> Claim {
        let Some(session) = self
            .log
            .state
            .as_ref()
            .filter(|session| session.settings.pool == *pool)
        else {
            return Claim::Unknown;
        };
        // A runner repeats its claim until it hears the answer.
        if !session.is_held_by(&claimant.run_id) {
            if !session.needs_run() || session.keeps_files_of(&claimant.run_id) {
                return Claim::Unwanted;
            }
            let open_network = self.has_open_network();
            let can_guard = match &session.settings.sandbox {
                Some(kind) => claimant.guarding_sandboxes.contains(kind),
                None => !claimant.guarding_sandboxes.is_empty(),
            };
            if !open_network && !can_guard {
                self.note_unfit(&claimant);
                return Claim::Unfit;
            }
            if at_run_limit {
                return Claim::Later;
            }
            self.emit(Event::RunClaimed(RunClaimed {
                run_id: claimant.run_id,
                runner: claimant.runner,
                open_network,
                restricted: self.restricted_tools(),
                revoked: self.denied_grants(),
            }));
        }
        Claim::Granted(Box::new(self.session().assignment()))
    }

    /// A guard cannot be added to a live sandbox, or taken from it.
    pub(super) fn run_has_wrong_network(&self) -> bool {
        let run = self.session().run.as_ref();
        run.is_some_and(|run| run.open_network != self.has_open_network())
    }

    /// What waits stays queued, for the next run.
    pub(super) fn replace_run(&mut self) {
        if !self.session().is_stopping() {
            self.emit(Event::RunStopping(RunStopping { files: Stop::Save }));
        }
    }

    fn has_open_network(&self) -> bool {
        let own = self.session().settings.network.as_ref();
        self.context.tenant_network_is_open && own.is_none_or(Network::is_open)
    }

    fn note_unfit(&mut self, claimant: &Claimant) {
        if !self.session().met_unfit_runner {
            let reason = format!(
                "the runner {} cannot enforce the session's network in its sandbox, so the session \
                 waits for one that can. `daybook doctor` says what it lacks. An operator can also \
                 set the tenant's network.mode to `open`",
                claimant.runner
            );
            self.emit(Event::Fault(Fault::new(Fault::UNFIT_RUNNER, reason)));
        }
    }

    pub(super) fn end_run(&mut self, ended: RunEnded, steers_heard: Option<usize>) {
        let cause = ended.error.clone();
        let ending = match ended.reason {
            EndReason::Exited | EndReason::Killed | EndReason::StartFailed => {
                Ending::Failed(cause.clone().unwrap_or_else(|| "the agent is gone".into()))
            }
            EndReason::Lost => Ending::Interrupted("its runner stopped answering".into()),
            EndReason::Stopped | EndReason::Idle | EndReason::Drained => {
                Ending::Interrupted("its run ended".into())
            }
        };
        self.finish(ending, Usage::default(), steers_heard);
        self.close_interactions(|_| true);
        let error = "its run ended before it did; it may have run in part, and is not run again";
        self.fail_jobs(|job| job.started, error);
        self.emit(Event::RunEnded(ended));

        if self.session().failed_starts >= limit::FAILED_STARTS {
            let error = format!(
                "the agent failed to start {} times: {}",
                limit::FAILED_STARTS,
                cause.unwrap_or_default()
            );
            self.fail_jobs(|_| true, &error);
            if let Some(next) = self.session().queue.front() {
                self.fail_queued(next.id, error);
            }
        }
    }
}
