//! Reading a log's state from its snapshot. Snapshots are a cache: whoever finds one that is old or
//! unreadable folds the events again, and stores the result.

use daybook_domain::{Aggregate, LogName, Pane, Session, Task, to_json};
use tokio_postgres::Row;

use crate::{Error, Log, LogKey, Projection, Result, Store, pool::Params};

/// A log and its state. A session's may lack the agent's latest output.
pub(crate) struct Snapshot<T> {
    pub log: Log,
    pub state: Option<T>,
}

impl Store {
    /// `None` if the log has not begun.
    pub(crate) async fn snapshot<T: Projection>(
        &self,
        name: &LogName,
    ) -> Result<Option<Snapshot<T>>> {
        let sql = format!(
            "select logs.*, state, version from logs left join {} on log = key
             where logs.tenant = $1 and kind = $2 and id = $3",
            T::TABLE
        );
        match self
            .query_opt(&sql, &[&name.tenant().as_str(), &name.kind(), &name.id()])
            .await?
        {
            Some(row) => Ok(Some(self.read_snapshot(&row).await?)),
            None => Ok(None),
        }
    }

    /// `clauses` are what follows `where`, over `logs` joined with the kind's own table.
    pub(crate) async fn snapshots<T: Projection>(
        &self,
        clauses: &str,
        params: Params<'_>,
    ) -> Result<Vec<Snapshot<T>>> {
        let mut snapshots = Vec::new();
        for row in self.snapshot_rows::<T>(clauses, params).await? {
            snapshots.push(self.read_snapshot(&row).await?);
        }
        Ok(snapshots)
    }

    /// The next logs after `after` that meet `condition`, or none at the end. It leaves out a log
    /// whose events are damaged too, which must not keep the leader from all the others.
    pub(crate) async fn scan<T: Projection>(
        &self,
        condition: &str,
        mut after: LogKey,
    ) -> Result<Vec<Snapshot<T>>> {
        let clauses = format!("{condition} and log > $1 order by log limit 200");
        let mut snapshots = Vec::new();
        while snapshots.is_empty() {
            let rows = self.snapshot_rows::<T>(&clauses, &[&after.0]).await?;
            let Some(last) = rows.last() else { break };
            after = LogKey(last.get("key"));
            for row in &rows {
                match self.read_snapshot(row).await {
                    Ok(snapshot) => snapshots.push(snapshot),
                    Err(error @ Error::Unreadable(_)) => {
                        let log: &str = row.get("id");
                        tracing::error!(log, %error, "skipping a log");
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(snapshots)
    }

    /// Folds every snapshot of an earlier version again, so that no request has to.
    pub async fn refresh_snapshots(&self) -> Result<()> {
        self.refresh::<Session>().await?;
        self.refresh::<Task>().await?;
        self.refresh::<Pane>().await
    }

    /// Folds in the events that the log has and the aggregate lacks.
    pub(crate) async fn replay<T: Projection>(
        &self,
        log: &Log,
        aggregate: &mut Aggregate<T>,
    ) -> Result<()> {
        let after = aggregate.head;
        let fold = |stored| {
            aggregate.replay(&stored)?;
            Ok(())
        };
        self.each_event(log.key, after, log.head, fold).await
    }

    async fn refresh<T: Projection>(&self) -> Result<()> {
        let is_old = format!("coalesce(version, 0) < {}", T::SNAPSHOT_VERSION);
        let mut after = LogKey(0);
        while let Some(last) = self.scan::<T>(&is_old, after).await?.last() {
            after = last.log.key;
        }
        Ok(())
    }

    async fn snapshot_rows<T: Projection>(
        &self,
        clauses: &str,
        params: Params<'_>,
    ) -> Result<Vec<Row>> {
        let table = T::TABLE;
        let sql = format!(
            "select logs.*, state, version from logs join {table} on log = key where {clauses}"
        );
        self.query(&sql, params).await
    }

    async fn read_snapshot<T: Projection>(&self, row: &Row) -> Result<Snapshot<T>> {
        let log = Log::from_row(row)?;
        let version: Option<i16> = row.get("version");
        let json: Option<&str> = row.get("state");
        if version == Some(T::SNAPSHOT_VERSION) {
            match json.map(serde_json::from_str).transpose() {
                Ok(state) => return Ok(Snapshot { log, state }),
                Err(error) => tracing::warn!(log = %log.name, %error, "a snapshot is unreadable"),
            }
        }
        // Boxed, so that the usual read does not carry room for it.
        let state = Box::pin(self.fold_again(&log, version, json)).await?;
        Ok(Snapshot { log, state })
    }

    async fn fold_again<T: Projection>(
        &self,
        log: &Log,
        old_version: Option<i16>,
        old_json: Option<&str>,
    ) -> Result<Option<T>> {
        let mut aggregate = Aggregate::<T>::default();
        self.replay(log, &mut aggregate).await?;
        if old_version > Some(T::SNAPSHOT_VERSION) {
            // During an upgrade, the later version's snapshot stays.
            return Ok(aggregate.state);
        }
        // It changes nothing if the leader has written a newer snapshot, or is writing one.
        let table = T::TABLE;
        let sql = format!(
            "update {table} set state = $2, version = $3 where log = (
                 select log from {table}
                 where log = $1 and state is not distinct from $4
                 for update skip locked)"
        );
        let json = aggregate.state.as_ref().map(to_json);
        let stored = self
            .execute(&sql, &[&log.key.0, &json, &T::SNAPSHOT_VERSION, &old_json])
            .await;
        if let Err(error) = stored {
            tracing::warn!(log = %log.name, %error, "cannot store a snapshot");
        }
        Ok(aggregate.state)
    }
}
