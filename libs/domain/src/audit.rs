//! The audit trail: who changed access or configuration, and who was refused.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Actor, Json, Millis, PrincipalId, Requester, Tenant};

const DEFAULT_RETENTION: Duration = Duration::from_hours(400 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    pub time: Millis,
    pub actor: AuditActor,
    /// An action's name. `*` stands for refusals past the most that are told apart.
    pub action: String,
    /// The id or the name of what it was about.
    pub target: Option<String>,
    /// 0, or the error that it was refused with.
    pub code: u32,
    /// What was asked for, where that holds no secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Json>,
    /// Repeats of a refusal or of a read, in the hour after `time`, are counted here.
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditActor {
    /// The person's or the token's. Absent for Daybook itself, and for a stranger.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<PrincipalId>,
    #[serde(flatten)]
    pub names: Actor,
}

impl AuditEntry {
    /// For what was done.
    pub fn new(requester: &Requester, action: &str, target: Option<String>, time: Millis) -> Self {
        let principal = requester.principal.as_ref();
        Self {
            time,
            actor: AuditActor {
                id: principal.map(|principal| principal.id.clone()),
                names: requester.actor.clone(),
            },
            action: action.into(),
            target,
            code: 0,
            details: None,
            count: 1,
        }
    }
}

impl Tenant {
    pub fn audit_retention(&self) -> Duration {
        let chosen = self.audit_retention_ms.map(Duration::from_millis);
        chosen.unwrap_or(DEFAULT_RETENTION)
    }
}
