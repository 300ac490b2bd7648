//! Large payloads, stored in parts that fit a NATS message.

use bytes::Bytes;
use daybook_domain::{Blob, BlobId, SessionRef, limit::BLOB_PART_BYTES, sha256};
use tokio_postgres::Row;

use crate::{
    Error, Result, Store,
    objects::{again_if_moved, all_of},
    pool::Params,
};

/// For a prompt that goes to the object store.
const PARTS_AT_ONCE: usize = 8;

struct Part<'a> {
    blob: &'a BlobId,
    number: i32,
    bytes: &'a [u8],
}

impl Store {
    /// What is stored for the command `upload` stays only if that command's commit keeps it.
    pub async fn begin_upload(&self, session: &SessionRef, upload: &str) -> Result<()> {
        let sql = "insert into uploads (id, tenant, session) values ($1, $2, $3)";
        self.execute(
            sql,
            &[&upload, &session.tenant.as_str(), &session.id.as_str()],
        )
        .await
    }

    pub async fn upload_blob(&self, session: &SessionRef, upload: &str, blob: &Blob) -> Result<()> {
        let parts = blob.json.as_bytes().chunks(BLOB_PART_BYTES);
        let store_part = async |(number, bytes)| {
            let object = self.begin_object(&session.tenant).await?;
            if let Some(object) = &object {
                self.write_object(object, Bytes::copy_from_slice(bytes))
                    .await?;
            }
            let part = Part {
                blob: &blob.id,
                number,
                bytes,
            };
            self.hold_part(session, upload, part, object.as_deref())
                .await
        };
        let at_once = if self.has_bucket() { PARTS_AT_ONCE } else { 1 };
        all_of((0..).zip(parts).map(store_part).collect(), at_once).await?;
        Ok(())
    }

    /// Undoes an upload, unless it was kept.
    pub async fn release_upload(&self, upload: &str) -> Result<()> {
        self.release_uploads("id = $1", &[&upload]).await
    }

    /// Those whose gateway never learned what became of its command.
    pub(crate) async fn release_abandoned_uploads(&self) -> Result<()> {
        self.release_uploads("began < now() - interval '1 hour'", &[])
            .await
    }

    /// For a part that a run sends. The agent's output waits behind it, so it never waits for the
    /// object store: it is staged in Postgres, and moved there in the background.
    pub async fn put_blob_part(
        &self,
        session: &SessionRef,
        id: &BlobId,
        part: i32,
        bytes: &[u8],
    ) -> Result<()> {
        let part = Part {
            blob: id,
            number: part,
            bytes,
        };
        self.hold_part(session, "", part, None).await
    }

    pub async fn blob_part(
        &self,
        session: &SessionRef,
        id: &BlobId,
        part: i32,
    ) -> Result<Option<Bytes>> {
        let sql = "select bytes, object from blob_holders join blobs using (tenant, id, part)
                   where tenant = $1 and session = $2 and id = $3 and part = $4 limit 1";
        let tenant = session.tenant.as_str();
        let read = || async {
            let row = self
                .query_opt(sql, &[&tenant, &session.id.as_str(), &id.as_str(), &part])
                .await?;
            match row {
                Some(row) => Ok(Some(self.read_part(&row).await?)),
                None => Ok(None),
            }
        };
        again_if_moved(read).await
    }

    /// A payload that this session holds.
    pub async fn blob(&self, session: &SessionRef, id: &BlobId) -> Result<Option<Vec<u8>>> {
        let mut whole = Vec::new();
        let mut parts = 0;
        while let Some(bytes) = self.blob_part(session, id, parts).await? {
            whole.extend(bytes);
            parts += 1;
        }
        if parts == 0 {
            return Ok(None);
        }
        if sha256(&whole) != id.as_str() {
            return Err(Error::Unreadable(format!("blob {id} is damaged")));
        }
        Ok(Some(whole))
    }

    /// Lets go of a session's payloads, and deletes those that no other session holds.
    pub(crate) async fn release_blobs(&self, session: &SessionRef) -> Result<()> {
        let released = "released as (
            delete from blob_holders where tenant = $1 and session = $2 returning *)";
        self.release(released, &[&session.tenant.as_str(), &session.id.as_str()])
            .await
    }

    /// It stores nothing for a session that is purged.
    async fn hold_part(
        &self,
        session: &SessionRef,
        upload: &str,
        part: Part<'_>,
        object: Option<&str>,
    ) -> Result<()> {
        let bytes = object.is_none().then_some(part.bytes);
        let is_staged = object.is_none() && self.has_bucket();
        self.commit_object(
            "select put_blob_part($1, $2, $3, $4, $5, $6, $7, $8)",
            &[
                &session.tenant.as_str(),
                &session.id.as_str(),
                &upload,
                &part.blob.as_str(),
                &part.number,
                &bytes,
                &object,
                &is_staged,
            ],
        )
        .await
    }

    /// `row` has the columns `bytes` and `object`.
    pub(crate) async fn read_part(&self, row: &Row) -> Result<Bytes> {
        match row.get("object") {
            Some(object) => Ok(self.bucket()?.get(object).await?),
            None => Ok(row.get::<_, Vec<u8>>("bytes").into()),
        }
    }

    async fn release_uploads(&self, condition: &str, params: Params<'_>) -> Result<()> {
        let released = format!(
            "unkept as (delete from uploads where {condition} returning *),
             copies as (delete from inheritances where id in (select id from unkept)),
             released as (
                 delete from blob_holders held using unkept
                 where (held.tenant, held.session, upload)
                     = (unkept.tenant, unkept.session, unkept.id)
                 returning held.*)"
        );
        self.release(&released, params).await
    }

    /// `released` defines the query of that name, which deletes holders and returns them.
    async fn release(&self, released: &str, params: Params<'_>) -> Result<()> {
        let sql = format!(
            "with {released}
             update blobs set holders = holders - fewer
             from (select tenant, id, part, count(*) as fewer from released group by 1, 2, 3) gone
             where (blobs.tenant, blobs.id, blobs.part) = (gone.tenant, gone.id, gone.part)"
        );
        self.execute(&sql, params).await?;
        self.execute("delete from blobs where holders = 0", &[])
            .await
    }
}
