//! Reading panes from their snapshots.

use daybook_domain::{Pane, RunId, SessionRef, TenantId};

use crate::{Log, Result, Store, big, json};

impl Store {
    /// A pane that was removed still has its log.
    pub async fn pane(&self, tenant: &TenantId, id: &RunId) -> Result<Option<(Log, Option<Pane>)>> {
        let sql =
            "select logs.*, coalesce(state, 'null') as state from logs left join panes on log = key
                   where logs.tenant = $1 and kind = 'pane' and id = $2";
        let row = self
            .query_opt(sql, &[&tenant.as_str(), &id.as_str()])
            .await?;
        row.map(|row| Ok((Log::from_row(&row)?, json(&row, "state")?)))
            .transpose()
    }

    pub async fn panes_holding(&self, session: &SessionRef) -> Result<Vec<Pane>> {
        let sql = "select state from panes where tenant = $1 and session = $2";
        let rows = self
            .query(sql, &[&session.tenant.as_str(), &session.id.as_str()])
            .await?;
        rows.iter().map(|row| json(row, "state")).collect()
    }

    pub async fn panes(&self, tenant: &TenantId, after: &str, limit: usize) -> Result<Vec<Pane>> {
        let sql = "select state from logs join panes on log = key
                   where logs.tenant = $1 and kind = 'pane' and id > $2 and state is not null order by id limit $3";
        self.query(sql, &[&tenant.as_str(), &after, &big(limit)])
            .await?
            .iter()
            .map(|row| json(row, "state"))
            .collect()
    }
}
