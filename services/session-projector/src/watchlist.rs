//! The sessions that have a run or wait for one, with the timers that the leader keeps for them.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use anyhow::Result;
use daybook_domain::{AdapterId, Agenda, Millis, PoolId, RunId, Runner, SessionRef, TenantId};
use daybook_store::{LogKey, Store};
use daybook_telemetry::metrics;

use crate::{
    inbox::TICK,
    offers::{self, Offer, WorkItem},
    projector::with_timeout,
};

const OFFER_INTERVAL: Duration = Duration::from_secs(2);
const OFFERS_PER_TICK: usize = offers::BACKLOG / 4;
/// Of the sessions that wait for their tenant to have room, this many of the oldest are offered at
/// each tick.
const HELD_BACK_OFFERS: usize = 4;

/// A replicated stream can wedge after crashes. If work waits this long beside a runner with room,
/// and none is claimed, its queue is replaced. That loses nothing, as all waiting work is offered
/// again.
const STUCK_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Watchlist {
    sessions: HashMap<SessionRef, Watch>,
    last_tick: Instant,
    /// Every queue that was offered or served in this term, so that an empty one is measured too.
    queues: HashMap<QueueName, Queue>,
}

struct Watch {
    agenda: Agenda,
    /// When its run's lease was last renewed, or its work last offered.
    touched: Instant,
    /// When it came to have this run, or none.
    entered: Instant,
    /// Its tenant had all the runs that it may when a runner asked for it.
    held_back: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct QueueName {
    pool: PoolId,
    adapter: AdapterId,
}

struct Queue {
    /// When it last gave work to a runner, or had none to give, or nobody to give it to.
    last_moved: Instant,
    /// When a runner last said that it had room.
    last_room: Option<Instant>,
}

/// What a tick found.
pub struct Due {
    pub expired_leases: Vec<(SessionRef, RunId)>,
    pub deadlines: Vec<SessionRef>,
    pub offers: Vec<Offer>,
    pub stuck_pools: HashSet<PoolId>,
}

impl Watchlist {
    /// Every lease starts with a full term.
    pub async fn load(store: &Store) -> Result<Self> {
        let mut list = Self {
            sessions: HashMap::new(),
            last_tick: Instant::now(),
            queues: HashMap::new(),
        };
        let mut after = LogKey(0);
        loop {
            let rows = with_timeout(store.active_sessions(after)).await?;
            let Some(last) = rows.last() else {
                return Ok(list);
            };
            after = last.log.key;
            for row in rows {
                list.set(&row.name, row.session.agenda());
            }
        }
    }

    /// Returns an offer if the session has just come to need a run.
    pub fn set(&mut self, session: &SessionRef, agenda: Option<Agenda>) -> Option<Offer> {
        let Some(agenda) = agenda else {
            self.sessions.remove(session);
            return None;
        };
        if let Some(watch) = self.sessions.get_mut(session)
            && watch.agenda.run == agenda.run
        {
            watch.agenda = agenda;
            return None;
        }
        let now = Instant::now();
        let queue = self.queue(QueueName::of(&agenda));
        if agenda.run.is_some() {
            queue.last_moved = now;
        }
        let offer = agenda
            .needs_run
            .then(|| Offer::First(WorkItem::new(session, &agenda)));
        self.sessions.insert(
            session.clone(),
            Watch {
                agenda,
                touched: now,
                entered: now,
                held_back: false,
            },
        );
        offer
    }

    /// A runner got its offer and had to leave it, so its queue is not wedged.
    pub fn note_declined(&mut self, session: &SessionRef) {
        if let Some(watch) = self.sessions.get(session) {
            self.queue(QueueName::of(&watch.agenda)).last_moved = Instant::now();
        }
    }

    pub fn hold_back(&mut self, session: &SessionRef) {
        if let Some(watch) = self.sessions.get_mut(session) {
            watch.held_back = true;
        }
    }

    /// Renews a run's lease. `None` if it is not the session's run, or not this pool's.
    pub fn renew(&mut self, pool: &PoolId, session: &SessionRef, run: &RunId) -> Option<&Agenda> {
        let watch = self.sessions.get_mut(session)?;
        if watch.agenda.pool != *pool || watch.agenda.run.as_ref() != Some(run) {
            return None;
        }
        watch.touched = Instant::now();
        Some(&watch.agenda)
    }

    pub fn runs_of<'a>(
        &'a self,
        tenant: &'a TenantId,
    ) -> impl Iterator<Item = (&'a SessionRef, &'a Agenda)> {
        let all = self
            .sessions
            .iter()
            .map(|(session, watch)| (session, &watch.agenda));
        all.filter(move |(session, agenda)| session.tenant == *tenant && agenda.run.is_some())
    }

    pub fn note_runner(&mut self, runner: &Runner) {
        let has_room = runner.runs < runner.max_runs && !runner.draining;
        for info in &runner.adapters {
            let queue = self.queue(QueueName {
                pool: runner.pool.clone(),
                adapter: info.adapter.clone(),
            });
            if has_room {
                queue.last_room = Some(Instant::now());
            }
        }
    }

    pub fn measure_queues(&self) {
        let mut waits: HashMap<QueueName, Vec<Duration>> = HashMap::new();
        for watch in self
            .sessions
            .values()
            .filter(|watch| watch.agenda.needs_run)
        {
            waits
                .entry(QueueName::of(&watch.agenda))
                .or_default()
                .push(watch.entered.elapsed());
        }
        for name in self.queues.keys() {
            let waits = waits.remove(name).unwrap_or_default();
            let oldest = waits.iter().max().copied().unwrap_or_default();
            metrics::set_queue(&name.pool, &name.adapter, waits.len(), oldest);
        }
    }

    pub fn tick(&mut self, lease: Duration, now: Millis) -> Due {
        // If ticks stopped, heartbeats may have too, through no fault of the runners'.
        if self.last_tick.elapsed() > 4 * TICK {
            self.renew_all();
        }
        self.last_tick = Instant::now();

        let mut expired_leases = Vec::new();
        let mut deadlines = Vec::new();
        for (session, watch) in &self.sessions {
            if watch
                .agenda
                .deadline
                .is_some_and(|deadline| deadline <= now)
            {
                deadlines.push(session.clone());
            }
            if let Some(run) = &watch.agenda.run
                && self.last_tick - watch.touched > lease
            {
                expired_leases.push((session.clone(), run.clone()));
            }
        }
        Due {
            expired_leases,
            deadlines,
            stuck_pools: self.stuck_pools(lease),
            offers: self.offer_again(),
        }
    }

    fn renew_all(&mut self) {
        let now = Instant::now();
        for watch in self.sessions.values_mut() {
            if watch.agenda.run.is_some() {
                watch.touched = now;
            }
        }
    }

    fn offer_again(&mut self) -> Vec<Offer> {
        let now = Instant::now();
        let mut due = Vec::new();
        let mut held_back: HashMap<&TenantId, Vec<_>> = HashMap::new();
        for (session, watch) in &mut self.sessions {
            if !watch.agenda.needs_run {
                continue;
            }
            if watch.held_back {
                held_back
                    .entry(&session.tenant)
                    .or_default()
                    .push((session, watch));
            } else if now - watch.touched > OFFER_INTERVAL {
                due.push((session, watch));
            }
        }
        for mut of_tenant in held_back.into_values() {
            of_tenant.sort_by_key(|(_, watch)| watch.entered);
            due.extend(of_tenant.into_iter().take(HELD_BACK_OFFERS));
        }
        due.sort_by_key(|(_, watch)| watch.touched);

        let mut offers = Vec::new();
        for (session, watch) in due.into_iter().take(OFFERS_PER_TICK) {
            watch.touched = now;
            offers.push(Offer::Again(WorkItem::new(session, &watch.agenda)));
        }
        offers
    }

    fn stuck_pools(&mut self, lease: Duration) -> HashSet<PoolId> {
        let mut with_work = HashSet::new();
        for watch in self.sessions.values() {
            if watch.agenda.needs_run && !watch.held_back {
                with_work.insert(QueueName::of(&watch.agenda));
            }
        }
        let mut stuck = HashSet::new();
        for (name, queue) in &mut self.queues {
            let has_room = queue
                .last_room
                .is_some_and(|said| said.elapsed() < lease / 2);
            if !has_room || !with_work.contains(name) {
                queue.last_moved = Instant::now();
            } else if queue.last_moved.elapsed() > STUCK_TIMEOUT {
                queue.last_moved = Instant::now();
                stuck.insert(name.pool.clone());
            }
        }
        stuck
    }

    fn queue(&mut self, name: QueueName) -> &mut Queue {
        self.queues.entry(name).or_insert(Queue {
            last_moved: Instant::now(),
            last_room: None,
        })
    }
}

impl QueueName {
    fn of(agenda: &Agenda) -> Self {
        Self {
            pool: agenda.pool.clone(),
            adapter: agenda.adapter.clone(),
        }
    }
}
