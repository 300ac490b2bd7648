//! Passes on what the agent says, and ends the turn when the agent does or cannot.

use daybook_acp::{Error, Incoming, Tokens, TurnEnd};
use daybook_domain::{
    EndReason, Ending, Report, SlashCommand, UpdateKind, Usage, memory::FailedPrompt,
};
use tokio::time::Instant;

use super::{Flow, MainLoop, OpenTurn};
use crate::{
    goal_tool, memory,
    run::{end::RunEnd, ledger::TurnAccount},
};

impl MainLoop {
    /// Handles `first`, and all that was read along with it.
    pub(super) async fn on_messages(&mut self, first: Incoming) -> Flow {
        if let Some(agent) = &self.agent {
            agent.logins.take_refreshes();
        }
        if let Some(turn) = &mut self.turn {
            turn.last_output = Instant::now();
        }
        let mut next = Some(first);
        while let Some(message) = next {
            if let Incoming::Update(UpdateKind::Other, update) = &message
                && let Err(error) = self.check_mode_update(update)
            {
                return self.abandon_agent(error).await;
            }
            match message {
                Incoming::TurnEnd(end) => self.on_turn_end(end).await?,
                Incoming::Gone(error) => return self.abandon_agent(error).await,
                other => self.report(other).await,
            }
            next = self.agent.as_mut().and_then(|agent| agent.acp.buffered());
        }
        Flow::Continue(())
    }

    /// Reports a message that ends nothing.
    pub(super) async fn report(&mut self, message: Incoming) {
        self.note_in_turn(&message);
        if let Incoming::Update(UpdateKind::Other, update) = &message
            && let Some(commands) = SlashCommand::listed_in(update)
            && let Some(agent) = &mut self.agent
        {
            agent.commands = Some(commands);
        }
        match message {
            Incoming::Text(chunk) => self.output.text(chunk),
            Incoming::NextMessage(chunk) => self.output.next_message(chunk),
            Incoming::Retrying(retry) => self.run.ledger.note_agents_retry(retry),
            Incoming::Reasoning(chunk) => self.output.reasoning(chunk),
            Incoming::Update(kind, fields) => self.output.update(kind, fields).await,
            Incoming::Ask(request, ask) => {
                let approvals = &self.run.approvals;
                let mut others = approvals.open_requests();
                if let Some(agent) = &self.agent {
                    approvals.note_agents_requests(agent.acp.open_asks());
                    others.extend(agent.acp.open_asks().filter(|open| *open != request));
                }
                self.output.ask(request, others, ask).await;
            }
            Incoming::Withdrawn(request) => self.output.withdrawn(request),
            Incoming::Fault(reason) => self.output.fault("acp", &reason),
            Incoming::TurnEnd(_) | Incoming::Reply(..) | Incoming::Gone(_) => {}
        }
    }

    fn note_in_turn(&mut self, message: &Incoming) {
        let Some(turn) = &mut self.turn else { return };
        match message {
            // Agents send these whether or not they have taken the prompt.
            Incoming::Update(UpdateKind::Other | UpdateKind::Usage, _) | Incoming::Retrying(_) => {
                return;
            }
            Incoming::Update(UpdateKind::ToolCall, call) => turn.trace.tool_called(call),
            Incoming::Update(UpdateKind::ToolUpdate, update) => turn.trace.tool_updated(update),
            _ => {}
        }
        if turn.shown_failure.is_some() || !turn.had_output {
            self.run.ledger.note_answered();
        }
        turn.had_output = true;
        self.note_briefing_taken();
    }

    /// The agent has shown that it took a prompt, so its session now holds the conversation.
    fn note_briefing_taken(&mut self) {
        if let Some(agent) = &mut self.agent
            && agent.briefing.is_some()
            && self.turn.as_ref().is_some_and(|turn| turn.is_briefed)
        {
            agent.briefing = None;
            self.prepared.checkpointer.note_agent_told();
            self.prepared
                .checkpointer
                .set_agent_session(agent.acp.session_id());
        }
    }

    async fn on_turn_end(&mut self, end: TurnEnd) -> Flow {
        match end.stop_reason {
            Ok(reason) => {
                if reason != "cancelled" {
                    self.note_briefing_taken();
                }
                let reason = self.run.masker.mask(&reason);
                self.finish_turn(Ending::Stopped(reason), end.tokens).await;
                self.end_if_displaced()
            }
            Err(error) => self.on_prompt_failed(&error, end.tokens).await,
        }
    }

    async fn on_prompt_failed(&mut self, error: &Error, tokens: Tokens) -> Flow {
        let memory_is_bad = self.forget_memory_if_discredited(error);
        let Some(agent) = &mut self.agent else {
            return Flow::Continue(());
        };
        let explanation = agent.explain(error).await;
        self.fail_turn(error, &explanation, tokens).await;
        if memory_is_bad {
            return Flow::Break(RunEnd::with_error(
                EndReason::Killed,
                "the agent failed its first prompt after a restore; the next gets a transcript",
            ));
        }
        self.end_if_displaced()
    }

    /// Kills the agent, fails its turn at once, and ends the run.
    pub(super) async fn abandon_agent(&mut self, error: Error) -> Flow {
        self.forget_memory_if_discredited(&error);
        let Some(agent) = &mut self.agent else {
            return Flow::Continue(());
        };
        let explanation = agent.explain(&error).await;
        let tokens = agent.acp.tokens();
        agent.process.kill().await;

        let was_never_prompted = self.turns_served == 0 && self.turn.is_none();
        let reason = match error {
            // Counted, or an agent that always exits just after it starts would be started for
            // ever.
            _ if was_never_prompted => EndReason::StartFailed,
            Error::Closed => EndReason::Exited,
            Error::Misbehaved(_) | Error::Refused { .. } | Error::ModelFailed(_) => {
                EndReason::Killed
            }
        };
        self.fail_turn(&error, &explanation, tokens).await;
        Flow::Break(RunEnd::with_error(reason, explanation))
    }

    /// Returns whether it was.
    fn forget_memory_if_discredited(&self, error: &Error) -> bool {
        let (Some(agent), Some(turn)) = (&self.agent, &self.turn) else {
            return false;
        };
        let failure = FailedPrompt {
            restored: agent.restored,
            is_first: self.turns_served == 0,
            had_output: turn.had_output,
            was_cancelled: turn.cancelled_at.is_some() || self.run.ledger.has_refused(),
            is_about_model: error.is_about_model() || self.run.ledger.failure().is_some(),
        };
        let is_discredited = failure.discredits_memory();
        if is_discredited {
            self.prepared.checkpointer.forget_agent_session();
        }
        is_discredited
    }

    async fn fail_turn(&mut self, cause: &Error, explanation: &str, tokens: Tokens) {
        if let Some(turn) = &self.turn {
            match cause {
                Error::Refused { code, .. } => turn.trace.fail(&code.to_string()),
                Error::ModelFailed(_) => turn.trace.fail("model_failed"),
                Error::Closed => turn.trace.fail("agent_exited"),
                Error::Misbehaved(_) => turn.trace.fail("agent_killed"),
            }
        }
        let error = self.run.masker.mask_and_shorten(explanation);
        self.finish_turn(Ending::Failed(error), tokens).await;
    }

    /// Saves the open turn and reports its end, if there is one.
    async fn finish_turn(&mut self, mut ending: Ending, tokens: Tokens) {
        let Some(OpenTurn { id, trace, .. }) = self.close_turn() else {
            return;
        };
        if !matches!(&ending, Ending::Stopped(reason) if reason == "end_turn") {
            self.run.ledger.wait_for_calls().await;
        }
        let TurnAccount {
            metered, refusal, ..
        } = self.run.ledger.end_turn();
        if let Some(refusal) = refusal {
            ending = Ending::Failed(self.run.masker.mask(&refusal));
        }
        self.report_memory_kills();
        if let Some(mut declaration) = goal_tool::take_declaration(self.prepared.workspace.dir()) {
            declaration.reason = self.run.masker.mask_and_shorten(&declaration.reason);
            self.run.outbox.push(Report::Declared(declaration));
        }
        let usage = metered.unwrap_or_else(|| self.agents_own_usage(tokens));
        trace.record_usage(usage);
        let steers_heard = self.steers_heard();
        let finished = |saved| Report::Finished {
            turn: id,
            ending,
            usage,
            saved,
            steers_heard,
        };
        Box::pin(self.prepared.checkpointer.end_turn(finished)).await;
        self.run.approvals.end_turn();
    }

    pub(super) fn steers_heard(&self) -> usize {
        let agent = self.agent.as_ref();
        agent.map_or(0, |agent| agent.acp.steers_heard())
    }

    fn agents_own_usage(&self, tokens: Tokens) -> Usage {
        let price = self.agent.as_ref().and_then(|agent| agent.price.as_ref());
        let provider = self.run.adapter().and_then(|own| own.provider.as_deref());
        tokens.priced(price, provider == Some("gcp.gemini"))
    }

    /// On a runner that is shared, the program could have been another run's.
    fn report_memory_kills(&mut self) {
        if self.run.config().exclusive
            && let Some(agent) = &mut self.agent
            && agent.memory.take_kills()
        {
            let reason = format!("a program of this turn did not finish: {}", memory::KILLED);
            self.output.fault("memory", &reason);
        }
    }

    /// From here on, checkpoints cover the turn.
    pub(super) fn close_turn(&mut self) -> Option<OpenTurn> {
        self.output.set_turn(None);
        let turn = self.turn.take()?;
        self.turns_served += 1;
        let cost = self.agent.as_ref().map(|agent| agent.acp.session_cost());
        self.prepared
            .checkpointer
            .cover_turn(turn.id, cost.unwrap_or_default());
        Some(turn)
    }
}
