//! A fork's own copy of the conversation before it. It is no log: nothing folds or publishes it.
//! Like a large prompt it is an upload, and stays only if the command that makes the fork commits.

use daybook_domain::{
    BlobId, InheritanceId, RewoundRange, Seq, SessionId, SessionRef, Stored, TurnId, to_json,
};
use serde::Serialize;

use crate::{
    Error, History, Result, SessionRow, Store, TurnRow,
    columns::{bigint, parsed},
    events::read_span,
    history::turn_row,
    span::{SPAN_BYTES, Span},
};

/// What other tables call an inheritance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InheritanceKey(pub(crate) i64);

/// What a copy came to.
pub struct Inherited {
    /// Its events are numbered from 1 to here.
    pub head: Seq,
    /// One past the highest id of its turns.
    pub next_turn: TurnId,
}

/// Writes a copy, a pack at a time.
struct Copier<'a> {
    store: &'a Store,
    key: InheritanceKey,
    parent: &'a SessionRef,
    head: Seq,
    unwritten: Vec<Stored>,
    unwritten_bytes: usize,
    unwritten_turns: Vec<InheritedTurn>,
}

#[derive(Serialize)]
struct InheritedTurn {
    inheritance: i64,
    turn: TurnId,
    queued: Seq,
    started: Seq,
    ended: Option<Seq>,
    last: Seq,
}

impl Store {
    /// Copies the parent's conversation as it was at `until`, within the upload of the same id.
    pub async fn inherit(
        &self,
        id: &InheritanceId,
        parent: &SessionRow,
        until: Seq,
    ) -> Result<Inherited> {
        let mut copier = Copier {
            store: self,
            key: self.begin_inheritance(id, parent).await?,
            parent: &parent.name,
            head: Seq(0),
            unwritten: Vec::new(),
            unwritten_bytes: 0,
            unwritten_turns: Vec::new(),
        };
        let rewound = parent.session.rewound_as_of(until);
        let turns = self.conversation(parent, until, usize::MAX).await?;
        let mut history = self.history(&parent.log);
        let mut next_turn = TurnId(0);
        for turn in turns.iter().rev() {
            let last = last_inherited(turn, until, &rewound);
            copier.add_turn(&mut history, turn, last).await?;
            next_turn = next_turn.max(turn.id.next());
        }
        copier.write().await?;
        Ok(Inherited {
            head: copier.head,
            next_turn,
        })
    }

    /// The sessions that have a copy of some of this one's conversation: its forks, and theirs.
    pub async fn forks_of(&self, session: &SessionRef) -> Result<Vec<SessionId>> {
        let sql = "
            select distinct session from inheritances
            join logs on (logs.tenant, kind, logs.id) = (inheritances.tenant, 'session', session)
            join sessions on log = logs.key
            where inheritances.tenant = $1 and ancestors @> array[$2::text] and not purged
                and not exists (select from uploads where uploads.id = inheritances.id)
            order by session";
        let rows = self
            .query(sql, &[&session.tenant.as_str(), &session.id.as_str()])
            .await?;
        rows.iter().map(|row| parsed(row, "session")).collect()
    }

    /// The first inherited events after `after`: at most `limit`, and fewer if they are large.
    pub async fn inherited_events(
        &self,
        id: &InheritanceId,
        after: Seq,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let sql = "select key from inheritances where id = $1";
        let mut events = Vec::new();
        if let Some(row) = self.query_opt(sql, &[&id.as_str()]).await?
            && let Some(pack) = self
                .inherited_pack(InheritanceKey(row.get(0)), after)
                .await?
        {
            let page_end = Seq(after.0.saturating_add(limit as u64));
            pack.read(after, page_end, &mut events)?;
        }
        Ok(events)
    }

    /// `clauses` follow `where`, with `$2` for a turn and `$3` for the limit.
    pub(crate) async fn inherited_turns(
        &self,
        row: &SessionRow,
        clauses: &str,
        turn: TurnId,
        limit: usize,
    ) -> Result<Vec<TurnRow>> {
        let Some(heritage) = &row.session.heritage else {
            return Ok(Vec::new());
        };
        let sql = format!(
            "select *, last as next_started from inherited_turns
             where inheritance = (select key from inheritances where id = $1) and {clauses}
             limit $3"
        );
        let id = heritage.inheritance.as_str();
        let rows = self
            .query(&sql, &[&id, &bigint(turn.0), &bigint(limit)])
            .await?;
        let inherited_turn = |row: &tokio_postgres::Row| TurnRow {
            inheritance: Some(InheritanceKey(row.get("inheritance"))),
            ..turn_row(row)
        };
        Ok(rows.iter().map(inherited_turn).collect())
    }

    /// The pack with the event after `after`.
    pub(crate) async fn inherited_pack(
        &self,
        key: InheritanceKey,
        after: Seq,
    ) -> Result<Option<Span>> {
        let sql = "select * from inherited_packs where inheritance = $1 and last > $2
                   order by last limit 1";
        let row = self.query_opt(sql, &[&key.0, &bigint(after.0)]).await?;
        row.as_ref().map(read_span).transpose()
    }

    pub(crate) async fn erase_inheritance(&self, fork: &SessionRef) -> Result<()> {
        let sql = "delete from inheritances where tenant = $1 and session = $2";
        self.execute(sql, &[&fork.tenant.as_str(), &fork.id.as_str()])
            .await
    }

    async fn begin_inheritance(
        &self,
        id: &InheritanceId,
        parent: &SessionRow,
    ) -> Result<InheritanceKey> {
        let sql = "
            insert into inheritances (id, tenant, session, ancestors)
            select id, tenant, session,
                array_append((select ancestors from inheritances where id = $2), $3::text)
            from (select * from uploads where id = $1 offset 0) upload
            where takes_content(tenant, session)
            returning key";
        let heritage = parent.session.heritage.as_ref();
        let parents_own = heritage.map(|heritage| heritage.inheritance.as_str());
        let row = self
            .query_opt(sql, &[&id.as_str(), &parents_own, &parent.name.id.as_str()])
            .await?;
        match row {
            Some(row) => Ok(InheritanceKey(row.get(0))),
            None => Err(Error::Unreadable("the fork's id was purged".into())),
        }
    }
}

/// The last event that may go with the turn: what came after it, up to the next turn, is part of
/// the conversation unless a rewind or the fork went back to the turn's end.
fn last_inherited(turn: &TurnRow, until: Seq, rewound: &[RewoundRange]) -> Seq {
    let before_next = turn.next_started.unwrap_or(until);
    if turn.inheritance.is_some() {
        return before_next;
    }
    match rewound.iter().find(|range| Some(range.after) == turn.ended) {
        Some(range) => range.after,
        None => before_next.min(until),
    }
}

impl Copier<'_> {
    async fn add_turn(
        &mut self,
        history: &mut History<'_>,
        turn: &TurnRow,
        last: Seq,
    ) -> Result<()> {
        let Some(started) = turn.started else {
            return Ok(());
        };
        let queued = self.head.next();
        for seq in [turn.queued, started] {
            for event in history.page(turn, Seq(seq.0 - 1), seq).await? {
                self.add(event);
            }
        }
        let mut ended = None;
        let mut after = started;
        while after < last {
            let page = history.page(turn, after, last).await?;
            after = page.last().map_or(last, |event| event.seq);
            for event in page.iter().filter(|event| event.is_inherited_with(turn.id)) {
                self.add(event);
                if Some(event.seq) == turn.ended {
                    ended = Some(self.head);
                }
            }
            if self.unwritten_bytes >= SPAN_BYTES {
                self.write().await?;
            }
        }
        self.unwritten_turns.push(InheritedTurn {
            inheritance: self.key.0,
            turn: turn.id,
            queued,
            started: queued.next(),
            ended,
            last: self.head,
        });
        Ok(())
    }

    fn add(&mut self, event: &Stored) {
        self.head = self.head.next();
        self.unwritten_bytes += event.data.len();
        self.unwritten.push(Stored {
            seq: self.head,
            ..event.clone()
        });
    }

    async fn write(&mut self) -> Result<()> {
        let events = std::mem::take(&mut self.unwritten);
        self.unwritten_bytes = 0;
        for span in Span::cut(&events) {
            let sql = "insert into inherited_packs values ($1, $2, $3, $4::bigint, $5)";
            let first = bigint(span.first.0);
            let last = bigint(span.last.0);
            let size = bigint(span.lines.len());
            self.store
                .execute(sql, &[&self.key.0, &first, &last, &size, &span.pack()])
                .await?;
        }
        if !self.unwritten_turns.is_empty() {
            let turns = to_json(&std::mem::take(&mut self.unwritten_turns));
            let sql = "insert into inherited_turns
                       select * from json_populate_recordset(null::inherited_turns, $1::text::json)";
            self.store.execute(sql, &[&turns]).await?;
        }
        let blobs: Vec<_> = events.iter().filter_map(Stored::blob).collect();
        if !blobs.is_empty() {
            self.hold_blobs(&blobs).await?;
        }
        Ok(())
    }

    /// Only those that the parent holds: an agent can write any id into its updates.
    async fn hold_blobs(&self, blobs: &[BlobId]) -> Result<()> {
        let sql = "
            with fork as (
                select * from (select * from inheritances where key = $1 offset 0) inheritance
                where takes_content(tenant, session)),
            parts as (
                select id, part from blobs
                where tenant = $2 and id = any ($4) and exists (
                    select from blob_holders held
                    where (held.tenant, session, held.id) = ($2, $3, blobs.id))
                order by id, part for update),
            added as (
                insert into blob_holders
                select tenant, session, parts.id, part, fork.id from fork, parts
                on conflict do nothing returning id, part)
            update blobs set holders = holders + 1 from added
            where (tenant, blobs.id, blobs.part) = ($2, added.id, added.part)";
        let ids: Vec<_> = blobs.iter().map(BlobId::as_str).collect();
        let SessionRef { tenant, id } = self.parent;
        self.store
            .execute(sql, &[&self.key.0, &tenant.as_str(), &id.as_str(), &ids])
            .await
    }
}
