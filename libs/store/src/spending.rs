//! Sums of usage.

use std::ops::Range;

use daybook_domain::{Millis, TenantId, Usage, UsageGroup};

use crate::{Result, Store, columns::unsigned};

pub struct UsageTotal {
    /// The day, adapter, workspace, owner or person that it is for.
    pub key: Option<String>,
    pub turns: u64,
    pub usage: Usage,
}

impl Store {
    /// A total for each group, over the days that begin in `period`.
    pub async fn spending(
        &self,
        tenant: &TenantId,
        period: Range<Millis>,
        group: Option<UsageGroup>,
    ) -> Result<Vec<UsageTotal>> {
        const DATE: &str = "to_char(to_timestamp(day / 1000) at time zone 'UTC', 'YYYY-MM-DD')";
        const EMAIL: &str = "(select email from people where id = person)";
        let (key, grouping) = match group {
            None => ("null", ""),
            Some(UsageGroup::Day) => (DATE, "group by day"),
            Some(UsageGroup::Adapter) => ("adapter", "group by adapter"),
            Some(UsageGroup::Workspace) => ("nullif(workspace, '')", "group by workspace"),
            Some(UsageGroup::Owner) => ("owner", "group by owner"),
            Some(UsageGroup::Person) => (EMAIL, "group by person"),
        };
        let sql = format!(
            "select {key}::text as key, coalesce(sum(turns), 0)::bigint as turns,
                 sum(input_tokens)::bigint as input, sum(output_tokens)::bigint as output,
                 sum(cached_tokens)::bigint as cached, sum(cost_usd)::float8 as cost
             from spending where tenant = $1 and day >= $2 and day < $3 {grouping} order by 1"
        );
        let mut totals = Vec::new();
        for row in self
            .query(&sql, &[&tenant.as_str(), &period.start.0, &period.end.0])
            .await?
        {
            let tokens = |column| row.get::<_, Option<i64>>(column).map(i64::cast_unsigned);
            totals.push(UsageTotal {
                key: row.get("key"),
                turns: unsigned(&row, "turns"),
                usage: Usage {
                    input_tokens: tokens("input"),
                    output_tokens: tokens("output"),
                    cached_tokens: tokens("cached"),
                    cost_usd: row.get("cost"),
                },
            });
        }
        Ok(totals)
    }

    /// What the tenant has spent in the calendar month (UTC) of `now`.
    pub async fn spent_this_month(&self, tenant: &TenantId, now: Millis) -> Result<f64> {
        let sql = "select coalesce(sum(cost_usd), 0)::float8 from spending_in_month($1, $2)";
        Ok(self
            .query_one(sql, &[&tenant.as_str(), &now.0])
            .await?
            .get(0))
    }
}
