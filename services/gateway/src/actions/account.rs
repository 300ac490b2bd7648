//! Tenants, tokens, secrets and usage.

use std::time::Duration;

use daybook_api::{
    Action, Code, CreatedToken, NewSecret, NewToken, NoArg, Page, Paging, SecretView, TenantChange,
    TenantRef, TenantView, TokenFilter, UsageQuery, UsageRow,
    action::{
        CreateConsoleLink, CreateToken, DeleteSecret, GetTenant, ListSecrets, ListTenants,
        ListTokens, PutSecret, PutTenant, ReportUsage, RevokeToken,
    },
};
use daybook_bus::{random_id, random_secret};
use daybook_domain::{
    Millis, Refusal, Scope, SecretName, Tenant, TenantId, Token, TokenId, limit, sha256,
    to_nanodollars,
};
use daybook_store::SignIn;
use daybook_telemetry::now;

use super::{
    audit::Subject,
    call::{Call, Handle},
    checks::{check_size, check_text, check_usd},
    paging::{after_id, page_size},
    rules,
};
use crate::{
    auth,
    failure::{Result, require},
};

const CONSOLE_LINK_LIFETIME: Duration = Duration::from_mins(10);

impl Handle for PutTenant {
    fn subject(change: &TenantChange) -> Subject {
        Subject::named(&change.id)
            .with_details(change)
            .in_tenant(Some(&change.id))
    }
    async fn handle(call: &Call, change: TenantChange) -> Result<Tenant> {
        check_usd("monthlyUsd", change.monthly_usd.flatten())?;
        check_size("network", &change.network, limit::SETTINGS_BYTES)?;
        for (path, ms) in [
            ("retentionMs", change.retention_ms),
            ("auditRetentionMs", change.audit_retention_ms),
        ] {
            require(ms.flatten().is_none_or(|ms| ms >= 1_000), || {
                Code::Invalid.at(path, "must be at least 1000, or null for the default")
            })?;
        }
        let new_rules = change.rules.map(Option::unwrap_or_default);
        if let Some(new) = &new_rules {
            let old = call.store().tenant(&change.id).await?;
            rules::check_change(
                call,
                &old.map(|tenant| tenant.rules).unwrap_or_default(),
                new,
            )?;
        }
        let apply = |tenant: &mut Tenant| {
            if let Some(pools) = change.pools {
                tenant.pools = pools;
            }
            tenant.max_runs = change.max_runs.unwrap_or(tenant.max_runs);
            tenant.monthly_usd = change.monthly_usd.unwrap_or(tenant.monthly_usd);
            tenant.retention_ms = change.retention_ms.unwrap_or(tenant.retention_ms);
            tenant.audit_retention_ms = change
                .audit_retention_ms
                .unwrap_or(tenant.audit_retention_ms);
            if let Some(network) = change.network {
                tenant.network = network;
            }
            if let Some(rules) = new_rules {
                tenant.rules = rules;
            }
        };
        call.once(async |call| Ok(call.store().change_tenant(&change.id, apply).await?))
            .await
    }
}

impl Handle for GetTenant {
    async fn handle(call: &Call, TenantRef { id }: TenantRef) -> Result<TenantView> {
        let id = managed_tenant(call, id)?;
        let Some(mut tenant) = call.store().tenant(&id).await? else {
            return Err(Code::Invalid.at("id", "no such tenant").into());
        };
        tenant.network = Some(tenant.network_or_default(call.gateway.is_dev));
        let spent_usd = call.store().spent_this_month(&id, now()).await?;
        let left = |cap: f64| to_nanodollars(cap - spent_usd).max(0.0);
        Ok(TenantView {
            left_usd: tenant.monthly_usd.map(left),
            spent_usd,
            tenant,
        })
    }
}

impl Handle for ListTenants {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<Tenant>> {
        let limit = page_size(paging.limit)?;
        let after = after_id(paging.cursor.as_deref())?;
        let tenants = call.store().tenants(after, limit + 1).await?;
        Ok(Page::of(tenants, limit, |tenant| tenant.id.to_string()))
    }
}

impl Handle for CreateToken {
    const OR_SCOPE: Option<Scope> = Some(Scope::Operator);

    fn subject(new: &NewToken) -> Subject {
        Subject::named(&new.name)
    }

    async fn handle(call: &Call, new: NewToken) -> Result<CreatedToken> {
        let caller = &call.caller;
        let token = new_token(call, new)?;
        let call = call.intending(Self::INFO.name, subject_of(&token));
        // A repeat must give the same secret, which is never stored. So the receipt keeps a seed
        // that is useless without the caller's own token.
        let secret = |seed: &str| format!("dbk_{}", sha256(format!("{seed} {}", caller.proof)));
        let create = async |call: Call| {
            let seed = random_secret();
            call.lock_maker().await?;
            call.store().change_tenant(&token.tenant, |_| {}).await?;
            call.store().put_token(&token, &secret(&seed), None).await?;
            Ok((token.clone(), seed, caller.token.clone()))
        };
        let (details, seed, maker) = call.once(create).await?;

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
        let limit = page_size(filter.limit)?;
        let tenant = managed_tenant(call, filter.tenant)?;
        let after = after_id(filter.cursor.as_deref())?;
        let tokens = call.store().tokens(&tenant, after, limit + 1).await?;
        Ok(Page::of(tokens, limit, |token| token.id.to_string()))
    }
}

impl Handle for RevokeToken {
    const OR_SCOPE: Option<Scope> = Some(Scope::Operator);

    fn subject(id: &TokenId) -> Subject {
        Subject::named(id)
    }

    async fn handle(call: &Call, id: TokenId) -> Result<()> {
        let is_operator = call.caller.has(Scope::Operator);
        let token = call.store().token(&id).await?;
        let token = token.filter(|token| token.tenant == *call.tenant() || is_operator);
        let subject = token.as_ref().map(subject_of).unwrap_or_default();
        let revoke = async |call: Call| {
            let token = token.ok_or_else(|| Code::NoToken.because("no such token"))?;
            if token.scopes.contains(&Scope::Operator) {
                call.caller
                    .require(Scope::Operator, "revoking an operator's token")?;
            }
            Ok(call.store().delete_token(&id).await?)
        };
        call.intending(Self::INFO.name, subject).once(revoke).await
    }
}

impl Handle for CreateConsoleLink {
    async fn handle(call: &Call, _: NoArg) -> Result<String> {
        let caller = &call.caller;
        caller.check_can_sign_in()?;
        let code = random_secret();
        let expires_at = now().plus(CONSOLE_LINK_LIFETIME);
        let create = async |store| {
            let call = call.with_store(store);
            call.store()
                .put_sign_in(SignIn::Link, &code, &caller.hash, expires_at)
                .await?;
            call.audit_repeatable(Self::INFO.name).await
        };
        call.store().transaction(create).await?;
        Ok(format!("/console/enter?code={code}"))
    }
}

impl Handle for PutSecret {
    fn subject(new: &NewSecret) -> Subject {
        Subject::named(&new.name)
    }
    async fn handle(call: &Call, NewSecret { name, value }: NewSecret) -> Result<SecretView> {
        check_text("value", &value)?;
        let key = call.gateway.require_secret_key("secrets")?;
        let put = async |call: Call| {
            let updated_at = now();
            call.store()
                .put_secret(key, call.tenant(), &name, &value, updated_at)
                .await?;
            Ok(SecretView { name, updated_at })
        };
        call.once(put).await
    }
}

impl Handle for ListSecrets {
    async fn handle(call: &Call, paging: Paging) -> Result<Page<SecretView>> {
        let limit = page_size(paging.limit)?;
        let after = after_id(paging.cursor.as_deref())?;
        let rows = call
            .store()
            .secret_names(call.tenant(), after, limit + 1)
            .await?;
        let page = Page::of(rows, limit, |row| row.name.to_string());
        Ok(page.map(|row| SecretView {
            name: row.name,
            updated_at: row.updated_at,
        }))
    }
}

impl Handle for DeleteSecret {
    fn subject(name: &SecretName) -> Subject {
        Subject::named(name)
    }
    async fn handle(call: &Call, name: SecretName) -> Result<()> {
        let delete = async |call: Call| {
            let existed = call.store().delete_secret(call.tenant(), &name).await?;
            require(existed, || Code::NoSecret.because("no such secret"))
        };
        call.once(delete).await
    }
}

impl Handle for ReportUsage {
    async fn handle(call: &Call, query: UsageQuery) -> Result<Vec<UsageRow>> {
        let tenant = managed_tenant(call, query.tenant)?;
        let from = query.from.unwrap_or_default().start_of_day();
        let to = query.to.unwrap_or(Millis(i64::MAX));
        let totals = call
            .store()
            .spending(&tenant, from..to, query.group_by)
            .await?;
        let rows = totals.into_iter().map(|total| UsageRow {
            key: total.key,
            turns: total.turns,
            usage: total.usage,
        });
        Ok(rows.collect())
    }
}

/// It can do no more than the caller, and for no longer.
fn new_token(call: &Call, new: NewToken) -> Result<Token> {
    let tenant = managed_tenant(call, new.tenant)?;
    // It could end with only one of the two.
    require(
        !call.caller.is_bot_for_person() || call.caller.made_by.is_none(),
        || Code::Forbidden.because("a person's token cannot make one on another person's behalf"),
    )?;
    let mut scopes = new.scopes;
    require(!scopes.is_empty(), || {
        Code::Invalid.at("scopes", "name at least one")
    })?;
    for scope in &scopes {
        call.caller
            .require(*scope, "giving a scope to a new token")?;
    }
    scopes.sort();
    scopes.dedup();
    require(new.expires_at.is_none_or(|end| end > now()), || {
        Code::Invalid.at("expiresAt", "is in the past; it is in epoch milliseconds")
    })?;
    Ok(Token {
        id: TokenId::known(random_id("tok")),
        tenant,
        name: new.name,
        scopes,
        created_at: now(),
        expires_at: [new.expires_at, call.caller.expires_at]
            .into_iter()
            .flatten()
            .min(),
        person: None,
        made_by: call.caller.maker().cloned(),
    })
}

fn subject_of(token: &Token) -> Subject {
    Subject::named(&token.id)
        .with_details(token)
        .in_tenant(Some(&token.tenant))
}

impl Call {
    /// For a transaction that makes a token, so that none slips past its maker's being disabled.
    pub(super) async fn lock_maker(&self) -> Result<()> {
        self.store().lock_people(self.tenant()).await?;
        let Some(id) = self.caller.maker() else {
            return Ok(());
        };
        let maker = self.store().person(self.tenant(), id).await?;
        require(maker.is_none_or(|person| !person.disabled), auth::unknown)
    }
}

/// The caller's own tenant, or for an operator any.
pub(super) fn managed_tenant(call: &Call, named: Option<TenantId>) -> Result<TenantId> {
    let tenant = named.unwrap_or_else(|| call.tenant().clone());
    if tenant != *call.tenant() {
        call.caller.require(Scope::Operator, "naming a tenant")?;
    }
    Ok(tenant)
}
