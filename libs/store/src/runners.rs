//! The runners whose heartbeats are current.

use daybook_domain::{PoolId, Runner};

use crate::{Result, Store};

impl Store {
    pub async fn runners(&self, pools: &[PoolId]) -> Result<Vec<Runner>> {
        let pools: Vec<_> = pools.iter().map(PoolId::as_str).collect();
        let sql = r#"select info from runners
                     where pool = any ($1) and expires_at > clock_timestamp()
                     order by id collate "C""#;
        self.query_json(sql, &[&pools]).await
    }
}
