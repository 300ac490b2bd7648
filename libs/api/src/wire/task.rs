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
    /// If the role has a git workspace: the branch, tag or commit to start from.
    #[serde(rename = "ref")]
    pub git_ref: Option<String>,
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
    /// Only from `tasks:submit`: a task of this id was there already, so nothing was queued.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repeat: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskFilter {
    pub role: Option<RoleName>,
    pub state: Option<TaskState>,
    /// Words that must all be in its id, its text or its `head`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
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
    pub fn new(id: TaskId, task: Task) -> Self {
        Self {
            id,
            role: task.work.role.clone(),
            state: task.state,
            title: title_of(&task.work.text).unwrap_or_default().into(),
            owner: task.work.owner.name().into(),
            head: task.head,
            faults: task.faults,
            attempts: task.attempts,
            created_at: task.created_at,
            updated_at: task.updated_at,
            is_repeat: false,
        }
    }
}
