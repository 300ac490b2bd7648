//! Computing every read model again from the events.

use daybook_domain::{Aggregate, LogName, Pane, Seq, Session, Task};

use crate::{Log, Projection, Result, Store, columns::unsigned, read_models::ReadModels};

const LOGS_PER_WRITE: i64 = 500;

impl Store {
    pub async fn count_events(&self) -> Result<u64> {
        let sql = "select coalesce(sum(head), 0)::bigint as events from logs";
        Ok(unsigned(&self.query_one(sql, &[]).await?, "events"))
    }

    /// Runs in one transaction that deposes the leader, so readers see the old models until the new
    /// ones are whole, and writers wait. `progress` is told how many more events are done.
    ///
    /// The next leader replaces the passages for search, log by log.
    pub async fn rebuild(&self, mut progress: impl FnMut(u64)) -> Result<()> {
        let mut client = self.pool.get().await?;
        let transaction = client.transaction().await?;
        let sql = "update leader set epoch = epoch + 1, renewed_at = '-infinity';
                   delete from sessions; delete from shown_sessions; delete from turns;
                   delete from spending; delete from tasks; delete from panes;
                   delete from checkpoints;
                   set local enable_hashjoin = off; set local enable_mergejoin = off;
                   set local enable_seqscan = off;
                   update readers set epoch = (select epoch from leader) where name = 'search';
                   insert into backlog select 'search', key, 0 from logs where kind <> 'pane'
                   on conflict (reader, log) do update set position = 0;";
        transaction.batch_execute(sql).await?;
        let mut last_key = 0;
        loop {
            let sql = "select * from logs where key > $1 order by key limit $2";
            let rows = transaction
                .query(sql, &[&last_key, &LOGS_PER_WRITE])
                .await?;
            if rows.is_empty() {
                return Ok(transaction.commit().await?);
            }
            let mut models = ReadModels::default();
            for row in &rows {
                let log = Log::from_row(row)?;
                last_key = log.key.0;
                match log.name {
                    LogName::Session(_) => self.project::<Session>(&log, &mut models).await?,
                    LogName::Task(..) => self.project::<Task>(&log, &mut models).await?,
                    LogName::Pane(..) => self.project::<Pane>(&log, &mut models).await?,
                }
                progress(log.head.0);
            }
            transaction
                .execute("select write_read_models($1)", &[&models.finish()])
                .await?;
        }
    }

    async fn project<T: Projection>(&self, log: &Log, models: &mut ReadModels) -> Result<()> {
        let mut aggregate = Aggregate::<T>::default();
        let fold = |stored| {
            if let Some(recorded) = aggregate.replay(&stored)? {
                models.add_event(log.key, &recorded);
            }
            Ok(())
        };
        self.each_event(log.key, Seq(0), log.head, fold).await?;
        models.add_state(log, aggregate.state.as_ref(), &[]);
        Ok(())
    }
}
