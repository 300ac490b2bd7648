//! `daybook run`, `send`, `edit`, `watch` and `cancel`: starts, steers, follows and cancels turns.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use daybook_api::{
    CancelTurn, CreatedSession, NewPrompt, PromptEdit, TurnQuery, TurnState, TurnView,
    action::{CancelPrompt, EditPrompt, GetTurn, SubmitPrompt},
};
use daybook_domain::{Fields, IfBusy, Prompt, Seq, SessionId, TurnId, text_block};

use crate::{
    args::wire_name, attach, follow, remote::Remote, session_options::SessionOptions, stdin,
    terminal,
};

#[derive(Subcommand)]
pub enum Prompts {
    /// Run one turn in a new session, by default in the current directory
    Run {
        #[command(flatten)]
        prompt: PromptArgs,
        #[command(flatten)]
        session: Box<SessionOptions>,
    },
    /// Run another turn in a session
    Send {
        session: SessionId,
        #[command(flatten)]
        prompt: PromptArgs,
        /// queue, steer, reject or interrupt
        #[arg(long, value_parser = wire_name::<IfBusy>)]
        if_busy: Option<IfBusy>,
        /// Give the words to the running turn; short for --if-busy steer
        #[arg(long, conflicts_with = "if_busy")]
        steer: bool,
    },
    /// Replace the prompt of a turn that is still queued
    Edit {
        session: SessionId,
        turn: u64,
        #[command(flatten)]
        words: Words,
    },
    /// Show a session from its start, and keep following it
    Watch {
        session: SessionId,
        /// Begin after this event
        #[arg(long, default_value_t = 0)]
        after: u64,
    },
    /// Cancel a session's running turn
    Cancel {
        session: SessionId,
        /// Cancel this turn instead
        #[arg(long)]
        turn: Option<u64>,
    },
}

#[derive(Args)]
pub struct Words {
    /// What to tell the agent; `-` reads it from stdin
    #[arg(required = true)]
    prompt: Vec<String>,
    /// A file to go with it, such as a screenshot; can be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
}

#[derive(Args)]
pub struct PromptArgs {
    #[command(flatten)]
    words: Words,
    /// Return once the prompt is accepted
    #[arg(long, short)]
    detach: bool,
}

impl Words {
    fn read(&self) -> Result<Vec<Fields>> {
        let attachments = attach::blocks(&self.attach)?;
        let mut input = vec![text_block(&stdin::words_or_stdin(&self.prompt)?)];
        input.extend(attachments);
        Ok(input)
    }
}

impl Prompts {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        match self {
            Self::Run { prompt, session } => run(remote, *session, prompt).await,
            Self::Send {
                session,
                prompt,
                if_busy,
                steer,
            } => {
                let if_busy = if_busy.or(steer.then_some(IfBusy::Steer));
                send(remote, &session, prompt, if_busy).await
            }
            Self::Edit {
                session,
                turn,
                words,
            } => {
                let edit = PromptEdit {
                    turn_id: TurnId(turn),
                    input: words.read()?,
                };
                let edited = remote.client.call_on::<EditPrompt>(&session, &edit).await?;
                remote.print(&edited, || terminal::note(&format!("Edited turn {turn}.")));
                Ok(ExitCode::SUCCESS)
            }
            Self::Watch { session, after } => {
                follow::session(remote, &session, Seq(after)).await?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Cancel { session, turn } => {
                cancel(remote, &session, turn.map(TurnId)).await?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// Follows a turn that was just accepted, or with `detach` only prints it.
pub async fn follow_or_detach(
    remote: &Remote,
    session: &SessionId,
    turn: &TurnView,
    detach: bool,
) -> Result<ExitCode> {
    if detach {
        remote.print(turn, || terminal::line(turn.turn_id));
        follow::losses_only(remote, session).await;
        return Ok(ExitCode::SUCCESS);
    }
    follow::turn(remote, session, turn.turn_id, seq_before(turn)).await
}

async fn run(remote: &Remote, options: SessionOptions, args: PromptArgs) -> Result<ExitCode> {
    let prompt = args.words.read()?;
    let created = options.create(&remote.client, Some(prompt)).await?;
    if args.detach {
        remote.print(&created, || terminal::line(&created.session.id));
        if created.is_resume {
            follow::losses_only(remote, &created.session.id).await;
        }
        return Ok(ExitCode::SUCCESS);
    }
    follow_first_turn(remote, &created).await
}

/// Follows the turn of the prompt that a session was created or resumed with.
pub async fn follow_first_turn(remote: &Remote, created: &CreatedSession) -> Result<ExitCode> {
    let session = &created.session.id;
    terminal::note(&format!("session {session}"));
    let turn_id = created.turn_id.context("the server started no turn")?;
    let after = if created.is_resume {
        let query = TurnQuery {
            turn_id,
            wait_ms: None,
        };
        seq_before(&remote.client.call_on::<GetTurn>(session, &query).await?)
    } else {
        Seq(0)
    };
    follow::turn(remote, session, turn_id, after).await
}

async fn send(
    remote: &Remote,
    session: &SessionId,
    args: PromptArgs,
    if_busy: Option<IfBusy>,
) -> Result<ExitCode> {
    let prompt = NewPrompt {
        input: args.words.read()?,
        if_busy,
        wait_ms: None,
    };
    let turn = remote
        .client
        .call_on::<SubmitPrompt>(session, &prompt)
        .await?;
    if if_busy == Some(IfBusy::Steer) && turn.state == TurnState::Queued {
        let id = turn.turn_id;
        terminal::note(&format!(
            "No running turn takes the words, so they are turn {id}."
        ));
    } else if if_busy == Some(IfBusy::Steer) && !args.detach {
        let (steer, _) = Prompt::new(prompt.input);
        let after = seq_before(&turn);
        return follow::steered_turn(remote, session, turn.turn_id, after, Some(steer)).await;
    }
    follow_or_detach(remote, session, &turn, args.detach).await
}

async fn cancel(remote: &Remote, session: &SessionId, turn_id: Option<TurnId>) -> Result<()> {
    let cancel = CancelTurn { turn_id };
    let cancelled = remote
        .client
        .call_on::<CancelPrompt>(session, &cancel)
        .await?;
    remote.print(&cancelled, || match &cancelled {
        Some(turn) => terminal::note(&format!("Cancelled turn {}.", turn.turn_id)),
        None => terminal::note("No turn is running or waiting."),
    });
    Ok(())
}

/// The event just before the turn's `turn.queued`.
fn seq_before(turn: &TurnView) -> Seq {
    Seq(turn.sequence.0 - 1)
}
