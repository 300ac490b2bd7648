//! Installed plugins, each with whether it is enabled.

use daybook_domain::{Json, Plugin, PluginId, TenantId, to_json};

use crate::{Result, Store, columns::json};

pub struct InstalledPlugin {
    pub plugin: Plugin,
    pub enabled: bool,
}

impl Store {
    /// A new version of a disabled plugin stays off.
    pub async fn put_plugin(&self, tenant: &TenantId, plugin: Plugin) -> Result<InstalledPlugin> {
        let sql = "insert into plugins values ($1, $2, true, $3, $4)
                   on conflict (tenant, id) do update set mcp_servers = $3, body = $4
                   returning enabled";
        let servers = to_json(&plugin.mcp_servers);
        let body = to_json(&plugin);
        let row = self
            .query_one(
                sql,
                &[&tenant.as_str(), &plugin.id.as_str(), &servers, &body],
            )
            .await?;
        Ok(InstalledPlugin {
            plugin,
            enabled: row.get("enabled"),
        })
    }

    /// All of the tenant's, or the one that is named.
    pub async fn plugins(
        &self,
        tenant: &TenantId,
        id: Option<&PluginId>,
    ) -> Result<Vec<InstalledPlugin>> {
        let sql = "select body, enabled from plugins
                   where tenant = $1 and ($2::text is null or id = $2) order by id";
        let mut plugins = Vec::new();
        for row in self
            .query(sql, &[&tenant.as_str(), &id.map(PluginId::as_str)])
            .await?
        {
            plugins.push(InstalledPlugin {
                plugin: json(&row, "body")?,
                enabled: row.get("enabled"),
            });
        }
        Ok(plugins)
    }

    /// The MCP servers of the enabled plugins.
    pub async fn plugin_servers(&self, tenant: &TenantId) -> Result<Vec<Json>> {
        let sql = "select mcp_servers from plugins where tenant = $1 and enabled order by id";
        let of_each: Vec<Vec<Json>> = self.query_json(sql, &[&tenant.as_str()]).await?;
        Ok(of_each.concat())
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
    }

    pub async fn delete_plugin(&self, tenant: &TenantId, id: &PluginId) -> Result<bool> {
        let sql = "delete from plugins where tenant = $1 and id = $2 returning 1";
        self.returns_row(sql, &[&tenant.as_str(), &id.as_str()])
            .await
    }
}
