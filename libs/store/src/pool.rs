//! Running statements, each on a pooled connection or all in one transaction.

use std::{sync::Arc, time::Duration};

use tokio_postgres::{Row, types::ToSql};

use crate::{
    Bucket, Error, Result,
    connect::{self, Object, Pool},
};

const QUERY_TIMEOUT: Duration = Duration::from_secs(20);
/// A transaction cannot keep a lock, or wait for one, for long: its gateway may freeze in the
/// middle.
const BEGIN: &str = "begin;
                     set local lock_timeout = '2s';
                     set local idle_in_transaction_session_timeout = '3s'";

/// A pool of connections. It connects when it is first used, and again after a failure.
#[derive(Clone)]
pub struct Store {
    pub(crate) pool: Pool,
    pub(crate) bucket: Option<Bucket>,
    /// The connection of the transaction that this handle's statements are part of.
    transaction: Option<Arc<InUse>>,
}

pub(crate) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

impl Store {
    pub fn new(url: &str, connections: usize) -> Result<Self> {
        Ok(Self {
            pool: connect::pool(url, connections)?,
            bucket: None,
            transaction: None,
        })
    }

    /// With one, the bytes of new chunks and blobs go there.
    #[must_use]
    pub fn with_bucket(self, bucket: Option<Bucket>) -> Self {
        Self { bucket, ..self }
    }

    pub fn has_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    pub async fn ping(&self) -> Result<()> {
        self.execute("select 1", &[]).await
    }

    pub async fn is_read_only(&self) -> Result<bool> {
        let sql = "select where current_setting('transaction_read_only')::boolean";
        self.returns_row(sql, &[]).await
    }

    /// All that `work` does with its store commits together, unless it fails. Within a transaction
    /// it joins that one.
    pub async fn transaction<T, E: From<Error>>(
        &self,
        work: impl AsyncFnOnce(Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        if self.transaction.is_some() {
            return work(self.clone()).await;
        }
        let connection = Arc::new(InUse::take(&self.pool).await?);
        connection.run(BEGIN).await?;
        let result = work(Self {
            pool: self.pool.clone(),
            bucket: self.bucket.clone(),
            transaction: Some(connection.clone()),
        })
        .await;
        if result.is_ok() {
            connection.run("commit").await?;
        } else if connection.run("rollback").await.is_err() {
            return result;
        }
        if let Some(connection) = Arc::into_inner(connection) {
            connection.return_to_pool();
        }
        result
    }

    pub(crate) async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        if let Some(connection) = &self.transaction {
            return connection.query(sql, params).await;
        }
        let connection = InUse::take(&self.pool).await?;
        let rows = connection.query(sql, params).await;
        // The next connection may reach a server that answers, or that can write.
        let is_useless = |error: &Error| matches!(error, Error::Timeout(_)) || error.is_read_only();
        if !rows.as_ref().is_err_and(is_useless) {
            connection.return_to_pool();
        }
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

/// A connection that is closed unless it is returned. If its caller gives up, it may be stuck or in
/// a transaction, and must not go back to the pool.
struct InUse(Option<Object>);

impl InUse {
    async fn take(pool: &Pool) -> Result<Self> {
        connect::close_unwritable(pool);
        // Boxed, or every statement's future would keep room for it.
        Ok(Self(Some(Box::pin(pool.get()).await?)))
    }

    fn client(&self) -> &Object {
        self.0.as_ref().expect("it is there until it is returned")
    }

    async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        in_time(async {
            let statement = self.client().prepare_cached(sql).await?;
            Ok(self.client().query(&statement, params).await?)
        })
        .await
    }

    async fn run(&self, sql: &str) -> Result<()> {
        in_time(async { Ok(self.client().batch_execute(sql).await?) }).await
    }

    fn return_to_pool(mut self) {
        self.0 = None;
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        if let Some(connection) = self.0.take() {
            drop(Object::take(connection));
        }
    }
}

async fn in_time<T>(statement: impl Future<Output = Result<T>>) -> Result<T> {
    match tokio::time::timeout(QUERY_TIMEOUT, statement).await {
        Ok(result) => result,
        Err(_) => Err(Error::Timeout(QUERY_TIMEOUT)),
    }
}
