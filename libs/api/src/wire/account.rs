//! Tenants, tokens, secrets and spending.

use daybook_domain::{
    Label, Millis, Network, PoolId, Rules, Scope, SecretName, Tenant, TenantId, Token, Usage,
    UsageGroup, present,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A field that is left out stays as it is. Null removes a limit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TenantChange {
    pub id: TenantId,
    pub pools: Option<Vec<PoolId>>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub max_runs: Option<Option<u32>>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub monthly_usd: Option<Option<f64>>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub retention_ms: Option<Option<u64>>,
    /// Null goes back to 400 days.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit_retention_ms: Option<Option<u64>>,
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    pub network: Option<Option<Network>>,
    /// They replace those that it has.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Option<Rules>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TenantRef {
    /// Another than the caller's, for an operator.
    pub id: Option<TenantId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantView {
    /// Its `network` is the one in force, also if that is the default.
    #[serde(flatten)]
    pub tenant: Tenant,
    /// In this calendar month (UTC).
    pub spent_usd: f64,
    /// Null without a cap.
    pub left_usd: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewToken {
    pub name: Label,
    pub scopes: Vec<Scope>,
    /// For operators. A new tenant is created, with the pool `default`.
    pub tenant: Option<TenantId>,
    /// No later than the caller's own.
    pub expires_at: Option<Millis>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CreatedToken {
    #[serde(flatten)]
    pub details: Token,
    /// Shown once.
    pub token: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenFilter {
    /// For operators.
    pub tenant: Option<TenantId>,
    pub cursor: Option<String>,
    pub limit: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    pub name: SecretName,
    pub value: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretView {
    pub name: SecretName,
    pub updated_at: Millis,
}

/// Usage is summed by day (UTC), so the days that `from` and `to` touch count whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UsageQuery {
    pub from: Option<Millis>,
    /// Exclusive.
    pub to: Option<Millis>,
    /// With none, there is one row: the tenant's total.
    pub group_by: Option<UsageGroup>,
    /// Another than the caller's, for an operator.
    pub tenant: Option<TenantId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageRow {
    /// The day as `2027-01-31`, the adapter, the workspace, the sender's name or the person's email.
    pub key: Option<String>,
    pub turns: u64,
    pub usage: Usage,
}
