//! Gets a turn to the agent: makes the agent ready for it, announces it, prompts it once, and then
//! steers or cancels it.

use std::{
    ops::ControlFlow::{self, Continue},
    time::Duration,
};

use anyhow::{Context, Result};
use daybook_acp::Error;
use daybook_domain::{
    Directive, Ending, Offer, Prompt, Report, Saved, Selection, Selector, Seq, SlashCommand,
    TurnId, Usage, memory, text_block,
};
use daybook_telemetry::trace::TurnTrace;
use tokio::time::{Instant, timeout};

use super::{AnnouncedTurn, Flow, MainLoop, OpenTurn};
use crate::{
    goal_tool,
    run::{end::RunEnd, plugins::fill_in_prompt, prompt::Input},
};

const SELECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A turn that a directive offers.
pub(super) struct Offered<'a> {
    pub id: TurnId,
    /// Where its prompt is in the log.
    pub prompt_at: Seq,
    pub prompt: Option<Prompt>,
    pub directive: &'a Directive,
}

impl MainLoop {
    /// Says that the turn could start, once there is an agent. It is said again for each directive
    /// that still offers it, in case the turn had changed when the first report arrived.
    pub(super) async fn announce(
        &mut self,
        offered: Offered<'_>,
        announced: Option<AnnouncedTurn>,
    ) -> Flow {
        if announced.is_none() && self.drain_deadline.is_some() {
            return Flow::Continue(());
        }
        if self.agent.is_none() && self.approval_to_start.is_none() {
            self.start_agent();
            return Flow::Continue(());
        }
        let Offered { id, prompt_at, .. } = offered;
        let offer = Offer {
            turn: id,
            as_of: offered.directive.seq,
        };
        let input = match announced.filter(|turn| turn.prompt_at == prompt_at) {
            Some(announced) => announced.input,
            None => match self.read_input(offered.prompt).await {
                Ok(input) => input,
                Err(error) => {
                    let error = error.context("cannot read the prompt");
                    return Flow::Break(RunEnd::start_failed(&error));
                }
            },
        };
        let mut announced = AnnouncedTurn {
            id,
            prompt_at,
            input,
            is_ready: false,
        };
        let report = match self.make_ready(&mut announced, offered.directive).await? {
            Ok(()) => Report::Starting(offer),
            Err(why) => Report::CannotStart(offer, why),
        };
        self.announced = Some(announced);
        self.run.outbox.push(report);
        Flow::Continue(())
    }

    /// For a turn whose start is committed.
    pub(super) async fn begin(&mut self, mut turn: AnnouncedTurn, directive: &Directive) -> Flow {
        // Its agent may have started only now, once the project was approved.
        if !turn.is_ready
            && let Err(why) = self.make_ready(&mut turn, directive).await?
        {
            self.finish_unprompted(turn.id, Ending::Failed(why));
        } else {
            self.prompt(turn);
        }
        Flow::Continue(())
    }

    /// Gives the agent those that it has not been given yet.
    pub(super) async fn steer(&mut self, steers: &[Prompt]) {
        let (Some(agent), Some(turn)) = (&mut self.agent, &mut self.turn) else {
            return;
        };
        for prompt in steers.iter().skip(turn.steers_given) {
            let read = async {
                let input = Input::read(prompt.clone(), &self.run.store).await?;
                agent.attachments.deliver(input.blocks).await
            };
            // Then neither it nor any after it is heard. As a turn of its own, it shows why.
            let Ok(blocks) = Box::pin(read).await else {
                return;
            };
            agent.acp.steer(blocks);
            turn.steers_given += 1;
        }
    }

    pub(super) fn finish_unprompted(&mut self, id: TurnId, ending: Ending) {
        self.last_handled_turn = Some(id);
        self.run.outbox.push(Report::Finished {
            turn: id,
            ending,
            usage: Usage::default(),
            saved: Saved::Unchanged,
            steers_heard: 0,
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

    async fn read_input(&self, prompt: Option<Prompt>) -> Result<Input> {
        let prompt = prompt.context("it did not come with its turn")?;
        let mut input = Input::read(prompt, &self.run.store).await?;
        let plugins = &self.run.settings().plugins;
        fill_in_prompt(&mut input.blocks, plugins, &self.prepared.workspace);
        Ok(input)
    }

    /// Tells the agent the session's model and mode, and puts the turn's attachments where it can
    /// read them. An error is why the turn fails.
    async fn make_ready(
        &mut self,
        turn: &mut AnnouncedTurn,
        directive: &Directive,
    ) -> ControlFlow<RunEnd, Result<(), String>> {
        let selections = match self.selections(directive) {
            Ok(selections) => selections,
            Err(refusal) => return Continue(Err(refusal.to_string())),
        };
        for selection in &selections {
            match self.select(selection).await {
                Ok(()) => {}
                Err(error @ Error::Refused { .. }) => {
                    return Continue(Err(self.explain_refusal(selection, &error)));
                }
                Err(error) => self.abandon_agent(error).await?,
            }
        }
        if let Some(agent) = self.agent.as_ref().filter(|_| !turn.is_ready) {
            match agent.attachments.deliver(turn.input.blocks.clone()).await {
                Ok(blocks) => turn.input.blocks = blocks,
                Err(error) => return Continue(Err(format!("{error:#}"))),
            }
            turn.is_ready = true;
        }
        Continue(Ok(()))
    }

    async fn select(&mut self, selection: &Selection) -> Result<(), Error> {
        let Some(agent) = self.agent.as_mut() else {
            return Ok(());
        };
        if agent.selected.contains(selection) {
            return Ok(());
        }
        let Selection { selector, id, .. } = selection;
        let answered = timeout(SELECT_TIMEOUT, agent.acp.select(*selector, id)).await;
        let silent = format!("did not answer the choice of a {}", selector.name());
        answered.unwrap_or(Err(Error::Misbehaved(silent)))?;
        if *selector == Selector::Model {
            agent.price = self.run.ledger.price(&[id], 0);
        }
        agent.selected.retain(|old| old.selector != *selector);
        agent.selected.push(selection.clone());
        Ok(())
    }

    fn explain_refusal(&self, selection: &Selection, error: &Error) -> String {
        let Selection { selector, id, .. } = selection;
        let hint = self
            .agent
            .iter()
            .map(|agent| agent.acp.choices().hint(*selector));
        let why = format!(
            "the agent did not take the {} {id:?}{}. Choose another with `daybook configure`. \
             ({error})",
            selector.name(),
            String::from_iter(hint)
        );
        self.run.masker.mask(&why)
    }

    fn prompt(&mut self, AnnouncedTurn { id, input, .. }: AnnouncedTurn) {
        let Some(agent) = &mut self.agent else { return };
        let Input {
            mut blocks,
            traceparent,
            author,
        } = input;
        if author != self.author {
            match self.prepared.workspace.credit(author.as_ref()) {
                Ok(()) => self.author = author,
                Err(error) => self
                    .output
                    .fault("git", &format!("cannot set the author: {error}")),
            }
        }
        self.output.set_turn(Some(id));
        self.run.ledger.begin_turn(id);
        self.last_handled_turn = Some(id);
        goal_tool::clear_declaration(self.prepared.workspace.dir());

        // With anything around it, a slash command is only text.
        let is_briefed = !SlashCommand::begins(&blocks, agent.commands.as_deref());
        if is_briefed {
            if let Some(briefing) = &agent.briefing {
                briefing.wrap(&mut blocks);
            }
            let skipped = self.prepared.checkpointer.skipped();
            let mut news = skipped.clone();
            news.retain(|new| !self.told_skipped.iter().any(|told| told.path == new.path));
            blocks.extend(memory::skipped_notice(&news).as_deref().map(text_block));
            self.told_skipped = skipped;
        }
        // A kill before now was not of this turn.
        agent.memory.take_kills();
        agent.acp.prompt(&blocks);
        // Until the agent's session holds the conversation, checkpoints keep the old one.
        let briefing = agent.briefing.as_ref();
        if briefing.is_none_or(|briefing| briefing.history.is_none()) {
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
            is_briefed,
            had_output: false,
            steers_given: 0,
            shown_failure: None,
            cancelled_at: None,
            trace: TurnTrace::start(adapter, provider, &session.id, id, traceparent.as_deref()),
        });
    }
}
