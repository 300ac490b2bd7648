//! Bringing the schema up to date.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};

use crate::{Error, Result, Store};

refinery::embed_migrations!("migrations");

impl Store {
    /// Waits for Postgres, and brings its schema up to date.
    pub async fn migrate(&self) -> Result<()> {
        let backoff = ConstantBuilder::new()
            .with_delay(Duration::from_millis(300))
            .with_jitter()
            .without_max_times();
        (|| self.try_migrate())
            .retry(backoff)
            .when(Error::is_transient)
            .notify(|error, _| tracing::warn!(%error, "waiting for Postgres"))
            .await
    }

    /// Replicas take turns through a lock that ends with a transaction, which also works behind
    /// PgBouncer.
    async fn try_migrate(&self) -> Result<()> {
        let mut locker = self.pool.get().await?;
        let lock = locker.transaction().await?;
        lock.execute(
            "select pg_advisory_xact_lock(hashtext('daybook migrations'))",
            &[],
        )
        .await?;
        let mut client = self.pool.get().await?;
        // An older replica that restarts during an upgrade finds migrations that it does not know.
        migrations::runner()
            .set_grouped(true)
            .set_abort_missing(false)
            .run_async(&mut **client)
            .await?;
        Ok(lock.commit().await?)
    }
}
