//! Tenants, tokens, secrets and usage.

use daybook_api::{
    Code, CreatedToken, NewSecret, NewToken, NoArg, Page, Paging, SecretView, TenantChange,
    TokenFilter, UsageQuery, UsageRow,
    action::{
        CreateConsoleLink, CreateToken, DeleteSecret, ListSecrets, ListTenants, ListTokens,
        PutSecret, PutTenant, ReportUsage, RevokeToken,
    },
};
use daybook_bus::{random_id, random_secret};
use daybook_domain::{
    Millis, Refusal, Scope, SecretName, Tenant, TenantId, Token, TokenId, sha256,
};
use daybook_telemetry::now;

use super::{after_id, check_text, page_size};
use crate::{
    call::{Call, Handle},
    failure::{Result, require},
};

impl Handle for PutTenant {
    async fn handle(
        call: &Call,
        TenantChange {
            id,
            pools,
            max_runs,
            monthly_usd,
            retention_ms,
        }: TenantChange,
    ) -> Result<Tenant> {
        require(monthly_usd.flatten().is_none_or(|usd| usd >= 0.0), || {
            Code::Invalid.at("monthlyUsd", "must not be negative")
        })?;
        require(retention_ms.flatten().is_none_or(|ms| ms >= 1_000), || {
            Code::Invalid.at(
                "retentionMs",
                "must be at least 1000; null keeps sessions for ever",
            )
        })?;
        let change = |tenant: &mut Tenant| {
            pools.into_iter().for_each(|pools| tenant.pools = pools);
            tenant.max_runs = max_runs.unwrap_or(tenant.max_runs);
            tenant.monthly_usd = monthly_usd.unwrap_or(tenant.monthly_usd);
            tenant.retention_ms = retention_ms.unwrap_or(tenant.retention_ms);
        };
        call.once(async { Ok(call.store().change_tenant(&id, change).await?) })
            .await
    }
}

impl Handle for ListTenants {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<Tenant>> {
        let limit = page_size(paging.limit)?;
        Ok(Page::of(
            call.store()
                .tenants(&after_id(paging.cursor)?, limit + 1)
                .await?,
            limit,
            |tenant| tenant.id.to_string(),
        ))
    }
}

impl Handle for CreateToken {
    const OR_SCOPE: Option<Scope> = Some(Scope::Operator);

    async fn handle(
        call: &Call,
        NewToken {
            name,
            mut scopes,
            tenant,
            expires_at,
        }: NewToken,
    ) -> Result<CreatedToken> {
        let (caller, tenant) = (&call.caller, managed_tenant(call, tenant)?);
        require(!scopes.is_empty(), || {
            Code::Invalid.at("scopes", "name at least one")
        })?;
        scopes
            .iter()
            .try_for_each(|scope| caller.require(*scope, "giving a scope to a new token"))?;
        scopes.sort();
        scopes.dedup();
        require(expires_at.is_none_or(|end| end > now()), || {
            Code::Invalid.at("expiresAt", "is in the past; it is in epoch milliseconds")
        })?;
        let expires_at = expires_at.into_iter().chain(caller.expires_at).min();
        let token = Token {
            id: TokenId::known(random_id("tok")),
            tenant,
            name,
            scopes,
            created_at: now(),
            expires_at,
        };

        // A repeat must give the same secret, which is never stored. So the receipt keeps a seed that is useless
        // without the caller's own token.
        let secret = |seed: &str| format!("dbk_{}", sha256(format!("{seed} {}", caller.proof)));
        let create = async {
            let seed = random_secret();
            call.store().change_tenant(&token.tenant, |_| {}).await?;
            call.store().put_token(&token, &secret(&seed), None).await?;
            Ok((token.clone(), seed, caller.token.clone()))
        };
        let (details, seed, maker) = call.once(create).await?;
        if details.id != token.id {
            call.store().delete_token(&token.id).await?;
        }
        require(maker == caller.token, || Refusal::KeyReused.into())?;
        Ok(CreatedToken {
            details,
            token: secret(&seed),
        })
    }
}

impl Handle for ListTokens {
    const OR_SCOPE: Option<Scope> = Some(Scope::Operator);

    async fn handle(call: &Call, filter: TokenFilter) -> Result<Page<Token>> {
        let (limit, tenant) = (
            page_size(filter.limit)?,
            managed_tenant(call, filter.tenant)?,
        );
        Ok(Page::of(
            call.store()
                .tokens(&tenant, &after_id(filter.cursor)?, limit + 1)
                .await?,
            limit,
            |token| token.id.to_string(),
        ))
    }
}

impl Handle for RevokeToken {
    const OR_SCOPE: Option<Scope> = Some(Scope::Operator);

    async fn handle(call: &Call, id: TokenId) -> Result<()> {
        call.once(async {
            let token = call
                .store()
                .token(&id)
                .await?
                .filter(|token| managed_tenant(call, Some(token.tenant.clone())).is_ok());
            if token
                .ok_or_else(|| Code::NoToken.because("no such token"))?
                .scopes
                .contains(&Scope::Operator)
            {
                call.caller
                    .require(Scope::Operator, "revoking an operator's token")?;
            }
            Ok(call.store().delete_token(&id).await?)
        })
        .await
    }
}

impl Handle for CreateConsoleLink {
    async fn handle(call: &Call, _: NoArg) -> Result<String> {
        let (code, expires_at) = (
            random_secret(),
            now().plus(std::time::Duration::from_mins(10)),
        );
        call.store()
            .put_sign_in(
                daybook_store::SignIn::Link,
                &code,
                &call.caller.hash,
                expires_at,
            )
            .await?;
        Ok(format!("/console/enter?code={code}"))
    }
}

impl Handle for PutSecret {
    async fn handle(call: &Call, NewSecret { name, value }: NewSecret) -> Result<SecretView> {
        check_text("value", &value)?;
        let key = call.gateway.secret_key.as_ref();
        let key = key.ok_or_else(|| {
            Code::NotSetUp
                .because("secrets need DAYBOOK_SECRET_KEY, the same on gateways and projectors")
        })?;
        call.once(async {
            let updated_at = now();
            call.store()
                .put_secret(key, call.tenant(), &name, &value, updated_at)
                .await?;
            Ok(SecretView {
                name: name.clone(),
                updated_at,
            })
        })
        .await
    }
}

impl Handle for ListSecrets {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<SecretView>> {
        let limit = page_size(paging.limit)?;
        let names = call
            .store()
            .secret_names(call.tenant(), &after_id(paging.cursor)?, limit + 1)
            .await?;
        Ok(Page::of(names, limit, |(name, _)| name.to_string())
            .map(|(name, updated_at)| SecretView { name, updated_at }))
    }
}

impl Handle for DeleteSecret {
    async fn handle(call: &Call, name: SecretName) -> Result<()> {
        call.once(async {
            require(
                call.store().delete_secret(call.tenant(), &name).await?,
                || Code::NoSecret.because("no such secret"),
            )
        })
        .await
    }
}

impl Handle for ReportUsage {
    async fn handle(call: &Call, query: UsageQuery) -> Result<Vec<UsageRow>> {
        let span = (
            query.from.unwrap_or_default().start_of_day(),
            query.to.unwrap_or(Millis(i64::MAX)),
        );
        let groups = call
            .store()
            .spending(&managed_tenant(call, query.tenant)?, span, query.group_by)
            .await?;
        Ok(groups
            .into_iter()
            .map(|(key, turns, usage)| UsageRow { key, turns, usage })
            .collect())
    }
}

/// The caller's own tenant, or for an operator any.
fn managed_tenant(call: &Call, named: Option<TenantId>) -> Result<TenantId> {
    let tenant = named.unwrap_or_else(|| call.tenant().clone());
    if tenant != *call.tenant() {
        call.caller.require(Scope::Operator, "naming a tenant")?;
    }
    Ok(tenant)
}
