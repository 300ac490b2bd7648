//! Submitting, editing and cancelling prompts.

use std::time::{Duration, Instant};

use daybook_api::{
    CancelTurn, Code, NewPrompt, PromptEdit, TurnView,
    action::{CancelPrompt, EditPrompt, SubmitPrompt},
};
use daybook_domain::{
    Accepted, Attachment, Blob, Command, Fields, IfBusy, Origin, Prompt, TurnId, TurnRef,
};
use daybook_telemetry::trace;
use tokio::time::timeout;

use super::{
    call::{Call, Handle, unexpected},
    history, live_turn,
    waiting::wait_time,
};
use crate::failure::{Result, require};

/// A repeated request hears nothing of a turn that has ended, so it does not listen for long.
const LISTENING_TIME: Duration = Duration::from_millis(100);

impl Handle for SubmitPrompt {
    const LEADER_CHECKS_RIGHT: bool = true;
    async fn handle(call: &Call, new: NewPrompt) -> Result<TurnView> {
        check_input("input", &new.input)?;
        let if_busy = new.if_busy.unwrap_or_default();
        submit(
            call,
            new.input,
            Origin::Prompt,
            if_busy,
            wait_time(new.wait_ms),
        )
        .await
    }
}

impl Handle for EditPrompt {
    async fn handle(call: &Call, edit: PromptEdit) -> Result<TurnView> {
        check_input("input", &edit.input)?;
        let (prompt, blob) = prepare(edit.input);
        let command = Command::Edit(edit.turn_id, prompt);
        call.command_with_blob(command, blob).await?;
        history::read_turn(call, edit.turn_id).await
    }
}

impl Handle for CancelPrompt {
    async fn handle(call: &Call, cancel: CancelTurn) -> Result<Option<TurnRef>> {
        match call.command(Command::Cancel(cancel.turn_id)).await? {
            Accepted::Turn(turn_id) => Ok(Some(TurnRef { turn_id })),
            Accepted::Done => Ok(None),
            other => unexpected(&other),
        }
    }
}

pub(super) async fn submit(
    call: &Call,
    input: Vec<Fields>,
    origin: Origin,
    if_busy: IfBusy,
    wait: Duration,
) -> Result<TurnView> {
    let (prompt, blob) = prepare(input);
    let steer = (if_busy == IfBusy::Steer).then(|| prompt.clone());
    let command = Command::Submit {
        prompt,
        origin,
        if_busy,
    };
    if wait.is_zero() {
        let turn = queue(call, command, blob).await?;
        return history::read_turn(call, turn).await;
    }
    let deadline = Instant::now() + wait;
    let mut follower = call.follow_session().await?;
    let turn = queue(call, command, blob).await?;
    call.release_body();
    let heard = timeout(
        wait.min(LISTENING_TIME),
        live_turn::hear(&mut follower, turn),
    )
    .await;
    let view = match heard {
        Ok(Some(view)) => view,
        Ok(None) | Err(_) => history::wait_for_turn(call, turn, follower, wait).await?,
    };
    if let Some(steer) = steer
        && let Some(next) = steer.turn_if_unheard(history::events_after_end(call, turn).await?)
    {
        let wait = deadline.saturating_duration_since(Instant::now());
        return history::wait_for_turn(call, next, call.follow_session().await?, wait).await;
    }
    Ok(view)
}

async fn queue(call: &Call, submit: Command, blob: Option<Blob>) -> Result<TurnId> {
    match call.command_with_blob(submit, blob).await?.accepted {
        Accepted::Turn(id) => Ok(id),
        other => unexpected(&other),
    }
}

/// Makes a prompt of the input, and a blob if it is too large for an event.
pub(super) fn prepare(input: Vec<Fields>) -> (Prompt, Option<Blob>) {
    let (mut prompt, blob) = Prompt::new(input);
    prompt.traceparent = trace::traceparent();
    (prompt, blob)
}

pub(super) fn check_input(path: &str, blocks: &[Fields]) -> Result<()> {
    require(!blocks.is_empty(), || {
        Code::Invalid.at(path, "needs at least one content block")
    })?;
    for (place, block) in blocks.iter().enumerate() {
        let not_a_string =
            |field| Code::Invalid.at(&format!("{path}[{place}].{field}"), "must be a string");
        let kind: String = block.get("type").ok_or_else(|| not_a_string("type"))?;
        if kind == "text" {
            let is_string = block
                .text_of("text")
                .is_some_and(|text| text.starts_with('"'));
            require(is_string, || not_a_string("text"))?;
        }
        if let Some(attachment) = Attachment::of(block) {
            let field = attachment.content_path();
            let content = attachment.content().ok_or_else(|| not_a_string(&field))?;
            require(content.is_sound(), || {
                Code::Invalid.at(&format!("{path}[{place}].{field}"), "must be base64")
            })?;
        }
    }
    Ok(())
}
