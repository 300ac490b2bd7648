//! The settings that can change while a session lives.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Network, Permissions, Rules, Settings, json::present};

/// A field that is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionConfigured {
    /// It holds from the next turn that starts, as `mode` does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// It also answers the approvals that are open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permissions: Option<Permissions>,
    /// All its own rules from now on. They too answer the approvals that are open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    /// Null removes the cap.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_usd: Option<Option<f64>>,
    /// Null leaves only the tenant's.
    #[serde(default, deserialize_with = "present")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Option<Network>>,
}

impl SessionConfigured {
    pub fn raises_cap_of(&self, settings: &Settings) -> bool {
        match (settings.max_usd, self.max_usd) {
            (Some(old), Some(new)) => new.is_none_or(|new| new > old),
            (None, _) | (_, None) => false,
        }
    }

    pub fn apply_to(&self, settings: &mut Settings) {
        settings.model = self.model.clone().or(settings.model.take());
        settings.mode = self.mode.clone().or(settings.mode.take());
        settings.permissions = self.permissions.unwrap_or(settings.permissions);
        settings.max_usd = self.max_usd.unwrap_or(settings.max_usd);
        if let Some(rules) = &self.rules {
            settings.rules.clone_from(rules);
        }
        if let Some(network) = &self.network {
            settings.network.clone_from(network);
        }
    }
}
