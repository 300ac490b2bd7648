//! Finding the end of a turn that a fork or a rewind goes back to, and keeping its checkpoint from
//! being collected meanwhile.

use daybook_domain::{Heritage, Refusal, SessionForked, SessionRef, TurnEnd, TurnId};
use daybook_store::{NoCheckpoint, SessionRow};

use super::call::Call;
use crate::failure::Result;

pub(super) type Found = std::result::Result<TurnEnd, Refusal>;

pub(super) async fn find(call: &Call, row: &SessionRow, turn_id: TurnId) -> Result<Found> {
    let store = call.store();
    let turn = store.turns(row, turn_id, false, 1).await?.pop();
    let Some(turn) = turn.filter(|turn| turn.id == turn_id) else {
        return Ok(Err(Refusal::NoTurn(turn_id)));
    };
    if let Some(heritage) = &row.session.heritage
        && turn.inheritance.is_some()
    {
        return find_inherited(call, row, heritage, turn_id).await;
    }
    let Some(seq) = turn.ended else {
        return Ok(Err(Refusal::NotEnded(turn_id)));
    };
    let kept_turns = call.gateway.config.projector.kept_turns;
    let checkpoints = match store.turn_checkpoints(row, turn_id, kept_turns).await? {
        Ok(checkpoints) => checkpoints,
        Err(why) => return Ok(Err(refusal_for(why, turn_id))),
    };
    Ok(match checkpoints.end {
        Some(checkpoint) if checkpoints.is_saved => Ok(TurnEnd {
            turn_id,
            seq,
            checkpoint,
        }),
        Some(_) | None => Err(Refusal::NotSaved(turn_id)),
    })
}

pub(super) fn refusal_for(why: NoCheckpoint, turn_id: TurnId) -> Refusal {
    match why {
        NoCheckpoint::NoSuchTurn => Refusal::NoTurn(turn_id),
        NoCheckpoint::NeverRan => Refusal::NeverRan(turn_id),
        NoCheckpoint::NotEnded => Refusal::NotEnded(turn_id),
        NoCheckpoint::NotKept => Refusal::NotKept(turn_id),
    }
}

/// Has `holder` hold the checkpoint's chunks, as part of an upload.
pub(super) async fn hold(
    call: &Call,
    from: &SessionRow,
    at: &TurnEnd,
    holder: &SessionRef,
    upload: &str,
) -> Result<()> {
    let held = call
        .store()
        .hold_checkpoint(&from.name, holder, upload, &at.checkpoint);
    if held.await? {
        Ok(())
    } else {
        Err(Refusal::NotKept(at.turn_id).into())
    }
}

/// Of the turns that it inherited, a fork has the checkpoint of only the last.
async fn find_inherited(
    call: &Call,
    row: &SessionRow,
    heritage: &Heritage,
    turn_id: TurnId,
) -> Result<Found> {
    if turn_id < row.session.first_turn {
        return Ok(Err(Refusal::NotKept(turn_id)));
    }
    if turn_id != heritage.forked_from.turn_id {
        return Ok(Err(Refusal::Inherited {
            turn: turn_id,
            parent: heritage.forked_from.session_id.clone(),
        }));
    }
    let event = call.store().event(row.log.key, heritage.seq).await?;
    let forked: SessionForked = serde_json::from_str(&event.data)?;
    Ok(Ok(TurnEnd {
        turn_id,
        seq: heritage.seq,
        checkpoint: forked.checkpoint,
    }))
}
