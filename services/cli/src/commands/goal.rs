//! `daybook goal`: keeps a session working toward an objective.

use anyhow::Result;
use clap::{Args, Subcommand};
use daybook_api::{
    GoalStart, NewGoal, NoArg,
    action::{CancelGoal, CreateGoal, GetGoal, PauseGoal, ResumeGoal},
};
use daybook_domain::{Budget, SessionId};

use crate::{args::millis, remote::Remote, table, terminal};

#[derive(Subcommand)]
pub enum Goal {
    /// Give a session a goal, and start on it
    Create(Create),
    /// Show its goal
    Show { session: SessionId },
    /// Start no more turns for now
    Pause { session: SessionId },
    /// Go on with a paused or blocked goal
    Resume { session: SessionId },
    /// Remove its goal
    Cancel { session: SessionId },
}

#[derive(Args)]
pub struct Create {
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
}

impl Goal {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Create(create) => create.run(remote).await,
            Self::Show { session } => show(remote, &session).await,
            Self::Pause { session } => remote.show_on::<PauseGoal>(&session, &NoArg {}).await,
            Self::Resume { session } => {
                let start = GoalStart { start: Some(true) };
                remote.show_on::<ResumeGoal>(&session, &start).await
            }
            Self::Cancel { session } => remote.show_on::<CancelGoal>(&session, &NoArg {}).await,
        }
    }
}

impl Create {
    async fn run(self, remote: &Remote) -> Result<()> {
        let goal = NewGoal {
            objective: self.objective,
            completion_criterion: self.criterion,
            budget: Some(Budget {
                turns: self.turns,
                tokens: self.tokens,
                wall_clock_ms: self.time,
            }),
            start: Some(true),
        };
        remote.show_on::<CreateGoal>(&self.session, &goal).await
    }
}

async fn show(remote: &Remote, session: &SessionId) -> Result<()> {
    let view = remote.client.call_on::<GetGoal>(session, &NoArg {}).await?;
    remote.print(&view, || match &view.goal {
        Some(goal) => terminal::out(&table::fields(goal)),
        None => terminal::note("It has no goal."),
    });
    Ok(())
}
