//! Trying a tool call against the rules, and remembering an answer as one.

use daybook_domain::{Permissions, RoleName, Rules, WorkspaceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Give exactly one of `command`, `read`, `edit`, `url` and `tool`. The tenant's rules always hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RuleCheck {
    /// A shell command line.
    pub command: Option<String>,
    /// A path, from the working directory or absolute, as `edit` is.
    pub read: Option<String>,
    pub edit: Option<String>,
    pub url: Option<String>,
    /// As `mcp__SERVER__TOOL`.
    pub tool: Option<String>,
    /// For a session that would be in this workspace. One that exists has its own, as with `role`.
    pub workspace_id: Option<WorkspaceId>,
    pub role: Option<RoleName>,
    /// To try in place of the session's own, as `rules` are.
    pub permissions: Option<Permissions>,
    pub rules: Option<Rules>,
}

/// True adds the narrowest rules that cover what was asked. A string is the rule to add.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be true, false or a rule")]
pub enum RememberArg {
    Whether(bool),
    Rule(String),
}
