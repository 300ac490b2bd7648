//! Finding the checkpoints that were in force at the start and at the end of a turn.

use daybook_domain::{Checkpoint, Event, Seq, Stored, TurnId};

use crate::{
    Error, LogKey, Result, SessionRow, Store, TurnRow,
    chunks::bytes_of,
    columns::{bigint, unsigned},
};

/// `None` stands for a session that had no checkpoint yet.
#[derive(Clone, Debug)]
pub struct TurnCheckpoints {
    /// 0.1.0 kept only a session's last checkpoint, so its turns have an end and no start.
    pub start: std::result::Result<Option<Checkpoint>, NoCheckpoint>,
    /// Its `turn_id` is an earlier turn's if this one changed nothing.
    pub end: Option<Checkpoint>,
    /// False if the turn could not be saved. `end` then lacks some or all of its work.
    pub is_saved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoCheckpoint {
    NoSuchTurn,
    /// It ended in the queue.
    NeverRan,
    NotEnded,
    /// It is not among the last turns, or the session has been destroyed since.
    NotKept,
}

impl Store {
    /// `kept_turns` is the setting of that name.
    pub async fn turn_checkpoints(
        &self,
        row: &SessionRow,
        turn: TurnId,
        kept_turns: u32,
    ) -> Result<std::result::Result<TurnCheckpoints, NoCheckpoint>> {
        let log = row.log.key;
        let Some((_, turn)) = self.turn(&row.name, turn).await? else {
            return Ok(Err(NoCheckpoint::NoSuchTurn));
        };
        let (started, ended) = match (turn.started, turn.ended) {
            (Some(started), Some(ended)) => (started, ended),
            (None, Some(_)) => return Ok(Err(NoCheckpoint::NeverRan)),
            (_, None) => return Ok(Err(NoCheckpoint::NotEnded)),
        };
        let sql = "select oldest_kept_turn($1, $2) as started";
        let oldest = self.query_one(sql, &[&log.0, &bigint(kept_turns)]).await?;
        if turn.id < row.session.first_turn || started.0 < unsigned(&oldest, "started") {
            return Ok(Err(NoCheckpoint::NotKept));
        }
        let ending = self.event(log, ended).await?.decode()?;
        let Some(Event::TurnEnded(ending)) = ending.map(|recorded| recorded.event) else {
            return Err(Error::Unreadable(format!("turn {} has no end", turn.id)));
        };
        let Some(is_saved) = ending.saved else {
            return self.old_turn_checkpoints(row, &turn).await;
        };
        Ok(Ok(TurnCheckpoints {
            start: Ok(self.checkpoint_before(log, started).await?),
            end: self.checkpoint_before(log, ended).await?,
            is_saved,
        }))
    }

    /// 0.1.0 saved a turn after its end, and dropped the checkpoint before.
    async fn old_turn_checkpoints(
        &self,
        row: &SessionRow,
        turn: &TurnRow,
    ) -> Result<std::result::Result<TurnCheckpoints, NoCheckpoint>> {
        let next_started = turn.next_started.unwrap_or(Seq(u64::MAX));
        let checkpoint = self.checkpoint_before(row.log.key, next_started).await?;
        let Some(checkpoint) = checkpoint.filter(|saved| saved.turn_id == Some(turn.id)) else {
            return Ok(Err(NoCheckpoint::NotKept));
        };
        let sql = "select from chunk_holders where tenant = $1 and session = $2 and id = any ($3)";
        let roots = checkpoint.roots();
        let tenant = row.name.tenant.as_str();
        let held = self
            .query(sql, &[&tenant, &row.name.id.as_str(), &bytes_of(&roots)])
            .await?;
        if held.len() < roots.len() {
            return Ok(Err(NoCheckpoint::NotKept));
        }
        Ok(Ok(TurnCheckpoints {
            start: Err(NoCheckpoint::NotKept),
            end: Some(checkpoint),
            is_saved: true,
        }))
    }

    /// The one in force just before the event `before`.
    pub async fn checkpoint_before(&self, log: LogKey, before: Seq) -> Result<Option<Checkpoint>> {
        let sql = "select seq from (
                       select * from checkpoints where log = $1 and seq < $2
                       order by seq desc limit 1
                   ) last where roots is not null";
        let Some(row) = self.query_opt(sql, &[&log.0, &bigint(before.0)]).await? else {
            return Ok(None);
        };
        // The row is at the event itself, unless the migration from 0.1.0 put it at the log's head.
        let mut until = Seq(unsigned(&row, "seq"));
        let mut events = 1;
        let mut found = None;
        while found.is_none() && until > Seq(0) {
            let after = Seq(until.0.saturating_sub(events));
            let visit = |stored: Stored| {
                if let Some(recorded) = stored.decode()?
                    && let Some(checkpoint) = recorded.event.checkpoint()
                {
                    found = Some(checkpoint.clone());
                }
                Ok(())
            };
            self.each_event(log, after, until, visit).await?;
            until = after;
            events *= 16;
        }
        Ok(found)
    }
}
