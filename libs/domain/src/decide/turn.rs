//! A turn is queued, started at most once, perhaps cancelled, and ended exactly once.

use super::Draft;
use crate::{
    Accepted, AttemptResult, Ending, Event, Fault, Fields, FollowUp, IfBusy, Offer, OnInterrupt,
    Origin, Outcome, Principal, Prompt, PushPurpose, QueuedTurn, Refusal, RunningTurn, Saved,
    TurnEnded, TurnId, TurnQueued, TurnRef, Usage, limit,
};

const CONTINUE: &str =
    "Your last turn was interrupted. Check what is already done, then go on from there.";
/// The turn that has a task's text. Later ones are people talking to the attempt's session.
const TASK_TURN: TurnId = TurnId(0);

impl Draft<'_> {
    pub(super) fn submit(
        &mut self,
        prompt: Prompt,
        origin: Origin,
        if_busy: IfBusy,
    ) -> Result<TurnId, Refusal> {
        self.check_open()?;
        self.check_room(prompt.sender.as_ref())?;
        let busy = self.session().is_busy();
        match if_busy {
            IfBusy::Reject if busy => return Err(Refusal::Busy),
            IfBusy::Interrupt => self.cancel_running(),
            IfBusy::Reject | IfBusy::Queue | IfBusy::Steer => {}
        }
        self.set_default_title(&prompt);
        if if_busy == IfBusy::Steer {
            return Ok(self.steer(prompt, origin));
        }
        let goes_first = busy && if_busy == IfBusy::Interrupt;
        Ok(self.queue(prompt, origin, goes_first))
    }

    /// Whether one more turn may be queued.
    pub(super) fn check_room(&self, sender: Option<&Principal>) -> Result<(), Refusal> {
        self.check_spending(sender)?;
        match &self.log.state {
            Some(session) if session.queue.len() >= limit::QUEUED_TURNS => Err(Refusal::QueueFull),
            Some(_) | None => Ok(()),
        }
    }

    pub(super) fn queue(&mut self, prompt: Prompt, origin: Origin, first: bool) -> TurnId {
        let turn_id = self.session().next_turn;
        self.emit(Event::TurnQueued(TurnQueued {
            first,
            ..TurnQueued::new(turn_id, prompt, origin)
        }));
        turn_id
    }

    /// A turn that was cancelled, overtaken or changed while its run got ready is not started, and
    /// that is no fault.
    pub(super) fn start(&mut self, offer: Offer) {
        if !self.session().still_offers(offer) {
            return;
        }
        let turn_id = offer.turn;
        let next = self.session().queue.iter().find(|turn| turn.id == turn_id);
        match self.check_spending(next.and_then(|turn| turn.sender.as_ref())) {
            Ok(()) => self.emit(Event::TurnStarted(TurnRef { turn_id })),
            Err(refusal) => self.fail_queued(turn_id, refusal.to_string()),
        }
    }

    pub(super) fn cancel(&mut self, turn: Option<TurnId>) -> Result<Accepted, Refusal> {
        let session = self.session();
        let running = session.running_turn_id();
        let next = session.queue.front().map(|turn| turn.id);
        let Some(id) = turn.or(running).or(next) else {
            return Ok(Accepted::Done);
        };
        if id >= session.next_turn {
            return Err(Refusal::NoTurn(id));
        }
        let queued = session.queue.iter().find(|turn| turn.id == id);
        match queued.map(|turn| turn.origin) {
            Some(Origin::Goal) => self.interrupt_goal("its turn was cancelled"),
            Some(_) => {
                self.end_queued(|turn| turn.id == id, Outcome::Cancelled, None);
                // An active goal was waiting for the end of this turn.
                if !self.session().is_busy() {
                    self.pursue_goal(Outcome::Cancelled);
                }
            }
            None if running == Some(id) => self.cancel_running(),
            None => {}
        }
        Ok(Accepted::Turn(id))
    }

    pub(super) fn cancel_running(&mut self) {
        if let Some(turn) = &self.session().turn
            && !turn.cancelling
        {
            self.emit(Event::TurnCancelling(TurnRef { turn_id: turn.id }));
            self.close_interactions(|_| true);
        }
    }

    /// Ends the running turn without a word from its agent. Its run may have saved it on its way
    /// out.
    pub(super) fn finish(&mut self, ending: Ending, usage: Usage, steers_heard: Option<usize>) {
        let session = self.session();
        let is_unsaved = session
            .running_turn_id()
            .is_some_and(|id| session.unsaved_turns.contains(&id));
        let saved = if is_unsaved && session.run.is_some() && !session.is_discarding_files() {
            Saved::Failed("its run ended first".into())
        } else {
            Saved::Unchanged
        };
        self.finish_saved(ending, usage, saved, steers_heard);
    }

    /// Ends the running turn, after closing everything that it left open. Without `steers_heard`,
    /// any of its steers may have reached the agent, so none is given again.
    pub(super) fn finish_saved(
        &mut self,
        ending: Ending,
        usage: Usage,
        saved: Saved,
        steers_heard: Option<usize>,
    ) {
        let Some(mut turn) = self.session().turn.clone() else {
            return;
        };
        // Agents answer a cancel in many ways, `end_turn` and errors among them.
        let outcome = if turn.cancelling {
            Outcome::Cancelled
        } else {
            ending.outcome()
        };
        // An agent that does not know its model's price says 0 as it goes.
        let running_cost = turn.cost_usd.filter(|cost| *cost > 0.0);
        let agents_word = Usage {
            cost_usd: usage.cost_usd.or(running_cost),
            ..usage
        };
        let usage = turn.metered.unwrap_or(agents_word.plausible());

        self.close_interactions(|_| true);
        for id in &turn.open_tool_calls {
            let update = Fields::default()
                .with("turn_id", &turn.id)
                .with("toolCallId", id)
                .with("status", &"failed")
                .with("unfinished", &true);
            self.emit(Event::ToolUpdated(update));
        }
        let is_saved = !matches!(saved, Saved::Failed(_));
        match saved {
            Saved::Unchanged => {}
            Saved::New(checkpoint) => self.save_checkpoint(checkpoint),
            Saved::Failed(why) => {
                let reason = format!("turn {} was not saved: {why}", turn.id);
                self.emit(Event::Fault(Fault::new("checkpoint", reason)));
            }
        }
        self.end_turn(TurnEnded {
            turn_id: turn.id,
            outcome,
            saved: Some(is_saved),
            stop_reason: ending.stop_reason(),
            error: ending.error(),
            usage,
            metered: turn.metered.is_some(),
            final_text: turn.final_text().into(),
            traceparent: turn.traceparent.take(),
        });

        // A cancel is meant for all that the turn was told.
        if let Some(heard) = steers_heard
            && heard < turn.steers.len()
            && !turn.cancelling
        {
            self.queue_unheard(turn.steers.split_off(heard));
        }
        self.pursue_goal(outcome);
        let is_review = turn.origin == Origin::Review;
        if is_review && outcome == Outcome::Done {
            self.queue_own_push(PushPurpose::Review);
        }
        if outcome == Outcome::Interrupted && self.may_continue(&turn) {
            let origin = if is_review {
                Origin::Review
            } else {
                Origin::Continue
            };
            self.queue(Prompt::text_from(turn.sender, CONTINUE), origin, true);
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
        let queue = &self.session().queue;
        let turns: Vec<_> = queue.iter().filter(|turn| which(turn)).cloned().collect();
        for turn in turns {
            self.end_turn(TurnEnded {
                turn_id: turn.id,
                outcome,
                stop_reason: None,
                error: error.clone(),
                usage: Usage::default(),
                metered: false,
                final_text: String::new(),
                saved: Some(true),
                traceparent: turn.traceparent,
            });
        }
    }

    /// Every turn ends through here, so that a task always learns how its attempt went.
    fn end_turn(&mut self, ended: TurnEnded) {
        let session = self.session();
        let task = session.settings.task_id.clone();
        let Some(task) = task.filter(|_| ended.turn_id == TASK_TURN) else {
            self.emit(Event::TurnEnded(ended));
            return;
        };
        let mut result = AttemptResult::new(&ended, session.refused_approvals);
        self.emit(Event::TurnEnded(ended.clone()));
        result.is_pushing = self.open_for_task(&ended);
        let settle = FollowUp::SettleAttempt(task, result);
        self.log.follow_ups.push(settle);
    }

    /// Nobody is there to send a pull request's feedback again.
    fn may_continue(&self, turn: &RunningTurn) -> bool {
        let session = self.session();
        let is_wanted =
            session.settings.on_interrupt == OnInterrupt::Continue || turn.origin == Origin::Review;
        is_wanted
            && session.interruptions <= limit::CONTINUATIONS
            && self.check_room(turn.sender.as_ref()).is_ok()
    }
}
