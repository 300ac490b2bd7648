//! Waiting for something in a log to end: a turn, a job, a run or a task.

use std::time::Duration;

use daybook_api::Code;
use daybook_domain::LogName;
use tokio::time::{Instant, timeout_at};

use super::Call;
use crate::{
    failure::{Failure, Result},
    feed::Follower,
};

pub(super) const LONGEST_WAIT: Duration = Duration::from_mins(10);

pub(super) fn wait_time(wait_ms: Option<u64>) -> Duration {
    Duration::from_millis(wait_ms.unwrap_or(0)).min(LONGEST_WAIT)
}

impl Call {
    /// Follow a log before reading or changing it, so that no event falls between the two.
    pub(super) async fn follow(&self, log: LogName) -> Result<Follower> {
        self.gateway.feeds.follow(log).await
    }

    pub(super) async fn follow_session(&self) -> Result<Follower> {
        self.follow(self.session_ref()?.log()).await
    }

    /// Calls `check` now, and each time that something may have ended, until it finds something.
    /// `None` if the time runs out.
    pub(super) async fn wait_until<T, F>(
        &self,
        mut follower: Follower,
        timeout: Duration,
        check: impl Fn() -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let deadline = Instant::now() + timeout;
        loop {
            match check().await {
                Ok(Some(found)) => return Ok(Some(found)),
                Ok(None)
                | Err(Failure::Hidden {
                    transient: true, ..
                }) => {}
                Err(failure) => return Err(failure),
            }
            let ending = timeout_at(deadline, follower.ending());
            match self.gateway.shutdown.run_until_cancelled(ending).await {
                Some(Ok(())) => {}
                Some(Err(_)) => return Ok(None),
                None => {
                    let why = "the gateway is shutting down; retry with the same Idempotency-Key";
                    return Err(Code::Unavailable.because(why).into());
                }
            }
            self.check_still_admitted().await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_cut_to_ten_minutes() {
        let millis = |wait_ms| wait_time(Some(wait_ms)).as_millis();
        assert_eq!(
            [599_999, 600_000, 600_001].map(millis),
            [599_999, 600_000, 600_000]
        );
    }
}
