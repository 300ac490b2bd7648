//! Large payloads and checkpoint archives, both stored in parts that fit a NATS message.

use daybook_domain::{Blob, BlobId, SessionRef, limit::BLOB_PART_BYTES, sha256};

use crate::{Error, LogKey, Result, Store, pool::Params};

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
        for (part, bytes) in (0..).zip(blob.json.as_bytes().chunks(BLOB_PART_BYTES)) {
            self.hold_part(session, upload, &blob.id, part, bytes)
                .await?;
        }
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

    /// For a part that a run sends.
    pub async fn put_blob_part(
        &self,
        session: &SessionRef,
        id: &BlobId,
        part: i32,
        bytes: &[u8],
    ) -> Result<()> {
        self.hold_part(session, "", id, part, bytes).await
    }

    pub async fn blob_part(
        &self,
        session: &SessionRef,
        id: &BlobId,
        part: i32,
    ) -> Result<Option<Vec<u8>>> {
        let sql = "select bytes from blob_holders join blobs using (tenant, id, part)
                   where tenant = $1 and session = $2 and id = $3 and part = $4 limit 1";
        let tenant = session.tenant.as_str();
        let row = self
            .query_opt(sql, &[&tenant, &session.id.as_str(), &id.as_str(), &part])
            .await?;
        Ok(row.map(|row| row.get(0)))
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

    pub async fn put_checkpoint_part(
        &self,
        log: LogKey,
        id: &BlobId,
        part: i32,
        bytes: &[u8],
    ) -> Result<()> {
        let sql = "insert into checkpoint_parts
                   select key, $2, $3, $4 from (select * from logs where key = $1 offset 0) log
                   where takes_content(tenant, id)
                   on conflict do nothing";
        self.execute(sql, &[&log.0, &id.as_str(), &part, &bytes])
            .await
    }

    pub async fn checkpoint_part(
        &self,
        log: LogKey,
        id: &BlobId,
        part: i32,
    ) -> Result<Option<Vec<u8>>> {
        let sql = "select bytes from checkpoint_parts where log = $1 and id = $2 and part = $3";
        let row = self.query_opt(sql, &[&log.0, &id.as_str(), &part]).await?;
        Ok(row.map(|row| row.get(0)))
    }

    /// Read in one statement, so that a newer checkpoint cannot take half of it away.
    pub async fn checkpoint_blob(&self, log: LogKey, id: &BlobId) -> Result<Option<Vec<u8>>> {
        let sql = "select string_agg(bytes, '' order by part) from checkpoint_parts
                   where log = $1 and id = $2";
        Ok(self.query_one(sql, &[&log.0, &id.as_str()]).await?.get(0))
    }

    /// It stores nothing for a session that is purged.
    async fn hold_part(
        &self,
        session: &SessionRef,
        upload: &str,
        id: &BlobId,
        part: i32,
        bytes: &[u8],
    ) -> Result<()> {
        let sql = "
            with holder as (
                insert into blob_holders select $1, $2, $3, $4, $5 where takes_content($1, $2)
                on conflict do nothing returning 1)
            insert into blobs select $1, $3, $4, 1, $6 from holder
            on conflict (tenant, id, part) do update set holders = blobs.holders + 1";
        let tenant = session.tenant.as_str();
        let session = session.id.as_str();
        self.execute(
            sql,
            &[&tenant, &session, &id.as_str(), &part, &upload, &bytes],
        )
        .await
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
