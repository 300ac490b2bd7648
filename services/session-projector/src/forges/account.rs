//! What the followers that use one credential share: a forge counts their calls together.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use daybook_domain::{SecretName, TenantId};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

/// Forges ask for few calls at once.
const POLLS_AT_ONCE: usize = 2;

#[derive(Default)]
pub struct Accounts(Mutex<HashMap<(TenantId, SecretName), Weak<Account>>>);

pub struct Account {
    polls: Semaphore,
    limited_until: Mutex<Instant>,
}

impl Accounts {
    pub fn get(&self, tenant: &TenantId, credential: &SecretName) -> Arc<Account> {
        let mut accounts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (tenant.clone(), credential.clone());
        if let Some(account) = accounts.get(&key).and_then(Weak::upgrade) {
            return account;
        }
        accounts.retain(|_, account| account.strong_count() > 0);
        let account = Arc::new(Account {
            polls: Semaphore::new(POLLS_AT_ONCE),
            limited_until: Mutex::new(Instant::now()),
        });
        accounts.insert(key, Arc::downgrade(&account));
        account
    }
}

impl Account {
    pub async fn turn_to_poll(&self) -> SemaphorePermit<'_> {
        self.polls.acquire().await.expect("it is never closed")
    }

    /// Fails for as long as the forge has asked for no calls.
    pub fn check_limit(&self) -> Result<(), daybook_forge::Error> {
        let until = self.limited_until.lock();
        let until = *until.unwrap_or_else(PoisonError::into_inner);
        match until.checked_duration_since(Instant::now()) {
            Some(wait) if !wait.is_zero() => Err(daybook_forge::Error::RateLimited { wait }),
            Some(_) | None => Ok(()),
        }
    }

    pub fn note_limit(&self, wait: Duration) {
        let until = self.limited_until.lock();
        let mut until = until.unwrap_or_else(PoisonError::into_inner);
        *until = (Instant::now() + wait).max(*until);
    }
}
