//! Follows a session's events as they happen, and lets the person answer the agent or cancel.

mod prompter;
mod tools;
mod view;

use std::{pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use daybook_api::{CancelTurn, Code, EventQuery, InteractionResponse, NoArg, Received, action};
use daybook_client::Client;
use daybook_domain::{
    Event, InteractionKind, InteractionOpened, Outcome, Prompt, Seq, SessionId, Step, TurnId,
    WaitReason, limit,
};
use futures::{
    Stream, StreamExt,
    future::{Fuse, FusedFuture, FutureExt, LocalBoxFuture},
};
use tokio::signal::unix::{SignalKind, signal};

use self::{prompter::Prompter, view::View};
use crate::{remote::Remote, terminal};

/// After this long without an event, the person is told what the session waits for.
const EXPLAIN_AFTER: Duration = Duration::from_secs(3);
/// The shell's exit status for SIGINT.
const INTERRUPTED: u8 = 128 + 2;

/// Follows one turn to its end. It puts approvals and questions to the person at the terminal, and
/// Ctrl-C cancels the turn.
pub async fn turn(
    remote: &Remote,
    session: &SessionId,
    turn: TurnId,
    after: Seq,
) -> Result<ExitCode> {
    steered_turn(remote, session, turn, after, None).await
}

/// The same. If `steer` comes too late for the turn, it goes on to the turn that `steer` becomes.
pub async fn steered_turn(
    remote: &Remote,
    session: &SessionId,
    turn: TurnId,
    after: Seq,
    steer: Option<Prompt>,
) -> Result<ExitCode> {
    let mut follower = TurnFollower {
        client: &remote.client,
        following_client: remote.following_client(),
        session,
        turn,
        steer,
        view: View::new(remote.json, Some(turn)),
        prompter: Prompter::new(),
        open: Vec::new(),
        answer: Fuse::terminated(),
        is_cancelling: false,
        explained: None,
        is_unreachable: false,
    };
    let mut events = pin!(follower.following_client.events(session, after));
    // Ctrl-C is heard around each call, since one to a frozen gateway takes long to fail.
    let mut interrupts = signal(SignalKind::interrupt())?;
    let join_and_follow = async {
        if after > Seq(0) {
            follower
                .view
                .show_earlier_losses(&remote.client, session)
                .await;
        }
        follower.follow(&mut events).await
    };
    tokio::select! {
        exit_code = join_and_follow => return exit_code,
        _ = interrupts.recv() => {}
    }
    let cancel_and_follow = async {
        follower.cancel().await?;
        follower.follow(&mut events).await
    };
    tokio::select! {
        exit_code = cancel_and_follow => exit_code,
        _ = interrupts.recv() => Ok(ExitCode::from(INTERRUPTED)),
    }
}

/// For a prompt that is not followed: says what the session has not saved or has lost so far.
pub async fn losses_only(remote: &Remote, session: &SessionId) {
    let mut view = View::new(remote.json, None);
    view.show_earlier_losses(&remote.client, session).await;
}

/// Shows everything after `after`, until Ctrl-C.
pub async fn session(remote: &Remote, session: &SessionId, after: Seq) -> Result<()> {
    let client = &remote.client;
    // A wrong id or an unreachable gateway fails here, without the stream's long retries.
    let read = client
        .call_on::<action::ReadSession>(session, &NoArg {})
        .await?;
    let mut view = View::new(remote.json, None);
    // With `--json` it prints the session's own log, and nothing else.
    if after == Seq(0) && !remote.json {
        let mut inherited = pin!(client.inherited_events(&read));
        while let Some(received) = inherited.next().await {
            view.show(&received?);
        }
    }
    let mut events = pin!(remote.following_client().events(session, after));
    while let Some(received) = events.next().await {
        match view.show(&received?) {
            Some(Step::Other(Event::InteractionOpened(opened)))
                if is_open(client, session, &opened).await =>
            {
                view.ask(&opened);
                say_how_to_answer(session, &opened);
            }
            Some(Step::Other(Event::SessionPurged(_))) => break,
            _ => {}
        }
    }
    Ok(())
}

struct TurnFollower<'a> {
    client: &'a Client,
    /// For the stream and for answers, which should survive a restart of the gateway.
    following_client: Client,
    session: &'a SessionId,
    turn: TurnId,
    steer: Option<Prompt>,
    view: View,
    /// `None` without a terminal.
    prompter: Option<Prompter>,
    /// What waits for the person. The first is being asked.
    open: Vec<InteractionOpened>,
    /// The person's answer to the first of `open`. The question stays up, through other events,
    /// until it is answered here or elsewhere.
    answer: Fuse<LocalBoxFuture<'static, Option<InteractionResponse>>>,
    is_cancelling: bool,
    /// The last reason for waiting that the person was told.
    explained: Option<WaitReason>,
    /// Whether the person has been told that the gateway does not answer.
    is_unreachable: bool,
}

impl TurnFollower<'_> {
    async fn follow(
        &mut self,
        events: &mut (impl Stream<Item = daybook_client::Result<Received>> + Unpin),
    ) -> Result<ExitCode> {
        loop {
            tokio::select! {
                received = events.next() => {
                    let received = received.context("the stream ended")??;
                    if let Some(exit_code) = self.handle(&received).await? {
                        return Ok(exit_code);
                    }
                }
                response = &mut self.answer, if !self.answer.is_terminated() => {
                    // At the end of input, the interaction waits for an answer from elsewhere.
                    if let Some(response) = response {
                        self.respond(&response).await?;
                    }
                }
                () = tokio::time::sleep(EXPLAIN_AFTER), if self.open.is_empty() => {
                    self.explain_wait().await;
                }
            }
        }
    }

    /// Returns the command's exit code once there is nothing left to follow.
    async fn handle(&mut self, received: &Received) -> Result<Option<ExitCode>> {
        let Some(step) = self.view.show(received) else {
            return Ok(None);
        };
        match step {
            Step::Other(Event::InteractionOpened(opened)) if opened.turn_id == Some(self.turn) => {
                self.enqueue(opened).await;
            }
            Step::Other(Event::InteractionResolved(resolved)) => {
                let is_first = self.open.first().is_some_and(|open| open.id == resolved.id);
                self.open.retain(|open| open.id != resolved.id);
                if is_first {
                    self.ask_first();
                }
            }
            Step::Ended { ended, .. } if ended.turn_id == self.turn => {
                let Some(next) = self.turn_of_late_steer(received.seq).await? else {
                    return Ok(Some(self.exit_code(ended.outcome)));
                };
                self.view.note(&format!(
                    "The words came too late, so they are turn {next}."
                ));
                self.view.show_only(next);
                self.turn = next;
            }
            Step::Other(Event::SessionPurged(_)) => return Ok(Some(ExitCode::FAILURE)),
            _ => {}
        }
        Ok(None)
    }

    async fn turn_of_late_steer(&mut self, ended: Seq) -> Result<Option<TurnId>> {
        let Some(steer) = self.steer.take() else {
            return Ok(None);
        };
        let query = EventQuery {
            after: Some(ended),
            limit: Some(limit::STEERS),
            ..EventQuery::default()
        };
        let client = &self.following_client;
        let page = client
            .call_on::<action::ListEvents>(self.session, &query)
            .await?;
        let lines = page.items.iter();
        let events = lines.filter_map(|line| Received::parse(line.text()).ok()?.event());
        Ok(steer.turn_if_unheard(events))
    }

    async fn enqueue(&mut self, opened: InteractionOpened) {
        if !is_open(self.client, self.session, &opened).await {
            return;
        }
        self.view.ask(&opened);
        if self.prompter.is_none() {
            say_how_to_answer(self.session, &opened);
        } else {
            self.open.push(opened);
            if self.open.len() == 1 {
                self.ask_first();
            }
        }
    }

    /// Stops asking what was being asked, and asks the first open interaction if there is one.
    fn ask_first(&mut self) {
        self.answer = match (&self.prompter, self.open.first()) {
            (Some(prompter), Some(first)) => {
                prompter.clone().ask(first.clone()).boxed_local().fuse()
            }
            _ => Fuse::terminated(),
        };
    }

    async fn respond(&mut self, response: &InteractionResponse) -> Result<()> {
        let sent = self
            .following_client
            .call_on::<action::Respond>(self.session, response);
        match sent.await {
            // It stays open, and is asked again.
            Err(error) if error.code() == Some(Code::Invalid) => {
                terminal::error(&error.to_string());
            }
            Err(error) if error.code() != Some(Code::AlreadyAnswered) => return Err(error.into()),
            Ok(_) | Err(_) => {
                self.open.remove(0);
            }
        }
        self.ask_first();
        Ok(())
    }

    async fn cancel(&mut self) -> Result<()> {
        self.is_cancelling = true;
        self.view
            .note("Cancelling. Press Ctrl-C again to leave without waiting.");
        let cancel = CancelTurn {
            turn_id: Some(self.turn),
        };
        self.client
            .call_on::<action::CancelPrompt>(self.session, &cancel)
            .await?;
        Ok(())
    }

    async fn explain_wait(&mut self) {
        let id = self.session;
        let read = self.client.call_on::<action::ReadSession>(id, &NoArg {});
        let session = match read.await {
            Ok(session) => session,
            Err(error) => {
                if !self.is_unreachable {
                    self.view.note(&format!("waiting: {error}; still trying"));
                }
                self.is_unreachable = true;
                return;
            }
        };
        self.is_unreachable = false;
        let Some(waiting) = session.waiting else {
            return;
        };
        if self.explained == Some(waiting.reason) {
            return;
        }
        self.explained = Some(waiting.reason);
        let explanation = match waiting.reason {
            WaitReason::NoRunner => "no runner can take this session; try `daybook doctor`",
            WaitReason::PoolFull => "every slot is taken, or the tenant is at its maxRuns",
            WaitReason::Starting => "the agent is starting",
            // Its event has said why.
            WaitReason::ModelRetry => return,
            WaitReason::AgentSilent => {
                &format!("the agent is silent; try `daybook sessions logs {id}`")
            }
        };
        self.view.note(&format!("waiting: {explanation}"));
    }

    fn exit_code(&self, outcome: Outcome) -> ExitCode {
        match outcome {
            Outcome::Done => ExitCode::SUCCESS,
            Outcome::Cancelled if self.is_cancelling => ExitCode::from(INTERRUPTED),
            Outcome::Failed | Outcome::Cancelled | Outcome::Interrupted => ExitCode::FAILURE,
        }
    }
}

/// For when there is no terminal to ask at.
fn say_how_to_answer(session: &SessionId, opened: &InteractionOpened) {
    let option = match opened.kind {
        InteractionKind::Question => " --answer JSON",
        InteractionKind::Approval => "",
    };
    let id = &opened.id;
    terminal::note(&format!(
        "To answer: daybook approve {session} {id}{option} (or --reject)"
    ));
}

/// A policy answers in the same commit that opens an interaction, so only the server can tell
/// whether one waits for a person. If it cannot be asked, the interaction is taken to be open.
async fn is_open(client: &Client, session: &SessionId, opened: &InteractionOpened) -> bool {
    match client
        .call_on::<action::ListPending>(session, &NoArg {})
        .await
    {
        Ok(pending) => pending.iter().any(|open| open.id == opened.id),
        Err(_) => true,
    }
}
