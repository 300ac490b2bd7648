//! `daybook usage`: sums tokens and cost over a range of days.

use anyhow::Result;
use chrono::NaiveDate;
use clap::Args;
use daybook_api::{UsageQuery, action::ReportUsage};
use daybook_domain::{TenantId, UsageGroup};

use crate::{
    args::{end_of_day, start_of_day, wire_name},
    remote::Remote,
};

#[derive(Args)]
pub struct Usage {
    /// day, adapter, workspace, owner or person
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
        let query = UsageQuery {
            from: self.from.map(start_of_day),
            to: self.to.and_then(end_of_day),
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
