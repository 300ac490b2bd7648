//! Prepares a dev stack's database: the schema, the default tenant and the stack's token.

use anyhow::Result;
use daybook_bus::random_id;
use daybook_domain::{DEFAULT, Label, PoolId, Scope, Tenant, TenantId, Token, TokenId};
use daybook_store::Store;
use daybook_telemetry::now;

/// `pool` is that of the stack's runner, and the default tenant is granted it.
pub async fn seed(store: &Store, pool: &PoolId, token_secret: &str) -> Result<()> {
    store.migrate().await?;
    let tenant = TenantId::known(DEFAULT);
    let grant_pool = |tenant: &mut Tenant| {
        if !tenant.pools.contains(pool) {
            tenant.pools.insert(0, pool.clone());
        }
    };
    store.change_tenant(&tenant, grant_pool).await?;
    let token = Token {
        id: TokenId::known(random_id("tok")),
        tenant,
        name: Label::lossy("dev"),
        scopes: Scope::ALL.into(),
        created_at: now(),
        expires_at: None,
        person: None,
        made_by: None,
    };
    store.put_token(&token, token_secret, None).await?;
    Ok(())
}
