//! Workspaces and their lanes.

use daybook_domain::{Label, Millis, TenantId, Workspace, WorkspaceId, sha256, to_json};
use tokio_postgres::Row;

use crate::{
    Result, Store,
    columns::{bigint, json, parsed},
    pool::{Params, begin, query},
};

impl Store {
    /// Stores `new` with the tenant's next lane, or marks the one with the same `identity` as used
    /// at `new.used_at`. `update` may change that one.
    pub async fn create_or_touch_workspace(
        &self,
        tenant: &TenantId,
        identity: &str,
        new: Workspace,
        update: impl FnOnce(&mut Workspace),
    ) -> Result<Workspace> {
        let tenant = tenant.as_str();
        let identity = sha256(identity);
        let mut client = self.pool.get().await?;
        let transaction = begin(&mut client).await?;
        // The lock makes two callers with the same directory agree, and keeps lanes free of gaps.
        query(
            &transaction,
            "select from tenants where id = $1 for no key update",
            &[&tenant],
        )
        .await?;
        let sql = "select * from workspaces where tenant = $1 and identity = $2";
        let mut workspace = match query(&transaction, sql, &[&tenant, &identity])
            .await?
            .first()
        {
            Some(row) => Workspace {
                used_at: new.used_at,
                ..workspace(row)?
            },
            None => {
                let sql = "update tenants set last_lane = last_lane + 1 where id = $1
                           returning last_lane";
                let rows = query(&transaction, sql, &[&tenant]).await?;
                let lane = rows[0].get::<_, i32>("last_lane").cast_unsigned();
                Workspace { lane, ..new }
            }
        };
        update(&mut workspace);
        let Workspace {
            id,
            lane,
            name,
            pool,
            files,
            used_at,
        } = &workspace;
        query(
            &transaction,
            "insert into workspaces values ($1, $2, $3, $4, $5, $6, $7, $8)
             on conflict (tenant, id) do update set name = $5, files = $7, used_at = $8",
            &[
                &tenant,
                &id.as_str(),
                &lane.cast_signed(),
                &identity,
                &name.as_str(),
                &pool.as_str(),
                &to_json(files),
                &used_at.0,
            ],
        )
        .await?;
        transaction.commit().await?;
        Ok(workspace)
    }

    pub async fn workspace(
        &self,
        tenant: &TenantId,
        id: &WorkspaceId,
    ) -> Result<Option<Workspace>> {
        self.one_workspace(
            "select * from workspaces where tenant = $1 and id = $2",
            &[&tenant.as_str(), &id.as_str()],
        )
        .await
    }

    pub async fn workspace_of_lane(
        &self,
        tenant: &TenantId,
        lane: u32,
    ) -> Result<Option<Workspace>> {
        let sql = "select * from workspaces where tenant = $1 and lane = $2::bigint";
        self.one_workspace(sql, &[&tenant.as_str(), &bigint(lane)])
            .await
    }

    pub async fn touch_workspace(
        &self,
        tenant: &TenantId,
        id: &WorkspaceId,
        now: Millis,
    ) -> Result<Option<Workspace>> {
        let sql = "update workspaces set used_at = $3 where tenant = $1 and id = $2 returning *";
        self.one_workspace(sql, &[&tenant.as_str(), &id.as_str(), &now.0])
            .await
    }

    pub async fn rename_workspace(
        &self,
        tenant: &TenantId,
        id: &WorkspaceId,
        name: &Label,
    ) -> Result<Option<Workspace>> {
        let sql = "update workspaces set name = $3 where tenant = $1 and id = $2 returning *";
        self.one_workspace(sql, &[&tenant.as_str(), &id.as_str(), &name.as_str()])
            .await
    }

    pub async fn delete_workspace(
        &self,
        tenant: &TenantId,
        id: &WorkspaceId,
    ) -> Result<Option<Workspace>> {
        let sql = "delete from workspaces where tenant = $1 and id = $2 returning *";
        self.one_workspace(sql, &[&tenant.as_str(), &id.as_str()])
            .await
    }

    pub async fn last_used_workspace(&self, tenant: &TenantId) -> Result<Option<Workspace>> {
        let sql =
            "select * from workspaces where tenant = $1 order by used_at desc, lane desc limit 1";
        self.one_workspace(sql, &[&tenant.as_str()]).await
    }

    pub async fn workspaces(
        &self,
        tenant: &TenantId,
        after_lane: u32,
        limit: usize,
    ) -> Result<Vec<Workspace>> {
        let sql = "select * from workspaces where tenant = $1 and lane > $2::bigint
                   order by lane limit $3";
        self.query(
            sql,
            &[&tenant.as_str(), &bigint(after_lane), &bigint(limit)],
        )
        .await?
        .iter()
        .map(workspace)
        .collect()
    }

    async fn one_workspace(&self, sql: &str, params: Params<'_>) -> Result<Option<Workspace>> {
        self.query_opt(sql, params)
            .await?
            .as_ref()
            .map(workspace)
            .transpose()
    }
}

fn workspace(row: &Row) -> Result<Workspace> {
    Ok(Workspace {
        id: parsed(row, "id")?,
        lane: row.get::<_, i32>("lane").cast_unsigned(),
        name: parsed(row, "name")?,
        pool: parsed(row, "pool")?,
        files: json(row, "files")?,
        used_at: Millis(row.get("used_at")),
    })
}
