//! Submitting and cancelling prompts.

use std::time::Duration;

use daybook_api::{
    CancelTurn, Code, NewPrompt, TurnView,
    action::{CancelPrompt, SubmitPrompt},
};
use daybook_domain::{Accepted, Command, Fields, IfBusy, Json, Origin, Prompt, TurnRef, limit};

use super::{history, wait_for};
use crate::{
    call::{Call, Handle, unexpected},
    failure::{Result, require},
};

/// A turn that was just accepted has ended only if the request is a repeat, so looking at once is mostly wasted.
const FIRST_LOOK: Duration = Duration::from_millis(100);

impl Handle for SubmitPrompt {
    async fn handle(call: &Call, new: NewPrompt) -> Result<TurnView> {
        check_input("input", &new.input)?;
        submit(
            call,
            &new.input,
            Origin::Prompt,
            new.if_busy.unwrap_or_default(),
            wait_for(new.wait_ms),
        )
        .await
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
    input: &[Fields],
    origin: Origin,
    if_busy: IfBusy,
    wait: Duration,
) -> Result<TurnView> {
    let mut follower = history::follower_if_waiting(call, wait).await?;
    if input.iter().map(Fields::size).sum::<usize>() > limit::INLINE_BYTES / 2 {
        // No blob is stored for a session that does not exist.
        call.row().await?;
    }
    match call
        .command(Command::Submit {
            prompt: stow(call, input).await?,
            origin,
            if_busy,
        })
        .await?
    {
        Accepted::Turn(id) => {
            if let Some(follower) = &mut follower {
                tokio::time::timeout(wait.min(FIRST_LOOK), follower.ending())
                    .await
                    .ok();
            }
            history::turn(call, id, follower, wait).await
        }
        other => unexpected(&other),
    }
}

/// Makes a prompt of the input, after storing it as a blob if it is too large for an event.
pub(super) async fn stow(call: &Call, input: &[Fields]) -> Result<Prompt> {
    let (prompt, blob) = Prompt::new(Json::of(&input));
    if let Some(blob) = blob {
        call.store().put_blob(&call.name()?, &blob).await?;
    }
    Ok(Prompt {
        traceparent: daybook_telemetry::trace::traceparent(),
        ..prompt
    })
}

pub(super) fn check_input(path: &str, blocks: &[Fields]) -> Result<()> {
    require(!blocks.is_empty(), || {
        Code::Invalid.at(path, "needs at least one content block")
    })?;
    for (place, block) in blocks.iter().enumerate() {
        let missing =
            |field| Code::Invalid.at(&format!("{path}[{place}].{field}"), "must be a string");
        let kind = block.get::<String>("type").ok_or_else(|| missing("type"))?;
        require(
            kind != "text"
                || block
                    .0
                    .get("text")
                    .is_some_and(|text| text.text().starts_with('"')),
            || missing("text"),
        )?;
    }
    Ok(())
}
