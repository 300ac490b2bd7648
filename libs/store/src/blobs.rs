//! Large payloads and checkpoint archives, both stored in parts that fit a NATS message.

use daybook_domain::{Blob, BlobId, SessionRef, limit::BLOB_PART_BYTES, sha256};

use crate::{Error, LogKey, Result, Store};

impl Store {
    pub async fn put_blob(&self, session: &SessionRef, blob: &Blob) -> Result<()> {
        for (part, bytes) in (0..).zip(blob.json.as_bytes().chunks(BLOB_PART_BYTES)) {
            self.put_blob_part(session, &blob.id, part, bytes).await?;
        }
        Ok(())
    }

    pub async fn put_blob_part(
        &self,
        session: &SessionRef,
        id: &BlobId,
        part: i32,
        bytes: &[u8],
    ) -> Result<()> {
        let sql = "
            with holder as (
                insert into blob_holders values ($1, $2, $3, $4) on conflict do nothing returning 1)
            insert into blobs select $1, $3, $4, 1, $5 from holder
            on conflict (tenant, id, part) do update set holders = blobs.holders + 1";
        let tenant = session.tenant.as_str();
        self.execute(
            sql,
            &[&tenant, &session.id.as_str(), &id.as_str(), &part, &bytes],
        )
        .await
    }

    pub async fn blob_part(
        &self,
        session: &SessionRef,
        id: &BlobId,
        part: i32,
    ) -> Result<Option<Vec<u8>>> {
        let sql = "select bytes from blob_holders join blobs using (tenant, id, part)
                   where tenant = $1 and session = $2 and id = $3 and part = $4";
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
    pub async fn release_blobs(&self, session: &SessionRef) -> Result<()> {
        let sql = "
            with released as (
                delete from blob_holders where tenant = $1 and session = $2 returning id, part)
            update blobs set holders = holders - 1 from released
            where tenant = $1 and blobs.id = released.id and blobs.part = released.part";
        self.execute(sql, &[&session.tenant.as_str(), &session.id.as_str()])
            .await?;
        self.execute("delete from blobs where holders = 0", &[])
            .await
    }

    pub async fn put_checkpoint_part(
        &self,
        log: LogKey,
        id: &BlobId,
        part: i32,
        bytes: &[u8],
    ) -> Result<()> {
        let sql = "insert into checkpoint_parts values ($1, $2, $3, $4) on conflict do nothing";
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
}
