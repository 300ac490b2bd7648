//! Shows a session's events as they happen: the agent's text on stdout, and all else on stderr.

use std::{collections::HashMap, pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use daybook_api::{CancelTurn, Code, NoArg, Received, action};
use daybook_domain::{
    Event, InteractionKind, InteractionOpened, Outcome, Restored, Seq, SessionId, TurnId, TurnRef,
    WaitReason, limit, name_of, text_of,
};
use futures::{StreamExt, future::OptionFuture};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    prompter::{self, Prompter},
    remote::Remote,
    terminal::{self, visible},
};

/// A turn outlives an outage, so its viewer waits one out.
pub const TIMEOUT: Duration = Duration::from_mins(10);
const QUIET: Duration = Duration::from_secs(3);
const INTERRUPTED: u8 = 128 + 2;

/// Follows one turn to its end. It puts approvals to the person at the terminal, and Ctrl-C cancels the turn.
pub async fn turn(
    remote: &Remote,
    session: &SessionId,
    turn: TurnId,
    after: Seq,
) -> Result<ExitCode> {
    let client = remote.client.clone().patience(TIMEOUT);
    let mut events = pin!(client.events(session, after));
    let mut view = View::new(remote, session, Some(turn));
    let (mut prompter, mut interrupts) = (Prompter::new(), signal(SignalKind::interrupt())?);
    let interactive = prompter.is_some();
    let (mut open, mut cancelling, mut explained) = (Vec::<InteractionOpened>::new(), false, None);
    loop {
        // A question stays up, through other events, until it is answered here or elsewhere.
        let shown = open.first().cloned();
        let asking: OptionFuture<_> = prompter
            .as_mut()
            .zip(shown.as_ref())
            .map(|(prompter, shown)| prompter.ask(shown))
            .into();
        let mut asking = Box::pin(asking);
        let mut at_end_of_input = false;
        while open.first().map(|first| &first.id) == shown.as_ref().map(|shown| &shown.id) {
            tokio::select! {
                received = events.next() => match view.show(&received.context("the stream ended")??) {
                    Some(Event::InteractionOpened(opened)) if opened.turn_id == Some(turn) => {
                        if !interactive {
                            view.say_how_to_answer(&opened).await;
                        } else if is_open(remote, session, &opened).await {
                            open.push(opened);
                        }
                    }
                    Some(Event::InteractionResolved(resolved)) => open.retain(|each| each.id != resolved.id),
                    Some(Event::TurnEnded(ended)) if ended.turn_id == turn => return Ok(exit_code(ended.outcome, cancelling)),
                    Some(Event::SessionPurged(_)) => return Ok(ExitCode::FAILURE),
                    _ => {}
                },
                Some(response) = &mut asking, if !at_end_of_input => {
                    let Some(response) = response else { at_end_of_input = true; continue };
                    match client.call_on::<action::Respond>(session, &response).await {
                        Err(error) if error.code() == Some(Code::Invalid) => terminal::error(&error.to_string()),
                        Err(error) if error.code() != Some(Code::AlreadyAnswered) => return Err(error.into()),
                        _ => _ = open.remove(0),
                    }
                    break;
                }
                _ = interrupts.recv() => {
                    if std::mem::replace(&mut cancelling, true) {
                        return Ok(ExitCode::from(INTERRUPTED));
                    }
                    view.note("Cancelling. Press Ctrl-C again to leave without waiting.");
                    remote.client.call_on::<action::CancelPrompt>(session, &CancelTurn { turn_id: Some(turn) }).await?;
                }
                () = tokio::time::sleep(QUIET), if open.is_empty() => view.explain_wait(&mut explained).await,
            }
        }
    }
}

/// Shows everything after `after`, until Ctrl-C.
pub async fn session(remote: &Remote, session: &SessionId, after: Seq) -> Result<()> {
    remote
        .client
        .call_on::<action::ReadStatus>(session, &NoArg {})
        .await?;
    let mut events = pin!(
        remote
            .client
            .clone()
            .patience(TIMEOUT)
            .events(session, after)
    );
    let mut view = View::new(remote, session, None);
    while let Some(received) = events.next().await {
        match view.show(&received?) {
            Some(Event::InteractionOpened(opened)) => view.say_how_to_answer(&opened).await,
            Some(Event::SessionPurged(_)) => break,
            _ => {}
        }
    }
    Ok(())
}

/// A policy answers in the same commit that opens an interaction, so its event alone does not show.
async fn is_open(remote: &Remote, session: &SessionId, opened: &InteractionOpened) -> bool {
    let pending = remote
        .client
        .call_on::<action::ListPending>(session, &NoArg {})
        .await;
    pending.map_or(true, |pending| {
        pending.iter().any(|open| open.id == opened.id)
    })
}

fn exit_code(outcome: Outcome, cancelled_here: bool) -> ExitCode {
    match outcome {
        Outcome::Done => ExitCode::SUCCESS,
        Outcome::Cancelled if cancelled_here => ExitCode::from(INTERRUPTED),
        Outcome::Failed | Outcome::Cancelled | Outcome::Interrupted => ExitCode::FAILURE,
    }
}

struct View<'a> {
    remote: &'a Remote,
    session: &'a SessionId,
    /// The one turn whose output is shown.
    only: Option<TurnId>,
    mid_line: bool,
    titles: HashMap<String, String>,
}

impl<'a> View<'a> {
    fn new(remote: &'a Remote, session: &'a SessionId, only: Option<TurnId>) -> Self {
        Self {
            remote,
            session,
            only,
            mid_line: false,
            titles: HashMap::new(),
        }
    }

    fn show(&mut self, received: &Received) -> Option<Event> {
        let event = received.event();
        let turn = received.data.read::<TurnRef>().map(|of| of.turn_id);
        if self.only.zip(turn).is_some_and(|(only, turn)| only != turn) {
            return event;
        }
        if self.remote.json {
            terminal::out(&format!("{}\n", received.line));
        }
        match event.as_ref()? {
            Event::InteractionOpened(opened) => self.show_interaction(opened),
            _ if self.remote.json => {}
            Event::Text(delta) => {
                terminal::out(&terminal::plain(&delta.text));
                self.mid_line = !delta.text.ends_with('\n');
            }
            other => self.describe(other).iter().for_each(|line| self.note(line)),
        }
        event
    }

    fn describe(&mut self, event: &Event) -> Option<String> {
        Some(match event {
            Event::TurnQueued(queued) if self.only.is_none() => {
                format!("> {}", limit::first_chars(&text_of(&queued.input), 2_000))
            }
            Event::ToolCalled(call) | Event::ToolUpdated(call) => {
                let id: String = call.get("toolCallId")?;
                let title = self.titles.entry(id.clone()).or_insert(id);
                let renamed = call
                    .get("title")
                    .is_some_and(|new: String| std::mem::replace(title, new.clone()) != new);
                match call.get::<String>("status").as_deref() {
                    Some(status @ ("completed" | "failed")) => format!("tool: {title} ({status})"),
                    _ if renamed || matches!(event, Event::ToolCalled(_)) => {
                        format!("tool: {title}")
                    }
                    _ => return None,
                }
            }
            Event::PlanUpdated(plan) => {
                let mark = |entry: &Value| {
                    [("completed", 'x'), ("in_progress", '>')]
                        .iter()
                        .find(|(status, _)| entry["status"] == *status)
                        .map_or(' ', |mark| mark.1)
                };
                let step = |entry: &Value| {
                    format!(
                        "\n  [{}] {}",
                        mark(entry),
                        entry["content"].as_str().unwrap_or_default()
                    )
                };
                format!(
                    "plan:{}",
                    plan.get::<Vec<Value>>("entries")?
                        .iter()
                        .map(step)
                        .collect::<String>()
                )
            }
            Event::InteractionResolved(resolved) => {
                format!("{} by {}", name_of(&resolved.decision), resolved.by)
            }
            Event::RunReady(ready) if ready.restored != Restored::None => {
                format!("restored: {}", name_of(&ready.restored))
            }
            Event::ShellRan(ran) => format!(
                "$ {} (exit {})",
                ran.command,
                ran.output.exit_code.unwrap_or(-1)
            ),
            Event::Fault(fault) => format!("fault ({}): {}", fault.kind, fault.reason),
            Event::TurnEnded(ended) => {
                self.titles.clear();
                let error = ended
                    .error
                    .as_ref()
                    .map(|error| format!(": {error}"))
                    .unwrap_or_default();
                format!("turn {} {}{error}", ended.turn_id, name_of(&ended.outcome))
            }
            Event::GoalCompleted(goal) | Event::GoalBlocked(goal) | Event::GoalPaused(goal) => {
                format!(
                    "{}: {}",
                    event.kind(),
                    goal.reason.as_deref().unwrap_or("by request")
                )
            }
            _ => return None,
        })
    }

    fn show_interaction(&mut self, opened: &InteractionOpened) {
        self.end_line();
        terminal::notice(&format!(
            "{}: {}",
            name_of(&opened.kind),
            visible(&opened.title)
        ));
        opened
            .tool_call
            .iter()
            .map(prompter::details)
            .filter(|text| !text.is_empty())
            .for_each(|text| terminal::note(&text));
    }

    /// Without a terminal to ask at, says how to answer.
    async fn say_how_to_answer(&self, opened: &InteractionOpened) {
        if is_open(self.remote, self.session, opened).await {
            let how = if opened.kind == InteractionKind::Question {
                " --answer JSON"
            } else {
                ""
            };
            terminal::note(&format!(
                "To answer: daybook approve {} {}{how} (or --reject)",
                self.session, opened.id
            ));
        }
    }

    async fn explain_wait(&mut self, explained: &mut Option<WaitReason>) {
        let Ok(session) = self
            .remote
            .client
            .call_on::<action::ReadSession>(self.session, &NoArg {})
            .await
        else {
            return;
        };
        let reason = session.waiting.map(|waiting| waiting.reason);
        match reason.filter(|_| std::mem::replace(explained, reason) != reason) {
            Some(WaitReason::NoRunner) => {
                self.note("waiting: no runner offers this adapter; try `daybook doctor`");
            }
            Some(WaitReason::PoolFull) => {
                self.note("waiting: every slot is taken, or the tenant is at its maxRuns");
            }
            Some(WaitReason::Starting) => self.note("waiting: the agent is starting"),
            Some(WaitReason::AgentSilent) => self.note(&format!(
                "waiting: the agent is silent; try `daybook sessions logs {}`",
                self.session
            )),
            None => {}
        }
    }

    fn note(&mut self, line: &str) {
        self.end_line();
        terminal::note(line);
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.mid_line) {
            terminal::out("\n");
        }
    }
}
