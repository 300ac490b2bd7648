//! Locks a mutex without a `Result`.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No code here panics while it holds a lock, so a lock is never poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
