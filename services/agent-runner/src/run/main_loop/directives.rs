//! Carries out directives: announces turns, prompts them once, cancels them, and starts jobs.

use daybook_bus::DirectiveMessage;
use daybook_domain::{
    DirectedTurn, Ending, OpenJob, Prompt, Report, Saved, Stage, TurnId, Usage, memory, text_block,
};
use daybook_telemetry::trace::TurnTrace;
use tokio::time::Instant;

use super::{AnnouncedTurn, Flow, MainLoop, OpenTurn};
use crate::{
    goal_tool,
    run::{agent, end::RunEnd, jobs, plugins::fill_in_prompt, prompt::Input},
};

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
        self.apply_jobs(directive.jobs);

        let Some(DirectedTurn { id, stage }) = directive.turn else {
            self.announced = None;
            return Flow::Continue(());
        };
        // An announcement holds only for as long as directives name its turn.
        let announced = self.announced.take().filter(|turn| turn.id == id);
        let open_turn = self.turn.as_ref().map(|turn| turn.id);
        match (stage, announced) {
            (Stage::Offered(_), announced) => return self.announce(id, announced, prompt).await,
            (Stage::Started, Some(announced)) if self.agent.is_none() => {
                self.announced = Some(announced);
                if let Some(ask) = self.approval_to_start.take() {
                    let (run, prepared) = (self.run.clone(), self.prepared.clone());
                    self.starting_agent
                        .spawn(agent::start_if_approved(run, prepared, ask));
                }
            }
            (Stage::Started, Some(announced)) => self.prompt(announced),
            // It was cancelled before it was prompted. Or another turn overtook it, and then it
            // was let start after all, when its prompt was no longer here.
            (Stage::Started | Stage::Cancelling, _) if self.last_handled_turn != Some(id) => {
                let ending = Ending::Interrupted("it never reached the agent".into());
                self.finish_unprompted(id, ending);
            }
            (Stage::Cancelling, _) if open_turn == Some(id) => self.cancel_turn(),
            (Stage::Started | Stage::Cancelling, _) => {}
        }
        Flow::Continue(())
    }

    /// Like a turn, a job is first announced, and begins once a directive shows that committed.
    fn apply_jobs(&mut self, open_jobs: Vec<OpenJob>) {
        self.started_jobs
            .retain(|id| open_jobs.iter().any(|job| job.id == *id));
        for OpenJob {
            id, job, started, ..
        } in open_jobs
        {
            if !started && self.drain_deadline.is_none() {
                self.run.outbox.push(Report::JobStarting(id));
            } else if started && !self.started_jobs.contains(&id) {
                self.started_jobs.insert(id);
                self.jobs.spawn(jobs::execute(
                    self.run.clone(),
                    self.prepared.clone(),
                    id,
                    job,
                ));
            }
        }
    }

    /// Says that the turn could start, once there is an agent. It is said again for each directive
    /// that still offers it, in case another turn was ahead of it when the first report arrived.
    async fn announce(
        &mut self,
        id: TurnId,
        announced: Option<AnnouncedTurn>,
        prompt: Option<Prompt>,
    ) -> Flow {
        if announced.is_none() && self.drain_deadline.is_some() {
            return Flow::Continue(());
        }
        if self.agent.is_none() && self.approval_to_start.is_none() {
            if self.starting_agent.is_empty() {
                self.starting_agent
                    .spawn(agent::start(self.run.clone(), self.prepared.clone()));
            }
            return Flow::Continue(());
        }
        let input = match announced {
            Some(announced) => announced.input,
            None => match Input::read(prompt, &self.run.store).await {
                Ok(mut input) => {
                    let plugins = &self.run.settings().plugins;
                    fill_in_prompt(&mut input.blocks, plugins, &self.prepared.workspace);
                    input
                }
                Err(error) => {
                    let error = error.context("cannot read the prompt");
                    return Flow::Break(RunEnd::start_failed(&error));
                }
            },
        };
        self.announced = Some(AnnouncedTurn { id, input });
        self.run.outbox.push(Report::Starting(id));
        Flow::Continue(())
    }

    fn prompt(&mut self, AnnouncedTurn { id, input }: AnnouncedTurn) {
        let Some(agent) = &mut self.agent else { return };
        let Input {
            mut blocks,
            traceparent,
        } = input;
        self.output.set_turn(Some(id));
        self.run.ledger.begin_turn(id);
        self.last_handled_turn = Some(id);
        goal_tool::clear_declaration(self.prepared.workspace.dir());

        let mut must_catch_up = false;
        if let Some(briefing) = &agent.briefing {
            briefing.wrap(&mut blocks);
            must_catch_up = briefing.history.is_some();
        }
        let skipped = self.prepared.checkpointer.skipped();
        let mut news = skipped.clone();
        news.retain(|new| !self.told_skipped.iter().any(|told| told.path == new.path));
        blocks.extend(memory::skipped_notice(&news).as_deref().map(text_block));
        self.told_skipped = skipped;
        // A kill before now was not of this turn.
        agent.memory.take_kills();
        agent.acp.prompt(&blocks);
        // Until the agent's session holds the conversation, checkpoints keep the old one.
        if !must_catch_up {
            self.prepared
                .checkpointer
                .set_agent_session(agent.acp.session_id());
        }

        let adapter = &self.run.settings().adapter;
        let session = &self.run.handle.session;
        let provider = self.run.adapter().and_then(|own| own.provider.as_deref());
        let now = Instant::now();
        self.turn = Some(OpenTurn {
            id,
            last_output: now,
            last_checkpoint: now,
            had_output: false,
            cancelled_at: None,
            trace: TurnTrace::start(adapter, provider, &session.id, id, traceparent.as_deref()),
        });
    }

    pub(super) fn finish_unprompted(&mut self, id: TurnId, ending: Ending) {
        self.last_handled_turn = Some(id);
        self.run.outbox.push(Report::Finished {
            turn: id,
            ending,
            usage: Usage::default(),
            saved: Saved::Unchanged,
        });
        self.run.approvals.end_turn();
    }

    /// Tells the agent to cancel the open turn, if there is one and it has not been told yet.
    pub(super) fn cancel_turn(&mut self) {
        if let Some(agent) = &mut self.agent
            && let Some(turn) = &mut self.turn
            && turn.cancelled_at.is_none()
        {
            turn.cancelled_at = Some(Instant::now());
            agent.acp.cancel();
        }
    }
}
