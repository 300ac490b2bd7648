//! Reading a session's history turn by turn, without touching the events of other turns.

use daybook_domain::{Message, Seq, Session, SessionRef, Stored, Transcript, TurnId, TurnText};
use tokio_postgres::Row;

use crate::{
    InheritanceKey, Log, PAGE_EVENTS, Result, SessionRow, Store,
    columns::{bigint, unsigned},
};

const NEXT_STARTED: &str = "(select min(started) from turns later
                             where later.log = turns.log and later.started > turns.started
                            ) as next_started";

/// Where a turn's events are.
#[derive(Clone, Copy, Debug)]
pub struct TurnRow {
    pub id: TurnId,
    /// Its `turn.queued`, or its last `turn.edited`.
    pub queued: Seq,
    pub started: Option<Seq>,
    pub ended: Option<Seq>,
    /// Where the turn that ran next begins.
    pub next_started: Option<Seq>,
    /// For a turn that a fork has inherited. Its sequences are in that copy, and not in the log.
    pub inheritance: Option<InheritanceKey>,
}

/// Reads one log's turns. Neighbouring turns share a pack, so it keeps the events that it read
/// last.
pub struct History<'a> {
    store: &'a Store,
    log: &'a Log,
    window: Vec<Stored>,
    window_of: Option<InheritanceKey>,
}

impl Store {
    /// Turns from `from` on, or with `backward` from there back. Inherited ones have the lowest
    /// ids.
    pub async fn turns(
        &self,
        row: &SessionRow,
        from: TurnId,
        backward: bool,
        limit: usize,
    ) -> Result<Vec<TurnRow>> {
        let range = if backward {
            "turn <= $2 order by turn desc"
        } else {
            "turn >= $2 order by turn"
        };
        let sql =
            format!("select *, {NEXT_STARTED} from turns where log = $1 and {range} limit $3");
        let rows = self
            .query(&sql, &[&row.log.key.0, &bigint(from.0), &bigint(limit)])
            .await?;
        let own = rows.iter().map(turn_row).collect();
        let inherited = self.inherited_turns(row, range, from, limit).await?;
        let mut turns = if backward {
            [own, inherited].concat()
        } else {
            [inherited, own].concat()
        };
        turns.truncate(limit);
        Ok(turns)
    }

    /// The turns that an agent had seen at `until`, the last to start first: those inherited too,
    /// but none that was rewound or belongs to a life that was destroyed.
    pub async fn conversation(
        &self,
        row: &SessionRow,
        until: Seq,
        limit: usize,
    ) -> Result<Vec<TurnRow>> {
        let sql = format!(
            "select *, {NEXT_STARTED} from turns
             where log = $1 and turn >= $2 and started <= $3 and not exists (
                 select from unnest($4::bigint[], $5::bigint[]) as rewound (after, before)
                 where after < started and started < before)
             order by started desc limit $6"
        );
        let first_turn = row.session.first_turn;
        let rewound = row.session.rewound_as_of(until);
        let afters: Vec<_> = rewound.iter().map(|range| bigint(range.after.0)).collect();
        let befores: Vec<_> = rewound.iter().map(|range| bigint(range.before.0)).collect();
        let rows = self
            .query(
                &sql,
                &[
                    &row.log.key.0,
                    &bigint(first_turn.0),
                    &bigint(until.0),
                    &afters,
                    &befores,
                    &bigint(limit),
                ],
            )
            .await?;
        let mut turns: Vec<_> = rows.iter().map(turn_row).collect();
        let clauses = "turn >= $2 order by started desc";
        let inherited = self.inherited_turns(row, clauses, first_turn, limit - turns.len());
        turns.extend(inherited.await?);
        Ok(turns)
    }

    /// A turn, and its session's log as of the same moment.
    pub async fn turn(&self, session: &SessionRef, id: TurnId) -> Result<Option<(Log, TurnRow)>> {
        let sql = format!(
            "select *, {NEXT_STARTED} from logs join turns on log = key
             where tenant = $1 and kind = 'session' and id = $2 and turn = $3"
        );
        let tenant = session.tenant.as_str();
        let row = self
            .query_opt(&sql, &[&tenant, &session.id.as_str(), &bigint(id.0)])
            .await?;
        let Some(row) = row else { return Ok(None) };
        Ok(Some((Log::from_row(&row)?, turn_row(&row))))
    }

    pub fn history<'a>(&'a self, log: &'a Log) -> History<'a> {
        History {
            store: self,
            log,
            window: Vec::new(),
            window_of: None,
        }
    }
}

impl History<'_> {
    /// The prompt, the agent's reply, and whatever it said before the next turn.
    pub async fn messages(&mut self, turn: &TurnRow) -> Result<Vec<Message>> {
        let mut transcript = Transcript::default();
        let mut add = |stored: &Stored| {
            // A prompt that was queued meanwhile belongs to its own turn.
            let is_prompt = stored.kind == "turn.queued" || stored.kind == "turn.edited";
            let is_another_prompt = is_prompt && stored.seq != turn.queued;
            if !is_another_prompt && let Some(recorded) = stored.decode()? {
                transcript.add(stored.seq, recorded.event);
            }
            Ok(())
        };
        self.each(turn, Seq(turn.queued.0 - 1), turn.queued, &mut add)
            .await?;
        if let Some(started) = turn.started {
            // The turn's row may be newer than the log's.
            let head = self.head().max(turn.ended.unwrap_or_default());
            self.each(turn, started, turn.next_started.unwrap_or(head), &mut add)
                .await?;
        }
        Ok(transcript.into_messages())
    }

    /// What the agent wrote in a turn, and how the turn ended.
    pub async fn reply(&mut self, turn: &TurnRow) -> Result<TurnText> {
        // A turn that ended in the queue has only its ending.
        let before_ending = turn.ended.map(|ended| Seq(ended.0 - 1));
        let Some(after) = turn.started.or(before_ending) else {
            return Ok(TurnText::default());
        };
        let mut transcript = Transcript::default();
        let add = |stored: &Stored| {
            // Tool calls can be large, and need not be decoded for this.
            let is_needed = stored.kind == "text.delta" || stored.kind == "turn.ended";
            if is_needed && let Some(recorded) = stored.decode()? {
                transcript.add(stored.seq, recorded.event);
            }
            Ok(())
        };
        let until = turn.ended.unwrap_or(self.head());
        self.each(turn, after, until, add).await?;
        Ok(transcript.into_turn(turn.id))
    }

    pub fn head(&self) -> Seq {
        self.log.head
    }

    /// Visits every event in `after + 1 ..= until`, as `turn` counts them.
    async fn each(
        &mut self,
        turn: &TurnRow,
        mut after: Seq,
        until: Seq,
        mut visit: impl FnMut(&Stored) -> Result<()>,
    ) -> Result<()> {
        while after < until {
            let page = self.page(turn, after, until).await?;
            after = page.last().map_or(until, |last| last.seq);
            page.iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }

    /// The first of the events in `after + 1 ..= until`, as `turn` counts them.
    pub async fn page(&mut self, turn: &TurnRow, after: Seq, until: Seq) -> Result<&[Stored]> {
        let has_next = self
            .window
            .binary_search_by_key(&after.next(), |event| event.seq)
            .is_ok();
        if !has_next || self.window_of != turn.inheritance {
            self.read_window(turn, after, until).await?;
        }
        let start = self.window.partition_point(|event| event.seq <= after);
        let end = self.window.partition_point(|event| event.seq <= until);
        Ok(&self.window[start..end])
    }

    async fn read_window(&mut self, turn: &TurnRow, after: Seq, until: Seq) -> Result<()> {
        self.window.clear();
        self.window_of = turn.inheritance;
        let page_end = until.min(Seq(after.0 + PAGE_EVENTS as u64));
        let spans = match turn.inheritance {
            Some(key) => Vec::from_iter(self.store.inherited_pack(key, after).await?),
            None => self.store.spans(self.log.key, after, page_end).await?,
        };
        for span in spans {
            span.read(Seq(0), span.last, &mut self.window)?;
        }
        Ok(())
    }
}

impl TurnRow {
    /// For reading events of the log itself that belong to no turn.
    pub const NONE: Self = Self {
        id: TurnId(0),
        queued: Seq(0),
        started: None,
        ended: None,
        next_started: None,
        inheritance: None,
    };
    pub fn is_rewound(&self, session: &Session) -> bool {
        // One that ended in the queue never started.
        let position = self.started.or(self.ended);
        self.inheritance.is_none() && position.is_some_and(|seq| session.is_rewound(seq))
    }
}

pub(crate) fn turn_row(row: &Row) -> TurnRow {
    let seq = |column| {
        row.get::<_, Option<i64>>(column)
            .map(|seq| Seq(seq.cast_unsigned()))
    };
    TurnRow {
        id: TurnId(unsigned(row, "turn")),
        queued: Seq(unsigned(row, "queued")),
        started: seq("started"),
        ended: seq("ended"),
        next_started: seq("next_started"),
        inheritance: None,
    }
}
