//! Electing the one projector that may write. Time here is Postgres's own, so replicas need not
//! agree on a clock.

use std::time::Duration;

use crate::{LogKey, Result, Store};

/// One leader's term. Every commit checks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(pub i64);

impl Store {
    /// Takes over if the leader has not committed for `silence`, or if the last term was the
    /// caller's own. A commit from the future was made before the clock was set back.
    pub async fn campaign(
        &self,
        silence: Duration,
        own_last: Option<Epoch>,
    ) -> Result<Option<Epoch>> {
        let sql = "update leader set epoch = epoch + 1, renewed_at = clock_timestamp()
                   where epoch = $2 or renewed_at not between
                       clock_timestamp() - $1 * interval '1 second' and
                       clock_timestamp() + $1 * interval '1 second'
                   returning epoch";
        let won = self
            .query_opt(
                sql,
                &[&silence.as_secs_f64(), &own_last.map(|epoch| epoch.0)],
            )
            .await?;
        Ok(won.map(|row| Epoch(row.get(0))))
    }

    /// Lets a standby take over at once.
    pub async fn resign(&self, epoch: Epoch) -> Result<()> {
        let sql = "update leader set epoch = epoch + 1, renewed_at = '-infinity' where epoch = $1";
        self.execute(sql, &[&epoch.0]).await
    }

    /// The leader numbers new logs on from here.
    pub async fn last_log_key(&self) -> Result<LogKey> {
        Ok(LogKey(
            self.query_one("select coalesce(max(key), 0) from logs", &[])
                .await?
                .get(0),
        ))
    }
}
