//! Tries a request again while the server is unreachable or unavailable.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use tokio::time::Instant;

use crate::{Error, Result};

/// Jitter adds up to as much again, so the delays grow from about 75 ms to at most a second.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_factor(1.3)
    .with_max_delay(Duration::from_millis(500))
    .without_max_times()
    .with_jitter();

/// `timeout` counts from the first failure, since a request may rightly wait long for its answer.
/// It includes the time that attempts take, which backon's own `total_delay` leaves out.
pub async fn retry<T, Attempt>(timeout: Duration, attempt: impl FnMut() -> Attempt) -> Result<T>
where
    Attempt: Future<Output = Result<T>>,
{
    let mut first_failure = None;
    let should_retry = move |error: &Error| {
        let failing_for = first_failure.get_or_insert_with(Instant::now).elapsed();
        error.is_transient() && failing_for < timeout
    };
    attempt.retry(BACKOFF).when(should_retry).await
}

/// Has jitter too, because all of a gateway's viewers lose their streams at the same moment.
pub async fn pause_before_reconnecting() {
    let delay = BACKOFF.build().next().unwrap_or_default();
    tokio::time::sleep(delay).await;
}
