//! Starts the waiting tasks that their roles have room for.

use daybook_bus::random_id;
use daybook_domain::{LogName, SessionId, SessionRef, Task, decide};
use daybook_store::Result;

use super::{Round, skip_unreadable};
use crate::task_queues::RoleRef;

/// Of one role. The rest start at the next tick.
const STARTS_AT_ONCE: usize = 64;

impl Round<'_> {
    pub(super) async fn start_waiting_tasks(&mut self) -> Result<()> {
        let mut roles = Vec::from_iter(std::mem::take(&mut self.effects.changed_roles));
        roles.retain(|role| self.schedule.tasks.waiting(role) > 0);
        if roles.is_empty() {
            return Ok(());
        }
        // Read afresh, so that raising a limit helps the tasks that already wait.
        let names: Vec<_> = roles
            .iter()
            .map(|role| (&role.tenant, &role.name))
            .collect();
        let limits = self.store.max_sessions(&names).await?;
        for (role, max_sessions) in roles.into_iter().zip(limits) {
            self.start_tasks_of(role, max_sessions).await?;
        }
        Ok(())
    }

    async fn start_tasks_of(&mut self, role: RoleRef, max_sessions: Option<u32>) -> Result<()> {
        let startable = self
            .schedule
            .tasks
            .startable(&role, max_sessions, STARTS_AT_ONCE + 1);
        for (started, task) in startable.iter().enumerate() {
            if started == STARTS_AT_ONCE || !self.has_time() {
                self.schedule.tasks.put_off(role);
                break;
            }
            skip_unreadable(self.start_attempt(task).await)?;
        }
        Ok(())
    }

    async fn start_attempt(&mut self, task: &LogName) -> Result<()> {
        let Some(state) = self.open::<Task>(task).await?.state() else {
            return Ok(());
        };
        let work = state.work.clone();
        let context = self.context(task.tenant()).await?;
        let now = self.now;
        let id = SessionId::known(random_id("ses"));
        let session = SessionRef::new(task.tenant(), &id).log();
        let created = self
            .decide(&session, Some(&work.owner), |log| {
                decide::task::create_session(log, &id, &work, context.clone())
            })
            .await?;
        self.decide(task, None, |log| {
            decide::task::attempted(log, created.map(|()| id), now);
        })
        .await
    }
}
