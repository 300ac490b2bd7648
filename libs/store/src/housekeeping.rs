//! Deleting what is purged or has expired. Each statement can be repeated.

use daybook_domain::{LogName, Millis, Seq};

use crate::{Result, Store, columns::bigint, runners::IS_LIVE};

const UNUSABLE_REFRESH_TOKEN_MS: i64 = 30 * 24 * 3_600 * 1_000;

impl Store {
    /// Deletes all that came before a log's tombstone, which is at `tombstone`.
    pub async fn erase(&self, name: &LogName, tombstone: Seq) -> Result<()> {
        let Some(log) = self.log(name).await? else {
            return Ok(());
        };
        // Waits for any content that `takes_content` let in before the purge.
        let sql = "select pg_advisory_xact_lock(hashtext($1), hashtext($2))";
        self.execute(sql, &[&name.tenant().as_str(), &name.id()])
            .await?;
        let tombstone = bigint(tombstone.0);
        let sql = "with turns as (delete from turns where log = $1),
                       checkpoints as (delete from checkpoints where log = $1),
                       passages as (delete from passages where log = $1),
                       receipts as (delete from receipts where log = $1)
                   select erase_spans($1, $2)";
        self.execute(sql, &[&log.key.0, &tombstone]).await?;
        // A statement of its own, so that it sees a pack that was made while the first waited for
        // its spans.
        let sql = "delete from packs where log = $1 and last < $2";
        self.execute(sql, &[&log.key.0, &tombstone]).await?;
        if let LogName::Session(session) = name {
            self.erase_inheritance(session).await?;
            self.release_blobs(session).await?;
            // It has no turns left, so any number of them will do.
            self.collect(session, 1).await?;
        }
        Ok(())
    }

    /// Returns whether there may be more to delete.
    pub async fn delete_expired(&self, now: Millis) -> Result<bool> {
        let sql = format!("delete from runners where not ({IS_LIVE})");
        self.execute(&sql, &[]).await?;
        self.release_abandoned_uploads().await?;
        self.execute("delete from sign_ins where expires_at < $1", &[&now.0])
            .await?;
        self.execute("delete from logins where expires_at < $1", &[&now.0])
            .await?;
        // Such as those of an earlier issuer, or sealed with an earlier key.
        let sql = "delete from refresh_tokens where checked_at < $1";
        self.execute(sql, &[&(now.0 - UNUSABLE_REFRESH_TOKEN_MS)])
            .await?;
        let sql = "with gone as (delete from receipts where ctid = any (array(
                       select ctid from receipts where expires_at < $1 limit 10000)) returning 1)
                   select from gone having count(*) = 10000";
        self.returns_row(sql, &[&now.0]).await
    }
}
