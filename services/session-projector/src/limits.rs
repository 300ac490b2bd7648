//! The tenants' limits, kept between rounds until Postgres says that any has changed.

use std::collections::HashMap;

use daybook_domain::TenantId;
use daybook_store::{LimitsVersion, Result, Store, TenantLimits};

#[derive(Default)]
pub struct Limits {
    version: LimitsVersion,
    tenants: HashMap<TenantId, TenantLimits>,
}

impl Limits {
    /// Each commit tells it, and so does each round that has a command.
    pub fn note_version(&mut self, version: LimitsVersion) {
        if version != self.version {
            self.version = version;
            self.tenants.clear();
        }
    }

    /// `None` for a tenant that does not exist.
    pub async fn of(&mut self, store: &Store, tenant: &TenantId) -> Result<Option<&TenantLimits>> {
        if !self.tenants.contains_key(tenant)
            && let Some(limits) = store.tenant_limits(tenant).await?
        {
            self.tenants.insert(tenant.clone(), limits);
        }
        Ok(self.tenants.get(tenant))
    }
}
