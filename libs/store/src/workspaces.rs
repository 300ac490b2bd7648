//! Workspaces and their lanes.

use daybook_domain::{Millis, TenantId, Workspace, WorkspaceId, sha256, to_json};
use tokio_postgres::Row;

use crate::{
    Result, Store,
    columns::{bigint, json, parsed},
    pool::Params,
};

impl Store {
    /// Stores `new` with the tenant's next lane, or marks the one with the same `identity` as used
    /// at `new.used_at`. `update` may change that one, or refuse.
    pub async fn create_or_touch_workspace<E: From<crate::Error>>(
        &self,
        tenant: &TenantId,
        identity: &str,
        new: Workspace,
        update: impl FnOnce(&mut Workspace) -> std::result::Result<(), E>,
    ) -> std::result::Result<Workspace, E> {
        let identity = sha256(identity);
        self.transaction(async |store| {
            // The lock makes two callers with the same directory agree, and keeps lanes free of
            // gaps.
            let sql = "select from tenants where id = $1 for no key update";
            store.execute(sql, &[&tenant.as_str()]).await?;
            let sql = "select * from workspaces where tenant = $1 and identity = $2";
            let known = store
                .one_workspace(sql, &[&tenant.as_str(), &identity])
                .await?;
            let mut workspace = match known {
                Some(known) => Workspace {
                    used_at: new.used_at,
                    ..known
                },
                None => Workspace {
                    lane: store.next_lane(tenant).await?,
                    ..new
                },
            };
            update(&mut workspace)?;
            store.put_workspace(tenant, &identity, &workspace).await?;
            Ok(workspace)
        })
        .await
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

    /// `None` if there is no such workspace.
    pub async fn change_workspace<E: From<crate::Error>>(
        &self,
        tenant: &TenantId,
        id: &WorkspaceId,
        change: impl FnOnce(&mut Workspace) -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<Workspace>, E> {
        self.transaction(async |store| {
            let sql = "select * from workspaces where tenant = $1 and id = $2 for update";
            let Some(row) = store
                .query_opt(sql, &[&tenant.as_str(), &id.as_str()])
                .await?
            else {
                return Ok(None);
            };
            let mut changed = workspace(&row)?;
            change(&mut changed)?;
            store
                .put_workspace(tenant, row.get("identity"), &changed)
                .await?;
            Ok(Some(changed))
        })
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

    async fn next_lane(&self, tenant: &TenantId) -> Result<u32> {
        let sql = "update tenants set last_lane = last_lane + 1 where id = $1 returning last_lane";
        let row = self.query_one(sql, &[&tenant.as_str()]).await?;
        Ok(row.get::<_, i32>("last_lane").cast_unsigned())
    }

    async fn put_workspace(
        &self,
        tenant: &TenantId,
        identity: &str,
        workspace: &Workspace,
    ) -> Result<()> {
        self.execute(
            "insert into workspaces values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
             on conflict (tenant, id) do update
             set name = $5, files = $7, used_at = $8, network = $9, rules = $10",
            &[
                &tenant.as_str(),
                &workspace.id.as_str(),
                &workspace.lane.cast_signed(),
                &identity,
                &workspace.name.as_str(),
                &workspace.pool.as_str(),
                &to_json(&workspace.files),
                &workspace.used_at.0,
                &to_json(&workspace.network),
                &to_json(&workspace.rules),
            ],
        )
        .await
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
        network: json(row, "network")?,
        rules: json(row, "rules")?,
        used_at: Millis(row.get("used_at")),
    })
}
