//! Everything that Daybook keeps in Postgres. Each file holds the SQL for one table or one job.

mod batch;
mod blobs;
mod events;
mod history;
mod housekeeping;
mod leader;
mod outbox;
mod packs;
mod panes;
mod plugins;
mod read_models;
mod rebuild;
mod receipts;
mod runners;
mod secrets;
mod sessions;
mod sign_ins;
mod span;
mod spending;
mod tasks;
mod tenants;
mod workspaces;

use std::time::Duration;

pub use batch::{Batch, BatchId, Log, LogKey};
use deadpool_postgres::{Manager, Pool, Runtime};
pub use events::{EventPage, PAGE_EVENTS};
pub use history::{History, TurnRow};
pub use leader::Epoch;
pub use receipts::Receipt;
pub use secrets::SecretKey;
use serde::de::DeserializeOwned;
pub use sessions::{SessionQuery, SessionRow};
pub use sign_ins::SignIn;
pub use tasks::{TaskQuery, TaskRow};
use tokio_postgres::{Row, error::SqlState, types::ToSql};
use tokio_postgres_rustls::MakeRustlsConnect;

refinery::embed_migrations!("migrations");

const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

/// A pool of connections. It connects when it is first used, and again after a failure.
#[derive(Clone)]
pub struct Store {
    pool: Pool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database URL is not valid: {0}")]
    Url(String),
    #[error("cannot reach Postgres: {}", root_cause(.0))]
    Connect(#[from] deadpool_postgres::PoolError),
    #[error("Postgres: {}", root_cause(.0))]
    Query(#[from] tokio_postgres::Error),
    #[error("cannot migrate the database: {}", root_cause(.0))]
    Migration(#[from] refinery::Error),
    #[error("stored data cannot be read: {0}")]
    Unreadable(String),
    #[error("Postgres did not answer in {QUERY_TIMEOUT:?}")]
    Timeout,
    #[error("another projector leads")]
    Deposed,
}

pub type Result<T> = std::result::Result<T, Error>;

type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

impl Store {
    pub fn new(url: &str, connections: usize) -> Result<Self> {
        const TIMEOUT: Duration = Duration::from_secs(5);
        let mut config: tokio_postgres::Config = url
            .parse()
            .map_err(|error| Error::Url(root_cause(&error)))?;
        config
            .application_name("daybook")
            .keepalives_idle(TIMEOUT)
            .tcp_user_timeout(2 * TIMEOUT);
        // TLS is used where the URL asks for it, and then the certificate is checked against the system's roots.
        let manager = if config.get_ssl_mode() == tokio_postgres::config::SslMode::Require {
            let (tls, _) = MakeRustlsConnect::with_native_certs().map_err(|errors| {
                Error::Url(format!(
                    "it asks for TLS, and there are no root certificates: {errors:?}"
                ))
            })?;
            Manager::new(config, tls)
        } else {
            Manager::new(config, tokio_postgres::NoTls)
        };
        let pool = Pool::builder(manager)
            .max_size(connections)
            .runtime(Runtime::Tokio1);
        let pool = pool
            .create_timeout(Some(TIMEOUT))
            .wait_timeout(Some(2 * TIMEOUT));
        Ok(Self {
            pool: pool.build().expect("a runtime is set"),
        })
    }

    /// Waits for Postgres, and brings its schema up to date.
    pub async fn migrate(&self) -> Result<()> {
        loop {
            match self.try_migrate().await {
                Err(error) if error.is_transient() => {
                    tracing::warn!(%error, "waiting for Postgres");
                }
                done => return done,
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    pub async fn ping(&self) -> Result<()> {
        self.execute("select 1", &[]).await.map(drop)
    }

    /// Replicas take turns through a lock that ends with a transaction, which also works behind PgBouncer.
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

    async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let mut lent = Lent(Some(self.pool.get().await?));
        let rows = query(lent.0.as_ref().expect("just set"), sql, params);
        let rows = tokio::time::timeout(QUERY_TIMEOUT, rows)
            .await
            .map_err(|_| Error::Timeout)?;
        lent.0.take();
        rows
    }

    async fn query_opt(&self, sql: &str, params: Params<'_>) -> Result<Option<Row>> {
        Ok(self.query(sql, params).await?.pop())
    }

    /// For a statement that always returns a row.
    async fn query_one(&self, sql: &str, params: Params<'_>) -> Result<Row> {
        self.query_opt(sql, params)
            .await?
            .ok_or_else(|| Error::Unreadable("a row is missing".into()))
    }

    /// Whether the statement returned a row.
    async fn execute(&self, sql: &str, params: Params<'_>) -> Result<bool> {
        Ok(self.query_opt(sql, params).await?.is_some())
    }
}

/// A connection in use. If its caller gives up, it is closed: it may be stuck, and must not go back to the pool.
struct Lent(Option<deadpool_postgres::Object>);

impl Drop for Lent {
    fn drop(&mut self) {
        drop(self.0.take().map(deadpool_postgres::Object::take));
    }
}

impl Error {
    /// Whether trying again later can help.
    pub fn is_transient(&self) -> bool {
        let is_outage =
            |code: &SqlState| ["08", "25", "40", "53", "55", "57"].contains(&&code.code()[..2]);
        match self {
            Self::Connect(_) | Self::Timeout | Self::Deposed => true,
            Self::Query(error) => error.code().is_none_or(is_outage),
            Self::Url(_) | Self::Migration(_) | Self::Unreadable(_) => false,
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// A transaction that cannot keep a lock, or wait for one, for long: its gateway may freeze in the middle.
async fn begin(
    client: &mut deadpool_postgres::Object,
) -> Result<deadpool_postgres::Transaction<'_>> {
    let transaction = client.transaction().await?;
    transaction
        .batch_execute(
            "set local lock_timeout = '2s'; set local idle_in_transaction_session_timeout = '3s'",
        )
        .await?;
    Ok(transaction)
}

async fn query(
    client: &impl deadpool_postgres::GenericClient,
    sql: &str,
    params: Params<'_>,
) -> Result<Vec<Row>> {
    Ok(client
        .query(&client.prepare_cached(sql).await?, params)
        .await?)
}

/// Reads a text column that holds JSON.
fn json<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T> {
    let missing =
        |_| Error::Unreadable("a read model is missing; run `daybook admin rebuild`".into());
    Ok(serde_json::from_str(row.try_get(column).map_err(missing)?)?)
}

/// Reads a text column that holds an id or a label.
fn parsed<T: std::str::FromStr<Err: ToString>>(row: &Row, column: &str) -> Result<T> {
    row.get::<_, &str>(column)
        .parse()
        .map_err(|error: T::Err| Error::Unreadable(error.to_string()))
}

/// A count or a position as a `bigint`. Callers can send any number, and one that is too large matches nothing.
fn big(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn unsigned(row: &Row, column: &str) -> u64 {
    row.get::<_, i64>(column).cast_unsigned()
}

fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}
