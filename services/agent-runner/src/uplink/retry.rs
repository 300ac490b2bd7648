//! The one policy by which the runner repeats a request that got no answer.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

/// Jitter adds up to as much again, so the first delay is 25 to 50 ms and the longest 300 ms.
/// Longer delays would slow a failover, and leave agents suspended after a short outage.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(Duration::from_millis(150))
    .with_jitter()
    .without_max_times();

/// Calls `try_once` until it succeeds. To give up, drop the future.
pub async fn retry_forever<T, F>(try_once: impl FnMut() -> F) -> T
where
    F: Future<Output = daybook_bus::Result<T>>,
{
    try_once
        .retry(BACKOFF)
        .await
        .expect("the backoff has no last try")
}
