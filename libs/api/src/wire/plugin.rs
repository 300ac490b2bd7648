//! Plugins and their commands.

use daybook_domain::PluginId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Give `source` or `archive`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginSource {
    /// A folder that the gateway sees, under `local_roots`.
    pub source: Option<String>,
    /// The folder as a tar.gz, in base64.
    pub archive: Option<String>,
    /// Which plugin of a marketplace, or the name of one that has no manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<PluginId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginView {
    pub id: PluginId,
    pub state: PluginState,
    pub enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub commands: Vec<String>,
    pub mcp_servers: Vec<String>,
    #[serde(default)]
    pub skills: Vec<String>,
    #[serde(default)]
    pub agents: Vec<String>,
    /// The events that it hooks.
    #[serde(default)]
    pub hooks: Vec<String>,
    /// What was left out, and why.
    pub diagnostics: Vec<String>,
    /// How its parts work otherwise than in Claude Code.
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PluginState {
    Ok,
    /// Some entries were left out, and the rest work. Or it has none.
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginRef {
    pub id: PluginId,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginFilter {
    pub id: Option<PluginId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginSwitch {
    pub id: PluginId,
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandView {
    pub plugin_id: PluginId,
    pub name: String,
    pub description: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Activation {
    pub plugin_id: PluginId,
    pub command_name: String,
    pub args: Option<String>,
}
