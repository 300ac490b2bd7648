//! Prompts, turns, shell commands and goals.

use daybook_domain::{Budget, Fields, Goal, IfBusy, Outcome, Seq, TurnId, Usage, text_block};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewPrompt {
    /// ACP content blocks, such as `{"type": "text", "text": "..."}`.
    pub input: Vec<Fields>,
    pub if_busy: Option<IfBusy>,
    /// Answer when the turn ends, or after this long (at most ten minutes).
    pub wait_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PromptEdit {
    pub turn_id: TurnId,
    /// It replaces the whole prompt, attachments too.
    pub input: Vec<Fields>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelTurn {
    pub turn_id: Option<TurnId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TurnQuery {
    pub turn_id: TurnId,
    #[serde(rename = "waitMs")]
    pub wait_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnView {
    #[serde(rename = "turn_id")]
    pub turn_id: TurnId,
    pub state: TurnState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub usage: Usage,
    /// All that the agent said in it.
    pub text: String,
    /// The text was too long, and lacks its start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// Once it has ended: the closing message, at most its last 20,000 characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_text: Option<String>,
    /// A rewind has taken it out of the conversation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rewound: bool,
    /// It ran in a session that this one was forked from, and its usage counts there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    /// The sequence of its `turn.queued` or its last `turn.edited`, among the inherited events if
    /// it is inherited.
    pub sequence: Seq,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TurnState {
    Queued,
    Running,
    Ended,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Shell {
    pub command: String,
    /// The default is one minute, and the most ten.
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewGoal {
    pub objective: String,
    pub completion_criterion: Option<String>,
    pub budget: Option<Budget>,
    /// Queue its first turn now.
    pub start: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GoalStart {
    /// Queue its next turn now.
    pub start: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GoalView {
    pub goal: Option<Goal>,
}

impl NewPrompt {
    pub fn text(text: &str) -> Self {
        Self {
            input: vec![text_block(text)],
            if_busy: None,
            wait_ms: None,
        }
    }
}
