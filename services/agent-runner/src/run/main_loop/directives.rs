//! Carries out directives: passes answers on, starts jobs, and takes each turn a step further.

use daybook_bus::DirectiveMessage;
use daybook_domain::{DirectedTurn, Ending, Job, OpenJob, Report, Stage};

use super::{Flow, MainLoop, turns::Offered};
use crate::run::{agent, jobs};

impl MainLoop {
    /// Brings about what the newest directive states.
    pub(super) async fn apply_directive(&mut self) -> Flow {
        let Some(DirectiveMessage { directive, prompt }) = self.directive.clone() else {
            return Flow::Continue(());
        };
        if let Some(agent) = &mut self.agent {
            for (request, answer) in &directive.answers {
                agent.acp.answer(*request, answer);
            }
            self.run
                .approvals
                .note_agents_requests(agent.acp.open_asks());
        }
        self.run.approvals.take_answers();
        self.apply_jobs(&directive.jobs);

        let Some(DirectedTurn { id, stage }) = directive.turn else {
            self.announced = None;
            return Flow::Continue(());
        };
        // An announcement holds only for as long as directives name its turn.
        let announced = self.announced.take().filter(|turn| turn.id == id);
        let is_open = self.turn.as_ref().is_some_and(|turn| turn.id == id);
        match (stage, announced) {
            (Stage::Offered(prompt_at), announced) => {
                let offered = Offered {
                    id,
                    prompt_at,
                    prompt,
                    directive: &directive,
                };
                return Box::pin(self.announce(offered, announced)).await;
            }
            (Stage::Started, Some(announced)) if self.agent.is_none() => {
                self.announced = Some(announced);
                if let Some(ask) = self.approval_to_start.take() {
                    let (run, prepared) = (self.run.clone(), self.prepared.clone());
                    self.starting_agent
                        .spawn(agent::start_if_approved(run, prepared, ask));
                }
            }
            (Stage::Started, Some(announced)) => {
                Box::pin(self.begin(announced, &directive)).await?;
                self.steer(&directive.steers).await;
            }
            // It was cancelled before it was prompted. Or another turn overtook it, and then it
            // was let start after all, when its prompt was no longer here.
            (Stage::Started | Stage::Cancelling, _) if self.last_handled_turn != Some(id) => {
                let ending = Ending::Interrupted("it never reached the agent".into());
                self.finish_unprompted(id, ending);
            }
            (Stage::Started, _) if is_open => self.steer(&directive.steers).await,
            (Stage::Cancelling, _) if is_open => self.cancel_turn(),
            (Stage::Started | Stage::Cancelling, _) => {}
        }
        Flow::Continue(())
    }

    /// Does nothing if it is up, or on its way.
    pub(super) fn start_agent(&mut self) {
        if self.agent.is_none() && self.starting_agent.is_empty() && self.announced.is_none() {
            self.starting_agent
                .spawn(agent::start(self.run.clone(), self.prepared.clone()));
        }
    }

    /// Like a turn, a job is first announced, and begins once a directive shows that committed.
    fn apply_jobs(&mut self, open_jobs: &[OpenJob]) {
        self.started_jobs
            .retain(|id| open_jobs.iter().any(|job| job.id == *id));
        for open in open_jobs {
            if open.started {
                if self.started_jobs.insert(open.id) {
                    let (run, prepared) = (self.run.clone(), self.prepared.clone());
                    self.jobs
                        .spawn(jobs::execute(run, prepared, open.id, open.job.clone()));
                }
            } else if self.drain_deadline.is_some() {
                // The next run starts it.
            } else if matches!(open.job, Job::ListOptions {}) && self.approval_to_start.is_none() {
                self.start_agent();
            } else {
                self.run.outbox.push(Report::JobStarting(open.id));
            }
        }
    }
}
