//! Changing what a session does while it lives: steering its turn, editing one that waits, and
//! configuring it.

use super::Draft;
use crate::{
    Accepted, Event, Origin, Prompt, Refusal, SessionConfigured, TurnId, TurnQueued, TurnSteered,
    limit,
};

impl Draft<'_> {
    /// Words that the running turn cannot take are the next turn.
    pub(super) fn steer(&mut self, prompt: Prompt, origin: Origin) -> TurnId {
        let session = self.session();
        let Some(turn) = &session.turn else {
            // They correct what waits, so they must not go before it.
            return self.queue(prompt, origin, false);
        };
        let size = |prompt: &Prompt| prompt.input.text().len();
        let kept_bytes: usize = turn.steers.iter().map(size).sum();
        let has_room =
            turn.steers.len() < limit::STEERS && kept_bytes + size(&prompt) <= limit::STEERS_BYTES;
        let can_steer = session.run.as_ref().is_some_and(|run| run.can_steer);
        // Otherwise they would overtake earlier words.
        let has_waiting = session.queue.iter().any(|turn| turn.was_steer);
        if !can_steer || !has_room || has_waiting || turn.cancelling {
            return self.queue_steer(prompt, origin);
        }
        let turn_id = turn.id;
        self.emit(Event::TurnSteered(TurnSteered {
            turn_id,
            input: prompt.input,
            blob: prompt.blob,
            sender: prompt.sender,
        }));
        turn_id
    }

    /// For those that came too late for their turn.
    pub(super) fn queue_unheard(&mut self, steers: Vec<Prompt>) {
        for steer in steers {
            self.queue_steer(steer, Origin::Prompt);
        }
    }

    pub(super) fn edit(&mut self, id: TurnId, prompt: Prompt) -> Result<Accepted, Refusal> {
        self.check_open()?;
        let session = self.session();
        if id >= session.next_turn {
            return Err(Refusal::NoTurn(id));
        }
        let queued = session.queue.iter().find(|turn| turn.id == id);
        let origin = queued.ok_or(Refusal::NotQueued(id))?.origin;
        self.check_spending(prompt.sender.as_ref())?;
        self.emit(Event::TurnEdited(TurnQueued::new(id, prompt, origin)));
        Ok(Accepted::Turn(id))
    }

    pub(super) fn configure(&mut self, change: SessionConfigured) -> Result<Accepted, Refusal> {
        self.check_open()?;
        let has_new_policy = change.permissions.is_some() || change.rules.is_some();
        if change != SessionConfigured::default() {
            self.emit(Event::SessionConfigured(change));
        }
        if has_new_policy {
            self.answer_by_policy();
        }
        Ok(Accepted::Done)
    }

    fn queue_steer(&mut self, prompt: Prompt, origin: Origin) -> TurnId {
        let turn_id = self.session().next_turn;
        self.emit(Event::TurnQueued(TurnQueued {
            first: true,
            steer: true,
            ..TurnQueued::new(turn_id, prompt, origin)
        }));
        turn_id
    }
}
