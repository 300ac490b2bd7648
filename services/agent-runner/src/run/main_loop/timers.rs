//! What a run does as time passes: checkpoints a long turn, kills a stuck agent, and ends when it
//! is idle, stopped or drained.

use std::time::Duration;

use daybook_acp::Error;
use daybook_domain::{EndReason, Report, limit};
use tokio::time::Instant;

use super::{Flow, MainLoop, OpenTurn};
use crate::{background, run::end::RunEnd};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// A server would never end, so an agent's jobs keep its run for only this many idle timeouts.
const IDLE_TIMEOUTS_FOR_JOBS: u32 = 6;

impl MainLoop {
    pub(super) async fn on_tick(&mut self) -> Flow {
        self.save_again_if_owed();
        self.prepared.transfers.close_abandoned();
        let Some(agent) = &self.agent else {
            return Flow::Continue(());
        };
        let now = Instant::now();
        agent.logins.sync();
        let Some(turn) = &mut self.turn else {
            self.output.end_message();
            return Flow::Continue(());
        };

        // It waits for a tick, since an agent that gives up ends its turn at once.
        let failure = self.run.ledger.failure();
        if failure != turn.shown_failure {
            let detail = failure.as_deref().map(|why| self.run.masker.mask(why));
            self.run.outbox.push(Report::Retrying(turn.id, detail));
            turn.shown_failure = failure;
        }

        // The agent is not to blame while it is suspended or unread, or waits for a person.
        let is_suspended = self.run.handle.is_suspended();
        let is_asking = agent.acp.has_open_asks() || !self.run.approvals.open_requests().is_empty();
        if is_suspended || !self.run.outbox.has_room() || is_asking {
            turn.last_output = now;
        }
        if is_suspended && turn.cancelled_at.is_some() {
            turn.cancelled_at = Some(now);
        }

        let config = self.run.config();
        if now - turn.last_checkpoint >= config.checkpoint_interval && self.saving.is_empty() {
            turn.last_checkpoint = now;
            let checkpointer = self.prepared.checkpointer.clone();
            self.saving.spawn(async move { checkpointer.save().await });
        }
        match why_stuck(turn, now, config.silence_timeout) {
            Some(why) => self.abandon_agent(Error::Misbehaved(why)).await,
            None => Flow::Continue(()),
        }
    }

    fn save_again_if_owed(&mut self) {
        let checkpointer = self.prepared.checkpointer.clone();
        if self.turn.is_none() && self.saving.is_empty() && checkpointer.awaits_store() {
            let interval = self.run.config().checkpoint_interval;
            self.saving.spawn(async move {
                tokio::time::sleep(interval).await;
                checkpointer.save().await
            });
        }
    }

    /// Ends the run if it has been told to and can, or has been idle for too long.
    pub(super) fn end_if_due(&mut self) -> Flow {
        let now = Instant::now();
        self.update_idle_since(now);
        match self.reason_to_end(now) {
            Some(EndReason::Idle)
                if self.idle_stops_put_off + 1 < IDLE_TIMEOUTS_FOR_JOBS
                    && !self.background_jobs().is_empty() =>
            {
                self.idle_stops_put_off += 1;
                Flow::Continue(())
            }
            Some(reason) => Flow::Break(self.end_because(reason)),
            None => Flow::Continue(()),
        }
    }

    /// It names the agent's jobs that end with the run.
    pub(super) fn end_because(&self, reason: EndReason) -> RunEnd {
        // Looking for them takes some milliseconds, and a caller who stops it knows.
        let jobs = match reason {
            EndReason::Stopped => Vec::new(),
            _ => self.background_jobs(),
        };
        if jobs.is_empty() {
            return RunEnd::because(reason);
        }
        let why = format!(
            "it ended what the agent had left running: {}",
            jobs.join("; ")
        );
        self.output
            .fault("background", &format!("the run stopped, and {why}"));
        RunEnd::with_error(reason, why)
    }

    fn background_jobs(&self) -> Vec<String> {
        let shim = self
            .agent
            .as_ref()
            .and_then(|agent| agent.process.child.id());
        let mut jobs = shim.map(background::jobs_under).unwrap_or_default();
        for job in &mut jobs {
            // A secret that is cut first is no longer found.
            *job = self.run.masker.mask(job);
            limit::truncate(job, limit::NAME_CHARS);
        }
        jobs
    }

    /// Ends the run if nothing more can be done in its folder. The next run mends that.
    pub(super) fn end_if_displaced(&self) -> Flow {
        if self.turn.is_some() || !self.jobs.is_empty() || self.prepared.workspace.is_intact() {
            return Flow::Continue(());
        }
        let why = "its working directory or its HOME was removed, replaced or locked";
        Flow::Break(RunEnd::with_error(EndReason::Killed, why))
    }

    pub(super) fn is_idle(&self) -> bool {
        let Some(message) = &self.directive else {
            return false;
        };
        let has_work = message.directive.turn.is_some()
            || !message.directive.jobs.is_empty()
            || self.prepared.transfers.is_busy();
        let is_asking = self
            .agent
            .as_ref()
            .is_some_and(|agent| agent.acp.has_open_asks());
        // The next run may be on another runner, which would lack the unsaved work.
        let owes_save = self.prepared.checkpointer.awaits_store();
        !has_work && !is_asking && !owes_save && self.turn.is_none()
    }

    fn update_idle_since(&mut self, now: Instant) {
        self.idle_since = match (self.idle_since, self.is_idle()) {
            (None, true) => Some(now),
            (Some(_), false) => None,
            (Some(_), true) | (None, false) => return,
        };
        self.idle_stops_put_off = 0;
        self.run.handle.set_idle_since(self.idle_since);
    }

    fn reason_to_end(&self, now: Instant) -> Option<EndReason> {
        let in_turn = self.turn.is_some() || self.announced.is_some();
        if let Some(message) = &self.directive
            && message.directive.stop.is_some()
            && !in_turn
        {
            return Some(EndReason::Stopped);
        }
        if let Some(deadline) = self.drain_deadline {
            let is_done = !in_turn && self.jobs.is_empty();
            if is_done || now >= deadline || self.run.shutdown.hurry.is_cancelled() {
                return Some(EndReason::Drained);
            }
        }
        if let Some(since) = self.idle_since
            && now - since >= self.run.config().idle_timeout * (self.idle_stops_put_off + 1)
        {
            return Some(EndReason::Idle);
        }
        None
    }
}

/// What to say of an agent that is to be killed for taking too long.
fn why_stuck(turn: &OpenTurn, now: Instant, silence_timeout: Duration) -> Option<String> {
    if let Some(cancelled_at) = turn.cancelled_at
        && now - cancelled_at >= CANCEL_TIMEOUT
    {
        return Some(format!(
            "ignored the cancel for {CANCEL_TIMEOUT:?}, and was killed"
        ));
    }
    if now - turn.last_output >= silence_timeout {
        return Some(format!(
            "was silent for {silence_timeout:?} (runner.silence_timeout), and was killed"
        ));
    }
    None
}
