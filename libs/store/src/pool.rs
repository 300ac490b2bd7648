//! The pool of connections, the migrations, and running one statement.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use deadpool_postgres::{GenericClient, Manager, Object, Pool, Runtime, Transaction};
use tokio_postgres::{NoTls, Row, config::SslMode, types::ToSql};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result, error::root_cause};

refinery::embed_migrations!("migrations");

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

/// A pool of connections. It connects when it is first used, and again after a failure.
#[derive(Clone)]
pub struct Store {
    pub(crate) pool: Pool,
}

pub(crate) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

impl Store {
    pub fn new(url: &str, connections: usize) -> Result<Self> {
        let mut config: tokio_postgres::Config = url
            .parse()
            .map_err(|error| Error::Url(root_cause(&error)))?;
        config
            .application_name("daybook")
            .keepalives_idle(CONNECT_TIMEOUT)
            .tcp_user_timeout(2 * CONNECT_TIMEOUT);
        // TLS is used where the URL asks for it, and the certificate is then checked against the
        // system's roots.
        let manager = if config.get_ssl_mode() == SslMode::Require {
            let (tls, _) = MakeRustlsConnect::with_native_certs().map_err(|errors| {
                Error::Url(format!(
                    "it asks for TLS, and there are no root certificates: {errors:?}"
                ))
            })?;
            Manager::new(config, tls)
        } else {
            Manager::new(config, NoTls)
        };
        let pool = Pool::builder(manager)
            .max_size(connections)
            .runtime(Runtime::Tokio1)
            .create_timeout(Some(CONNECT_TIMEOUT))
            .wait_timeout(Some(2 * CONNECT_TIMEOUT))
            .build()
            .expect("a runtime is set");
        Ok(Self { pool })
    }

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

    pub async fn ping(&self) -> Result<()> {
        self.execute("select 1", &[]).await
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

    pub(crate) async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let mut in_use = CloseOnDrop(None);
        let connection = in_use.0.insert(self.pool.get().await?);
        let Ok(rows) = tokio::time::timeout(QUERY_TIMEOUT, query(connection, sql, params)).await
        else {
            return Err(Error::Timeout(QUERY_TIMEOUT));
        };
        in_use.return_to_pool();
        rows
    }

    pub(crate) async fn query_opt(&self, sql: &str, params: Params<'_>) -> Result<Option<Row>> {
        Ok(self.query(sql, params).await?.pop())
    }

    /// For a statement that always returns a row.
    pub(crate) async fn query_one(&self, sql: &str, params: Params<'_>) -> Result<Row> {
        let row = self.query_opt(sql, params).await?;
        row.ok_or_else(|| Error::Unreadable("a row is missing".into()))
    }

    /// Reads the JSON in the first column of each row.
    pub(crate) async fn query_json<T: serde::de::DeserializeOwned>(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Vec<T>> {
        let mut values = Vec::new();
        for row in self.query(sql, params).await? {
            values.push(serde_json::from_str(row.get(0))?);
        }
        Ok(values)
    }

    pub(crate) async fn returns_row(&self, sql: &str, params: Params<'_>) -> Result<bool> {
        Ok(self.query_opt(sql, params).await?.is_some())
    }

    pub(crate) async fn execute(&self, sql: &str, params: Params<'_>) -> Result<()> {
        self.query(sql, params).await?;
        Ok(())
    }
}

/// A connection in use. If its caller gives up, it is closed: it may be stuck, and must not go back
/// to the pool.
struct CloseOnDrop(Option<Object>);

impl CloseOnDrop {
    fn return_to_pool(mut self) {
        self.0 = None;
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        if let Some(connection) = self.0.take() {
            drop(Object::take(connection));
        }
    }
}

/// A transaction that cannot keep a lock, or wait for one, for long: its gateway may freeze in the
/// middle.
pub(crate) async fn begin(client: &mut Object) -> Result<Transaction<'_>> {
    let transaction = client.transaction().await?;
    let sql = "set local lock_timeout = '2s';
               set local idle_in_transaction_session_timeout = '3s'";
    transaction.batch_execute(sql).await?;
    Ok(transaction)
}

pub(crate) async fn query(
    client: &impl GenericClient,
    sql: &str,
    params: Params<'_>,
) -> Result<Vec<Row>> {
    let statement = client.prepare_cached(sql).await?;
    Ok(client.query(&statement, params).await?)
}
