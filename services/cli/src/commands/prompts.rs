//! Running turns: `run`, `send`, `watch`, `cancel`, `pending` and `approve`.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use daybook_api::{
    CancelTurn, InteractionResponse, NewPrompt, NoArg, TurnQuery, TurnView,
    action::{CancelPrompt, GetTurn, ListAllPending, ListPending, Respond, SubmitPrompt},
};
use daybook_domain::{Decision, IfBusy, InteractionId, Seq, SessionId, TurnId};

use super::sessions::SessionOptions;
use crate::{
    follow,
    remote::{PageArgs, Remote, wire_name},
    stdin, terminal,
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
        /// queue, reject or interrupt
        #[arg(long, value_parser = wire_name::<IfBusy>)]
        if_busy: Option<IfBusy>,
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
    /// List the approvals and questions that wait for a person
    Pending {
        session: Option<SessionId>,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Answer an approval or a question
    Approve {
        session: SessionId,
        /// Needed only if several are open
        id: Option<InteractionId>,
        /// Refuse it
        #[arg(long, group = "how")]
        reject: bool,
        /// Pick one of the agent's own options
        #[arg(long, group = "how", value_name = "OPTION_ID")]
        option: Option<String>,
        /// Answer a question with this object
        #[arg(long, group = "how", value_name = "JSON")]
        answer: Option<String>,
    },
}

#[derive(Args)]
pub struct PromptArgs {
    /// What to tell the agent; `-` reads it from stdin
    #[arg(required = true)]
    prompt: Vec<String>,
    /// Return once the prompt is accepted
    #[arg(long, short)]
    detach: bool,
}

impl Prompts {
    pub async fn run(self, remote: &Remote) -> Result<ExitCode> {
        let client = &remote.client;
        match self {
            Self::Run { prompt, session } => {
                let created = session
                    .create(remote, Some(stdin::words_or_stdin(&prompt.prompt)?))
                    .await?;
                let id = &created.session.id;
                if prompt.detach {
                    remote.print_as(&created, || terminal::out(&format!("{id}\n")));
                    return Ok(ExitCode::SUCCESS);
                }
                terminal::note(&format!("session {id}"));
                let turn = created.turn_id.context("the server started no turn")?;
                let after = if created.is_resume {
                    Seq(client
                        .call_on::<GetTurn>(
                            id,
                            &TurnQuery {
                                turn_id: turn,
                                wait_ms: None,
                            },
                        )
                        .await?
                        .sequence
                        .0
                        - 1)
                } else {
                    Seq(0)
                };
                return follow::turn(remote, id, turn, after).await;
            }
            Self::Send {
                session,
                prompt,
                if_busy,
            } => {
                let turn = client
                    .call_on::<SubmitPrompt>(
                        &session,
                        &NewPrompt {
                            if_busy,
                            ..NewPrompt::text(&stdin::words_or_stdin(&prompt.prompt)?)
                        },
                    )
                    .await?;
                return see_through(remote, &session, &turn, prompt.detach).await;
            }
            Self::Watch { session, after } => follow::session(remote, &session, Seq(after)).await?,
            Self::Cancel { session, turn } => {
                let cancelled = client
                    .call_on::<CancelPrompt>(
                        &session,
                        &CancelTurn {
                            turn_id: turn.map(TurnId),
                        },
                    )
                    .await?;
                let told = cancelled
                    .as_ref()
                    .map_or("No turn is running or waiting.".into(), |turn| {
                        format!("Cancelled turn {}.", turn.turn_id)
                    });
                remote.print_as(&cancelled, || terminal::note(&told));
            }
            Self::Pending { session, page } => {
                let columns = &["sessionId", "id", "kind", "openedAt", "title"];
                match session {
                    Some(session) => {
                        remote
                            .show_on::<ListPending>(&session, &NoArg {}, columns)
                            .await?;
                    }
                    None => remote.show::<ListAllPending>(&page.into(), columns).await?,
                }
            }
            Self::Approve {
                session,
                id,
                reject,
                option,
                answer,
            } => {
                let id = match id {
                    Some(id) => id,
                    None => match &client.call_on::<ListPending>(&session, &NoArg {}).await?[..] {
                        [only] => only.id.clone(),
                        [] => bail!("nothing in this session waits for an answer"),
                        _ => bail!("several are open; name one from `daybook pending {session}`"),
                    },
                };
                let response = match (option, answer) {
                    (Some(option), _) => InteractionResponse::choose(id, option),
                    (_, Some(answer)) => InteractionResponse::answer(
                        id,
                        serde_json::from_str(&answer).context("--answer is not a JSON object")?,
                    ),
                    _ => InteractionResponse::decide(
                        id,
                        if reject {
                            Decision::Rejected
                        } else {
                            Decision::Approved
                        },
                    ),
                };
                client.call_on::<Respond>(&session, &response).await?;
                remote.print_as(&response, || {
                    terminal::note(&format!("Answered {}.", response.id));
                });
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Follows a turn that was just accepted, or with `detach` only prints it.
pub async fn see_through(
    remote: &Remote,
    session: &SessionId,
    turn: &TurnView,
    detach: bool,
) -> Result<ExitCode> {
    if !detach {
        return follow::turn(remote, session, turn.turn_id, Seq(turn.sequence.0 - 1)).await;
    }
    remote.print_as(turn, || terminal::out(&format!("{}\n", turn.turn_id)));
    Ok(ExitCode::SUCCESS)
}
