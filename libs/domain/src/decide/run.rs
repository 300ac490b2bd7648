//! Who holds a session, and what follows when a run ends.

use serde::{Deserialize, Serialize};

use super::Draft;
use crate::{Assignment, EndReason, Ending, Event, PoolId, RunClaimed, RunEnded, Usage, limit};

/// The answer to a runner that asks for a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Claim {
    Granted(Box<Assignment>),
    /// The session needs a run, but may not have one yet.
    Later,
    /// It needs none.
    Unwanted,
    /// The pool has no such session.
    Unknown,
}

impl Draft<'_> {
    pub(super) fn claim(
        &mut self,
        pool: &PoolId,
        claimed: RunClaimed,
        at_run_limit: bool,
    ) -> Claim {
        let Some(session) = self
            .log
            .state
            .as_ref()
            .filter(|session| session.settings.pool == *pool)
        else {
            return Claim::Unknown;
        };
        // A runner repeats its claim until it hears the answer.
        if !session.is_held_by(&claimed.run_id) {
            if !session.needs_run() || session.keeps_files_of(&claimed.run_id) {
                return Claim::Unwanted;
            }
            if at_run_limit {
                return Claim::Later;
            }
            self.emit(Event::RunClaimed(claimed));
        }
        Claim::Granted(Box::new(self.session().assignment()))
    }

    pub(super) fn end_run(&mut self, ended: RunEnded) {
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
        self.finish(ending, Usage::default());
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
