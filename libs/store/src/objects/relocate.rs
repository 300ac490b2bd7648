//! Moving bytes that are stored to where new ones go, while they are being read.
//!
//! A move lists its new object before it reads the rows. So a purge either keeps it from reading
//! what is purged, or finds the object and waits for it.

use std::collections::HashMap;

use daybook_domain::TenantId;
use tokio_postgres::Row;

use super::{again_if_moved, all_of};
use crate::{Error, Result, Store, columns::parsed};

/// An object that a move makes ends with the chunk that takes it past this size.
const OBJECT_BYTES: i32 = 384 * 1024;
const MOVES_AT_ONCE: usize = 4;
/// Of a table, for one query.
const BLOCKS_AT_ONCE: i64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Postgres,
    ObjectStore,
}

/// One tenant's chunks, for one object.
#[derive(Default)]
struct Group {
    ids: Vec<Vec<u8>>,
    bytes: i32,
}

impl Store {
    /// Has new bytes go to `place`, and moves all the others there. `progress` is told how many
    /// more chunks and parts of blobs are done. If it is cut short, run it again.
    pub async fn move_all_bytes(&self, place: Place, mut progress: impl FnMut(u64)) -> Result<()> {
        let to_objects = place == Place::ObjectStore;
        let url = self.bucket()?.url();
        let sql = "update object_store set takes_bytes = $1 where not $1 or leaders_url = $2
                   returning sole";
        if !self.returns_row(sql, &[&to_objects, &url]).await? {
            return Err(Error::ObjectSettings(format!(
                "the leading projector does not use {url}, and could not read what is moved there. \
                 Restart every projector and gateway with that DAYBOOK_OBJECT_STORE_URL first"
            )));
        }
        loop {
            // Writes that began before the change may still go to the old place.
            if !to_objects {
                self.erase_all_loose_objects().await?;
            }
            let mut moved = 0;
            let mut count = |more| {
                moved += more;
                progress(more);
            };
            self.move_all_chunks(to_objects, &mut count).await?;
            self.move_all_blobs(to_objects, &mut count).await?;
            if moved == 0 {
                return Ok(());
            }
            let sql = "select from object_store where takes_bytes = $1";
            if !self.returns_row(sql, &[&to_objects]).await? {
                return Err(Error::ObjectSettings(
                    "a move the other way has begun".into(),
                ));
            }
        }
    }

    /// Moves a few of the blobs that runs have stored, and returns whether there were any.
    pub async fn move_staged_blobs(&self) -> Result<bool> {
        if self.bucket.is_none() {
            return Ok(false);
        }
        let sql = "select tenant, id, part from blobs where is_staged limit 16";
        let rows = self.query(sql, &[]).await?;
        self.move_parts(&rows).await?;
        Ok(!rows.is_empty())
    }

    pub(super) async fn move_chunks(&self, tenant: &TenantId, ids: &[Vec<u8>]) -> Result<()> {
        let object = self.begin_object(tenant).await?;
        let read = || async {
            let sql = "
                select chunks.*
                from unnest($2::bytea[]) with ordinality as wanted (id, place), lateral (
                    select * from chunks where tenant = $1 and id = wanted.id offset 0
                ) chunks order by place";
            let rows = self.query(sql, &[&tenant.as_str(), &ids]).await?;
            let chunks = self.read_chunks(&rows).await?;
            Ok((rows, chunks))
        };
        let (rows, chunks) = match again_if_moved(read).await {
            Ok((rows, chunks)) if !rows.is_empty() => (rows, chunks),
            nothing => {
                self.forget_object(object.as_deref()).await?;
                return nothing.map(drop);
            }
        };
        let placed = self.place_chunks(&chunks, object.as_deref()).await?;
        let ids: Vec<&[u8]> = rows.iter().map(|row| row.get("id")).collect();
        let proofs: Vec<&[u8]> = rows.iter().map(|row| row.get("proof")).collect();
        let old_objects: Vec<Option<&str>> = rows.iter().map(|row| row.get("object")).collect();
        self.commit_object(
            "select move_chunks($1, $2, $3, $4, $5, $6, $7)",
            &[
                &tenant.as_str(),
                &ids,
                &proofs,
                &old_objects,
                &object,
                &placed.bytes,
                &placed.starts,
            ],
        )
        .await
    }

    async fn erase_all_loose_objects(&self) -> Result<()> {
        for row in self
            .query("select distinct tenant from loose_objects", &[])
            .await?
        {
            self.erase_loose_objects(&parsed(&row, "tenant")?).await?;
        }
        Ok(())
    }

    /// In the table's own order, which keeps together the chunks that were saved together.
    async fn move_all_chunks(
        &self,
        to_objects: bool,
        progress: &mut impl FnMut(u64),
    ) -> Result<()> {
        for block in self.blocks_of("chunks").await? {
            let rows = self
                .misplaced("chunks", "tenant, id, size", block, to_objects)
                .await?;
            let mut tenants: HashMap<TenantId, Vec<Group>> = HashMap::new();
            for row in &rows {
                let groups = tenants.entry(parsed(row, "tenant")?).or_default();
                let group = match groups.last_mut() {
                    Some(group) if group.bytes < OBJECT_BYTES => group,
                    Some(_) | None => groups.push_mut(Group::default()),
                };
                group.ids.push(row.get("id"));
                group.bytes += row.get::<_, i32>("size");
            }
            let mut moves = Vec::new();
            for (tenant, groups) in &tenants {
                moves.extend(
                    groups
                        .iter()
                        .map(|group| self.move_chunks(tenant, &group.ids)),
                );
            }
            all_of(moves, MOVES_AT_ONCE).await?;
            progress(rows.len() as u64);
        }
        Ok(())
    }

    async fn move_all_blobs(&self, to_objects: bool, progress: &mut impl FnMut(u64)) -> Result<()> {
        for block in self.blocks_of("blobs").await? {
            let rows = self
                .misplaced("blobs", "tenant, id, part", block, to_objects)
                .await?;
            self.move_parts(&rows).await?;
            progress(rows.len() as u64);
        }
        Ok(())
    }

    /// Each is the first of [`BLOCKS_AT_ONCE`].
    async fn blocks_of(&self, table: &str) -> Result<impl Iterator<Item = i64>> {
        let sql = "select pg_relation_size($1::text) / current_setting('block_size')::bigint";
        let blocks: i64 = self.query_one(sql, &[&table]).await?.get(0);
        Ok((0..blocks).step_by(BLOCKS_AT_ONCE as usize))
    }

    async fn misplaced(
        &self,
        table: &str,
        columns: &str,
        block: i64,
        to_objects: bool,
    ) -> Result<Vec<Row>> {
        let sql = format!(
            "select {columns} from {table}
             where ctid >= $1::text::tid and ctid < $2::text::tid and (object is null) = $3
             order by ctid"
        );
        let first = format!("({block},0)");
        let end = format!("({},0)", block + BLOCKS_AT_ONCE);
        self.query(&sql, &[&first, &end, &to_objects]).await
    }

    async fn move_parts(&self, rows: &[Row]) -> Result<()> {
        all_of(
            rows.iter().map(|row| self.move_part(row)).collect(),
            MOVES_AT_ONCE,
        )
        .await?;
        Ok(())
    }

    async fn move_part(&self, row: &Row) -> Result<()> {
        let tenant: TenantId = parsed(row, "tenant")?;
        let id: &str = row.get("id");
        let part: i32 = row.get("part");
        let object = self.begin_object(&tenant).await?;
        let read = || async {
            let sql = "select bytes, object from blobs where (tenant, id, part) = ($1, $2, $3)";
            let Some(row) = self.query_opt(sql, &[&tenant.as_str(), &id, &part]).await? else {
                return Ok(None);
            };
            let old_object: Option<String> = row.get("object");
            Ok(Some((old_object, self.read_part(&row).await?)))
        };
        let (old_object, bytes) = match again_if_moved(read).await {
            Ok(Some(found)) => found,
            nothing => {
                self.forget_object(object.as_deref()).await?;
                return nothing.map(drop);
            }
        };
        if let Some(object) = &object {
            self.write_object(object, bytes.clone()).await?;
        }
        let bytes = object.is_none().then_some(&bytes[..]);
        self.commit_object(
            "select move_blob_part($1, $2, $3, $4, $5, $6)",
            &[&tenant.as_str(), &id, &part, &old_object, &bytes, &object],
        )
        .await
    }

    /// For one that was begun, and of which nothing was sent.
    async fn forget_object(&self, object: Option<&str>) -> Result<()> {
        self.execute("delete from loose_objects where object = $1", &[&object])
            .await
    }
}
