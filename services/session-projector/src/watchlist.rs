//! The sessions that have a run or wait for one, with the timers that the leader keeps for them.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use anyhow::Result;
use daybook_bus::HeldRun;
use daybook_domain::{AdapterId, Agenda, Millis, PoolId, RunId, Runner, SessionRef, TenantId};
use daybook_store::{LogKey, Store};

use crate::{inbox::TICK, offers::Offer};

const OFFER_AGAIN: Duration = Duration::from_secs(2);
/// Of the sessions that wait for their tenant to have room, this many of the oldest are offered at each tick.
const HELD_BACK_OFFERS: usize = 4;

/// A replicated stream can wedge after crashes. If work waits this long beside a runner with room, and none is
/// claimed, its queue is made anew. That loses nothing, as all waiting work is offered again.
const STUCK: Duration = Duration::from_secs(15);

pub struct Watchlist {
    sessions: HashMap<SessionRef, Watch>,
    last_tick: Instant,
    /// Every queue that was offered or served in this term, so that an empty one is measured too.
    queues: HashMap<(PoolId, AdapterId), Queue>,
}

struct Watch {
    agenda: Agenda,
    /// When its run was last heard of, or its work last offered.
    since: Instant,
    /// When it came to have this run, or none.
    entered: Instant,
    /// Its tenant had all the runs that it may when a runner asked for it.
    held_back: bool,
}

struct Queue {
    /// When it last gave work to a runner, or had none to give, or nobody to give it to.
    moved: Instant,
    /// When a runner last said that it had room.
    room: Option<Instant>,
}

/// What a tick found.
#[derive(Default)]
pub struct Due {
    pub expired: Vec<(SessionRef, RunId)>,
    pub deadlines: Vec<SessionRef>,
    pub offers: Vec<Offer>,
    pub stuck: HashSet<PoolId>,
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
            let rows = crate::patiently(store.active_sessions(after)).await?;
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
        if let Some(watch) = self
            .sessions
            .get_mut(session)
            .filter(|watch| watch.agenda.run == agenda.run)
        {
            watch.agenda = agenda;
            return None;
        }
        let offer = agenda
            .needs_run
            .then(|| Offer::new(session, &agenda, false));
        let queue = self.queue(&agenda.pool, &agenda.adapter);
        if agenda.run.is_some() {
            queue.moved = Instant::now();
        }
        self.sessions.insert(
            session.clone(),
            Watch {
                agenda,
                since: Instant::now(),
                entered: Instant::now(),
                held_back: false,
            },
        );
        offer
    }

    pub fn hold_back(&mut self, session: &SessionRef) {
        self.sessions
            .get_mut(session)
            .into_iter()
            .for_each(|watch| watch.held_back = true);
    }

    /// Renews a run's lease. `None` if it is not the session's run, or not this pool's.
    pub fn renew(&mut self, pool: &PoolId, held: &HeldRun) -> Option<&Agenda> {
        let watch = self.sessions.get_mut(&held.session)?;
        (watch.agenda.pool == *pool && watch.agenda.run.as_ref() == Some(&held.run)).then(|| {
            watch.since = Instant::now();
            &watch.agenda
        })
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
            let queue = self.queue(&runner.pool, &info.adapter);
            queue.room = has_room.then(Instant::now).or(queue.room);
        }
    }

    fn queue(&mut self, pool: &PoolId, adapter: &AdapterId) -> &mut Queue {
        self.queues
            .entry((pool.clone(), adapter.clone()))
            .or_insert(Queue {
                moved: Instant::now(),
                room: None,
            })
    }

    fn stuck_pools(&mut self, lease: Duration) -> HashSet<PoolId> {
        let waiting = self
            .sessions
            .values()
            .filter(|watch| watch.agenda.needs_run && !watch.held_back);
        let waiting: HashSet<_> = waiting
            .map(|watch| (&watch.agenda.pool, &watch.agenda.adapter))
            .collect();
        let mut stuck = HashSet::new();
        for ((pool, adapter), queue) in &mut self.queues {
            let should_move = waiting.contains(&(pool, adapter))
                && queue.room.is_some_and(|said| said.elapsed() < lease / 2);
            let is_stuck = should_move && queue.moved.elapsed() > STUCK;
            if is_stuck || !should_move {
                queue.moved = Instant::now();
            }
            stuck.extend(is_stuck.then(|| pool.clone()));
        }
        stuck
    }

    pub fn measure_queues(&self) {
        let waiting: Vec<_> = self
            .sessions
            .values()
            .filter(|watch| watch.agenda.needs_run)
            .collect();
        for (pool, adapter) in self.queues.keys() {
            let own = waiting
                .iter()
                .filter(|watch| watch.agenda.pool == *pool && watch.agenda.adapter == *adapter);
            let oldest = own
                .clone()
                .map(|watch| watch.entered.elapsed())
                .max()
                .unwrap_or_default();
            daybook_telemetry::metrics::set_queue(pool, adapter, own.count(), oldest);
        }
    }

    pub fn tick(&mut self, lease: Duration, now: Millis) -> Due {
        let instant = Instant::now();
        // Ticks stopped, so heartbeats may have too: through no fault of the runners'.
        let was_deaf = instant - std::mem::replace(&mut self.last_tick, instant) > 4 * TICK;
        let mut due = Due {
            stuck: self.stuck_pools(lease),
            ..Due::default()
        };
        let (mut waiting, mut held_back) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (session, watch) in &mut self.sessions {
            if watch
                .agenda
                .deadline
                .is_some_and(|deadline| deadline <= now)
            {
                due.deadlines.push(session.clone());
            }
            match &watch.agenda.run {
                Some(_) if was_deaf => watch.since = instant,
                Some(run) if instant - watch.since > lease => {
                    due.expired.push((session.clone(), run.clone()));
                }
                None if watch.held_back => held_back
                    .entry(&session.tenant)
                    .or_default()
                    .push((session, watch)),
                None if watch.agenda.needs_run && instant - watch.since > OFFER_AGAIN => {
                    waiting.push((session, watch));
                }
                Some(_) | None => {}
            }
        }
        for mut of_tenant in held_back.into_values() {
            of_tenant.sort_by_key(|(_, watch)| watch.entered);
            waiting.extend(of_tenant.into_iter().take(HELD_BACK_OFFERS));
        }
        waiting.sort_by_key(|(_, watch)| watch.since);
        for (session, watch) in waiting.into_iter().take(crate::offers::BACKLOG / 4) {
            watch.since = instant;
            due.offers.push(Offer::new(session, &watch.agenda, true));
        }
        due
    }
}
