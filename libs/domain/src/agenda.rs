//! The timers and the work that the leader keeps for a session. They follow from the state, so a
//! new leader inherits them.

use crate::{AdapterId, Millis, PoolId, RunId, Seq, Session};

#[derive(Clone, Debug, PartialEq)]
pub struct Agenda {
    pub pool: PoolId,
    pub adapter: AdapterId,
    /// The run whose lease must be renewed.
    pub run: Option<RunId>,
    pub needs_run: bool,
    /// The directive that the run should have.
    pub directive: Seq,
    /// When to call [`decide::deadlines`](crate::decide::deadlines).
    pub deadline: Option<Millis>,
    /// Since when its run has had nothing to do.
    pub idle_since: Option<Millis>,
    pub stopping: bool,
}

impl Agenda {
    /// Which of a tenant's runs to stop so that another session can have one: the longest idle.
    /// None, if one is stopping already.
    pub fn run_to_evict<'a, T>(runs: impl Iterator<Item = (T, &'a Self)>) -> Option<T> {
        let mut idle = Vec::new();
        for (name, agenda) in runs {
            if agenda.stopping {
                return None;
            }
            if let Some(since) = agenda.idle_since {
                idle.push((since, name));
            }
        }
        let (_, name) = idle.into_iter().min_by_key(|(since, _)| *since)?;
        Some(name)
    }
}

impl Session {
    /// `None` while nothing can happen without a caller.
    pub fn agenda(&self) -> Option<Agenda> {
        if self.run.is_none() && self.turn.is_none() && !self.needs_run() {
            return None;
        }
        Some(Agenda {
            needs_run: self.needs_run(),
            pool: self.settings.pool.clone(),
            adapter: self.settings.adapter.clone(),
            run: self.run.as_ref().map(|run| run.id.clone()),
            directive: self.changed,
            deadline: self.next_deadline(),
            idle_since: self.has_idle_run().then_some(self.updated_at),
            stopping: self.is_stopping(),
        })
    }

    fn next_deadline(&self) -> Option<Millis> {
        let interactions = self
            .pending()
            .filter_map(|interaction| interaction.deadline);
        let jobs = self
            .jobs
            .iter()
            .filter(|job| !job.started)
            .map(|job| job.start_by);
        interactions
            .chain(jobs)
            .chain(self.terminal_deadline())
            .min()
    }
}
