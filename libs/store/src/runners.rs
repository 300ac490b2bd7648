//! The runners whose heartbeats are current.

use daybook_domain::{PoolId, Runner};

use crate::{Result, Store};

/// A heartbeat from the future was heard before the clock was set back.
pub(crate) const IS_LIVE: &str = "now() < expires_at and now() > heard_at - interval '1 minute'";

impl Store {
    pub async fn runners(&self, pools: &[PoolId]) -> Result<Vec<Runner>> {
        let pools: Vec<_> = pools.iter().map(PoolId::as_str).collect();
        let sql = format!(
            r#"select info from runners where pool = any ($1) and {IS_LIVE}
               order by id collate "C""#
        );
        self.query_json(&sql, &[&pools]).await
    }
}
