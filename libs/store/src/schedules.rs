//! Schedules, each with the next time that it falls due.

use daybook_domain::{
    Actor, Millis, Principal, PrincipalId, Schedule, ScheduleName, ScheduleRun, TenantId, to_json,
};
use serde::{Deserialize, Serialize};
use tokio_postgres::Row;

use crate::{
    Result, Store,
    columns::{bigint, json, parsed, unsigned},
};

pub struct ScheduleRow {
    pub tenant: TenantId,
    pub schedule: Schedule,
    pub owner: ScheduleOwner,
    pub due_at: Option<Millis>,
    pub last_run: Option<ScheduleRun>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ScheduleOwner {
    pub actor: Actor,
    pub principal: Principal,
    /// The person that it is, or that made it.
    pub person: Option<PrincipalId>,
}

impl Store {
    /// The schedule, and how many others the tenant has. No other can be put until this transaction
    /// ends.
    pub async fn lock_schedule(
        &self,
        tenant: &TenantId,
        name: &ScheduleName,
    ) -> Result<(Option<ScheduleRow>, u64)> {
        let sql = "select pg_advisory_xact_lock(hashtext('schedules'), hashtext($1))";
        self.execute(sql, &[&tenant.as_str()]).await?;
        let key: crate::pool::Params = &[&tenant.as_str(), &name.as_str()];
        let sql = "select * from schedules where tenant = $1 and name = $2 for update";
        let row = self.query_opt(sql, key).await?;
        let sql = "select count(*) from schedules where tenant = $1 and name <> $2";
        let others = unsigned(&self.query_one(sql, key).await?, "count");
        Ok((row.as_ref().map(read).transpose()?, others))
    }

    pub async fn put_schedule(&self, row: &ScheduleRow) -> Result<()> {
        let sql = "insert into schedules values ($1, $2, $3, $4, $5)
                   on conflict (tenant, name) do update set body = $3, owner = $4, due_at = $5";
        self.execute(
            sql,
            &[
                &row.tenant.as_str(),
                &row.schedule.name.as_str(),
                &to_json(&row.schedule),
                &to_json(&row.owner),
                &row.due_at.map(|time| time.0),
            ],
        )
        .await
    }

    pub async fn schedules(
        &self,
        tenant: &TenantId,
        after: &str,
        limit: usize,
    ) -> Result<Vec<ScheduleRow>> {
        let sql = "select * from schedules where tenant = $1 and name > $2 order by name limit $3";
        let rows = self
            .query(sql, &[&tenant.as_str(), &after, &bigint(limit)])
            .await?;
        rows.iter().map(read).collect()
    }

    pub async fn delete_schedule(&self, tenant: &TenantId, name: &ScheduleName) -> Result<bool> {
        let sql = "delete from schedules where tenant = $1 and name = $2 returning 1";
        self.returns_row(sql, &[&tenant.as_str(), &name.as_str()])
            .await
    }

    /// Of every tenant, the longest due first.
    pub async fn due_schedules(&self, now: Millis, limit: usize) -> Result<Vec<ScheduleRow>> {
        let sql = "select * from schedules where due_at <= $1 order by due_at limit $2";
        let rows = self.query(sql, &[&now.0, &bigint(limit)]).await?;
        rows.iter().map(read).collect()
    }

    /// Changes nothing if another gateway has moved it on, or it was given other times.
    pub async fn advance_schedule(
        &self,
        row: &ScheduleRow,
        run: &ScheduleRun,
        next: Option<Millis>,
    ) -> Result<()> {
        let sql = "update schedules set due_at = $4, last_run = $5
                   where tenant = $1 and name = $2 and due_at = $3";
        self.execute(
            sql,
            &[
                &row.tenant.as_str(),
                &row.schedule.name.as_str(),
                &row.due_at.map(|time| time.0),
                &next.map(|time| time.0),
                &to_json(run),
            ],
        )
        .await
    }
}

fn read(row: &Row) -> Result<ScheduleRow> {
    let last_run: Option<&str> = row.get("last_run");
    Ok(ScheduleRow {
        tenant: parsed(row, "tenant")?,
        schedule: json(row, "body")?,
        owner: json(row, "owner")?,
        due_at: row.get::<_, Option<i64>>("due_at").map(Millis),
        last_run: last_run.map(serde_json::from_str).transpose()?,
    })
}
