//! A session's goal.

use daybook_api::{
    Code, GoalStart, GoalView, NewGoal, NoArg,
    action::{CancelGoal, CreateGoal, GetGoal, PauseGoal, ResumeGoal},
};
use daybook_domain::{Accepted, Command, Goal};

use super::{
    call::{Call, Handle, unexpected},
    checks::{check_optional_text, check_text},
};
use crate::failure::{Result, require};

impl Handle for CreateGoal {
    async fn handle(call: &Call, new: NewGoal) -> Result<Goal> {
        check_text("objective", &new.objective)?;
        check_optional_text("completionCriterion", new.completion_criterion.as_deref())?;
        let budget = new.budget.unwrap_or_default();
        for (path, amount) in [
            ("budget.turns", budget.turns),
            ("budget.tokens", budget.tokens),
            ("budget.wallClockMs", budget.wall_clock_ms),
        ] {
            require(amount != Some(0), || {
                Code::Invalid.at(path, "must be at least 1")
            })?;
        }
        let create = Command::CreateGoal {
            objective: new.objective,
            completion_criterion: new.completion_criterion,
            budget,
            start: new.start.unwrap_or(false),
        };
        change(call, create).await
    }
}

impl Handle for GetGoal {
    async fn handle(call: &Call, _: NoArg) -> Result<GoalView> {
        Ok(GoalView {
            goal: call.load_session().await?.session.goal,
        })
    }
}

impl Handle for PauseGoal {
    async fn handle(call: &Call, _: NoArg) -> Result<Goal> {
        change(call, Command::PauseGoal).await
    }
}

impl Handle for ResumeGoal {
    async fn handle(call: &Call, GoalStart { start }: GoalStart) -> Result<Goal> {
        let start = start.unwrap_or(false);
        change(call, Command::ResumeGoal { start }).await
    }
}

impl Handle for CancelGoal {
    async fn handle(call: &Call, _: NoArg) -> Result<Goal> {
        change(call, Command::CancelGoal).await
    }
}

async fn change(call: &Call, command: Command) -> Result<Goal> {
    match call.command(command).await? {
        Accepted::Goal(goal) => Ok(goal),
        other => unexpected(&other),
    }
}
