//! Tenants and their tokens.

use daybook_domain::{Tenant, TenantId, Token, TokenId, sha256, to_json};

use crate::{
    Result, Store,
    columns::{bigint, json},
    pool::{begin, query},
};

impl Store {
    pub async fn tenant(&self, id: &TenantId) -> Result<Option<Tenant>> {
        let sql = "select body from tenants where id = $1";
        Ok(self.query_json(sql, &[&id.as_str()]).await?.pop())
    }

    pub async fn tenants(&self, after: &str, limit: usize) -> Result<Vec<Tenant>> {
        let sql = "select body from tenants where id > $1 order by id limit $2";
        self.query_json(sql, &[&after, &bigint(limit)]).await
    }

    /// Changes a tenant, after creating it if it is new.
    pub async fn change_tenant(
        &self,
        id: &TenantId,
        change: impl FnOnce(&mut Tenant),
    ) -> Result<Tenant> {
        let mut client = self.pool.get().await?;
        let transaction = begin(&mut client).await?;
        // The update changes nothing, and locks the row.
        let sql = "insert into tenants (id, body) values ($1, $2)
                   on conflict (id) do update set body = tenants.body returning body";
        let new = to_json(&Tenant::new(id.clone()));
        let rows = query(&transaction, sql, &[&id.as_str(), &new]).await?;
        let mut tenant = json(&rows[0], "body")?;
        change(&mut tenant);
        let sql = "update tenants set body = $2 where id = $1";
        query(&transaction, sql, &[&id.as_str(), &to_json(&tenant)]).await?;
        transaction.commit().await?;
        Ok(tenant)
    }

    /// A secret that is already stored keeps its token. Revoking `parent` revokes this one too.
    pub async fn put_token(
        &self,
        token: &Token,
        secret: &str,
        parent: Option<&TokenId>,
    ) -> Result<()> {
        let sql = "insert into tokens values ($1, $2, $3, $4, $5) on conflict do nothing";
        self.execute(
            sql,
            &[
                &sha256(secret),
                &token.id.as_str(),
                &token.tenant.as_str(),
                &to_json(token),
                &parent.map(TokenId::as_str),
            ],
        )
        .await
    }

    pub async fn token_by_hash(&self, hash: &str) -> Result<Option<(Token, Tenant)>> {
        let sql = "select tokens.body as token, tenants.body as tenant
                   from tokens join tenants on tenants.id = tenant where hash = $1";
        let Some(row) = self.query_opt(sql, &[&hash]).await? else {
            return Ok(None);
        };
        Ok(Some((json(&row, "token")?, json(&row, "tenant")?)))
    }

    pub async fn token(&self, id: &TokenId) -> Result<Option<Token>> {
        let sql = "select body from tokens where id = $1";
        Ok(self.query_json(sql, &[&id.as_str()]).await?.pop())
    }

    pub async fn tokens(&self, tenant: &TenantId, after: &str, limit: usize) -> Result<Vec<Token>> {
        let sql = "select body from tokens where tenant = $1 and id > $2 order by id limit $3";
        self.query_json(sql, &[&tenant.as_str(), &after, &bigint(limit)])
            .await
    }

    pub async fn delete_token(&self, id: &TokenId) -> Result<()> {
        self.execute("delete from tokens where id = $1", &[&id.as_str()])
            .await
    }
}
