//! The open tasks of each role: those that run, and those that wait, in order.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use daybook_domain::{Millis, RoleName, Task, TaskId, TenantId};
use daybook_store::{Log, LogKey, Store};

pub type RoleRef = (TenantId, RoleName);

#[derive(Default)]
pub struct Board(HashMap<RoleRef, Line>);

#[derive(Default)]
pub struct Line {
    waiting: BTreeMap<(Millis, LogKey), TaskId>,
    running: HashSet<TaskId>,
    /// The role's limit as its tasks copied it.
    pub max_sessions: u32,
}

impl Board {
    pub async fn load(store: &Store) -> Result<Self> {
        let (mut board, mut after) = (Self::default(), LogKey(0));
        loop {
            let rows = crate::patiently(store.open_tasks(after)).await?;
            let Some(last) = rows.last() else {
                return Ok(board);
            };
            after = last.log.key;
            rows.iter()
                .for_each(|row| board.add(&row.id, &row.log, &row.task));
        }
    }

    pub fn add(&mut self, id: &TaskId, log: &Log, task: &Task) {
        if task.state.is_open() {
            let line = self.0.entry(role_of(log, task)).or_default();
            line.max_sessions = task.work.max_sessions;
            match task.running_in() {
                Some(_) => _ = line.running.insert(id.clone()),
                None => _ = line.waiting.insert((task.queued_at, log.key), id.clone()),
            }
        }
    }

    pub fn remove(&mut self, id: &TaskId, log: &Log, task: &Task) {
        let role = role_of(log, task);
        let Some(line) = self.0.get_mut(&role) else {
            return;
        };
        line.running.remove(id);
        line.waiting.remove(&(task.queued_at, log.key));
        if line.running.is_empty() && line.waiting.is_empty() {
            self.0.remove(&role);
        }
    }

    pub fn line(&self, role: &RoleRef) -> Option<&Line> {
        self.0.get(role)
    }

    pub fn roles_with_waiting_tasks(&self) -> impl Iterator<Item = &RoleRef> {
        self.0
            .iter()
            .filter(|(_, line)| line.waiting() > 0)
            .map(|(role, _)| role)
    }
}

impl Line {
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// The tasks that can start now.
    pub fn next(&self, max_sessions: u32) -> impl Iterator<Item = &TaskId> {
        self.waiting
            .values()
            .take((max_sessions as usize).saturating_sub(self.running.len()))
    }
}

pub fn role_of(log: &Log, task: &Task) -> RoleRef {
    (log.name.parts().0.clone(), task.work.role.clone())
}
