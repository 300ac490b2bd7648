//! Passes on what the agent says, and ends the turn when the agent does or cannot.

use std::path::Path;

use daybook_acp::{Error, Incoming, Tokens, TurnEnd};
use daybook_domain::{Declaration, EndReason, Ending, Report, UpdateKind};
use tokio::time::Instant;

use super::{Flow, Server, Turn};
use crate::{goal_tool::DECLARATION_FILE, run::Leaving};

impl Server {
    /// Hears `first`, and all that was read along with it.
    pub(super) async fn hear_all(&mut self, first: Incoming) -> Flow {
        self.agent
            .iter()
            .for_each(|agent| agent.logins.take_refreshes());
        self.turn
            .iter_mut()
            .for_each(|turn| turn.last_output = Instant::now());
        let mut next = Some(first);
        while let Some(incoming) = next {
            match incoming {
                Incoming::TurnEnd(end) => self.end_turn(end).await?,
                Incoming::Gone(error) => return self.give_up(error).await,
                other => self.pass_on(other).await,
            }
            next = self.agent.as_mut().and_then(|agent| agent.acp.buffered());
        }
        Flow::Continue(())
    }

    pub(super) async fn pass_on(&mut self, incoming: Incoming) {
        let is_substance = !matches!(
            incoming,
            Incoming::Update(UpdateKind::Other | UpdateKind::Usage, _)
        );
        if is_substance && self.turn.is_some() {
            self.note_briefed();
        }
        if let Some(turn) = &mut self.turn {
            turn.said_something |= is_substance;
            match &incoming {
                Incoming::Update(UpdateKind::ToolCall, call) => turn.trace.tool_called(call),
                Incoming::Update(UpdateKind::ToolUpdate, update) => turn.trace.tool_updated(update),
                _ => {}
            }
        }
        match incoming {
            Incoming::Text(chunk) => self.output.text(chunk),
            Incoming::Reasoning(chunk) => self.output.reasoning(chunk),
            Incoming::Update(kind, fields) => self.output.update(kind, fields).await,
            Incoming::Ask(request, ask) => {
                let others = self
                    .agent
                    .iter()
                    .flat_map(|agent| agent.acp.open_asks())
                    .filter(|open| *open != request)
                    .collect();
                self.output.ask(request, others, ask).await;
            }
            Incoming::Withdrawn(request) => self.place.outbox.push(Report::Withdrawn(request)),
            Incoming::Fault(reason) => self.place.fault("acp", &reason),
            Incoming::TurnEnd(_) | Incoming::Reply(..) | Incoming::Gone(_) => {}
        }
    }

    async fn end_turn(
        &mut self,
        TurnEnd {
            stop_reason,
            tokens,
        }: TurnEnd,
    ) -> Flow {
        let error = match stop_reason {
            Ok(reason) => {
                if reason != "cancelled" {
                    self.note_briefed();
                }
                self.finish(Ending::Stopped(self.place.masker().text(&reason)), tokens);
                return Flow::Continue(());
            }
            Err(error) => error,
        };
        let state_is_bad = self.distrust_state(&error);
        let Some(agent) = &mut self.agent else {
            return Flow::Continue(());
        };
        let explanation = agent.explain(&self.place, &error).await;
        self.finish(
            Ending::Failed(self.place.supplier.run.stderr.brief(&explanation)),
            tokens,
        );
        if !state_is_bad {
            return Flow::Continue(());
        }
        Flow::Break(Leaving::after(
            EndReason::Killed,
            "the agent failed its first prompt after a restore; the next gets a transcript",
        ))
    }

    /// Fails the turn at once, and ends the run.
    pub(super) async fn give_up(&mut self, error: Error) -> Flow {
        self.distrust_state(&error);
        let Some(agent) = &mut self.agent else {
            return Flow::Continue(());
        };
        let (explanation, tokens) = (agent.explain(&self.place, &error).await, agent.acp.tokens());
        agent.process.kill().await;
        let reason = match error {
            // Counted, or an agent that always exits just after it starts would be started for ever.
            _ if self.turns_served == 0 && self.turn.is_none() => EndReason::StartFailed,
            Error::Closed => EndReason::Exited,
            Error::Broke(_) | Error::Refused { .. } => EndReason::Killed,
        };
        self.finish(
            Ending::Failed(self.place.supplier.run.stderr.brief(&explanation)),
            tokens,
        );
        Flow::Break(Leaving::after(reason, explanation))
    }

    fn finish(&mut self, ending: Ending, tokens: Tokens) {
        let Some(Turn { id, trace, .. }) = self.close_turn() else {
            return;
        };
        let declared = self.place.inside.read(Path::new(DECLARATION_FILE));
        if let Some(Declaration { status, reason }) =
            declared.and_then(|file| serde_json::from_slice(&file).ok())
        {
            self.place.inside.remove(Path::new(DECLARATION_FILE));
            self.place.outbox.push(Report::Declared(Declaration {
                status,
                reason: self.place.supplier.run.stderr.brief(&reason),
            }));
        }
        let usage = tokens.priced(self.agent.as_ref().and_then(|agent| agent.price.as_ref()));
        trace.end(usage, matches!(ending, Ending::Failed(_)));
        self.place.outbox.push(Report::Finished {
            turn: id,
            ending,
            usage,
        });
        self.checkpointer.request();
    }

    /// From here on, checkpoints cover the turn.
    pub(super) fn close_turn(&mut self) -> Option<Turn> {
        self.output.end_message();
        let turn = self.turn.take()?;
        self.output.turn = None;
        self.turns_served += 1;
        let cost = self
            .agent
            .as_ref()
            .and_then(|agent| agent.acp.session_cost());
        self.checkpointer
            .note(|progress| (progress.covers, progress.notes.cost_usd) = (Some(turn.id), cost));
        Some(turn)
    }

    /// The agent has shown that it took a prompt, and the briefing with it.
    fn note_briefed(&mut self) {
        if self
            .agent
            .as_mut()
            .and_then(|agent| agent.briefing.take())
            .is_some()
        {
            self.note_agent_session();
        }
    }

    /// Until the agent's session holds the conversation, checkpoints keep the old one.
    pub(super) fn note_agent_session(&self) {
        let Some(agent) = &self.agent else { return };
        self.checkpointer.note(|progress| {
            progress.notes.session_id = Some(agent.acp.session_id().into());
            progress.notes.cwd = Some(self.place.jail.cwd.to_string_lossy().into());
        });
    }

    /// A state that loads and then cannot be prompted would fail every turn from now on, so the next run goes without.
    fn distrust_state(&self, error: &Error) -> bool {
        let is_suspect = self.turns_served == 0
            && !error.is_about_access()
            && self.agent.as_ref().is_some_and(|agent| agent.resumed)
            && self
                .turn
                .as_ref()
                .is_some_and(|turn| !turn.said_something && turn.cancelled_at.is_none());
        if is_suspect {
            self.checkpointer
                .note(|progress| progress.notes.session_id = None);
        }
        is_suspect
    }
}
