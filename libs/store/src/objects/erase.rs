//! Erasing loose objects. The chunks that are still in one are first written somewhere else.

use std::time::Duration;

use daybook_domain::TenantId;
use tokio_postgres::Row;

use super::{ObjectFault, all_of};
use crate::{Error, Result, Store, columns::parsed};

const REWRITES_AT_ONCE: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(25);

impl Store {
    /// Erases a few of the loose objects that are due, and returns whether there were any.
    pub async fn erase_due_objects(&self) -> Result<bool> {
        if self.bucket.is_none() || self.is_erasing_paused().await? {
            return Ok(false);
        }
        self.abandon_overdue_objects().await?;
        let sql = "select * from loose_objects where due_at <= now() and state <> 'writing'
                   order by due_at limit 100";
        let rows = self.query(sql, &[]).await?;
        self.erase_objects(&rows).await?;
        Ok(!rows.is_empty())
    }

    /// Returns once the object store has none of the tenant's bytes whose rows are gone by now, and
    /// none that were on their way and will get no row.
    pub async fn erase_loose_objects(&self, tenant: &TenantId) -> Result<()> {
        let sql = "select max(number) from loose_objects where tenant = $1";
        let newest: Option<i64> = self.query_one(sql, &[&tenant.as_str()]).await?.get(0);
        loop {
            let sql = "select * from loose_objects
                       where tenant = $1 and number <= $2 and state <> 'revisit'
                       order by state = 'writing', number limit 100";
            let mut rows = self.query(sql, &[&tenant.as_str(), &newest]).await?;
            if rows.is_empty() {
                return Ok(());
            }
            if self.is_erasing_paused().await? {
                return Err(ObjectFault::Paused.into());
            }
            rows.retain(|row| row.get::<_, &str>("state") != "writing");
            if rows.is_empty() {
                tokio::time::sleep(POLL_INTERVAL).await;
                self.abandon_overdue_objects().await?;
            }
            self.erase_objects(&rows).await?;
        }
    }

    /// Until then, every object that a row refers to from now on stays in the object store.
    pub async fn pause_erasing(&self, duration: Duration) -> Result<()> {
        let sql = "update object_store set erasing_paused_until = now() + $1 * interval '1 second'";
        self.execute(sql, &[&duration.as_secs_f64()]).await
    }

    async fn is_erasing_paused(&self) -> Result<bool> {
        let sql = "select from object_store where erasing_paused_until > now()";
        self.returns_row(sql, &[]).await
    }

    async fn abandon_overdue_objects(&self) -> Result<()> {
        let sql = "update loose_objects set state = 'abandoned' where object = any (array(
                       select object from loose_objects where due_at <= now() and state = 'writing'
                       for update skip locked))";
        self.execute(sql, &[]).await
    }

    /// `rows` are of `loose_objects`. None is being written, so no row can come to refer to one.
    async fn erase_objects(&self, rows: &[Row]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        all_of(
            rows.iter().map(|row| self.vacate(row)).collect(),
            REWRITES_AT_ONCE,
        )
        .await?;
        let objects: Vec<&str> = rows.iter().map(|row| row.get("object")).collect();
        let states: Vec<&str> = rows.iter().map(|row| row.get("state")).collect();
        // One statement, so that a backup which begins after a pause refers to none of these.
        let sql = "select array(select object from unnest($1::text[]) as object
                                where not is_in_use(object))
                   from object_store where erasing_paused_until <= now()";
        let Some(row) = self.query_opt(sql, &[&objects]).await? else {
            return Err(ObjectFault::Paused.into());
        };
        let unused: Vec<String> = row.get(0);
        self.bucket()?.delete(&unused).await?;
        // A write that was given up may arrive for as long as S3 accepts its signature. A state
        // that has changed meanwhile says that it has.
        let sql = "
            with seen as (
                select object, seen.state <> 'abandoned' and object = any ($3) as is_done
                from unnest($1::text[], $2::text[]) as seen (object, state)
                    join loose_objects using (object, state)
                order by object for update of loose_objects),
            done as (delete from loose_objects
                     where object in (select object from seen where is_done))
            update loose_objects set state = 'revisit', due_at = now() + interval '15 minutes'
            where object in (select object from seen where not is_done)";
        self.execute(sql, &[&objects, &states, &unused]).await
    }

    /// An object that is lost or damaged keeps its rows, and must not hold up the others.
    async fn vacate(&self, row: &Row) -> Result<()> {
        let object: &str = row.get("object");
        let sql = "select array(select id from chunks where object = $1 order by start)";
        let ids: Vec<Vec<u8>> = self.query_one(sql, &[&object]).await?.get(0);
        if ids.is_empty() {
            return Ok(());
        }
        match self.move_chunks(&parsed(row, "tenant")?, &ids).await {
            Err(error @ (Error::Objects(ObjectFault::Missing) | Error::Unreadable(_))) => {
                tracing::error!(object, %error, "cannot rewrite an object");
                Ok(())
            }
            moved => moved,
        }
    }
}
