//! The chunks of checkpoints. A tenant has each once, and a session reads only those that it holds.

use std::collections::HashSet;

use daybook_checkpoint::Chunk;
use daybook_domain::{Checkpoint, ChunkId, Seq, SessionRef};

use crate::{Error, Result, Store, columns::bigint};

const IDS_AT_ONCE: usize = 1_000;

impl Store {
    /// Has the session hold those of these chunks that its tenant has, and returns the others.
    /// `head` is its log's: they are pinned until a later event ends the save that needs them.
    pub async fn hold_chunks(
        &self,
        session: &SessionRef,
        head: Seq,
        ids: &[ChunkId],
    ) -> Result<Vec<ChunkId>> {
        let sql = "
            insert into chunk_holders
            select tenant, $2, id, $3 from (
                select tenant, id from chunks where tenant = $1 and id = any ($4)
                order by id for key share
            ) found where takes_content($1, $2)
            on conflict (tenant, session, id) do update set pinned_at = excluded.pinned_at
            returning id";
        let tenant = session.tenant.as_str();
        let rows = self
            .query(
                sql,
                &[
                    &tenant,
                    &session.id.as_str(),
                    &bigint(head.0),
                    &bytes_of(ids),
                ],
            )
            .await?;
        let held: HashSet<&[u8]> = rows.iter().map(|row| row.get(0)).collect();
        Ok(ids
            .iter()
            .filter(|id| !held.contains(&id.0[..]))
            .copied()
            .collect())
    }

    /// Stores chunks, and has the session hold them as [`Self::hold_chunks`] does.
    pub async fn put_chunks(
        &self,
        session: &SessionRef,
        head: Seq,
        chunks: &[Chunk],
    ) -> Result<()> {
        let ids: Vec<_> = chunks.iter().map(|chunk| &chunk.id.0[..]).collect();
        let children: Vec<_> = chunks
            .iter()
            .map(|chunk| bytes_of(&chunk.children).concat())
            .collect();
        let bytes: Vec<_> = chunks.iter().map(|chunk| &chunk.compressed[..]).collect();
        let sql = "
            with new as (
                select distinct on (id) * from unnest($4::bytea[], $5::bytea[], $6::bytea[])
                    as new (id, children, bytes)
                where takes_content($1, $2) order by id),
            stored as (insert into chunks select $1, * from new on conflict do nothing)
            insert into chunk_holders select $1, $2, id, $3 from new
            on conflict (tenant, session, id) do update set pinned_at = excluded.pinned_at";
        let tenant = session.tenant.as_str();
        self.execute(
            sql,
            &[
                &tenant,
                &session.id.as_str(),
                &bigint(head.0),
                &ids,
                &children,
                &bytes,
            ],
        )
        .await
    }

    /// Has `to` hold all that a checkpoint of `from` reaches, for the command `upload`: a fork, or
    /// with `to` the same session a rewind. It copies no chunk. Returns false if `from` no longer
    /// holds them all, or `to` is purged.
    ///
    /// As with [`Self::upload_blob`], they stay only if that command's commit keeps the upload.
    /// Otherwise call [`Self::release_upload`].
    pub async fn hold_checkpoint(
        &self,
        from: &SessionRef,
        to: &SessionRef,
        upload: &str,
        checkpoint: &Checkpoint,
    ) -> Result<bool> {
        let tenant = from.tenant.as_str();
        let sql = "insert into uploads (id, tenant, session, has_chunks)
                   select $1, $2, $3, true where takes_content($2, $3)
                   on conflict (id) do update set has_chunks = true returning id";
        if !self
            .returns_row(sql, &[&upload, &tenant, &to.id.as_str()])
            .await?
        {
            return Ok(false);
        }
        let sql = "
            with found as (
                select id, children from chunk_holders join chunks using (tenant, id)
                where tenant = $1 and session = $2 and id = any ($4) and takes_content($1, $3)),
            held as (
                insert into chunk_holders select $1, $3, id, 0 from found order by id
                on conflict do nothing)
            select children from found";
        let mut seen: HashSet<_> = checkpoint.roots().into_iter().collect();
        let mut pending: Vec<_> = seen.iter().copied().collect();
        while !pending.is_empty() {
            let ids = pending.split_off(pending.len().saturating_sub(IDS_AT_ONCE));
            let rows = self
                .query(
                    sql,
                    &[&tenant, &from.id.as_str(), &to.id.as_str(), &bytes_of(&ids)],
                )
                .await?;
            if rows.len() < ids.len() {
                return Ok(false);
            }
            for row in &rows {
                let (children, _) = row.get::<_, &[u8]>("children").as_chunks();
                let children = children.iter().copied().map(ChunkId);
                pending.extend(children.filter(|child| seen.insert(*child)));
            }
        }
        Ok(true)
    }

    /// The first of these chunks, up to the one that takes them past `max_bytes`, or up to one that
    /// the session does not hold.
    pub async fn chunks(
        &self,
        session: &SessionRef,
        ids: &[ChunkId],
        max_bytes: usize,
    ) -> Result<Vec<Chunk>> {
        let sql = "
            select id, children, bytes from (
                select *, sum(size) over (order by place) - size as before from (
                    select place, found.*, 40 + length(children) + length(bytes) as size
                    from unnest($3::bytea[]) with ordinality as wanted (id, place), lateral (
                        select id, children, bytes from chunk_holders join chunks using (tenant, id)
                        where tenant = $1 and session = $2 and id = wanted.id offset 0
                    ) found
                ) sized
            ) page where before < $4 order by place";
        let tenant = session.tenant.as_str();
        let rows = self
            .query(
                sql,
                &[
                    &tenant,
                    &session.id.as_str(),
                    &bytes_of(ids),
                    &bigint(max_bytes),
                ],
            )
            .await?;
        let mut chunks = Vec::new();
        for (row, id) in rows.iter().zip(ids) {
            if row.get::<_, &[u8]>("id") != id.0 {
                break;
            }
            let (children, []) = row.get::<_, &[u8]>("children").as_chunks() else {
                return Err(Error::Unreadable(format!("chunk {id} is damaged")));
            };
            chunks.push(Chunk {
                id: *id,
                children: children.iter().copied().map(ChunkId).collect(),
                compressed: row.get::<_, Vec<u8>>("bytes").into(),
            });
        }
        Ok(chunks)
    }
}

pub(crate) fn bytes_of(ids: &[ChunkId]) -> Vec<&[u8]> {
    ids.iter().map(|id| &id.0[..]).collect()
}
