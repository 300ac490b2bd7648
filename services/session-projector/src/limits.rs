//! The tenants' limits, kept between rounds until Postgres says that any has changed. Each round
//! that uses them asks once, so a change holds for all that follows its answer.

use std::collections::HashMap;

use daybook_domain::TenantId;
use daybook_store::{LimitsVersion, Result, Store, TenantLimits};

#[derive(Default)]
pub struct Limits {
    version: LimitsVersion,
    /// Whether this round has read the version.
    is_checked: bool,
    tenants: HashMap<TenantId, TenantLimits>,
}

impl Limits {
    pub fn begin_round(&mut self) {
        self.is_checked = false;
    }

    pub fn note_version(&mut self, version: LimitsVersion) {
        self.is_checked = true;
        if version != self.version {
            self.version = version;
            self.tenants.clear();
        }
    }

    /// `None` for a tenant that does not exist.
    pub async fn of(&mut self, store: &Store, tenant: &TenantId) -> Result<Option<&TenantLimits>> {
        if !self.is_checked {
            self.note_version(store.limits_version().await?);
        }
        if !self.tenants.contains_key(tenant)
            && let Some(limits) = store.tenant_limits(tenant).await?
        {
            self.tenants.insert(tenant.clone(), limits);
        }
        Ok(self.tenants.get(tenant))
    }
}
