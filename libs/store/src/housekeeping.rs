//! Deleting what is purged or has expired. Each statement can be repeated.

use daybook_domain::{LogName, Millis, Seq, SessionRef};

use crate::{Result, Store, big};

impl Store {
    /// Deletes all that came before a log's tombstone, which is at `tombstone`.
    pub async fn erase(&self, log: &LogName, tombstone: Seq) -> Result<()> {
        let (tenant, kind, id) = log.parts();
        let sql = "with log as (select key from logs where tenant = $1 and kind = $4 and id = $2),
                   turns as (delete from turns where log = (table log)),
                   parts as (delete from checkpoint_parts where log = (table log)),
                   receipts as (update receipts set answer = '{\"Err\":\"Purged\"}'
                                where log = (table log) and answer like '%\"Goal\"%')
                   delete from events where log = (table log) and last < $3";
        // A statement of its own, so that it sees a pack that was made while the first waited for its spans.
        let packs = "delete from packs
            where log = (select key from logs where tenant = $1 and kind = $4 and id = $2) and last < $3";
        for sql in [sql, packs] {
            self.execute(sql, &[&tenant.as_str(), &id, &big(tombstone.0), &kind])
                .await?;
        }
        if let LogName::Session(session) = log {
            self.release_blobs(session).await
        } else {
            Ok(())
        }
    }

    /// Lets go of a session's payloads, and deletes those that no other session holds.
    pub async fn release_blobs(&self, session: &SessionRef) -> Result<()> {
        let tenant = session.tenant.as_str();
        let sql = "with released as (delete from blob_holders where tenant = $1 and session = $2 returning id, part)
                   update blobs set holders = holders - 1 from released
                   where tenant = $1 and blobs.id = released.id and blobs.part = released.part";
        self.execute(sql, &[&tenant, &session.id.as_str()]).await?;
        self.execute("delete from blobs where holders = 0", &[])
            .await
            .map(drop)
    }

    /// Returns whether there may be more to delete.
    pub async fn delete_expired(&self, now: Millis) -> Result<bool> {
        self.execute("delete from runners where expires_at < now()", &[])
            .await?;
        self.execute("delete from sign_ins where expires_at < $1", &[&now.0])
            .await?;
        let sql = "with gone as (delete from receipts where ctid = any (array(
                       select ctid from receipts where expires_at < $1 limit 10000)) returning 1)
                   select from gone having count(*) = 10000";
        self.execute(sql, &[&now.0]).await
    }
}
