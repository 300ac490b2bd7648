//! The object store, which can hold the bytes of chunks and blobs. Their rows stay in Postgres.
//!
//! An object is written once, under a key that is never used again, so deleting one cannot race
//! with writing the same bytes anew. It is listed in `loose_objects` from before it is written
//! until rows cover all of it, and again from the commit in which any row leaves it. So after any
//! crash, every byte that no row refers to is in a listed object.

mod audit;
mod bucket;
mod erase;
mod relocate;

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
use daybook_domain::TenantId;
use futures::{StreamExt, TryStreamExt};

pub use self::{
    audit::Audit,
    bucket::{Bucket, ObjectFault},
    relocate::Place,
};
use crate::{Error, Result, Store, pool::Params};

impl Store {
    /// Whether this process can reach all the bytes that it may be asked for.
    pub async fn probe_objects(&self) -> Result<()> {
        if let Some(bucket) = &self.bucket {
            return Ok(bucket.probe().await?);
        }
        let sql = "select where (select min(object) from chunks) is not null
                       or (select min(object) from blobs) is not null";
        if self.returns_row(sql, &[]).await? {
            return Err(ObjectFault::Unset.into());
        }
        Ok(())
    }

    /// For a projector that begins to lead, so that no move puts bytes where it cannot read them.
    pub async fn record_bucket(&self) -> Result<()> {
        let url = self.bucket.as_ref().map(Bucket::url);
        // A move to Postgres is over once the URL is unset.
        let sql = "update object_store
                   set leaders_url = $1, takes_bytes = takes_bytes or $1::text is null
                   where leaders_url is distinct from $1";
        self.execute(sql, &[&url]).await
    }

    pub(crate) fn bucket(&self) -> std::result::Result<&Bucket, ObjectFault> {
        self.bucket.as_ref().ok_or(ObjectFault::Unset)
    }

    /// Lists an object that is about to be written, and returns its key. `None` if new bytes go to
    /// Postgres.
    pub(crate) async fn begin_object(&self, tenant: &TenantId) -> Result<Option<String>> {
        if self.bucket.is_none() {
            return Ok(None);
        }
        let object = format!("{tenant}/{:032x}", rand::random::<u128>());
        let sql = "insert into loose_objects (object, tenant, state, due_at)
                   select $1, $2, 'writing', now() + interval '30 seconds'
                   from object_store where takes_bytes returning object";
        let row = self.query_opt(sql, &[&object, &tenant.as_str()]).await?;
        Ok(row.map(|_| object))
    }

    pub(crate) async fn write_object(&self, object: &str, bytes: Bytes) -> Result<()> {
        let written = self.bucket()?.put(object, bytes).await;
        if written.is_err() {
            self.abandon_object(object).await?;
        }
        Ok(written?)
    }

    /// Spares a purge the wait until it is overdue.
    async fn abandon_object(&self, object: &str) -> Result<()> {
        let sql = "update loose_objects set state = 'abandoned', due_at = now() where object = $1";
        self.execute(sql, &[&object]).await
    }

    /// Runs a function that makes an object's rows, and returns what `object_arrived` does.
    pub(crate) async fn commit_object(&self, sql: &str, params: Params<'_>) -> Result<()> {
        let is_in_time: bool = self.query_one(sql, params).await?.get(0);
        if !is_in_time {
            return Err(ObjectFault::Silent.into());
        }
        Ok(())
    }
}

/// Bytes can move between the read of their row and that of their object.
pub(crate) async fn again_if_moved<T, F>(read: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    read.retry(ConstantBuilder::new().with_delay(Duration::ZERO))
        .when(|error| matches!(error, Error::Objects(ObjectFault::Missing)))
        .await
}

/// Their results in order, or the first error.
pub(crate) async fn all_of<T>(
    work: Vec<impl Future<Output = Result<T>>>,
    at_once: usize,
) -> Result<Vec<T>> {
    futures::stream::iter(work)
        .buffered(at_once)
        .try_collect()
        .await
}
