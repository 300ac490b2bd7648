//! `daybook usage`: sums tokens and cost over a range of days.

use anyhow::Result;
use chrono::{NaiveDate, NaiveTime};
use clap::Args;
use daybook_api::{UsageQuery, action::ReportUsage};
use daybook_domain::{Millis, TenantId, UsageGroup};

use crate::{args::wire_name, remote::Remote};

#[derive(Args)]
pub struct Usage {
    /// day, adapter, workspace or owner
    #[arg(long, value_parser = wire_name::<UsageGroup>)]
    by: Option<UsageGroup>,
    /// The first day, such as 2027-01-01
    #[arg(long)]
    from: Option<NaiveDate>,
    /// The last day
    #[arg(long)]
    to: Option<NaiveDate>,
    /// Another tenant's, for an operator
    #[arg(long)]
    tenant: Option<TenantId>,
}

impl Usage {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        // `--to` includes its day, and the query's end is exclusive.
        let day_after_last = self.to.and_then(|day| day.succ_opt());
        let query = UsageQuery {
            from: self.from.map(midnight_utc),
            to: day_after_last.map(midnight_utc),
            group_by: self.by,
            tenant: self.tenant,
        };
        let columns = [
            "key",
            "turns",
            "usage/inputTokens",
            "usage/outputTokens",
            "usage/cachedTokens",
            "usage/costUsd",
        ];
        remote.list::<ReportUsage>(&query, &columns).await
    }
}

fn midnight_utc(day: NaiveDate) -> Millis {
    Millis(day.and_time(NaiveTime::MIN).and_utc().timestamp_millis())
}
