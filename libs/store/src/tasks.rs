//! Roles, and reading tasks from their snapshots.

use daybook_domain::{Millis, Role, RoleName, Task, TaskId, TaskState, TenantId, name_of, to_json};
use tokio_postgres::Row;

use crate::{Log, LogKey, Result, Store, big, json, parsed};

const SELECT: &str = "select logs.*, state from logs join tasks on log = key";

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
    /// Only those that were updated before this position.
    pub before: Option<(Millis, LogKey)>,
}

impl Store {
    /// A purged task is found too, as its tombstone.
    pub async fn task(&self, tenant: &TenantId, id: &TaskId) -> Result<Option<TaskRow>> {
        let sql = "select logs.*, state from logs left join tasks on log = key
                   where logs.tenant = $1 and kind = 'task' and id = $2";
        self.query_opt(sql, &[&tenant.as_str(), &id.as_str()])
            .await?
            .as_ref()
            .map(task_row)
            .transpose()
    }

    /// Last updated first.
    pub async fn tasks(
        &self,
        tenant: &TenantId,
        query: TaskQuery<'_>,
        limit: usize,
    ) -> Result<Vec<TaskRow>> {
        let (time, log) = query
            .before
            .map_or((i64::MAX, 0), |(time, log)| (time.0, log.0));
        // Each combination of filters has its own text, and so a plan on its own index.
        let role = if query.role.is_some() {
            "role = $5"
        } else {
            "$5::text is null"
        };
        let status = query.state.map_or("is not null".into(), |state| {
            format!("= '{}'", name_of(&state))
        });
        let sql = format!(
            "{SELECT} where tasks.tenant = $1 and (updated_at, log) < ($2, $3) and {role} and status {status}
             order by updated_at desc, log desc limit $4"
        );
        let rows = self
            .query(
                &sql,
                &[
                    &tenant.as_str(),
                    &time,
                    &log,
                    &big(limit),
                    &query.role.map(RoleName::as_str),
                ],
            )
            .await?;
        rows.iter().map(task_row).collect()
    }

    /// The next tasks of any tenant that are queued or running.
    pub async fn open_tasks(&self, after: LogKey) -> Result<Vec<TaskRow>> {
        let sql = format!(
            "{SELECT} where status in ('queued', 'running') and log > $1 order by log limit 200"
        );
        self.query(&sql, &[&after.0])
            .await?
            .iter()
            .map(task_row)
            .collect()
    }

    pub async fn put_role(&self, tenant: &TenantId, role: &Role) -> Result<()> {
        let sql = "insert into roles values ($1, $2, $3) on conflict (tenant, name) do update set body = $3";
        self.execute(
            sql,
            &[&tenant.as_str(), &role.name.as_str(), &to_json(role)],
        )
        .await
        .map(drop)
    }

    pub async fn role(&self, tenant: &TenantId, name: &RoleName) -> Result<Option<Role>> {
        let sql = "select body from roles where tenant = $1 and name = $2";
        self.query_opt(sql, &[&tenant.as_str(), &name.as_str()])
            .await?
            .map(|row| json(&row, "body"))
            .transpose()
    }

    pub async fn roles(&self, tenant: &TenantId, after: &str, limit: usize) -> Result<Vec<Role>> {
        let sql = "select body from roles where tenant = $1 and name > $2 order by name limit $3";
        self.query(sql, &[&tenant.as_str(), &after, &big(limit)])
            .await?
            .iter()
            .map(|row| json(row, "body"))
            .collect()
    }

    pub async fn delete_role(&self, tenant: &TenantId, name: &RoleName) -> Result<bool> {
        let sql = "delete from roles where tenant = $1 and name = $2 returning 1";
        self.execute(sql, &[&tenant.as_str(), &name.as_str()]).await
    }
}

fn task_row(row: &Row) -> Result<TaskRow> {
    Ok(TaskRow {
        id: parsed(row, "id")?,
        log: Log::from_row(row)?,
        task: json(row, "state")?,
    })
}
