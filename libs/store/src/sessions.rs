//! Reading sessions from their snapshots.

use daybook_domain::{
    AdapterId, Label, LogName, Principal, Session, SessionRef, Status, TenantId, WorkspaceId,
    name_of, search::Query,
};
use tokio_postgres::types::ToSql;

use crate::{
    ListPosition, Log, LogKey, Result, Store,
    columns::{bigint, unsigned},
    search::Corpus,
    snapshots::Snapshot,
};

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
    pub adapter: Option<&'a AdapterId>,
    pub text: Option<&'a Query>,
    pub include_hidden: bool,
    /// Leaves out the private sessions that this principal may not see.
    pub seen_by: Option<&'a Principal>,
    pub before: Option<ListPosition>,
}

impl SessionRow {
    pub fn position(&self) -> ListPosition {
        ListPosition {
            updated_at: self.session.updated_at,
            log: self.log.key,
        }
    }

    fn of(snapshot: Snapshot<Session>) -> Option<Self> {
        let LogName::Session(name) = snapshot.log.name.clone() else {
            return None;
        };
        Some(Self {
            name,
            log: snapshot.log,
            session: snapshot.state?,
        })
    }

    fn all_of(snapshots: Vec<Snapshot<Session>>) -> Vec<Self> {
        snapshots.into_iter().filter_map(Self::of).collect()
    }
}

impl Store {
    /// A purged session is found too, as its tombstone.
    pub async fn session(&self, name: &SessionRef) -> Result<Option<SessionRow>> {
        Ok(self.snapshot(&name.log()).await?.and_then(SessionRow::of))
    }

    /// Last updated first.
    pub async fn sessions(
        &self,
        tenant: &TenantId,
        query: SessionQuery<'_>,
        limit: usize,
    ) -> Result<Vec<SessionRow>> {
        let text = self
            .text_filter(Corpus::sessions(tenant), query.text)
            .await?;
        let tenant = tenant.as_str();
        let limit = bigint(limit);
        let before = query.before.unwrap_or(ListPosition::NEWEST);
        let workspace = query.workspace.map(WorkspaceId::as_str);
        let owner = query.owner.map(Label::as_str);
        let adapter = query.adapter.map(AdapterId::as_str);

        let reader_keys = query.seen_by.map(Principal::reader_keys);

        // Only the filters in use are in the SQL, so that each combination gets a plan on its own
        // index.
        let mut clauses =
            String::from("sessions.tenant = $1 and not purged and (updated_at, log) < ($2, $3)");
        let mut params: Vec<&(dyn ToSql + Sync)> =
            vec![&tenant, &before.updated_at.0, &before.log.0, &limit];
        if !query.include_hidden {
            clauses += " and not hidden";
        }
        for (column, value) in [
            ("workspace", &workspace),
            ("owner", &owner),
            ("adapter", &adapter),
        ] {
            if value.is_some() {
                params.push(value);
                clauses += &format!(" and {column} = ${}", params.len());
            }
        }
        if reader_keys.is_some() {
            params.push(&reader_keys);
            clauses += &format!(" and (readers is null or readers && ${})", params.len());
        }
        if !query.statuses.is_empty() {
            let names: Vec<_> = query.statuses.iter().map(name_of).collect();
            clauses += &format!(" and status in ('{}')", names.join("', '"));
        }
        clauses += &text.clauses(&mut params);
        clauses += " order by updated_at desc, log desc limit $4";
        Ok(SessionRow::all_of(self.snapshots(&clauses, &params).await?))
    }

    /// Those that belong to no workspace, and that a pane of this one holds.
    pub async fn sessions_held_by_panes(
        &self,
        tenant: &TenantId,
        workspace: &WorkspaceId,
    ) -> Result<Vec<SessionRow>> {
        let clauses = "logs.tenant = $1 and kind = 'session' and workspace is null and not hidden
                       and readers is null
                       and id in (select session from panes where tenant = $1 and workspace = $2)";
        let snapshots = self
            .snapshots(clauses, &[&tenant.as_str(), &workspace.as_str()])
            .await?;
        Ok(SessionRow::all_of(snapshots))
    }

    /// The next sessions of any tenant that have a run or need one.
    pub async fn active_sessions(&self, after: LogKey) -> Result<Vec<SessionRow>> {
        Ok(SessionRow::all_of(self.scan("active", after).await?))
    }

    /// The next sessions of any tenant that have something to do on a forge.
    pub async fn sessions_needing_forge(&self, after: LogKey) -> Result<Vec<SessionRow>> {
        Ok(SessionRow::all_of(self.scan("needs_forge", after).await?))
    }

    pub async fn count_sessions(
        &self,
        tenant: &TenantId,
        workspace: &WorkspaceId,
        seen_by: &Principal,
    ) -> Result<u64> {
        let sql = "select coalesce(max(sessions), 0) - (
                       select count(*) from sessions where tenant = $1 and workspace = $2
                           and readers is not null and not readers && $3 and not hidden) as count
                   from shown_sessions where tenant = $1 and workspace = $2";
        let keys = seen_by.reader_keys();
        let row = self
            .query_one(sql, &[&tenant.as_str(), &workspace.as_str(), &keys])
            .await?;
        Ok(unsigned(&row, "count"))
    }

    /// The owners and the adapters of the sessions that this principal may see.
    pub async fn owners_and_adapters(
        &self,
        tenant: &TenantId,
        seen_by: &Principal,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let sql = "with pairs as (
                       select distinct owner, adapter from sessions
                       where tenant = $1 and not purged and (readers is null or readers && $2))
                   select array(select distinct owner from pairs order by 1 limit 1000),
                       array(select distinct adapter from pairs where adapter is not null
                             order by 1 limit 1000)";
        let keys = seen_by.reader_keys();
        let row = self.query_one(sql, &[&tenant.as_str(), &keys]).await?;
        Ok((row.get(0), row.get(1)))
    }

    pub async fn count_runs(&self, tenant: &TenantId) -> Result<u64> {
        let sql = "select count(*) from sessions where active and attached and tenant = $1";
        Ok(unsigned(
            &self.query_one(sql, &[&tenant.as_str()]).await?,
            "count",
        ))
    }
}
