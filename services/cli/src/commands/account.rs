//! `daybook secrets`, `tokens`, `tenants` and `usage`.

use std::{str::FromStr, time::Duration};

use anyhow::Result;
use chrono::NaiveDate;
use clap::Subcommand;
use daybook_api::{
    NewSecret, NewToken, TenantChange, TokenFilter, UsageQuery,
    action::{
        CreateToken, DeleteSecret, ListSecrets, ListTenants, ListTokens, PutSecret, PutTenant,
        ReportUsage, RevokeToken,
    },
};
use daybook_domain::{Label, Millis, PoolId, Scope, SecretName, TenantId, TokenId, UsageGroup};

use crate::{
    remote::{PageArgs, Remote, millis, wire_name},
    stdin, terminal,
};

#[derive(Subcommand)]
pub enum Account {
    /// Store keys for agents and git
    #[command(subcommand, alias = "secret")]
    Secrets(Secrets),
    /// Create and revoke API tokens
    #[command(subcommand, alias = "token")]
    Tokens(Tokens),
    /// Set up teams and their limits
    #[command(subcommand, alias = "tenant")]
    Tenants(Tenants),
    /// Sum tokens and cost
    Usage {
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
    },
}

#[derive(Subcommand)]
pub enum Secrets {
    /// Store the value that is read from stdin
    Put { name: SecretName },
    /// List their names
    List(PageArgs),
    /// Delete one
    Delete { name: SecretName },
}

#[derive(Subcommand)]
pub enum Tokens {
    /// Create a token, and print it once
    Create {
        name: Label,
        /// Of read, write, approve, exec, delegate, hook, admin and operator
        #[arg(long, required = true, value_delimiter = ',', value_parser = wire_name::<Scope>)]
        scopes: Vec<Scope>,
        /// For operators; a new tenant is created
        #[arg(long)]
        tenant: Option<TenantId>,
        /// Such as 90days
        #[arg(long, value_parser = millis, value_name = "TIME")]
        expires_in: Option<u64>,
    },
    /// List tokens
    List {
        /// For operators
        #[arg(long)]
        tenant: Option<TenantId>,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Revoke one
    Revoke { id: TokenId },
}

#[derive(Subcommand)]
pub enum Tenants {
    /// Create a tenant, or change what is given; `none` removes a limit
    Put {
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
        retention: Option<Limit<humantime_serde::re::humantime::Duration>>,
    },
    /// List tenants
    List(PageArgs),
}

/// A value, or `none`.
#[derive(Clone)]
pub struct Limit<T>(Option<T>);

impl Account {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Secrets(Secrets::Put { name }) => {
                remote
                    .show::<PutSecret>(
                        &NewSecret {
                            name,
                            value: stdin::read_secret("Value")?,
                        },
                        &[],
                    )
                    .await
            }
            Self::Secrets(Secrets::List(page)) => {
                remote
                    .show::<ListSecrets>(&page.into(), &["name", "updatedAt"])
                    .await
            }
            Self::Secrets(Secrets::Delete { name }) => {
                remote.show::<DeleteSecret>(&name, &[]).await
            }
            Self::Tokens(Tokens::Create {
                name,
                scopes,
                tenant,
                expires_in,
            }) => {
                let expires_at =
                    expires_in.map(|ms| daybook_telemetry::now().plus(Duration::from_millis(ms)));
                let created = remote
                    .client
                    .call::<CreateToken>(&NewToken {
                        name,
                        scopes,
                        tenant,
                        expires_at,
                    })
                    .await?;
                remote.print_as(&created, || {
                    terminal::note(&format!(
                        "Created {}. It will not be shown again:",
                        created.details.id
                    ));
                    terminal::out(&format!("{}\n", created.token));
                });
                Ok(())
            }
            Self::Tokens(Tokens::List {
                tenant,
                page: PageArgs { limit, cursor },
            }) => {
                remote
                    .show::<ListTokens>(
                        &TokenFilter {
                            tenant,
                            cursor,
                            limit,
                        },
                        &["id", "name", "scopes", "createdAt", "expiresAt"],
                    )
                    .await
            }
            Self::Tokens(Tokens::Revoke { id }) => remote.show::<RevokeToken>(&id, &[]).await,
            Self::Tenants(Tenants::Put {
                id,
                pools,
                max_runs,
                monthly_usd,
                retention,
            }) => {
                let retention_ms =
                    retention.map(|limit| limit.0.map(|time| time.as_millis() as u64));
                let (max_runs, monthly_usd) = (
                    max_runs.map(|limit| limit.0),
                    monthly_usd.map(|limit| limit.0),
                );
                if monthly_usd.flatten().is_some() {
                    terminal::note(
                        "A turn counts toward the cap only if its agent gives a cost, or the runners' [prices] list its model.",
                    );
                }
                remote
                    .show::<PutTenant>(
                        &TenantChange {
                            id,
                            pools,
                            max_runs,
                            monthly_usd,
                            retention_ms,
                        },
                        &[],
                    )
                    .await
            }
            Self::Tenants(Tenants::List(page)) => {
                remote
                    .show::<ListTenants>(
                        &page.into(),
                        &["id", "pools", "maxRuns", "monthlyUsd", "retentionMs"],
                    )
                    .await
            }
            Self::Usage {
                by,
                from,
                to,
                tenant,
            } => {
                let midnight = |day: NaiveDate| {
                    Millis(
                        day.and_time(chrono::NaiveTime::MIN)
                            .and_utc()
                            .timestamp_millis(),
                    )
                };
                let query = UsageQuery {
                    from: from.map(midnight),
                    to: to.and_then(|day| day.succ_opt()).map(midnight),
                    group_by: by,
                    tenant,
                };
                let columns = &[
                    "key",
                    "turns",
                    "usage/inputTokens",
                    "usage/outputTokens",
                    "usage/cachedTokens",
                    "usage/costUsd",
                ];
                remote.show::<ReportUsage>(&query, columns).await
            }
        }
    }
}

impl<T: FromStr> FromStr for Limit<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (text != "none").then(|| text.parse()).transpose().map(Self)
    }
}
