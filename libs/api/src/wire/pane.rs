//! Panes and hooks.

use daybook_domain::{AdapterId, Fields, Pane, SessionId, WorkspaceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const HOOK_PATH: &str = "/api/hooks/event";
/// More than any other body, since a huge tool result is cut and not refused.
pub const MAX_HOOK_BYTES: usize = 32 * 1024 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewPane {
    pub workspace_id: WorkspaceId,
    pub slot: Option<u32>,
    /// The default is `claude`.
    pub tool: Option<AdapterId>,
    /// The session that it holds before any hook arrives.
    pub session_id: Option<SessionId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegisteredPane {
    #[serde(flatten)]
    pub pane: Pane,
    /// It can only post hooks.
    pub hook_token: String,
}

/// Unknown fields are accepted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HookEvent {
    pub hook_type: String,
    /// The tool's own payload, with `session_id`.
    pub data: Fields,
    pub run_id: Option<String>,
    pub tool: Option<String>,
}
