//! The open tasks of each role: those that run, and those that wait, in order.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use daybook_domain::{LogName, Millis, RoleName, Task, TaskState, TenantId};
use daybook_store::{Log, LogKey, Store};

use crate::projector::with_timeout;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RoleRef {
    pub tenant: TenantId,
    pub name: RoleName,
}

#[derive(Default)]
pub struct TaskQueues {
    roles: HashMap<RoleRef, RoleQueue>,
    /// Where each open task is.
    entries: HashMap<LogKey, (RoleRef, QueuePosition)>,
}

#[derive(Default)]
pub struct RoleQueue {
    waiting: BTreeMap<QueuePosition, LogName>,
    running: HashSet<LogKey>,
    /// The role's limit as its tasks copied it.
    pub max_sessions: u32,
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

    pub fn of_role(&self, role: &RoleRef) -> Option<&RoleQueue> {
        self.roles.get(role)
    }

    pub fn waiting(&self, role: &RoleRef) -> usize {
        self.of_role(role).map_or(0, |queue| queue.waiting.len())
    }

    pub fn roles_with_waiting_tasks(&self) -> impl Iterator<Item = &RoleRef> {
        self.roles.keys().filter(|role| self.waiting(role) > 0)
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

impl RoleQueue {
    /// The tasks that can start now.
    pub fn startable(&self, max_sessions: u32) -> impl Iterator<Item = &LogName> {
        let room = (max_sessions as usize).saturating_sub(self.running.len());
        self.waiting.values().take(room)
    }
}
