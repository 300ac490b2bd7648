//! The open tasks of each role: those that run, and those that wait, in order.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Bound,
};

use anyhow::Result;
use daybook_domain::{LogName, Millis, RoleName, Task, TaskState, TenantId};
use daybook_store::{Log, LogKey, Store};

use crate::projector::with_timeout;

/// A role's limit can be raised at any time, so ticks go round the roles that have tasks waiting.
const ROLES_PER_TICK: usize = 128;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RoleRef {
    pub tenant: TenantId,
    pub name: RoleName,
}

#[derive(Default)]
pub struct TaskQueues {
    roles: BTreeMap<RoleRef, RoleQueue>,
    /// Where the last tick stopped.
    last_checked: Option<RoleRef>,
    /// Those that had room for more than a round could start.
    put_off: Vec<RoleRef>,
    /// Where each open task is.
    entries: HashMap<LogKey, (RoleRef, QueuePosition)>,
}

#[derive(Default)]
struct RoleQueue {
    waiting: BTreeMap<QueuePosition, LogName>,
    running: HashSet<LogKey>,
    /// The role's limit as its tasks copied it.
    max_sessions: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct QueuePosition {
    queued_at: Millis,
    log: LogKey,
}

impl TaskQueues {
    pub async fn load(store: &Store) -> Result<Self> {
        let mut queues = Self::default();
        let mut after = LogKey(0);
        loop {
            let rows = with_timeout(store.open_tasks(after)).await?;
            let Some(last) = rows.last() else {
                return Ok(queues);
            };
            after = last.log.key;
            for row in &rows {
                queues.set(&row.log, &row.task);
            }
        }
    }

    /// Puts the task where its state says. Returns the role that it joined or left, if any.
    pub fn set(&mut self, log: &Log, task: &Task) -> Option<RoleRef> {
        let left = self.remove(log.key);
        if !task.state.is_open() {
            return left;
        }
        let role = RoleRef {
            tenant: log.name.tenant().clone(),
            name: task.work.role.clone(),
        };
        let position = QueuePosition {
            queued_at: task.queued_at,
            log: log.key,
        };
        let queue = self.roles.entry(role.clone()).or_default();
        queue.max_sessions = task.work.max_sessions;
        if task.state == TaskState::Running {
            queue.running.insert(log.key);
        } else {
            queue.waiting.insert(position, log.name.clone());
        }
        self.entries.insert(log.key, (role.clone(), position));
        Some(role)
    }

    pub fn waiting(&self, role: &RoleRef) -> usize {
        self.roles.get(role).map_or(0, |queue| queue.waiting.len())
    }

    /// The first `limit` tasks that can start now. `max_sessions` is `None` for a deleted role.
    pub fn startable(
        &self,
        role: &RoleRef,
        max_sessions: Option<u32>,
        limit: usize,
    ) -> Vec<LogName> {
        let Some(queue) = self.roles.get(role) else {
            return Vec::new();
        };
        let max_sessions = max_sessions.unwrap_or(queue.max_sessions) as usize;
        let room = max_sessions.saturating_sub(queue.running.len());
        queue
            .waiting
            .values()
            .take(room.min(limit))
            .cloned()
            .collect()
    }

    pub fn put_off(&mut self, role: RoleRef) {
        self.put_off.push(role);
    }

    /// The roles for this tick to look at.
    pub fn roles_to_check(&mut self) -> Vec<RoleRef> {
        let from = self
            .last_checked
            .take()
            .map_or(Bound::Unbounded, Bound::Excluded);
        let mut roles = Vec::new();
        for (role, queue) in self.roles.range((from, Bound::Unbounded)) {
            if !queue.waiting.is_empty() {
                roles.push(role.clone());
            }
            if roles.len() == ROLES_PER_TICK {
                self.last_checked = Some(role.clone());
                break;
            }
        }
        roles.append(&mut self.put_off);
        roles
    }

    fn remove(&mut self, log: LogKey) -> Option<RoleRef> {
        let (role, position) = self.entries.remove(&log)?;
        let queue = self.roles.get_mut(&role)?;
        queue.running.remove(&log);
        queue.waiting.remove(&position);
        if queue.running.is_empty() && queue.waiting.is_empty() {
            self.roles.remove(&role);
        }
        Some(role)
    }
}
