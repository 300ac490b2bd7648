//! The chunks of checkpoints. A tenant has each once, and a session reads only those that it holds.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use daybook_checkpoint::Chunk;
use daybook_domain::{Checkpoint, ChunkId, ChunkProof, SessionRef};
use tokio_postgres::Row;

use crate::{
    Error, Result, Store,
    columns::bigint,
    objects::{again_if_moved, all_of},
};

const IDS_AT_ONCE: usize = 1_000;
/// For one read. Each turn of a session adds an object.
const OBJECTS_AT_ONCE: usize = 16;

/// Where the bytes of some chunks go, as columns. One of the two is empty.
#[derive(Default)]
pub(crate) struct Placed<'a> {
    pub bytes: Vec<&'a [u8]>,
    pub starts: Vec<i32>,
}

/// The chunks that a read wants of one object.
#[derive(Default)]
struct Wanted {
    /// In the read's list.
    places: Vec<usize>,
    ranges: Vec<Range<u64>>,
}

impl Store {
    /// Has the session hold those of these chunks that its tenant has, and returns the others. They
    /// are pinned until its run saves a checkpoint or ends.
    pub async fn hold_chunks(
        &self,
        session: &SessionRef,
        chunks: &[(ChunkId, ChunkProof)],
    ) -> Result<Vec<ChunkId>> {
        let mut ids: Vec<_> = chunks.iter().map(|(id, _)| *id).collect();
        let proofs: Vec<_> = chunks.iter().map(|(_, proof)| &proof.0[..]).collect();
        let row = self
            .query_one(
                "select hold_chunks($1, $2, $3, $4)",
                &[
                    &session.tenant.as_str(),
                    &session.id.as_str(),
                    &bytes_of(&ids),
                    &proofs,
                ],
            )
            .await?;
        let held: HashSet<_> = row.get::<_, Vec<&[u8]>>(0).into_iter().collect();
        ids.retain(|id| !held.contains(&id.0[..]));
        Ok(ids)
    }

    /// Stores chunks, and has the session hold them as [`Self::hold_chunks`] does. In the object
    /// store they share one object.
    pub async fn put_chunks(&self, session: &SessionRef, mut chunks: Vec<Chunk>) -> Result<()> {
        if self.has_bucket() {
            // An object with a chunk that is not needed would have to be written again.
            let proofs: Vec<_> = chunks
                .iter()
                .map(|chunk| (chunk.id, chunk.proof()))
                .collect();
            let lacking = self.hold_chunks(session, &proofs).await?;
            let mut lacking: HashSet<_> = lacking.into_iter().collect();
            chunks.retain(|chunk| lacking.remove(&chunk.id));
        }
        if chunks.is_empty() {
            return Ok(());
        }
        let object = self.begin_object(&session.tenant).await?;
        let placed = self.place_chunks(&chunks, object.as_deref()).await?;
        let ids: Vec<_> = chunks.iter().map(|chunk| &chunk.id.0[..]).collect();
        let children: Vec<_> = chunks
            .iter()
            .map(|chunk| bytes_of(&chunk.children).concat())
            .collect();
        let proofs: Vec<_> = chunks
            .iter()
            .map(|chunk| chunk.proof().0.to_vec())
            .collect();
        let sizes: Vec<_> = chunks
            .iter()
            .map(|chunk| chunk.compressed.len() as i32)
            .collect();
        self.commit_object(
            "select put_chunks($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            &[
                &session.tenant.as_str(),
                &session.id.as_str(),
                &ids,
                &children,
                &proofs,
                &object,
                &sizes,
                &placed.bytes,
                &placed.starts,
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
        let mut seen: HashSet<_> = checkpoint.roots().into_iter().collect();
        let mut pending: Vec<_> = seen.iter().copied().collect();
        while !pending.is_empty() {
            let ids = pending.split_off(pending.len().saturating_sub(IDS_AT_ONCE));
            let row = self
                .query_one(
                    "select share_holders($1, $2, $3, $4)",
                    &[&tenant, &from.id.as_str(), &to.id.as_str(), &bytes_of(&ids)],
                )
                .await?;
            let Some(children) = row.get::<_, Option<Vec<&[u8]>>>(0) else {
                return Ok(false);
            };
            let children = ids_in(&children.concat());
            pending.extend(children.into_iter().filter(|child| seen.insert(*child)));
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
            select * from (
                select *, sum(encoded) over (order by place) - encoded as before from (
                    select place, found.*, 40 + length(children) + size as encoded
                    from unnest($3::bytea[]) with ordinality as wanted (id, place), lateral (
                        select chunks.* from chunk_holders join chunks using (tenant, id)
                        where tenant = $1 and session = $2 and id = wanted.id offset 0
                    ) found
                ) sized
            ) page where before < $4 order by place";
        let read = || async {
            let rows = self
                .query(
                    sql,
                    &[
                        &session.tenant.as_str(),
                        &session.id.as_str(),
                        &bytes_of(ids),
                        &bigint(max_bytes),
                    ],
                )
                .await?;
            let in_order = rows.iter().zip(ids);
            let held = in_order.take_while(|(row, id)| row.get::<_, &[u8]>("id") == id.0);
            self.read_chunks(&rows[..held.count()]).await
        };
        again_if_moved(read).await
    }

    /// The chunks of these rows of `chunks`, wherever their bytes are.
    pub(crate) async fn read_chunks(&self, rows: &[Row]) -> Result<Vec<Chunk>> {
        let mut chunks = Vec::new();
        let mut objects: HashMap<&str, Wanted> = HashMap::new();
        for row in rows {
            let size = u64::from(row.get::<_, i32>("size").cast_unsigned());
            // S3 refuses an empty range.
            if let Some(object) = row.get("object")
                && size > 0
            {
                let start = u64::from(row.get::<_, i32>("start").cast_unsigned());
                let wanted = objects.entry(object).or_default();
                wanted.places.push(chunks.len());
                wanted.ranges.push(start..start + size);
            }
            chunks.push(Chunk {
                id: ids_in(row.get("id"))[0],
                children: ids_in(row.get("children")),
                compressed: row
                    .get::<_, Option<Vec<u8>>>("bytes")
                    .unwrap_or_default()
                    .into(),
            });
        }
        let mut reads = Vec::new();
        for (object, wanted) in &objects {
            reads.push(self.read_ranges(object, &wanted.ranges));
        }
        for (wanted, pieces) in objects.values().zip(all_of(reads, OBJECTS_AT_ONCE).await?) {
            for (&place, piece) in wanted.places.iter().zip(pieces) {
                let chunk = &mut chunks[place];
                chunk.compressed = piece;
                if chunk.proof().0 != rows[place].get::<_, &[u8]>("proof") {
                    let why = format!("the object store has other bytes for chunk {}", chunk.id);
                    return Err(Error::Unreadable(why));
                }
            }
        }
        Ok(chunks)
    }

    /// Writes the object, if there is to be one.
    pub(crate) async fn place_chunks<'a>(
        &self,
        chunks: &'a [Chunk],
        object: Option<&str>,
    ) -> Result<Placed<'a>> {
        let mut placed = Placed::default();
        let Some(object) = object else {
            placed
                .bytes
                .extend(chunks.iter().map(|chunk| &chunk.compressed[..]));
            return Ok(placed);
        };
        let mut joined = Vec::new();
        for chunk in chunks {
            placed.starts.push(joined.len() as i32);
            joined.extend_from_slice(&chunk.compressed);
        }
        self.write_object(object, joined.into()).await?;
        Ok(placed)
    }

    async fn read_ranges(&self, object: &str, ranges: &[Range<u64>]) -> Result<Vec<bytes::Bytes>> {
        Ok(self.bucket()?.get_ranges(object, ranges).await?)
    }
}

pub(crate) fn bytes_of(ids: &[ChunkId]) -> Vec<&[u8]> {
    ids.iter().map(|id| &id.0[..]).collect()
}

fn ids_in(joined: &[u8]) -> Vec<ChunkId> {
    joined.as_chunks().0.iter().copied().map(ChunkId).collect()
}
