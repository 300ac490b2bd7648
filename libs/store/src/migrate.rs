//! Bringing the schema up to date.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};

use crate::{Error, Result, Store};

refinery::embed_migrations!("migrations");

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);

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

    /// One try. Replicas take turns through a lock that ends with a transaction, which also works
    /// behind PgBouncer.
    pub async fn try_migrate(&self) -> Result<()> {
        let encoding: String = self.query_one("show server_encoding", &[]).await?.get(0);
        if encoding != "UTF8" {
            return Err(Error::Encoding(encoding));
        }
        let mut locker = self.pool.get().await?;
        // Those who wait hold no transaction, or they could take all of PgBouncer's connections.
        let lock = loop {
            let lock = locker.transaction().await?;
            let sql = "select pg_try_advisory_xact_lock(hashtext('daybook migrations'))";
            if lock.query_one(sql, &[]).await?.get(0) {
                break lock;
            }
            lock.rollback().await?;
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        };
        let mut client = self.pool.get().await?;
        // An older replica that restarts during an upgrade finds migrations that it does not know.
        migrations::runner()
            .set_grouped(true)
            .set_abort_missing(false)
            .run_async(&mut ***client)
            .await?;
        Ok(lock.commit().await?)
    }
}
