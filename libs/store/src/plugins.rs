//! Installed plugins, each with whether it is enabled, and the versions of its files.

use daybook_domain::{
    BlobId, EnabledPlugins, Plugin, PluginFiles, PluginId, TenantId, limit::BLOB_PART_BYTES,
    to_json,
};

use crate::{
    Result, Store,
    columns::{json, parsed},
};

pub struct InstalledPlugin {
    pub plugin: Plugin,
    pub enabled: bool,
}

impl Store {
    /// A new version of a disabled plugin stays off. The files of older versions stay too, for the
    /// sessions that have them.
    pub async fn put_plugin(
        &self,
        tenant: &TenantId,
        plugin: Plugin,
        bundle: Option<&[u8]>,
    ) -> Result<InstalledPlugin> {
        let sql = "with put as (
                       insert into plugins values ($1, $2, true, $3, $4, $5)
                       on conflict (tenant, id) do update
                           set mcp_servers = $3, body = $4, files = $5
                       returning *),
                   kept as (
                       insert into plugin_files
                       select tenant, id, files, $6 from put where files is not null
                       on conflict do nothing)
                   select enabled from put";
        let id = plugin.id.as_str();
        let servers = to_json(&plugin.mcp_servers);
        let body = to_json(&plugin);
        let hash = plugin.files.as_ref().map(BlobId::as_str);
        let row = self
            .query_one(
                sql,
                &[&tenant.as_str(), &id, &servers, &body, &hash, &bundle],
            )
            .await?;
        Ok(InstalledPlugin {
            plugin,
            enabled: row.get("enabled"),
        })
    }

    /// It is empty past the last part, and if the plugin was removed.
    pub async fn plugin_part(
        &self,
        tenant: &TenantId,
        files: &PluginFiles,
        part: i32,
    ) -> Result<Vec<u8>> {
        let sql = "select substring(bundle from $4 for $5) from plugin_files
                   where tenant = $1 and plugin = $2 and hash = $3";
        let id = files.id.as_str();
        let hash = files.hash.as_str();
        let length = BLOB_PART_BYTES as i32;
        let start = part.clamp(0, i32::MAX / length - 1) * length + 1;
        let row = self
            .query_opt(sql, &[&tenant.as_str(), &id, &hash, &start, &length])
            .await?;
        Ok(row.map(|row| row.get(0)).unwrap_or_default())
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

    pub async fn enabled_plugins(&self, tenant: &TenantId) -> Result<EnabledPlugins> {
        let sql = "select id, mcp_servers, files from plugins
                   where tenant = $1 and enabled order by id";
        let mut enabled = EnabledPlugins::default();
        for row in self.query(sql, &[&tenant.as_str()]).await? {
            let files = row.get::<_, Option<&str>>("files").map(BlobId::known);
            enabled.add(parsed(&row, "id")?, json(&row, "mcp_servers")?, files);
        }
        Ok(enabled)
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
