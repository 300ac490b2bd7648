//! Installed plugins, each with whether it is enabled.

use daybook_domain::{Json, Plugin, PluginId, TenantId, to_json};

use crate::{Result, Store, json};

impl Store {
    /// Returns whether it is enabled: a new version of a disabled plugin stays off.
    pub async fn put_plugin(&self, tenant: &TenantId, plugin: &Plugin) -> Result<bool> {
        let sql = "insert into plugins values ($1, $2, true, $3, $4)
                   on conflict (tenant, id) do update set mcp_servers = $3, body = $4 returning enabled";
        let (servers, body) = (to_json(&plugin.mcp_servers), to_json(plugin));
        Ok(self
            .query_one(
                sql,
                &[&tenant.as_str(), &plugin.id.as_str(), &servers, &body],
            )
            .await?
            .get(0))
    }

    /// All of the tenant's, or the one that is named.
    pub async fn plugins(
        &self,
        tenant: &TenantId,
        id: Option<&PluginId>,
    ) -> Result<Vec<(Plugin, bool)>> {
        let sql = "select body, enabled from plugins where tenant = $1 and ($2::text is null or id = $2) order by id";
        let rows = self
            .query(sql, &[&tenant.as_str(), &id.map(PluginId::as_str)])
            .await?;
        rows.iter()
            .map(|row| Ok((json(row, "body")?, row.get("enabled"))))
            .collect()
    }

    /// The MCP servers of the enabled plugins.
    pub async fn plugin_servers(&self, tenant: &TenantId) -> Result<Vec<Json>> {
        let sql = "select mcp_servers from plugins where tenant = $1 and enabled order by id";
        let rows = self.query(sql, &[&tenant.as_str()]).await?;
        Ok(rows
            .iter()
            .map(|row| json::<Vec<Json>>(row, "mcp_servers"))
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    pub async fn enable_plugin(
        &self,
        tenant: &TenantId,
        id: &PluginId,
        enabled: bool,
    ) -> Result<()> {
        let sql = "update plugins set enabled = $3 where tenant = $1 and id = $2";
        self.execute(sql, &[&tenant.as_str(), &id.as_str(), &enabled])
            .await
            .map(drop)
    }

    pub async fn delete_plugin(&self, tenant: &TenantId, id: &PluginId) -> Result<bool> {
        let sql = "delete from plugins where tenant = $1 and id = $2 returning 1";
        self.execute(sql, &[&tenant.as_str(), &id.as_str()]).await
    }
}
