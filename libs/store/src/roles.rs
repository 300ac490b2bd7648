//! Roles.

use daybook_domain::{Role, RoleName, TenantId, to_json};

use crate::{Result, Store, columns::bigint};

impl Store {
    pub async fn put_role(&self, tenant: &TenantId, role: &Role) -> Result<()> {
        let sql = "insert into roles values ($1, $2, $3)
                   on conflict (tenant, name) do update set body = $3";
        self.execute(
            sql,
            &[&tenant.as_str(), &role.name.as_str(), &to_json(role)],
        )
        .await
    }

    pub async fn role(&self, tenant: &TenantId, name: &RoleName) -> Result<Option<Role>> {
        let sql = "select body from roles where tenant = $1 and name = $2";
        Ok(self
            .query_json(sql, &[&tenant.as_str(), &name.as_str()])
            .await?
            .pop())
    }

    /// The `maxSessions` of each of these roles, in order, or `None` for one that is deleted.
    pub async fn max_sessions(&self, roles: &[(&TenantId, &RoleName)]) -> Result<Vec<Option<u32>>> {
        let tenants: Vec<_> = roles.iter().map(|(tenant, _)| tenant.as_str()).collect();
        let names: Vec<_> = roles.iter().map(|(_, name)| name.as_str()).collect();
        let sql = "
            select (select body from roles where tenant = wanted.tenant and name = wanted.name)
            from unnest($1::text[], $2::text[]) with ordinality as wanted (tenant, name, place)
            order by place";
        let mut limits = Vec::new();
        for row in self.query(sql, &[&tenants, &names]).await? {
            let body: Option<&str> = row.get(0);
            let role: Option<Role> = body.map(serde_json::from_str).transpose()?;
            limits.push(role.map(|role| role.max_sessions));
        }
        Ok(limits)
    }

    pub async fn roles(&self, tenant: &TenantId, after: &str, limit: usize) -> Result<Vec<Role>> {
        let sql = "select body from roles where tenant = $1 and name > $2 order by name limit $3";
        self.query_json(sql, &[&tenant.as_str(), &after, &bigint(limit)])
            .await
    }

    pub async fn delete_role(&self, tenant: &TenantId, name: &RoleName) -> Result<bool> {
        let sql = "delete from roles where tenant = $1 and name = $2 returning 1";
        self.returns_row(sql, &[&tenant.as_str(), &name.as_str()])
            .await
    }
}
