//! The sessions that have a run or wait for one, with the timers that the leader keeps for them.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use daybook_domain::{Agenda, Millis, PoolId, RunId, SessionRef, TenantId};
use daybook_store::{LogKey, Store};

use crate::{inbox::TICK, projector::with_timeout, waiting::Waiting};

pub struct Watchlist {
    sessions: HashMap<SessionRef, Watch>,
    pub waiting: Waiting,
    last_tick: Instant,
}

struct Watch {
    agenda: Agenda,
    /// When its run's lease was last renewed.
    renewed: Instant,
}

/// What a tick found.
pub struct Due {
    pub expired_leases: Vec<(SessionRef, RunId)>,
    pub deadlines: Vec<SessionRef>,
}

impl Watchlist {
    /// Every lease starts with a full term.
    pub async fn load(store: &Store) -> Result<Self> {
        let mut list = Self {
            sessions: HashMap::new(),
            waiting: Waiting::default(),
            last_tick: Instant::now(),
        };
        let mut after = LogKey(0);
        loop {
            let rows = with_timeout(store.active_sessions(after)).await?;
            let Some(last) = rows.last() else { break };
            after = last.log.key;
            for row in rows {
                list.set(&row.name, row.session.agenda());
            }
        }
        // A first offer would move work that the queue still has to its back.
        list.waiting.take_offers();
        Ok(list)
    }

    pub fn set(&mut self, session: &SessionRef, agenda: Option<Agenda>) {
        match &agenda {
            Some(agenda) if agenda.needs_run => self.waiting.add(session, agenda),
            Some(_) | None => self.waiting.remove(session),
        }
        let Some(agenda) = agenda else {
            self.sessions.remove(session);
            return;
        };
        match self.sessions.get_mut(session) {
            Some(watch) if watch.agenda.run == agenda.run => watch.agenda = agenda,
            Some(_) | None => {
                let renewed = Instant::now();
                self.sessions
                    .insert(session.clone(), Watch { agenda, renewed });
            }
        }
    }

    /// Renews a run's lease. `None` if it is not the session's run, or not this pool's.
    pub fn renew(&mut self, pool: &PoolId, session: &SessionRef, run: &RunId) -> Option<&Agenda> {
        let watch = self.sessions.get_mut(session)?;
        if watch.agenda.pool != *pool || watch.agenda.run.as_ref() != Some(run) {
            return None;
        }
        watch.renewed = Instant::now();
        Some(&watch.agenda)
    }

    /// How many sessions do not wait, and so may have reports at any time.
    pub fn live_sessions(&self) -> usize {
        self.sessions.len() - self.waiting.count()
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

    pub fn tick(&mut self, lease: Duration, now: Millis) -> Due {
        // If ticks stopped, heartbeats may have too, through no fault of the runners'.
        let was_deaf = self.last_tick.elapsed() > 4 * TICK;
        self.last_tick = Instant::now();
        self.waiting.tick(lease);

        let mut expired_leases = Vec::new();
        let mut deadlines = Vec::new();
        for (session, watch) in &mut self.sessions {
            if was_deaf {
                watch.renewed = self.last_tick;
            }
            if watch
                .agenda
                .deadline
                .is_some_and(|deadline| deadline <= now)
            {
                deadlines.push(session.clone());
            }
            if let Some(run) = &watch.agenda.run
                && self.last_tick - watch.renewed > lease
            {
                expired_leases.push((session.clone(), run.clone()));
            }
        }
        Due {
            expired_leases,
            deadlines,
        }
    }
}
