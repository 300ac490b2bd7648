//! `daybook goal`.

use anyhow::Result;
use clap::Subcommand;
use daybook_api::{
    GoalStart, NewGoal, NoArg,
    action::{CancelGoal, CreateGoal, GetGoal, PauseGoal, ResumeGoal},
};
use daybook_domain::{Budget, SessionId};

use crate::{
    remote::{Remote, millis},
    terminal,
};

#[derive(Subcommand)]
pub enum Goal {
    /// Give a session a goal, and start on it
    Create {
        session: SessionId,
        objective: String,
        /// How the agent can tell that it is complete
        #[arg(long)]
        criterion: Option<String>,
        /// The most turns to spend [default: 50]
        #[arg(long)]
        turns: Option<u64>,
        /// The most tokens to spend
        #[arg(long)]
        tokens: Option<u64>,
        /// The most time to spend in turns, such as 2h
        #[arg(long, value_parser = millis)]
        time: Option<u64>,
    },
    /// Show its goal
    Show { session: SessionId },
    /// Start no more turns for now
    Pause { session: SessionId },
    /// Go on with a paused or blocked goal
    Resume { session: SessionId },
    /// Remove its goal
    Cancel { session: SessionId },
}

impl Goal {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Create {
                session,
                objective,
                criterion,
                turns,
                tokens,
                time,
            } => {
                let budget = Some(Budget {
                    turns,
                    tokens,
                    wall_clock_ms: time,
                });
                let goal = NewGoal {
                    objective,
                    completion_criterion: criterion,
                    budget,
                    start: Some(true),
                };
                remote.show_on::<CreateGoal>(&session, &goal, &[]).await
            }
            Self::Show { session } => {
                let view = remote
                    .client
                    .call_on::<GetGoal>(&session, &NoArg {})
                    .await?;
                remote.print_as(&view, || {
                    view.goal.as_ref().map_or_else(
                        || terminal::note("It has no goal."),
                        |goal| remote.print(goal, &[]),
                    );
                });
                Ok(())
            }
            Self::Pause { session } => remote.show_on::<PauseGoal>(&session, &NoArg {}, &[]).await,
            Self::Resume { session } => {
                remote
                    .show_on::<ResumeGoal>(&session, &GoalStart { start: Some(true) }, &[])
                    .await
            }
            Self::Cancel { session } => {
                remote.show_on::<CancelGoal>(&session, &NoArg {}, &[]).await
            }
        }
    }
}
