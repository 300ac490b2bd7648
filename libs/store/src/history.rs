//! Reading a session's history turn by turn, without touching the events of other turns.

use daybook_domain::{Message, Seq, Transcript, TurnId};

use crate::{Log, LogKey, Result, Store, big, unsigned};

/// Where a turn's events are.
#[derive(Clone, Copy, Debug)]
pub struct TurnRow {
    pub id: TurnId,
    pub queued: Seq,
    pub started: Option<Seq>,
    pub ended: Option<Seq>,
    /// Where the turn that ran next begins.
    pub next_started: Option<Seq>,
}

impl Store {
    /// Turns from `from` on, or with `backward` from there back.
    pub async fn turns(&self, log: LogKey, from: TurnId, backward: bool, limit: usize) -> Result<Vec<TurnRow>> {
        let (comparison, order) = if backward { ("<=", "desc") } else { (">=", "asc") };
        let sql = format!(
            "select *, (select min(started) from turns later where later.log = $1 and later.started > turns.started)
             from turns where log = $1 and turn {comparison} $2 order by turn {order} limit $3"
        );
        let rows = self.query(&sql, &[&log.0, &big(from.0), &big(limit)]).await?;
        let turns = rows.iter().map(|row| {
            let place = |column| row.get::<_, Option<i64>>(column).map(|seq| Seq(seq.cast_unsigned()));
            TurnRow {
                id: TurnId(unsigned(row, "turn")),
                queued: Seq(unsigned(row, "queued")),
                started: place("started"),
                ended: place("ended"),
                next_started: place("min"),
            }
        });
        Ok(turns.collect())
    }

    pub async fn turn(&self, log: LogKey, id: TurnId) -> Result<Option<TurnRow>> {
        Ok(self.turns(log, id, false, 1).await?.pop().filter(|turn| turn.id == id))
    }

    /// The prompt, the agent's reply, and whatever it said before the next turn.
    pub async fn messages(&self, log: &Log, turn: &TurnRow) -> Result<Vec<Message>> {
        let mut transcript = Transcript::default();
        transcript.add(self.event(log.key, turn.queued).await?.decode()?.event);
        if let Some(started) = turn.started {
            let until = turn.next_started.unwrap_or(log.head.max(turn.ended.unwrap_or_default()));
            self.each_event(log.key, started, until, |stored| {
                // A prompt that was queued meanwhile belongs to its own turn.
                if stored.kind != "turn.queued" {
                    transcript.add(stored.decode()?.event);
                }
                Ok(())
            })
            .await?;
        }
        Ok(transcript.into_messages())
    }
}
