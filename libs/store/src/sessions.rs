//! Reading sessions from their snapshots.

use daybook_domain::{
    Label, Millis, Session, SessionRef, Status, TenantId, WorkspaceId, evolve, name_of,
};
use tokio_postgres::{Row, types::ToSql};

use crate::{Log, LogKey, Result, Store, big, json, parsed, unsigned};

const SELECT: &str = "select logs.*, state from logs join sessions on log = key";

/// A session as readers need it. Its state may lack the agent's latest output; its log is current.
#[derive(Clone, Debug)]
pub struct SessionRow {
    pub name: SessionRef,
    pub log: Log,
    pub session: Session,
}

#[derive(Default)]
pub struct SessionQuery<'a> {
    pub workspace: Option<&'a WorkspaceId>,
    /// Any of these. Empty for all.
    pub statuses: &'a [Status],
    pub owner: Option<&'a Label>,
    pub include_hidden: bool,
    /// Only those that were updated before this position.
    pub before: Option<(Millis, LogKey)>,
}

impl Store {
    /// A purged session is found too, as its tombstone.
    pub async fn session(&self, name: &SessionRef) -> Result<Option<SessionRow>> {
        let sql = "select logs.*, state from logs left join sessions on log = key
                   where logs.tenant = $1 and kind = 'session' and id = $2";
        self.query_opt(sql, &[&name.tenant.as_str(), &name.id.as_str()])
            .await?
            .as_ref()
            .map(session_row)
            .transpose()
    }

    /// The exact state, for the leader to decide on: the snapshot, and the output that came after it.
    pub async fn current_session(
        &self,
        name: &SessionRef,
    ) -> Result<Option<(Log, Option<Session>)>> {
        let Some(SessionRow { log, session, .. }) = self.session(name).await? else {
            return Ok(None);
        };
        let snapshot = session.head;
        let mut state = Some(session);
        self.each_event(log.key, snapshot, log.head, |stored| {
            evolve(&mut state, &stored.decode()?);
            Ok(())
        })
        .await?;
        Ok(Some((log, state)))
    }

    /// Last updated first.
    pub async fn sessions(
        &self,
        tenant: &TenantId,
        query: SessionQuery<'_>,
        limit: usize,
    ) -> Result<Vec<SessionRow>> {
        let (tenant, limit) = (tenant.as_str(), big(limit));
        let (workspace, owner) = (
            query.workspace.map(WorkspaceId::as_str),
            query.owner.map(Label::as_str),
        );
        let (time, log) = query
            .before
            .map_or((i64::MAX, 0), |(time, log)| (time.0, log.0));
        // Only the filters in use are in the SQL, so that each combination gets a plan on its own index.
        let mut params: Vec<&(dyn ToSql + Sync)> = vec![&tenant, &time, &log, &limit];
        let mut filters = String::from(if query.include_hidden {
            ""
        } else {
            " and not hidden"
        });
        for (column, value) in [("workspace", &workspace), ("owner", &owner)] {
            if value.is_some() {
                params.push(value);
                filters += &format!(" and {column} = ${}", params.len());
            }
        }
        if !query.statuses.is_empty() {
            filters += &format!(
                " and status in ('{}')",
                query
                    .statuses
                    .iter()
                    .map(name_of)
                    .collect::<Vec<_>>()
                    .join("', '")
            );
        }
        let sql = format!(
            "{SELECT} where sessions.tenant = $1 and not purged and (updated_at, log) < ($2, $3) {filters}
             order by updated_at desc, log desc limit $4"
        );
        self.query(&sql, &params)
            .await?
            .iter()
            .map(session_row)
            .collect()
    }

    /// Those that belong to no workspace, and that a pane of this one holds.
    pub async fn unstamped_sessions(
        &self,
        tenant: &TenantId,
        workspace: &WorkspaceId,
    ) -> Result<Vec<SessionRow>> {
        let sql = format!(
            "{SELECT} where logs.tenant = $1 and kind = 'session' and workspace is null and not hidden
               and id in (select session from panes where tenant = $1 and workspace = $2)"
        );
        self.query(&sql, &[&tenant.as_str(), &workspace.as_str()])
            .await?
            .iter()
            .map(session_row)
            .collect()
    }

    /// The next sessions of any tenant that have a run or need one.
    pub async fn active_sessions(&self, after: LogKey) -> Result<Vec<SessionRow>> {
        let sql = format!("{SELECT} where active and log > $1 order by log limit 500");
        self.query(&sql, &[&after.0])
            .await?
            .iter()
            .map(session_row)
            .collect()
    }

    pub async fn count_sessions(&self, tenant: &TenantId, workspace: &WorkspaceId) -> Result<u64> {
        let sql = "select coalesce(max(sessions), 0) as count from shown_sessions where tenant = $1 and workspace = $2";
        Ok(unsigned(
            &self
                .query_one(sql, &[&tenant.as_str(), &workspace.as_str()])
                .await?,
            "count",
        ))
    }

    pub async fn count_runs(&self, tenant: &TenantId) -> Result<u64> {
        let sql = "select count(*) from sessions where active and attached and tenant = $1";
        Ok(unsigned(
            &self.query_one(sql, &[&tenant.as_str()]).await?,
            "count",
        ))
    }
}

fn session_row(row: &Row) -> Result<SessionRow> {
    let log = Log::from_row(row)?;
    let name = SessionRef {
        tenant: log.name.parts().0.clone(),
        id: parsed(row, "id")?,
    };
    Ok(SessionRow {
        name,
        log,
        session: json(row, "state")?,
    })
}
