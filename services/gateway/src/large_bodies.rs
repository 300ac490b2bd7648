//! Bounds the memory of the bodies over 1 MiB that are being handled. Each takes a few times its
//! size.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use daybook_api::MAX_PROMPT_BODY_BYTES;
use daybook_domain::TenantId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// One tenant's slow uploads leave room for the others'.
const TENANT_BYTES: usize = MAX_PROMPT_BODY_BYTES;
const GATEWAY_BYTES: usize = 2 * TENANT_BYTES;

pub struct LargeBodies {
    of_gateway: Arc<Semaphore>,
    of_tenants: Mutex<HashMap<TenantId, Weak<Semaphore>>>,
}

/// Dropping it makes room for the next body.
pub struct Room {
    _of_tenant: OwnedSemaphorePermit,
    _of_gateway: OwnedSemaphorePermit,
}

impl LargeBodies {
    pub fn new() -> Self {
        Self {
            of_gateway: Semaphore::new(GATEWAY_BYTES).into(),
            of_tenants: Mutex::default(),
        }
    }

    pub async fn reserve(&self, tenant: &TenantId, bytes: usize) -> Option<Room> {
        let bytes = bytes.min(TENANT_BYTES) as u32;
        let (of_tenant, of_gateway) = (self.share_of(tenant), self.of_gateway.clone());
        Some(Room {
            _of_tenant: of_tenant.acquire_many_owned(bytes).await.ok()?,
            _of_gateway: of_gateway.acquire_many_owned(bytes).await.ok()?,
        })
    }

    fn share_of(&self, tenant: &TenantId) -> Arc<Semaphore> {
        let shares = self.of_tenants.lock();
        let mut shares = shares.unwrap_or_else(PoisonError::into_inner);
        if let Some(share) = shares.get(tenant).and_then(Weak::upgrade) {
            return share;
        }
        shares.retain(|_, share| share.strong_count() > 0);
        let share = Arc::new(Semaphore::new(TENANT_BYTES));
        shares.insert(tenant.clone(), Arc::downgrade(&share));
        share
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_tenant_waits_for_its_own_bodies_and_leaves_room_for_another() {
        let bodies = LargeBodies::new();
        let reserve = |tenant: &str| {
            let tenant = tenant.parse().unwrap();
            bodies.reserve(&tenant, TENANT_BYTES).now_or_never()
        };

        let first = reserve("busy").unwrap();
        assert!(reserve("busy").is_none());
        assert!(reserve("other").is_some());
        drop(first);
        assert!(reserve("busy").is_some());
    }

    #[test]
    fn a_tenant_has_room_for_32_mib_and_a_gateway_for_64() {
        let bodies = LargeBodies::new();
        let reserve = |tenant: &str, bytes| {
            let tenant = tenant.parse().unwrap();
            bodies.reserve(&tenant, bytes).now_or_never()
        };

        let _first = [(32 << 20) - 1, 1].map(|bytes| reserve("first", bytes).unwrap());
        assert!(reserve("first", 1).is_none());
        let _second = reserve("second", 32 << 20).unwrap();
        assert!(reserve("third", 1).is_none());
    }
}
