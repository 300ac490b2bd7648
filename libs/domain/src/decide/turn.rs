//! A turn's course: queued, started once, perhaps cancelled, and ended exactly once.

use super::Draft;
use crate::{
    Accepted, Ending, Event, Fields, IfBusy, OnInterrupt, Origin, Outcome, Prompt, QueuedTurn,
    Refusal, TurnEnded, TurnId, TurnQueued, TurnRef, Usage, limit, text_of,
};

const CONTINUE: &str =
    "Your last turn was interrupted. Check what is already done, then go on from there.";

impl Draft<'_> {
    pub(super) fn submit(
        &mut self,
        prompt: Prompt,
        origin: Origin,
        if_busy: IfBusy,
    ) -> Result<TurnId, Refusal> {
        self.check_open()?;
        self.check_room()?;
        let busy = self.session().is_busy();
        match if_busy {
            IfBusy::Reject if busy => return Err(Refusal::Busy),
            IfBusy::Interrupt => self.cancel_running(),
            IfBusy::Reject | IfBusy::Queue => {}
        }
        self.entitle(&prompt);
        Ok(self.queue(prompt, origin, busy && if_busy == IfBusy::Interrupt))
    }

    /// Whether one more turn may be queued.
    pub(super) fn check_room(&self) -> Result<(), Refusal> {
        self.context.check_spending()?;
        let waiting = self.state.as_ref().map_or(0, |session| session.queue.len());
        if waiting >= limit::QUEUED_TURNS {
            Err(Refusal::QueueFull)
        } else {
            Ok(())
        }
    }

    pub(super) fn queue(
        &mut self,
        Prompt {
            input,
            blob,
            traceparent,
        }: Prompt,
        origin: Origin,
        first: bool,
    ) -> TurnId {
        let turn_id = self.session().next_turn;
        let preview = blob.as_ref().map(|_| text_of(&input));
        self.emit(Event::TurnQueued(TurnQueued {
            turn_id,
            input,
            origin,
            first,
            blob,
            preview,
            traceparent,
        }));
        turn_id
    }

    /// A turn that was cancelled or overtaken while its run got ready is not started, and that is no fault.
    pub(super) fn start(&mut self, turn_id: TurnId) {
        if self
            .session()
            .next_turn_to_start()
            .is_none_or(|next| next.id != turn_id)
        {
            return;
        }
        match self.context.check_spending() {
            Ok(()) => self.emit(Event::TurnStarted(TurnRef { turn_id })),
            Err(refusal) => self.fail_queued(turn_id, refusal.to_string()),
        }
    }

    pub(super) fn cancel(&mut self, turn: Option<TurnId>) -> Result<Accepted, Refusal> {
        let session = self.session();
        let running = session.turn.as_ref().map(|turn| turn.id);
        let Some(id) = turn
            .or(running)
            .or(session.queue.front().map(|turn| turn.id))
        else {
            return Ok(Accepted::Done);
        };
        if id >= session.next_turn {
            return Err(Refusal::NoTurn(id));
        }
        let for_goal = session
            .queue
            .iter()
            .any(|turn| turn.id == id && turn.origin == Origin::Goal);
        if running == Some(id) {
            self.cancel_running();
        } else if for_goal {
            self.interrupt_goal("its turn was cancelled");
        }
        self.end_queued(|turn| turn.id == id, Outcome::Cancelled, None);
        Ok(Accepted::Turn(id))
    }

    pub(super) fn cancel_running(&mut self) {
        if let Some(turn) = self.session().turn.as_ref().filter(|turn| !turn.cancelling) {
            self.emit(Event::TurnCancelling(TurnRef { turn_id: turn.id }));
            self.close_interactions(|_| true);
        }
    }

    /// Ends the running turn, after closing everything that it left open.
    pub(super) fn finish(&mut self, ending: Ending, usage: Usage) {
        let Some(turn) = self.session().turn.clone() else {
            return;
        };
        let (outcome, stop_reason, error) = match ending {
            Ending::Stopped(reason) if reason == "end_turn" => (Outcome::Done, Some(reason), None),
            Ending::Stopped(reason) if reason == "cancelled" => {
                (Outcome::Cancelled, Some(reason), None)
            }
            Ending::Stopped(reason) => (
                Outcome::Failed,
                Some(reason.clone()),
                Some(format!("agent stopped the turn: {reason}")),
            ),
            Ending::Failed(error) => (Outcome::Failed, None, Some(error)),
            Ending::Interrupted(error) => (Outcome::Interrupted, None, Some(error)),
        };
        // Agents answer a cancel in many ways, `end_turn` and errors among them.
        let outcome = if turn.cancelling {
            Outcome::Cancelled
        } else {
            outcome
        };
        // An agent that does not know its model's price says 0 as it goes.
        let usage = Usage {
            cost_usd: usage.cost_usd.or(turn.cost_usd.filter(|cost| *cost > 0.0)),
            ..usage
        }
        .plausible();

        self.close_interactions(|_| true);
        for id in &turn.open_tool_calls {
            let closed = Fields::default()
                .with("turn_id", &turn.id)
                .with("toolCallId", id);
            self.emit(Event::ToolUpdated(
                closed.with("status", &"failed").with("unfinished", &true),
            ));
        }
        let final_text = turn.final_text().into();
        self.emit(Event::TurnEnded(TurnEnded {
            turn_id: turn.id,
            outcome,
            stop_reason,
            error,
            usage,
            final_text,
            traceparent: turn.traceparent,
        }));

        self.context.usd_left = self
            .context
            .usd_left
            .map(|left| left - usage.cost_usd.unwrap_or(0.0));
        self.pursue_goal(outcome);
        let session = self.session();
        if outcome == Outcome::Interrupted
            && session.settings.on_interrupt == OnInterrupt::Continue
            && session.interruptions <= limit::CONTINUATIONS
            && self.check_room().is_ok()
        {
            self.queue(Prompt::text(CONTINUE), Origin::Continue, true);
        }
    }

    pub(super) fn fail_queued(&mut self, id: TurnId, error: String) {
        self.end_queued(|turn| turn.id == id, Outcome::Failed, Some(error));
        self.pursue_goal(Outcome::Failed);
    }

    /// Ends turns that never reached an agent.
    pub(super) fn end_queued(
        &mut self,
        which: impl Fn(&QueuedTurn) -> bool,
        outcome: Outcome,
        error: Option<String>,
    ) {
        let turns: Vec<_> = self
            .session()
            .queue
            .iter()
            .filter(|turn| which(turn))
            .cloned()
            .collect();
        for QueuedTurn {
            id: turn_id,
            traceparent,
            ..
        } in turns
        {
            self.emit(Event::TurnEnded(TurnEnded {
                turn_id,
                outcome,
                stop_reason: None,
                error: error.clone(),
                usage: Usage::default(),
                final_text: String::new(),
                traceparent,
            }));
        }
    }
}
