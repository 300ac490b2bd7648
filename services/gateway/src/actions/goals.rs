//! A session's goal.

use daybook_api::{
    Code, GoalStart, GoalView, NewGoal, NoArg,
    action::{CancelGoal, CreateGoal, GetGoal, PauseGoal, ResumeGoal},
};
use daybook_domain::{Accepted, Command, Goal};

use super::check_text;
use crate::{
    call::{Call, Handle, unexpected},
    failure::{Result, require},
};

impl Handle for CreateGoal {
    async fn handle(
        call: &Call,
        NewGoal {
            objective,
            completion_criterion,
            budget,
            start,
        }: NewGoal,
    ) -> Result<Goal> {
        check_text("objective", &objective)?;
        completion_criterion
            .iter()
            .try_for_each(|text| check_text("completionCriterion", text))?;
        let budget = budget.unwrap_or_default();
        for (path, amount) in [
            ("budget.turns", budget.turns),
            ("budget.tokens", budget.tokens),
            ("budget.wallClockMs", budget.wall_clock_ms),
        ] {
            require(amount != Some(0), || {
                Code::Invalid.at(path, "must be at least 1")
            })?;
        }
        change(
            call,
            Command::CreateGoal {
                objective,
                completion_criterion,
                budget,
                start: start.unwrap_or(false),
            },
        )
        .await
    }
}

impl Handle for GetGoal {
    async fn handle(call: &Call, _: NoArg) -> Result<GoalView> {
        Ok(GoalView {
            goal: call.row().await?.session.goal,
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
        change(
            call,
            Command::ResumeGoal {
                start: start.unwrap_or(false),
            },
        )
        .await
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
