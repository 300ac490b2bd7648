//! `daybook tenants`: sets up teams and their limits.

use anyhow::Result;
use clap::{Args, Subcommand};
use daybook_api::{
    TenantChange, TenantRef,
    action::{GetTenant, ListTenants, PutTenant},
};
use daybook_domain::{PoolId, TenantId};
use humantime_serde::re::humantime;

use crate::{
    args::{Limit, PageArgs},
    network_options::NetworkOptions,
    remote::Remote,
    rule_options::RuleOptions,
};

#[derive(Subcommand)]
pub enum Tenants {
    /// Create a tenant, or change what is given; `none` removes a limit
    Put(Put),
    /// Show your tenant's limits, and what is left of its cap
    Show {
        /// Another tenant, for an operator
        id: Option<TenantId>,
    },
    /// List tenants
    List(PageArgs),
}

#[derive(Args)]
pub struct Put {
    id: TenantId,
    /// The pools that it may use, its default first
    #[arg(long, value_delimiter = ',')]
    pools: Option<Vec<PoolId>>,
    #[arg(long)]
    max_runs: Option<Limit<u32>>,
    #[arg(long)]
    monthly_usd: Option<Limit<f64>>,
    /// Purge sessions that have not changed for this long, such as 90days
    #[arg(long, value_name = "TIME")]
    retention: Option<Limit<humantime::Duration>>,
    /// Keep the audit trail for this long [default: 400days]
    #[arg(long, value_name = "TIME")]
    audit_retention: Option<Limit<humantime::Duration>>,
    #[command(flatten)]
    network: NetworkOptions,
    #[command(flatten)]
    rules: RuleOptions,
}

impl Tenants {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Put(put) => put.run(remote).await,
            Self::Show { id } => remote.show::<GetTenant>(&TenantRef { id }).await,
            Self::List(page) => {
                let columns = [
                    "id",
                    "pools",
                    "maxRuns",
                    "monthlyUsd",
                    "retentionMs",
                    "network/mode",
                ];
                remote.list::<ListTenants>(&page.into(), &columns).await
            }
        }
    }
}

impl Put {
    async fn run(self, remote: &Remote) -> Result<()> {
        let in_millis = |time: humantime::Duration| time.as_millis() as u64;
        let change = TenantChange {
            id: self.id,
            pools: self.pools,
            max_runs: self.max_runs.map(|limit| limit.value),
            monthly_usd: self.monthly_usd.map(|limit| limit.value),
            retention_ms: self.retention.map(|limit| limit.value.map(in_millis)),
            audit_retention_ms: self.audit_retention.map(|limit| limit.value.map(in_millis)),
            network: self.network.into_network().map(Some),
            rules: self.rules.into_rules().map(Some),
        };
        remote.show::<PutTenant>(&change).await
    }
}
