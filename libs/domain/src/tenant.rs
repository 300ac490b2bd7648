//! A tenant and what it configures: tokens and workspaces. These are rows that the gateway writes,
//! not events.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Files, Millis, Network, PoolId, PrincipalId, Rules, TenantId, TokenId, WorkspaceId};

/// The tenant and the pool that exist from the start.
pub const DEFAULT: &str = "default";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    pub id: TenantId,
    /// The pools that it may use. The first is its default.
    pub pools: Vec<PoolId>,
    pub max_runs: Option<u32>,
    /// Its cap on spending in a calendar month (UTC).
    pub monthly_usd: Option<f64>,
    /// A session that has not changed for this long is purged.
    pub retention_ms: Option<u64>,
    /// How long its audit trail is kept. The default is 400 days.
    pub audit_retention_ms: Option<u64>,
    /// The most that its sessions may reach. The default is `public`.
    pub network: Option<Network>,
    /// They hold for all its sessions, from their next approval.
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    pub rules: Rules,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Read,
    Write,
    Approve,
    Exec,
    Delegate,
    Hook,
    Admin,
    Operator,
}

/// All that is kept of a token. Its secret is stored only as a hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub id: TokenId,
    pub tenant: TenantId,
    pub name: Label,
    pub scopes: Vec<Scope>,
    pub created_at: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Millis>,
    /// The person that it acts as, within their scopes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<PrincipalId>,
    /// The person who made it, by themselves or through another token. It ends if they are
    /// disabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made_by: Option<PrincipalId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub lane: u32,
    pub name: Label,
    pub pool: PoolId,
    pub files: Files,
    pub network: Option<Network>,
    pub rules: Rules,
    pub used_at: Millis,
}

/// A short name for people to read, on one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Label(String);

#[derive(Debug, thiserror::Error)]
#[error("must be 1 to 200 characters, none of them a control character")]
pub struct InvalidLabel;

impl Tenant {
    pub fn new(id: TenantId) -> Self {
        Self {
            id,
            pools: vec![PoolId::known(DEFAULT)],
            max_runs: None,
            monthly_usd: None,
            retention_ms: None,
            audit_retention_ms: None,
            network: None,
            rules: Rules::default(),
        }
    }
}

impl Scope {
    pub const ALL: [Self; 8] = [
        Self::Read,
        Self::Write,
        Self::Approve,
        Self::Exec,
        Self::Delegate,
        Self::Hook,
        Self::Admin,
        Self::Operator,
    ];
}

impl Label {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The nearest label to `text`.
    pub fn lossy(text: &str) -> Self {
        let line = crate::limit::first_chars(text, 200).replace(char::is_control, " ");
        Self(if line.is_empty() { "-".into() } else { line })
    }
}

impl TryFrom<String> for Label {
    type Error = InvalidLabel;

    fn try_from(text: String) -> Result<Self, InvalidLabel> {
        text.parse()
    }
}

impl FromStr for Label {
    type Err = InvalidLabel;

    fn from_str(text: &str) -> Result<Self, InvalidLabel> {
        let label = Self::lossy(text);
        if label.as_str() == text {
            Ok(label)
        } else {
            Err(InvalidLabel)
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl JsonSchema for Label {
    fn schema_name() -> Cow<'static, str> {
        "Label".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "minLength": 1, "maxLength": 200})
    }
}
