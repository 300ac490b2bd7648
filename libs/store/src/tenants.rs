//! Tenants and their tokens.

use daybook_domain::{Person, PrincipalId, Tenant, TenantId, Token, TokenId, sha256, to_json};

use crate::{
    Result, Store,
    columns::{bigint, json},
};

/// What a hook token was made from, and ends with.
#[derive(Clone, Copy)]
pub enum Parent<'a> {
    Token(&'a TokenId),
    RpcToken,
}

#[derive(Clone)]
pub struct TokenRow {
    pub token: Token,
    pub tenant: Tenant,
    pub made_by_rpc_token: bool,
    pub parent: Option<TokenId>,
    /// The one that it acts as, or was made by.
    pub person: Option<Person>,
}

pub struct TenantLimits {
    pub tenant: Tenant,
    /// Spares the others a sum for each of their people.
    pub has_capped_people: bool,
}

/// While it stays the same, so do all tenants' [`TenantLimits`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LimitsVersion(pub(crate) i64);

impl Store {
    pub async fn tenant(&self, id: &TenantId) -> Result<Option<Tenant>> {
        let sql = "select body from tenants where id = $1";
        Ok(self.query_json(sql, &[&id.as_str()]).await?.pop())
    }

    pub async fn limits_version(&self) -> Result<LimitsVersion> {
        let row = self
            .query_one("select version from limits_version", &[])
            .await?;
        Ok(LimitsVersion(row.get("version")))
    }

    pub async fn tenant_limits(&self, id: &TenantId) -> Result<Option<TenantLimits>> {
        let sql = "select body, exists (
                       select from people where tenant = $1 and monthly_usd is not null)
                   from tenants where id = $1";
        let Some(row) = self.query_opt(sql, &[&id.as_str()]).await? else {
            return Ok(None);
        };
        Ok(Some(TenantLimits {
            tenant: json(&row, "body")?,
            has_capped_people: row.get("exists"),
        }))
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
        self.transaction(async |store| {
            // The update changes nothing, and locks the row.
            let sql = "insert into tenants (id, body) values ($1, $2)
                       on conflict (id) do update set body = tenants.body returning body";
            let new = to_json(&Tenant::new(id.clone()));
            let row = store.query_one(sql, &[&id.as_str(), &new]).await?;
            let mut tenant = json(&row, "body")?;
            change(&mut tenant);
            let sql = "update tenants set body = $2 where id = $1";
            store
                .execute(sql, &[&id.as_str(), &to_json(&tenant)])
                .await?;
            Ok(tenant)
        })
        .await
    }

    /// A secret that is already stored keeps its token.
    pub async fn put_token(
        &self,
        token: &Token,
        secret: &str,
        parent: Option<Parent<'_>>,
    ) -> Result<()> {
        let parent_id = match parent {
            Some(Parent::Token(id)) => Some(id.as_str()),
            Some(Parent::RpcToken) | None => None,
        };
        let person = token.person.as_ref().or(token.made_by.as_ref());
        let sql = "insert into tokens values ($1, $2, $3, $4, $5, $6, $7) on conflict do nothing";
        self.execute(
            sql,
            &[
                &sha256(secret),
                &token.id.as_str(),
                &token.tenant.as_str(),
                &to_json(token),
                &parent_id,
                &matches!(parent, Some(Parent::RpcToken)),
                &person.map(PrincipalId::as_str),
            ],
        )
        .await
    }

    pub async fn token_by_hash(&self, hash: &str) -> Result<Option<TokenRow>> {
        let sql = "select tokens.body as token, tenants.body as tenant, made_by_rpc_token, parent,
                       (select body from people where id = person) as person
                   from tokens join tenants on tenants.id = tenant where hash = $1";
        let Some(row) = self.query_opt(sql, &[&hash]).await? else {
            return Ok(None);
        };
        let parent: Option<&str> = row.get("parent");
        let person: Option<&str> = row.get("person");
        Ok(Some(TokenRow {
            parent: parent.map(TokenId::known),
            person: person.map(serde_json::from_str).transpose()?,
            token: json(&row, "token")?,
            tenant: json(&row, "tenant")?,
            made_by_rpc_token: row.get("made_by_rpc_token"),
        }))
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
