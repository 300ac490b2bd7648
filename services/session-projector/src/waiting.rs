//! The sessions that wait for a run, and which of them are on their pool's work queue.
//!
//! Each tenant has a line of its own, of which only the front is offered. So one tenant's backlog
//! keeps no other's work from the runners.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use daybook_domain::{AdapterId, Agenda, PoolId, Runner, RunnerId, SessionRef, TenantId};
use daybook_telemetry::metrics;

use crate::offers::{self, Offer, WorkItem};

/// How many of a line are offered at once, besides one for each runner: a full runner holds on to
/// an offer while it waits for a slot.
const FRONT: usize = 8;
const OFFER_INTERVAL: Duration = Duration::from_secs(2);
const OFFERS_PER_TICK: usize = offers::BACKLOG / 4;
/// Of the sessions that wait for their tenant to have room, this many of the oldest are offered at
/// each tick.
const HELD_BACK_OFFERS: usize = 4;

/// A replicated stream can wedge after crashes. If work waits this long beside a runner with room,
/// and none is claimed, its queue is replaced. That loses nothing, as all waiting work is offered
/// again.
const STUCK_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Waiting {
    /// Every queue that was offered or served in this term, so that an empty one is measured too.
    queues: HashMap<QueueName, Queue>,
    places: HashMap<SessionRef, (QueueName, Ticket)>,
    last_ticket: Ticket,
    /// To be made once the round is committed.
    offers: Vec<Offer>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct QueueName {
    pool: PoolId,
    adapter: AdapterId,
}

/// Numbers the sessions in the order in which they came to wait.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket(u64);

struct Queue {
    lines: HashMap<TenantId, Line>,
    /// When each was last heard.
    runners: HashMap<RunnerId, Instant>,
    /// When it last gave work to a runner, or had none to give, or nobody to give it to.
    last_moved: Instant,
    /// When a runner last said that it had room.
    last_room: Option<Instant>,
}

#[derive(Default)]
struct Line {
    offered: BTreeMap<Ticket, Waiter>,
    behind: BTreeMap<Ticket, Waiter>,
}

struct Waiter {
    session: SessionRef,
    since: Instant,
    offered_at: Instant,
    setback: Option<Setback>,
}

/// Why a runner that asked for a session did not get it.
#[derive(Clone, Copy, PartialEq)]
pub enum Setback {
    /// Its tenant has all the runs that it may, so the whole line waits.
    TenantIsFull,
    /// That runner cannot enforce its network, so it makes way for those behind it.
    UnfitRunner,
}

impl Waiting {
    /// One that waits in this queue already keeps its place.
    pub fn add(&mut self, session: &SessionRef, agenda: &Agenda) {
        let name = QueueName {
            pool: agenda.pool.clone(),
            adapter: agenda.adapter.clone(),
        };
        if matches!(self.places.get(session), Some((old, _)) if *old == name) {
            return;
        }
        self.remove(session);
        self.last_ticket.0 += 1;
        let waiter = Waiter {
            session: session.clone(),
            since: Instant::now(),
            offered_at: Instant::now(),
            setback: None,
        };
        let queue = self.queues.entry(name.clone()).or_default();
        let line = queue.lines.entry(session.tenant.clone()).or_default();
        line.behind.insert(self.last_ticket, waiter);
        queue.advance(&name, &session.tenant, &mut self.offers);
        self.places
            .insert(session.clone(), (name, self.last_ticket));
    }

    pub fn remove(&mut self, session: &SessionRef) {
        let Some((name, ticket)) = self.places.remove(session) else {
            return;
        };
        let queue = self.queues.entry(name.clone()).or_default();
        if let Some(line) = queue.lines.get_mut(&session.tenant) {
            line.offered.remove(&ticket);
            line.behind.remove(&ticket);
        }
        queue.advance(&name, &session.tenant, &mut self.offers);
    }

    /// A runner has asked for the session, so its queue is not wedged.
    pub fn note_moved(&mut self, session: &SessionRef) {
        if let Some((name, _)) = self.places.get(session)
            && let Some(queue) = self.queues.get_mut(name)
        {
            queue.last_moved = Instant::now();
        }
    }

    pub fn note_setback(&mut self, session: &SessionRef, setback: Setback) {
        if let Some((name, ticket)) = self.places.get(session)
            && let Some(queue) = self.queues.get_mut(name)
            && let Some(line) = queue.lines.get_mut(&session.tenant)
            && let Some(waiter) = line.offered.get_mut(ticket)
        {
            waiter.setback = Some(setback);
            queue.advance(name, &session.tenant, &mut self.offers);
        }
    }

    pub fn note_runner(&mut self, runner: &Runner) {
        let has_room = runner.runs < runner.max_runs && !runner.draining;
        for info in &runner.adapters {
            let name = QueueName {
                pool: runner.pool.clone(),
                adapter: info.adapter.clone(),
            };
            let queue = self.queues.entry(name).or_default();
            queue.runners.insert(runner.id.clone(), Instant::now());
            if has_room {
                queue.last_room = Some(Instant::now());
            }
        }
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    pub fn take_offers(&mut self) -> Vec<Offer> {
        std::mem::take(&mut self.offers)
    }

    pub fn tick(&mut self, lease: Duration) {
        let mut stuck_pools = HashSet::new();
        for (name, queue) in &mut self.queues {
            queue.runners.retain(|_, heard| heard.elapsed() < lease);
            for tenant in Vec::from_iter(queue.lines.keys().cloned()) {
                queue.advance(name, &tenant, &mut self.offers);
            }
            queue.measure(name);
            if queue.take_is_stuck(lease) {
                stuck_pools.insert(name.pool.clone());
            }
        }
        self.offers
            .extend(stuck_pools.into_iter().map(Offer::ResetQueue));
        self.offer_again();
    }

    fn offer_again(&mut self) {
        let now = Instant::now();
        let mut due = Vec::new();
        for (name, queue) in &mut self.queues {
            for line in queue.lines.values_mut() {
                let mut held_back = 0;
                for waiter in line.offered.values_mut() {
                    let is_due = if waiter.is_held_back() {
                        held_back += 1;
                        held_back <= HELD_BACK_OFFERS
                    } else {
                        now - waiter.offered_at > OFFER_INTERVAL
                    };
                    if is_due {
                        due.push((name, waiter));
                    }
                }
            }
        }
        due.sort_by_key(|(_, waiter)| waiter.offered_at);
        for (name, waiter) in due.into_iter().take(OFFERS_PER_TICK) {
            waiter.offered_at = now;
            self.offers.push(Offer::Again(waiter.item(name)));
        }
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            lines: HashMap::new(),
            runners: HashMap::new(),
            last_moved: Instant::now(),
            last_room: None,
        }
    }
}

impl Queue {
    /// Fills the front of a tenant's line, and drops a line that is empty.
    fn advance(&mut self, name: &QueueName, tenant: &TenantId, offers: &mut Vec<Offer>) {
        let Some(line) = self.lines.get_mut(tenant) else {
            return;
        };
        if line.offered.values().any(Waiter::is_held_back) {
            return;
        }
        let open = line.offered.values().filter(|each| each.setback.is_none());
        for _ in open.count()..FRONT + self.runners.len() {
            let Some((ticket, mut waiter)) = line.behind.pop_first() else {
                break;
            };
            waiter.offered_at = Instant::now();
            offers.push(Offer::First(waiter.item(name)));
            line.offered.insert(ticket, waiter);
        }
        if line.offered.is_empty() {
            self.lines.remove(tenant);
        }
    }

    fn offered(&self) -> impl Iterator<Item = &Waiter> {
        self.lines.values().flat_map(|line| line.offered.values())
    }

    fn measure(&self, name: &QueueName) {
        let behind: usize = self.lines.values().map(|line| line.behind.len()).sum();
        let longest_wait = self.offered().map(|waiter| waiter.since.elapsed()).max();
        metrics::set_queue(
            &name.pool,
            &name.adapter,
            self.offered().count() + behind,
            longest_wait.unwrap_or_default(),
        );
    }

    /// Says so once for each [`STUCK_TIMEOUT`].
    fn take_is_stuck(&mut self, lease: Duration) -> bool {
        let has_room = self
            .last_room
            .is_some_and(|said| said.elapsed() < lease / 2);
        let should_move = has_room && self.offered().next().is_some();
        let is_stuck = should_move && self.last_moved.elapsed() > STUCK_TIMEOUT;
        if is_stuck || !should_move {
            self.last_moved = Instant::now();
        }
        is_stuck
    }
}

impl Waiter {
    fn is_held_back(&self) -> bool {
        self.setback == Some(Setback::TenantIsFull)
    }

    fn item(&self, queue: &QueueName) -> WorkItem {
        WorkItem {
            session: self.session.clone(),
            pool: queue.pool.clone(),
            adapter: queue.adapter.clone(),
        }
    }
}
