//! `session:rewind`: waits for an idle session, looks up the turn's checkpoint, and has the leader
//! put that in force.

use std::time::Duration;

use daybook_api::{RewindTo, action::RewindSession};
use daybook_domain::{Accepted, Command, Refusal, Rewound, TurnId};
use tokio::time::Instant;

use super::{
    call::{Call, Handle, unexpected},
    turn_end,
    waiting::wait_time,
};
use crate::failure::Result;

const DEFAULT_WAIT: Duration = Duration::from_secs(30);

impl Handle for RewindSession {
    async fn handle(call: &Call, to: RewindTo) -> Result<Rewound> {
        let accepted = match call.earlier_answer().await? {
            Some(applied) => applied.accepted,
            None => rewind_once_idle(call, &to).await?,
        };
        match accepted {
            Accepted::Rewound(rewound) => Ok(rewound),
            other => unexpected(&other),
        }
    }
}

async fn rewind_once_idle(call: &Call, to: &RewindTo) -> Result<Accepted> {
    let wait = match to.wait_ms {
        Some(_) => wait_time(to.wait_ms),
        None => DEFAULT_WAIT,
    };
    let deadline = Instant::now() + wait;
    let if_idle = || async {
        let has_work = call.load_session().await?.session.has_work();
        Ok((!has_work).then_some(()))
    };
    loop {
        if let Some(accepted) = rewind_if_idle(call, to.turn_id).await? {
            return Ok(accepted);
        }
        let time_left = deadline.saturating_duration_since(Instant::now());
        if time_left.is_zero() {
            return Err(Refusal::NotIdle.into());
        }
        let follower = call.follow_session().await?;
        call.wait_until(follower, time_left, if_idle).await?;
    }
}

async fn rewind_if_idle(call: &Call, turn_id: TurnId) -> Result<Option<Accepted>> {
    let row = call.load_session().await?;
    row.session.check_open()?;
    // A turn that cannot be gone back to is refused without a wait, unless it has yet to end.
    let to = match turn_end::find(call, &row, turn_id).await? {
        Ok(_) if row.session.has_work() => return Ok(None),
        Ok(to) => to,
        Err(Refusal::NotEnded(_)) => return Ok(None),
        Err(refusal) => return Err(refusal.into()),
    };
    let upload = call.begin_upload().await?;
    let hold = async {
        turn_end::hold(call, &row, &to, &row.name, &upload).await?;
        Ok(Command::Rewind {
            to: Box::new(to),
            next_turn: row.session.next_turn,
        })
    };
    match call.command_with_upload(&upload, hold).await? {
        Ok(applied) => Ok(Some(applied.accepted)),
        // Work came between.
        Err(Refusal::NotIdle) => Ok(None),
        Err(refusal) => Err(refusal.into()),
    }
}
