//! `daybook fork` and `rewind`: go back to the end of a turn, in a new session or in the same.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use daybook_api::{
    ForkedSession, NewFork, RewindTo,
    action::{ForkSession, RewindSession},
};
use daybook_domain::{AdapterId, Json, Rewound, SessionAccess, SessionId, TurnId};

use super::prompts;
use crate::{
    args::{millis, wire_name},
    remote::Remote,
    stdin, terminal,
};

#[derive(Subcommand)]
pub enum Branches {
    /// Start a new session with another's conversation and files, as of the end of a turn
    Fork(Fork),
    /// Take a session's conversation and files back to the end of a turn
    Rewind {
        session: SessionId,
        /// See `daybook sessions turns`. A later one undoes a rewind
        turn: u64,
        /// How long to wait for the session to be idle, such as 5m [default: 30s]
        #[arg(long, value_parser = millis, value_name = "TIME")]
        wait: Option<u64>,
    },
}

#[derive(Args)]
pub struct Fork {
    session: SessionId,
    /// A first prompt for the fork; `-` reads it from stdin
    prompt: Vec<String>,
    /// See `daybook sessions turns` [default: the last that ended]
    #[arg(long, short)]
    turn: Option<u64>,
    /// Another agent, which gets the files and a transcript
    #[arg(long, short)]
    adapter: Option<AdapterId>,
    /// The fork's id
    #[arg(long)]
    id: Option<SessionId>,
    #[arg(long)]
    title: Option<String>,
    /// private, view or edit; a private session's forks are private
    #[arg(long, value_parser = wire_name::<SessionAccess>)]
    access: Option<SessionAccess>,
    /// Return once the prompt is accepted
    #[arg(long, short)]
    detach: bool,
}

impl Branches {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::Fork(fork) => fork.run(remote).await,
            Self::Rewind {
                session,
                turn,
                wait,
            } => {
                let to = RewindTo {
                    turn_id: TurnId(turn),
                    wait_ms: wait,
                };
                let rewound = remote
                    .client
                    .call_on::<RewindSession>(&session, &to)
                    .await?;
                remote.print(&rewound, || say_rewound(&rewound));
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

impl Fork {
    async fn run(self, remote: &Remote) -> Result<ExitCode> {
        let mut new = NewFork {
            turn_id: self.turn.map(TurnId),
            id: self.id,
            title: self.title,
            adapter: self.adapter,
            access: self.access,
            prompt: None,
        };
        if !self.prompt.is_empty() {
            new.prompt = Some(Json::of(&stdin::words_or_stdin(&self.prompt)?));
        }
        let forked = remote
            .client
            .call_on::<ForkSession>(&self.session, &new)
            .await?;
        if !remote.json {
            say_forked(&forked);
        }
        if new.prompt.is_some() && !self.detach {
            return prompts::follow_first_turn(remote, &forked.created).await;
        }
        remote.print(&forked, || terminal::line(&forked.created.session.id));
        Ok(ExitCode::SUCCESS)
    }
}

fn say_forked(forked: &ForkedSession) {
    if let Some(from) = &forked.created.session.forked_from {
        let verb = if forked.created.is_resume {
            "It was already forked"
        } else {
            "Forked"
        };
        terminal::note(&format!(
            "{verb} from {} at the end of turn {}.",
            from.session_id, from.turn_id
        ));
    }
    if !forked.files {
        terminal::notice(
            "Both sessions work in the same directory, with its files as they are now.",
        );
    }
}

fn say_rewound(rewound: &Rewound) {
    terminal::note(&format!("Rewound to the end of turn {}.", rewound.turn_id));
    if !rewound.files {
        terminal::notice("The session works in a directory, whose files are left as they are.");
    }
    if !rewound.lost_jobs.is_empty() {
        terminal::notice(
            "What `daybook shell` changed after the last turn is gone, and no rewind brings it back.",
        );
    }
    for turn in &rewound.lost_turns {
        terminal::notice(&format!(
            "Turn {turn} was not saved, so no rewind leads back to it."
        ));
    }
}
