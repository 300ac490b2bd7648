//! Reading a session's history turn by turn, without touching the events of other turns.

use daybook_domain::{Message, Seq, SessionRef, Stored, Transcript, TurnId};
use tokio_postgres::Row;

use crate::{Log, LogKey, PAGE_EVENTS, Result, Store, big, unsigned};

const NEXT_STARTED: &str = "(select min(started) from turns later where later.log = turns.log and later.started > turns.started)";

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

/// Reads one log's turns. Neighbouring turns share a pack, so it keeps the events that it read last.
pub struct History<'a> {
    store: &'a Store,
    log: &'a Log,
    window: Vec<Stored>,
}

impl Store {
    /// Turns from `from` on, or with `backward` from there back.
    pub async fn turns(
        &self,
        log: LogKey,
        from: TurnId,
        backward: bool,
        limit: usize,
    ) -> Result<Vec<TurnRow>> {
        let (comparison, order) = if backward {
            ("<=", "desc")
        } else {
            (">=", "asc")
        };
        let sql = format!(
            "select *, {NEXT_STARTED} from turns where log = $1 and turn {comparison} $2 order by turn {order} limit $3"
        );
        Ok(self
            .query(&sql, &[&log.0, &big(from.0), &big(limit)])
            .await?
            .iter()
            .map(turn_row)
            .collect())
    }

    /// A turn, and its session's log as of the same moment.
    pub async fn turn(&self, session: &SessionRef, id: TurnId) -> Result<Option<(Log, TurnRow)>> {
        let sql = format!(
            "select *, {NEXT_STARTED} from logs join turns on log = key
             where tenant = $1 and kind = 'session' and id = $2 and turn = $3"
        );
        let row = self
            .query_opt(
                &sql,
                &[&session.tenant.as_str(), &session.id.as_str(), &big(id.0)],
            )
            .await?;
        row.map(|row| Ok((Log::from_row(&row)?, turn_row(&row))))
            .transpose()
    }

    pub fn history<'a>(&'a self, log: &'a Log) -> History<'a> {
        History {
            store: self,
            log,
            window: Vec::new(),
        }
    }
}

impl History<'_> {
    /// The prompt, the agent's reply, and whatever it said before the next turn.
    pub async fn messages(&mut self, turn: &TurnRow) -> Result<Vec<Message>> {
        let mut transcript = Transcript::default();
        let mut add = |stored: &Stored| {
            // A prompt that was queued meanwhile belongs to its own turn.
            if stored.kind != "turn.queued" || stored.seq == turn.queued {
                transcript.add(stored.seq, stored.decode()?.event);
            }
            Ok(())
        };
        self.each(Seq(turn.queued.0 - 1), turn.queued, &mut add)
            .await?;
        if let Some(started) = turn.started {
            let until = turn
                .next_started
                .unwrap_or(self.head().max(turn.ended.unwrap_or_default()));
            self.each(started, until, &mut add).await?;
        }
        Ok(transcript.into_messages())
    }

    pub fn head(&self) -> Seq {
        self.log.head
    }

    /// Visits every event in `after + 1 ..= until`.
    pub async fn each(
        &mut self,
        mut after: Seq,
        until: Seq,
        mut visit: impl FnMut(&Stored) -> Result<()>,
    ) -> Result<()> {
        while after < until {
            if self
                .window
                .binary_search_by_key(&after.next(), |event| event.seq)
                .is_err()
            {
                self.window.clear();
                for span in self
                    .store
                    .spans(
                        self.log.key,
                        after,
                        until.min(Seq(after.0 + PAGE_EVENTS as u64)),
                    )
                    .await?
                {
                    span.read(Seq(0), span.last, &mut self.window)?;
                }
            }
            let rest = &self.window[self.window.partition_point(|event| event.seq <= after)..];
            rest.iter()
                .take_while(|event| event.seq <= until)
                .try_for_each(&mut visit)?;
            after = rest.last().map_or(until, |last| last.seq);
        }
        Ok(())
    }
}

fn turn_row(row: &Row) -> TurnRow {
    let place = |column| {
        row.get::<_, Option<i64>>(column)
            .map(|seq| Seq(seq.cast_unsigned()))
    };
    TurnRow {
        id: TurnId(unsigned(row, "turn")),
        queued: Seq(unsigned(row, "queued")),
        started: place("started"),
        ended: place("ended"),
        next_started: place("min"),
    }
}
