//! Answers for a short turn from its live events, which spares reading them back from Postgres.

use daybook_api::{Received, TurnView};
use daybook_domain::{Event, Seq, Transcript, TurnId};
use daybook_store::TurnRow;

use super::history;
use crate::feed::{Follower, Update, events_in};

/// Past this, reading only the turn's text from Postgres is cheaper.
const MOST_BYTES: usize = 64 * 1024;

/// The turn, once it has ended. `None` unless `follower` hears all of it, from its `turn.queued`.
pub(super) async fn hear(follower: &mut Follower, id: TurnId) -> Option<TurnView> {
    let mut row = TurnRow {
        id,
        ..TurnRow::NONE
    };
    let mut transcript = Transcript::default();
    let mut last: Option<Seq> = None;
    let mut bytes = 0;
    loop {
        let Ok(Update::Events { live, frames }) = follower.next().await else {
            return None;
        };
        bytes += frames.len();
        if bytes > MOST_BYTES || last.is_some_and(|last| last.next() != live.first) {
            return None;
        }
        last = Some(live.last);
        for line in events_in(&frames) {
            let received = Received::parse(line).ok()?;
            let is_queued = row.queued != TurnRow::NONE.queued;
            match received.event()? {
                Event::TurnQueued(queued) if queued.turn_id == id => row.queued = received.seq,
                Event::TurnEdited(_) | Event::SessionPurged(_) => return None,
                Event::TurnStarted(started) if started.turn_id == id => {
                    row.started = Some(received.seq);
                }
                event @ Event::Text(_) if row.started.is_some() => {
                    transcript.add(received.seq, event);
                }
                Event::TurnEnded(ended) if ended.turn_id == id => {
                    transcript.add(received.seq, Event::TurnEnded(ended));
                    let reply = transcript.into_turn(id);
                    return is_queued.then(|| history::view_of(&row, reply, false));
                }
                _ => {}
            }
        }
    }
}
