//! Setting a goal, and deciding after each turn whether it gets another.

use super::Draft;
use crate::{
    Accepted, Budget, Declaration, Event, Goal, GoalChanged, GoalCreated, GoalStatus, Origin,
    Outcome, Principal, Prompt, Refusal, Verdict, limit, name_of,
};

impl Draft<'_> {
    pub(super) fn create_goal(
        &mut self,
        objective: String,
        completion_criterion: Option<String>,
        budget: Budget,
        start: bool,
        sender: Option<&Principal>,
    ) -> Result<Accepted, Refusal> {
        self.check_open()?;
        if self
            .session()
            .goal
            .as_ref()
            .is_some_and(|goal| goal.status != GoalStatus::Complete)
        {
            return Err(Refusal::GoalExists);
        }
        if start {
            self.check_room(sender)?;
        }
        self.set_default_title(&Prompt::text(&objective));
        let goal_id = format!("goal_{}", self.log.head.next());
        let budget = Budget {
            turns: budget.turns.or(Some(limit::DEFAULT_GOAL_TURNS)),
            ..budget
        };
        self.emit(Event::GoalCreated(GoalCreated {
            goal_id,
            objective,
            completion_criterion,
            budget,
            sender: sender.cloned(),
        }));
        if start {
            self.next_goal_turn();
        }
        self.goal().map(Accepted::Goal)
    }

    pub(super) fn pause_goal(&mut self) -> Result<Accepted, Refusal> {
        match self.goal()?.status {
            GoalStatus::Active => self.leave_active(Event::GoalPaused, None),
            status => return Err(wrong_status(status)),
        }
        self.goal().map(Accepted::Goal)
    }

    pub(super) fn resume_goal(
        &mut self,
        start: bool,
        sender: Option<&Principal>,
    ) -> Result<Accepted, Refusal> {
        let goal = self.goal()?;
        self.check_open()?;
        match goal.status {
            GoalStatus::Paused | GoalStatus::Blocked => {}
            GoalStatus::Active | GoalStatus::Complete => return Err(wrong_status(goal.status)),
        }
        if let Some(reason) = goal.budget_exhausted() {
            return Err(Refusal::GoalStatus(reason));
        }
        if start {
            self.check_room(sender)?;
        }
        self.emit(Event::GoalResumed(GoalChanged {
            goal_id: goal.goal_id,
            reason: None,
            sender: sender.cloned(),
        }));
        if start {
            self.next_goal_turn();
        }
        self.goal().map(Accepted::Goal)
    }

    pub(super) fn cancel_goal(&mut self) -> Result<Accepted, Refusal> {
        let goal = self.goal()?;
        self.remove_goal();
        Ok(Accepted::Goal(goal))
    }

    pub(super) fn remove_goal(&mut self) {
        self.leave_active(Event::GoalCancelled, None);
    }

    /// A goal that was paused while its turn ran can still be finished by that turn.
    pub(super) fn declare_goal(&mut self, declaration: &Declaration) {
        let status = self.session().goal.as_ref().map(|goal| goal.status);
        if !matches!(status, Some(GoalStatus::Active | GoalStatus::Paused)) {
            return;
        }
        let reason = Some(limit::first_chars(&declaration.reason, limit::PREVIEW_CHARS).into());
        match declaration.status {
            Verdict::Complete => self.leave_active(Event::GoalCompleted, reason),
            Verdict::Blocked => self.leave_active(Event::GoalBlocked, reason),
        }
    }

    /// What a turn's end means for the goal.
    pub(super) fn pursue_goal(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Done => self.next_goal_turn(),
            Outcome::Failed | Outcome::Cancelled | Outcome::Interrupted => {
                self.interrupt_goal(&format!("a turn ended as {}", name_of(&outcome)));
            }
        }
    }

    pub(super) fn interrupt_goal(&mut self, reason: &str) {
        if self.active_goal().is_some() {
            self.leave_active(Event::GoalPaused, Some(reason.into()));
        }
    }

    /// While other turns wait or run it queues nothing, since the last of them leads here again.
    fn next_goal_turn(&mut self) {
        let Some(goal) = self.active_goal() else {
            return;
        };
        let sender = self.session().goal_sender.clone();
        if let Some(reason) = goal.budget_exhausted().or_else(|| goal.stalled()) {
            self.leave_active(Event::GoalBlocked, Some(reason));
        } else if let Err(refusal) = self.check_spending(sender.as_ref()) {
            self.leave_active(Event::GoalBlocked, Some(refusal.to_string()));
        } else if !self.session().is_busy() {
            self.queue(
                Prompt::text_from(sender, &goal.next_prompt()),
                Origin::Goal,
                false,
            );
        }
    }

    /// Emits the event that takes the goal out of `active`, and cancels its waiting turn.
    fn leave_active(&mut self, event: fn(GoalChanged) -> Event, reason: Option<String>) {
        if let Ok(Goal { goal_id, .. }) = self.goal() {
            self.emit(event(GoalChanged {
                goal_id,
                reason,
                sender: None,
            }));
            self.end_queued(|turn| turn.origin == Origin::Goal, Outcome::Cancelled, None);
        }
    }

    fn goal(&self) -> Result<Goal, Refusal> {
        self.session().goal.clone().ok_or(Refusal::NoGoal)
    }

    fn active_goal(&self) -> Option<Goal> {
        self.goal()
            .ok()
            .filter(|goal| goal.status == GoalStatus::Active)
    }
}

fn wrong_status(status: GoalStatus) -> Refusal {
    Refusal::GoalStatus(format!("it is {}", name_of(&status)))
}
