//! What a session's agent offers, and changing what it uses.

use daybook_domain::{
    AgentChoice, Network, Permissions, Rules, SessionConfigured, SlashCommand, present,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A field that is left out stays as it is. Each needs the scope that it needs in a new session.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionChange {
    /// An `id` from `session:options`. It holds from the next turn that starts, as `mode` does.
    pub model: Option<String>,
    pub mode: Option<String>,
    /// It also answers the approvals that are open.
    pub permissions: Option<Permissions>,
    /// They replace its own, and null removes those. Adding an `allow`, or removing an `ask` or a
    /// `deny`, needs `approve`.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Option<Rules>>,
    /// Null removes the cap. That, and raising it, needs `approve`.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_usd: Option<Option<f64>>,
    /// Null leaves only the tenant's.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Option<Network>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionOptions {
    /// False if no agent has said yet, and none could be started to ask.
    pub known: bool,
    /// The one in use, as `mode` is.
    pub model: Option<String>,
    pub mode: Option<String>,
    pub models: Vec<AgentChoice>,
    pub modes: Vec<AgentChoice>,
    pub commands: Vec<SlashCommand>,
}

impl From<SessionChange> for SessionConfigured {
    fn from(change: SessionChange) -> Self {
        Self {
            model: change.model,
            mode: change.mode,
            permissions: change.permissions,
            rules: change.rules.map(Option::unwrap_or_default),
            max_usd: change.max_usd,
            network: change.network,
        }
    }
}
