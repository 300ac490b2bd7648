//! Tasks.

use daybook_domain::{Attempt, Fault, Millis, RoleName, Task, TaskId, TaskState, title_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    pub id: Option<TaskId>,
    pub role: RoleName,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskView {
    pub id: TaskId,
    pub role: RoleName,
    pub state: TaskState,
    /// The first line of its text.
    pub title: String,
    pub owner: String,
    /// The last non-empty line of the agent's reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<String>,
    /// Since it was last submitted.
    pub faults: Vec<Fault>,
    pub attempts: Vec<Attempt>,
    pub created_at: Millis,
    pub updated_at: Millis,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskFilter {
    pub role: Option<RoleName>,
    pub state: Option<TaskState>,
    pub cursor: Option<String>,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TaskWait {
    pub id: TaskId,
    /// At most ten minutes.
    pub wait_ms: u64,
}

impl TaskView {
    pub fn new(
        id: TaskId,
        Task {
            state,
            work,
            head,
            faults,
            attempts,
            created_at,
            updated_at,
            ..
        }: Task,
    ) -> Self {
        let (role, owner) = (work.role.clone(), work.owner.name().into());
        let title = title_of(&work.text).unwrap_or_default().into();
        Self {
            id,
            role,
            state,
            title,
            owner,
            head,
            faults,
            attempts,
            created_at,
            updated_at,
        }
    }
}
