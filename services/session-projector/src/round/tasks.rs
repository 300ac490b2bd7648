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
        for role in std::mem::take(&mut self.effects.changed_roles) {
            for task in self.startable_tasks(&role).await? {
                skip_unreadable(self.start_attempt(&task).await)?;
            }
        }
        Ok(())
    }

    async fn startable_tasks(&self, role: &RoleRef) -> Result<Vec<LogName>> {
        let queues = &self.schedule.tasks;
        let Some(queue) = queues.of_role(role) else {
            return Ok(Vec::new());
        };
        if queues.waiting(role) == 0 {
            return Ok(Vec::new());
        }
        // Read afresh, so that raising the limit helps the tasks that already wait.
        let max_sessions = match self.projector.store.role(&role.tenant, &role.name).await? {
            Some(role) => role.max_sessions,
            None => queue.max_sessions,
        };
        Ok(queue
            .startable(max_sessions)
            .take(STARTS_AT_ONCE)
            .cloned()
            .collect())
    }

    async fn start_attempt(&mut self, task: &LogName) -> Result<()> {
        let Some(state) = self.open::<Task>(task).await?.state() else {
            return Ok(());
        };
        let work = state.work.clone();
        let context = self.context(task.tenant()).await?;
        let id = SessionId::known(random_id("ses"));
        let session = SessionRef::new(task.tenant(), &id).log();
        let created = self
            .decide(&session, Some(&work.owner), |log| {
                decide::task::create_session(log, &work, context)
            })
            .await?;
        self.decide(task, None, |log| {
            decide::task::attempted(log, created.map(|()| id), context.now);
        })
        .await
    }
}
