//! What the leader must keep an eye on for a session. It follows from the state, so a new leader inherits it.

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
    /// Of a tenant's runs, the one to stop so that another session can have one: the longest idle, unless one is
    /// on its way out already.
    pub fn to_make_room<'a, T>(runs: impl Iterator<Item = (T, &'a Self)>) -> Option<T> {
        let candidates = runs.filter(|(_, agenda)| agenda.stopping || agenda.idle_since.is_some());
        let (name, first) = candidates.min_by_key(|(_, agenda)| agenda.idle_since)?;
        (!first.stopping).then_some(name)
    }
}

impl Session {
    /// `None` while nothing can happen without a caller.
    pub fn agenda(&self) -> Option<Agenda> {
        let interactions = self
            .pending()
            .filter_map(|interaction| interaction.deadline);
        let jobs = self
            .jobs
            .iter()
            .filter(|job| !job.started)
            .map(|job| job.start_by);
        let stopping = self.run.as_ref().is_some_and(|run| run.stop.is_some());
        let idle = self.run.is_some() && !stopping && !self.is_busy() && self.jobs.is_empty();
        (self.run.is_some() || self.needs_run() || self.turn.is_some()).then(|| Agenda {
            needs_run: self.needs_run(),
            pool: self.settings.pool.clone(),
            adapter: self.settings.adapter.clone(),
            run: self.run.as_ref().map(|run| run.id.clone()),
            directive: self.changed,
            deadline: interactions
                .chain(jobs)
                .chain(self.terminal_deadline())
                .min(),
            idle_since: idle.then_some(self.updated_at),
            stopping,
        })
    }
}
