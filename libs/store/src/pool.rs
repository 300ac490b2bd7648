//! The pool of connections and running one statement.

use std::time::Duration;

use deadpool_postgres::Transaction;
use tokio_postgres::{Row, types::ToSql};

use crate::{
    Error, Result,
    connect::{self, Object, Pool},
};

const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

/// A pool of connections. It connects when it is first used, and again after a failure.
#[derive(Clone)]
pub struct Store {
    pub(crate) pool: Pool,
}

pub(crate) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

impl Store {
    pub fn new(url: &str, connections: usize) -> Result<Self> {
        let pool = connect::pool(url, connections)?;
        Ok(Self { pool })
    }

    pub async fn ping(&self) -> Result<()> {
        self.execute("select 1", &[]).await
    }

    pub(crate) async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let mut in_use = CloseOnDrop(None);
        let connection = in_use.0.insert(self.pool.get().await?);
        let statement = async {
            let statement = connection.prepare_cached(sql).await?;
            Ok(connection.query(&statement, params).await?)
        };
        let Ok(rows) = tokio::time::timeout(QUERY_TIMEOUT, statement).await else {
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
    client: &Transaction<'_>,
    sql: &str,
    params: Params<'_>,
) -> Result<Vec<Row>> {
    let statement = client.prepare_cached(sql).await?;
    Ok(client.query(&statement, params).await?)
}
