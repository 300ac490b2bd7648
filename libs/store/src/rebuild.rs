//! Computing every read model again from the events.

use daybook_domain::{Fold, LogName, Pane, Seq, Task, evolve};

use crate::{EventPage, Log, Result, Store, query, read_models::ReadModels, unsigned};

const LOGS_PER_WRITE: i64 = 500;

impl Store {
    pub async fn count_events(&self) -> Result<u64> {
        Ok(unsigned(
            &self
                .query_one(
                    "select coalesce(sum(head), 0)::bigint as events from logs",
                    &[],
                )
                .await?,
            "events",
        ))
    }

    /// Runs in one transaction that deposes the leader, so readers see the old models until the new ones are whole,
    /// and writers wait. `progress` is told how many more events are done.
    pub async fn rebuild(&self, mut progress: impl FnMut(u64)) -> Result<()> {
        let mut client = self.pool.get().await?;
        let transaction = client.transaction().await?;
        transaction
            .batch_execute(
                "update leader set epoch = epoch + 1, renewed_at = '-infinity';
                 delete from sessions; delete from shown_sessions; delete from turns;
                 delete from spending; delete from tasks; delete from panes;",
            )
            .await?;
        let mut last_key = 0;
        loop {
            let sql = "select * from logs where key > $1 order by key limit $2";
            let rows = query(&transaction, sql, &[&last_key, &LOGS_PER_WRITE]).await?;
            if rows.is_empty() {
                return Ok(transaction.commit().await?);
            }
            let mut models = ReadModels::default();
            for row in &rows {
                let log = Log::from_row(row)?;
                last_key = log.key.0;
                self.replay(&log, &mut models, &mut progress).await?;
            }

            query(
                &transaction,
                "select write_read_models($1)",
                &[&models.finish()],
            )
            .await?;
        }
    }

    async fn replay(
        &self,
        log: &Log,
        models: &mut ReadModels,
        progress: &mut impl FnMut(u64),
    ) -> Result<()> {
        let (mut session, mut task, mut pane) = (None, None, None);
        let mut page = EventPage {
            log: log.key,
            after: Seq(0),
            until: log.head,
        };
        let mut done = 0;
        while let Some(events) = page.next(self).await? {
            for stored in events {
                let recorded = stored.decode()?;
                match log.name {
                    LogName::Session(_) => {
                        evolve(&mut session, &recorded);
                        models.note(log.key, &recorded);
                    }
                    LogName::Task(..) => Task::evolve(&mut task, &recorded),
                    LogName::Pane(..) => Pane::evolve(&mut pane, &recorded),
                }
            }
            progress(page.after.0 - done);
            done = page.after.0;
        }
        session
            .iter()
            .for_each(|session| models.add_session(log, session, &[]));
        task.iter().for_each(|task| models.add_task(log, task));
        if let LogName::Pane(..) = log.name {
            models.add_pane(log, pane.as_ref());
        }
        Ok(())
    }
}
