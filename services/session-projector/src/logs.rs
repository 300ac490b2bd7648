//! The logs that the leader has in memory. Sessions, tasks and panes are loaded, cached, decided on
//! and committed in one way, and differ only in their [`LogKind`].

use std::collections::{HashMap, hash_map::Entry};

use daybook_domain::{Event, LogName, Pane, Recorded, Session, Stored, Task};
use daybook_store::{Batch, Log, LogKey, OpenLog, Projection, Result, Store};
use daybook_telemetry::trace;
use lru::LruCache;

use crate::{effects::Effects, forges::ForgeNews, schedule::Schedule};

pub trait LogKind: Projection + 'static {
    /// How many stay in memory between rounds, besides one for each live session.
    const CACHED: usize;

    fn cache(caches: &mut Caches) -> &mut Cache<Self>;

    /// Keeps the leader in step with the `events` that a decision has added to `log`.
    fn track(
        log: &OpenLog<Self>,
        events: &[Recorded],
        schedule: &mut Schedule,
        effects: &mut Effects,
    );
}

pub struct Logs {
    /// New logs are numbered on from here.
    last_key: LogKey,
    pub caches: Caches,
}

pub struct Caches {
    pub sessions: Cache<Session>,
    pub tasks: Cache<Task>,
    pub panes: Cache<Pane>,
}

pub struct Cache<T> {
    /// Those that this round has used. None is evicted before its events are committed.
    in_round: HashMap<LogName, Box<OpenLog<T>>>,
    idle: LruCache<LogName, Box<OpenLog<T>>>,
}

impl LogKind for Session {
    const CACHED: usize = 4_096;

    fn cache(caches: &mut Caches) -> &mut Cache<Self> {
        &mut caches.sessions
    }

    fn track(
        log: &OpenLog<Self>,
        events: &[Recorded],
        schedule: &mut Schedule,
        effects: &mut Effects,
    ) {
        let LogName::Session(name) = &log.log().name else {
            return;
        };
        if events.iter().all(|recorded| recorded.event.is_output()) {
            return;
        }
        for recorded in events {
            if let Some(spending) = schedule.spending.get_mut(&name.tenant) {
                spending.usd += recorded.event.new_usage().cost_usd.unwrap_or(0.0);
            }
            if let Event::TurnEnded(ended) = &recorded.event
                && let Some(parent) = &ended.traceparent
            {
                let span = trace::span("commit turn.ended", Some(name.id.as_str()), Some(parent));
                effects.spans.push(span);
            }
        }
        if let Some(session) = log.state() {
            effects.forge_news.extend(ForgeNews::of(name, session));
        }
        let agenda = log.state().and_then(Session::agenda);
        schedule.watchlist.set(name, agenda);
        effects.owed_directives.insert(name.clone());
    }
}

impl LogKind for Task {
    const CACHED: usize = 256;

    fn cache(caches: &mut Caches) -> &mut Cache<Self> {
        &mut caches.tasks
    }

    fn track(log: &OpenLog<Self>, _: &[Recorded], schedule: &mut Schedule, effects: &mut Effects) {
        if let Some(task) = log.state() {
            effects
                .changed_roles
                .extend(schedule.tasks.set(log.log(), task));
        }
    }
}

impl LogKind for Pane {
    const CACHED: usize = 256;

    fn cache(caches: &mut Caches) -> &mut Cache<Self> {
        &mut caches.panes
    }

    fn track(_: &OpenLog<Self>, _: &[Recorded], _: &mut Schedule, _: &mut Effects) {}
}

impl Logs {
    pub fn new(last_key: LogKey) -> Self {
        let caches = Caches {
            sessions: Cache::new(),
            tasks: Cache::new(),
            panes: Cache::new(),
        };
        Self { last_key, caches }
    }

    /// From memory, or else from Postgres, or else as a log that has not begun.
    pub async fn open<T: LogKind>(
        &mut self,
        store: &Store,
        name: &LogName,
    ) -> Result<&mut OpenLog<T>> {
        let cache = T::cache(&mut self.caches);
        let entry = match cache.in_round.entry(name.clone()) {
            Entry::Occupied(entry) => return Ok(entry.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        if let Some(log) = cache.idle.pop(name) {
            return Ok(entry.insert(log));
        }
        if let Some(log) = store.open_log(name).await? {
            return Ok(entry.insert(Box::new(log)));
        }
        self.last_key = LogKey(self.last_key.0 + 1);
        let log = OpenLog::new(Log::new(self.last_key, name.clone()));
        Ok(entry.insert(Box::new(log)))
    }

    pub fn write_to(&mut self, batch: &mut Batch) {
        self.caches.sessions.write_to(batch);
        self.caches.tasks.write_to(batch);
        self.caches.panes.write_to(batch);
    }

    /// The events of this round, by log.
    pub fn new_events(&self) -> impl Iterator<Item = (&Log, &[Stored])> {
        let Caches {
            sessions,
            tasks,
            panes,
        } = &self.caches;
        sessions
            .new_events()
            .chain(tasks.new_events())
            .chain(panes.new_events())
    }

    pub fn end_round(&mut self, live_sessions: usize) {
        self.caches
            .sessions
            .end_round(Session::CACHED + live_sessions);
        self.caches.tasks.end_round(Task::CACHED);
        self.caches.panes.end_round(Pane::CACHED);
    }
}

impl<T: LogKind> Cache<T> {
    fn new() -> Self {
        Self {
            in_round: HashMap::new(),
            idle: LruCache::unbounded(),
        }
    }

    pub fn contains(&self, name: &LogName) -> bool {
        self.in_round.contains_key(name) || self.idle.contains(name)
    }

    pub fn in_round(&self) -> &HashMap<LogName, Box<OpenLog<T>>> {
        &self.in_round
    }

    fn write_to(&mut self, batch: &mut Batch) {
        for log in self.in_round.values_mut() {
            log.write_to(batch);
        }
    }

    fn new_events(&self) -> impl Iterator<Item = (&Log, &[Stored])> {
        self.in_round
            .values()
            .map(|open| (open.log(), open.uncommitted_stored()))
    }

    fn end_round(&mut self, capacity: usize) {
        // Not `drain`: one large round must not leave every later one a large table to walk.
        for (name, mut log) in std::mem::take(&mut self.in_round) {
            if log.state().is_some() {
                log.committed();
                self.idle.put(name, log);
            }
        }
        while self.idle.len() > capacity {
            self.idle.pop_lru();
        }
    }
}
