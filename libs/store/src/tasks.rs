//! Reading tasks from their snapshots.

use daybook_domain::{
    LogName, RoleName, Task, TaskId, TaskState, TenantId, name_of, search::Query,
};
use tokio_postgres::types::ToSql;

use crate::{
    ListPosition, Log, LogKey, Result, Store, columns::bigint, search::Corpus, snapshots::Snapshot,
};

#[derive(Clone, Debug)]
pub struct TaskRow {
    pub id: TaskId,
    pub log: Log,
    pub task: Task,
}

#[derive(Default)]
pub struct TaskQuery<'a> {
    pub role: Option<&'a RoleName>,
    pub state: Option<TaskState>,
    pub text: Option<&'a Query>,
    pub before: Option<ListPosition>,
}

impl TaskRow {
    pub fn position(&self) -> ListPosition {
        ListPosition {
            updated_at: self.task.updated_at,
            log: self.log.key,
        }
    }

    fn of(snapshot: Snapshot<Task>) -> Option<Self> {
        let LogName::Task(_, id) = snapshot.log.name.clone() else {
            return None;
        };
        Some(Self {
            id,
            log: snapshot.log,
            task: snapshot.state?,
        })
    }
}

impl Store {
    /// A purged task is found too, as its tombstone.
    pub async fn task(&self, tenant: &TenantId, id: &TaskId) -> Result<Option<TaskRow>> {
        let name = LogName::Task(tenant.clone(), id.clone());
        Ok(self.snapshot(&name).await?.and_then(TaskRow::of))
    }

    /// Last updated first.
    pub async fn tasks(
        &self,
        tenant: &TenantId,
        query: TaskQuery<'_>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let before = query.before.unwrap_or(ListPosition::NEWEST);
        let role = query.role.map(RoleName::as_str);
        // Each combination of filters has its own text, and so a plan on its own index.
        let by_role = match role {
            Some(_) => "role = $5",
            None => "$5::text is null",
        };
        let by_status = match query.state {
            Some(state) => format!("status = '{}'", name_of(&state)),
            None => "status is not null".into(),
        };
        let text = self.text_filter(Corpus::tasks(tenant), query.text).await?;
        let tenant = tenant.as_str();
        let limit = bigint(limit);
        let mut params: Vec<&(dyn ToSql + Sync)> =
            vec![&tenant, &before.updated_at.0, &before.log.0, &limit, &role];
        let by_text = text.clauses(&mut params);
        let clauses = format!(
            "tasks.tenant = $1 and (updated_at, log) < ($2, $3) and {by_role} and {by_status}
             {by_text} order by updated_at desc, log desc limit $4"
        );
        let snapshots = self.snapshots(&clauses, &params).await?;
        Ok(snapshots.into_iter().filter_map(TaskRow::of).collect())
    }

    /// The next tasks of any tenant that are queued or running.
    pub async fn open_tasks(&self, after: LogKey) -> Result<Vec<TaskRow>> {
        let snapshots = self.scan("status in ('queued', 'running')", after).await?;
        Ok(snapshots.into_iter().filter_map(TaskRow::of).collect())
    }
}
