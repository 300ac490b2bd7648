//! Collection: a session lets go of the chunks that no kept checkpoint reaches, and those that
//! nobody holds are erased. The work is in the migration's `collect_chunks`.
//!
//! Marks last from one collection to the next, and count their references. A new root is followed
//! only as far as chunks that have a mark, and an old one is dropped only as far as chunks that
//! something else refers to. So the cost follows what changed.
//!
//! A holder with no mark goes once its pin is over. Only holders let a session read, and marking
//! adds none, so a manifest gains nothing by naming another session's chunks.

use daybook_domain::SessionRef;

use crate::{
    Result, Store,
    columns::{bigint, parsed},
};

impl Store {
    /// The sessions that may have chunks to let go of, those that have waited longest first.
    pub async fn sessions_to_collect(&self) -> Result<Vec<SessionRef>> {
        let sql = "select tenant, session from uncollected
                   group by tenant, session order by min(number) limit 10000";
        let mut sessions = Vec::new();
        for row in self.query(sql, &[]).await? {
            sessions.push(SessionRef {
                tenant: parsed(&row, "tenant")?,
                id: parsed(&row, "session")?,
            });
        }
        Ok(sessions)
    }

    /// Does a part of a session's collection, short enough for a save to wait behind. Returns
    /// whether there is more. `kept_turns` is the setting of that name.
    pub async fn collect_some(&self, session: &SessionRef, kept_turns: u32) -> Result<bool> {
        let row = self
            .query_one(
                "select collect_chunks($1, $2, $3)",
                &[
                    &session.tenant.as_str(),
                    &session.id.as_str(),
                    &bigint(kept_turns),
                ],
            )
            .await?;
        Ok(row.get(0))
    }

    /// Returns once the session holds only what it must. Bytes in the object store go later, or
    /// with [`Self::erase_loose_objects`].
    pub async fn collect(&self, session: &SessionRef, kept_turns: u32) -> Result<()> {
        while self.collect_some(session, kept_turns).await? {}
        Ok(())
    }
}
