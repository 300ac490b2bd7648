//! One round: decide on every input, commit once, and then announce.

mod commands;
mod runners;

use std::{
    collections::{HashMap, hash_map::Entry},
    time::Duration,
};

use async_nats::Subject;
use bytes::Bytes;
use daybook_domain::{decide::Context, *};
use daybook_store::{Batch, BatchId, Log, LogKey, Receipt, Result};

use crate::{
    announce,
    inbox::Input,
    leader::{Cached, Leader},
    offers::Offer,
};

/// A snapshot is also written after this much output, which bounds the cost of loading a session in mid-turn.
const SNAPSHOT_EVENTS: u64 = 5_000;
const SNAPSHOT_BYTES: usize = 8 * 1024 * 1024;

pub struct Round<'a> {
    leader: &'a mut Leader,
    now: Millis,
    sessions: HashMap<SessionRef, Open>,
    tenants: HashMap<TenantId, Option<Tenant>>,
    /// Those that were stored before, and with `true` those that this round adds.
    receipts: HashMap<(TenantId, String), (Receipt, bool)>,
    runners: Vec<(Runner, Duration)>,
    replies: Vec<(Subject, Bytes)>,
    offers: Vec<Offer>,
}

/// A session that the round has out of the cache.
pub struct Open {
    pub cached: Cached,
    pub recorded: Vec<Recorded>,
    pub stored: Vec<Stored>,
    log_changed: bool,
    /// Its run is owed a directive.
    pub owes_directive: bool,
}

impl<'a> Round<'a> {
    pub fn new(leader: &'a mut Leader) -> Self {
        Self {
            leader,
            now: daybook_telemetry::now(),
            sessions: HashMap::new(),
            tenants: HashMap::new(),
            receipts: HashMap::new(),
            runners: Vec::new(),
            replies: Vec::new(),
            offers: Vec::new(),
        }
    }

    pub async fn play(mut self, inputs: Vec<Input>) -> Result<()> {
        self.load_receipts(&inputs).await?;
        for input in inputs {
            let decided = match input {
                Input::Command(reply, request) => self.command(reply, request).await,
                Input::Runner(reply, pool, message) => self.runner_message(reply, &pool, message).await,
                Input::Tick => self.tick().await,
            };
            tolerate(decided)?;
        }
        let batch = self.commit().await?;

        let Self { leader, sessions, replies, offers, .. } = self;
        announce::round(leader, batch, &sessions, replies, offers).await?;
        for (name, open) in sessions.into_iter().filter(|(_, open)| open.cached.state.is_some()) {
            leader.sessions.put(name, open.cached);
        }
        Ok(())
    }

    async fn tick(&mut self) -> Result<()> {
        let due = self.leader.watchlist.tick(self.leader.projector.config.projector.lease, self.now);
        self.offers.extend(due.offers);
        for (session, run) in due.expired {
            tracing::warn!(%session, %run, "a run's lease has expired");
            tolerate(self.decide(&session, |state, context| decide::lease_expired(state, &run, context)).await)?;
        }
        for session in due.deadlines {
            tolerate(self.decide(&session, decide::deadlines).await)?;
        }
        Ok(())
    }

    /// Makes a decision that no caller is behind.
    async fn decide(
        &mut self,
        session: &SessionRef,
        decide: impl FnOnce(&mut Option<Session>, Context) -> Vec<Recorded>,
    ) -> Result<()> {
        let context = self.context(&session.tenant).await?;
        let events = decide(&mut self.open(session).await?.cached.state, context);
        self.record(session, events, None);
        Ok(())
    }

    async fn open(&mut self, session: &SessionRef) -> Result<&mut Open> {
        let vacant = match self.sessions.entry(session.clone()) {
            Entry::Occupied(open) => return Ok(open.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let cached = match self.leader.sessions.pop(session) {
            Some(cached) => cached,
            None => {
                let found = self.leader.projector.store.current_session(session).await?;
                let (log, state) = found.unwrap_or_else(|| {
                    self.leader.last_key = LogKey(self.leader.last_key.0 + 1);
                    (Log::new(self.leader.last_key, LogName::Session(session.clone())), None)
                });
                Cached {
                    snapshot: state.as_ref().map_or(Seq(0), |state| state.changed),
                    log,
                    state,
                    bytes_since_snapshot: 0,
                }
            }
        };
        Ok(vacant.insert(Open {
            cached,
            recorded: Vec::new(),
            stored: Vec::new(),
            log_changed: false,
            owes_directive: false,
        }))
    }

    /// Takes note of the events that a decision on an open session has folded into it.
    fn record(&mut self, session: &SessionRef, events: Vec<Recorded>, actor: Option<&Actor>) {
        let open = self.sessions.get_mut(session).expect("a decision opens its session first");
        let mut changed = false;
        for recorded in events {
            if let Event::TurnEnded(TurnEnded { usage: Usage { cost_usd: Some(cost), .. }, .. }) = recorded.event
                && let Some((_, spent)) = self.leader.spent.get_mut(&session.tenant)
            {
                *spent += cost;
            }
            let stored = recorded.store(actor);
            changed |= !recorded.event.is_output();
            open.log_changed = true;
            open.cached.log.head = recorded.seq;
            open.cached.log.last_event_at = recorded.time;
            open.cached.bytes_since_snapshot += stored.data.len();
            open.stored.push(stored);
            open.recorded.push(recorded);
        }
        if changed {
            open.owes_directive = true;
            self.offers
                .extend(self.leader.watchlist.set(session, open.cached.state.as_ref().and_then(Session::agenda)));
        }
    }

    async fn context(&mut self, tenant: &TenantId) -> Result<Context> {
        let (now, today) = (self.now, self.now.start_of_day());
        let Some(cap) = self.tenant(tenant).await?.and_then(|tenant| tenant.monthly_usd) else {
            return Ok(Context { now, usd_left: None });
        };
        let spent = match self.leader.spent.get(tenant) {
            Some((day, spent)) if *day == today => *spent,
            _ => self.leader.projector.store.spent_this_month(tenant, now).await?,
        };
        self.leader.spent.insert(tenant.clone(), (today, spent));
        Ok(Context { now, usd_left: Some(cap - spent) })
    }

    /// Read afresh in each round that needs it, so that a new limit holds from the next request.
    async fn tenant(&mut self, id: &TenantId) -> Result<Option<&Tenant>> {
        if !self.tenants.contains_key(id) {
            self.tenants.insert(id.clone(), self.leader.projector.store.tenant(id).await?);
        }
        Ok(self.tenants[id].as_ref())
    }

    async fn commit(&mut self) -> Result<Option<BatchId>> {
        let mut batch = Batch::default();
        for Open { cached, recorded, stored, .. } in self.sessions.values_mut().filter(|open| open.log_changed) {
            batch.add_log(&cached.log, stored);
            let Some(session) = &cached.state else { continue };
            if session.changed > cached.snapshot
                || session.head.0 - cached.snapshot.0 >= SNAPSHOT_EVENTS
                || cached.bytes_since_snapshot >= SNAPSHOT_BYTES
            {
                batch.add_session(&cached.log, session, recorded);
                (cached.snapshot, cached.bytes_since_snapshot) = (session.head, 0);
            }
        }
        self.receipts.values().filter(|(_, new)| *new).for_each(|(receipt, _)| batch.add_receipt(receipt));
        self.runners.iter().for_each(|(runner, lease)| batch.add_runner(runner, *lease));
        self.leader.projector.store.commit(self.leader.epoch, batch).await
    }
}

/// One session whose stored data cannot be read must not stop the others. Its input goes unanswered.
fn tolerate(result: Result<()>) -> Result<()> {
    match result {
        Err(error @ daybook_store::Error::Unreadable(_)) => {
            tracing::error!(%error, "skipping a session");
            Ok(())
        }
        other => other,
    }
}
