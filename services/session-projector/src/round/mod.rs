//! One round: decide on every input, commit once, and then announce.

mod commands;
mod panes;
mod runners;
mod short;
mod tasks;

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    time::Duration,
};

use async_nats::Subject;
use bytes::Bytes;
use daybook_domain::{
    Accepted, Actor, Event, LogName, Millis, Pane, Recorded, Refusal, Runner, Seq, Session,
    SessionRef, Stored, Task, TaskId, Tenant, TenantId, TurnEnded, TurnId, Usage, decide,
    decide::Context,
};
use daybook_store::{Batch, BatchId, Receipt, Result};
use daybook_telemetry::{metrics, trace};

use self::short::Short;
use crate::{
    announce,
    board::RoleRef,
    inbox::Input,
    leader::{Cached, Leader},
    offers::Offer,
};

/// A snapshot is also written after this much output, which bounds the cost of loading a session in mid-turn.
const SNAPSHOT_EVENTS: u64 = 5_000;
const SNAPSHOT_BYTES: usize = 8 * 1024 * 1024;

/// Past this, a round loads no more sessions. After a failover it could otherwise outlast the leader's term.
const LOADING_TIME: Duration = Duration::from_millis(500);

type Decided = std::result::Result<Accepted, Refusal>;

pub struct Round<'a> {
    leader: &'a mut Leader,
    now: Millis,
    began: std::time::Instant,
    sessions: HashMap<SessionRef, Open>,
    tasks: HashMap<LogName, Short<Task>>,
    panes: HashMap<LogName, Short<Pane>>,
    ended_attempts: Vec<tasks::Ended>,
    /// Those that may have room for a task that waits.
    stirred_roles: HashSet<RoleRef>,
    tenants: HashMap<TenantId, Option<Tenant>>,
    /// Those that were stored before, and with `true` those that this round adds.
    receipts: HashMap<(TenantId, String), (Receipt, bool)>,
    runners: Vec<(Runner, Duration)>,
    replies: Vec<(Subject, Bytes)>,
    offers: Vec<Offer>,
    /// Each lasts until the round is committed and announced.
    spans: Vec<tracing::Span>,
}

/// A session that the round has out of the cache.
pub struct Open {
    pub cached: Cached,
    pub recorded: Vec<Recorded>,
    pub stored: Vec<Stored>,
    log_changed: bool,
    /// The task that it is an attempt at, which a purge takes out of its state.
    task: Option<TaskId>,
    /// Its run is owed a directive.
    pub owes_directive: bool,
}

impl<'a> Round<'a> {
    pub fn new(leader: &'a mut Leader) -> Self {
        Self {
            leader,
            now: daybook_telemetry::now(),
            began: std::time::Instant::now(),
            sessions: HashMap::new(),
            tasks: HashMap::new(),
            panes: HashMap::new(),
            ended_attempts: Vec::new(),
            stirred_roles: HashSet::new(),
            tenants: HashMap::new(),
            receipts: HashMap::new(),
            runners: Vec::new(),
            replies: Vec::new(),
            offers: Vec::new(),
            spans: Vec::new(),
        }
    }

    pub async fn play(mut self, inputs: Vec<Input>) -> Result<()> {
        self.load_receipts(&inputs).await?;
        for input in inputs {
            let decided = match input {
                Input::Command(reply, request) => self.command(reply, request).await,
                Input::Runner(reply, pool, message) => {
                    self.runner_message(reply, &pool, message).await
                }
                Input::Tick => self.tick().await,
            };
            tolerate(decided)?;
        }
        self.advance_tasks().await?;
        let began = std::time::Instant::now();
        let batch = self.commit().await?;
        metrics::COMMIT_SECONDS.observe(began.elapsed().as_secs_f64());

        let Self {
            leader,
            sessions,
            tasks,
            panes,
            replies,
            offers,
            ..
        } = self;
        let logs = sessions
            .values()
            .map(|open| (&open.cached.log.name, &open.stored[..]));
        let logs = logs.chain(tasks.iter().map(|(name, open)| (name, &open.stored[..])));
        let logs = logs.chain(panes.iter().map(|(name, open)| (name, &open.stored[..])));
        announce::round(leader, batch, logs.collect(), &sessions, replies, offers).await?;
        for (name, open) in sessions
            .into_iter()
            .filter(|(_, open)| open.cached.state.is_some())
        {
            leader.sessions.put(name, open.cached);
        }
        Ok(())
    }

    async fn tick(&mut self) -> Result<()> {
        let due = self
            .leader
            .watchlist
            .tick(self.leader.projector.config.projector.lease, self.now);
        self.offers.extend(due.offers);
        for pool in due.stuck {
            tokio::spawn(crate::offers::discard_queues(
                self.leader.projector.clone(),
                pool,
            ));
        }
        self.leader.watchlist.measure_queues();
        for (session, run) in due.expired {
            if !self.has_time_for(&session) {
                continue;
            }
            tracing::warn!(%session, %run, "a run's lease has expired");
            tolerate(
                self.decide(&session, |state, context| {
                    decide::lease_expired(state, &run, context)
                })
                .await,
            )?;
        }
        for session in due.deadlines {
            if !self.has_time_for(&session) {
                continue;
            }
            tolerate(self.decide(&session, decide::deadlines).await)?;
            // The agent's output can put a deadline off, and does not update the watchlist by itself.
            if let Some(state) = self
                .sessions
                .get(&session)
                .and_then(|open| open.cached.state.as_ref())
            {
                self.offers
                    .extend(self.leader.watchlist.set(&session, state.agenda()));
            }
        }
        self.stirred_roles
            .extend(self.leader.board.roles_with_waiting_tasks().cloned());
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

    /// What is put off comes again: reports are resent, commands repeated, and timers stay due.
    fn has_time_for(&self, session: &SessionRef) -> bool {
        self.sessions.contains_key(session)
            || self.leader.sessions.contains(session)
            || self.began.elapsed() < LOADING_TIME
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
                    (self.leader.new_log(LogName::Session(session.clone())), None)
                });
                Cached {
                    snapshot: state.as_ref().map_or(Seq(0), |state| state.changed),
                    counted: state
                        .as_ref()
                        .map(|state| state.spending.clone())
                        .unwrap_or_default(),
                    log,
                    state,
                    bytes_since_snapshot: 0,
                }
            }
        };
        Ok(vacant.insert(Open {
            task: cached
                .state
                .as_ref()
                .and_then(|state| state.settings.task_id.clone()),
            cached,
            recorded: Vec::new(),
            stored: Vec::new(),
            log_changed: false,
            owes_directive: false,
        }))
    }

    /// Takes note of the events that a decision on an open session has folded into it.
    fn record(&mut self, session: &SessionRef, events: Vec<Recorded>, actor: Option<&Actor>) {
        let open = self
            .sessions
            .get_mut(session)
            .expect("a decision opens its session first");
        let mut changed = false;
        for recorded in events {
            if let Event::TurnEnded(TurnEnded {
                usage:
                    Usage {
                        cost_usd: Some(cost),
                        ..
                    },
                ..
            }) = recorded.event
                && let Some((_, spent)) = self.leader.spent.get_mut(&session.tenant)
            {
                *spent += cost;
            }
            if let (
                Event::TurnEnded(
                    turn @ TurnEnded {
                        turn_id: TurnId(0), ..
                    },
                ),
                Some(task),
            ) = (&recorded.event, &open.task)
            {
                let refused = open
                    .cached
                    .state
                    .as_ref()
                    .map_or(0, |state| state.refused_approvals);
                self.ended_attempts.push(tasks::Ended {
                    task: task.clone(),
                    session: session.clone(),
                    turn: turn.clone(),
                    refused,
                });
            }
            if let Event::TurnEnded(TurnEnded {
                traceparent: Some(parent),
                ..
            }) = &recorded.event
            {
                self.spans.push(trace::span(
                    "commit turn.ended",
                    Some(session.id.as_str()),
                    Some(parent),
                ));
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
            self.offers.extend(self.leader.watchlist.set(
                session,
                open.cached.state.as_ref().and_then(Session::agenda),
            ));
        }
    }

    async fn context(&mut self, tenant: &TenantId) -> Result<Context> {
        let (now, today) = (self.now, self.now.start_of_day());
        let Some(cap) = self
            .tenant(tenant)
            .await?
            .and_then(|tenant| tenant.monthly_usd)
        else {
            return Ok(Context {
                now,
                usd_left: None,
            });
        };
        let spent = match self.leader.spent.get(tenant) {
            Some((day, spent)) if *day == today => *spent,
            _ => {
                self.leader
                    .projector
                    .store
                    .spent_this_month(tenant, now)
                    .await?
            }
        };
        self.leader.spent.insert(tenant.clone(), (today, spent));
        Ok(Context {
            now,
            usd_left: Some(cap - spent),
        })
    }

    /// Read afresh in each round that needs it, so that a new limit holds from the next request.
    async fn tenant(&mut self, id: &TenantId) -> Result<Option<&Tenant>> {
        if !self.tenants.contains_key(id) {
            self.tenants
                .insert(id.clone(), self.leader.projector.store.tenant(id).await?);
        }
        Ok(self.tenants[id].as_ref())
    }

    async fn commit(&mut self) -> Result<Option<BatchId>> {
        let mut batch = Batch::default();
        for Open {
            cached,
            recorded,
            stored,
            ..
        } in self.sessions.values_mut().filter(|open| open.log_changed)
        {
            batch.add_log(&cached.log, stored);
            let Some(session) = &cached.state else {
                continue;
            };
            if session.changed > cached.snapshot
                || session.head.0 - cached.snapshot.0 >= SNAPSHOT_EVENTS
                || cached.bytes_since_snapshot >= SNAPSHOT_BYTES
            {
                batch.add_session(&cached.log, session, recorded, &cached.counted);
                cached.counted.clone_from(&session.spending);
                (cached.snapshot, cached.bytes_since_snapshot) = (session.head, 0);
            }
        }
        for Short {
            log,
            ledger,
            stored,
        } in self.tasks.values().filter(|open| !open.stored.is_empty())
        {
            batch.add_log(log, stored);
            ledger
                .state
                .iter()
                .for_each(|task| batch.add_task(log, task));
        }
        for Short {
            log,
            ledger,
            stored,
        } in self.panes.values().filter(|open| !open.stored.is_empty())
        {
            batch.add_log(log, stored);
            batch.add_pane(log, ledger.state.as_ref());
        }
        self.receipts
            .values()
            .filter(|(_, new)| *new)
            .for_each(|(receipt, _)| batch.add_receipt(receipt));
        self.runners
            .iter()
            .for_each(|(runner, lease)| batch.add_runner(runner, *lease));
        self.leader
            .projector
            .store
            .commit(self.leader.epoch, batch)
            .await
    }
}

/// One session whose stored data cannot be read must not stop the others. Its input goes unanswered.
pub fn tolerate(result: Result<()>) -> Result<()> {
    match result {
        Err(error @ daybook_store::Error::Unreadable(_)) => {
            tracing::error!(%error, "skipping a session");
            Ok(())
        }
        other => other,
    }
}
