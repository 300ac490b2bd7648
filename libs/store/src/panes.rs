//! Reading panes from their snapshots.

use daybook_domain::{LogName, Pane, RunId, SessionRef, TenantId};

use crate::{Result, Store, columns::bigint, pool::Params};

impl Store {
    pub async fn pane(&self, tenant: &TenantId, id: &RunId) -> Result<Option<Pane>> {
        let snapshot = self
            .snapshot(&LogName::Pane(tenant.clone(), id.clone()))
            .await?;
        Ok(snapshot.and_then(|snapshot| snapshot.state))
    }

    pub async fn panes_holding(&self, session: &SessionRef) -> Result<Vec<Pane>> {
        let clauses = "panes.tenant = $1 and session = $2";
        self.panes_where(clauses, &[&session.tenant.as_str(), &session.id.as_str()])
            .await
    }

    pub async fn panes(&self, tenant: &TenantId, after: &str, limit: usize) -> Result<Vec<Pane>> {
        let clauses = "logs.tenant = $1 and kind = 'pane' and id > $2 and state is not null
                       order by id limit $3";
        self.panes_where(clauses, &[&tenant.as_str(), &after, &bigint(limit)])
            .await
    }

    async fn panes_where(&self, clauses: &str, params: Params<'_>) -> Result<Vec<Pane>> {
        let snapshots = self.snapshots(clauses, params).await?;
        Ok(snapshots
            .into_iter()
            .filter_map(|snapshot| snapshot.state)
            .collect())
    }
}
