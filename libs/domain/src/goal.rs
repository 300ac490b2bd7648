//! A goal: an objective that keeps starting turns, within a budget.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Principal, limit};

/// The tool through which an agent ends its goal, and the MCP server that offers it.
pub const GOAL_TOOL: &str = "declare_goal";
pub const GOAL_SERVER: &str = "daybook";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Goal {
    pub goal_id: String,
    pub objective: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_criterion: Option<String>,
    pub status: GoalStatus,
    pub turns_used: u64,
    pub tokens_used: u64,
    /// The time that its turns took.
    pub wall_clock_ms: u64,
    pub budget: Budget,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminal_reason: Option<String>,
    /// Its turns in a row that called no tool.
    pub idle_turns: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GoalStatus {
    Active,
    Paused,
    Blocked,
    Complete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Budget {
    /// The default is 50.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wall_clock_ms: Option<u64>,
}

/// What an agent may say of its goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Declaration {
    pub status: Verdict,
    /// One sentence: what was achieved, or what stands in the way.
    #[serde(default)]
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Verdict {
    Complete,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GoalCreated {
    pub goal_id: String,
    pub objective: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_criterion: Option<String>,
    pub budget: Budget,
    /// Who pays for its turns. Absent before 0.2.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Principal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GoalChanged {
    pub goal_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When it is resumed: who pays for its turns from now on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<Principal>,
}

impl Goal {
    pub(crate) fn new(created: &GoalCreated) -> Self {
        Self {
            goal_id: created.goal_id.clone(),
            objective: created.objective.clone(),
            completion_criterion: created.completion_criterion.clone(),
            status: GoalStatus::Active,
            turns_used: 0,
            tokens_used: 0,
            wall_clock_ms: 0,
            budget: created.budget,
            terminal_reason: None,
            idle_turns: 0,
        }
    }

    /// Names the part of the budget that has run out, if any.
    pub(crate) fn budget_exhausted(&self) -> Option<String> {
        let spent = self
            .budget_left()
            .into_iter()
            .find(|left| left.amount == 0)?;
        let what = match spent.unit {
            "milliseconds" => "time",
            unit => unit,
        };
        Some(format!("its budget of {what} is spent"))
    }

    pub(crate) fn stalled(&self) -> Option<String> {
        if self.idle_turns < limit::GOAL_TURNS_WITHOUT_TOOLS {
            return None;
        }
        Some(format!("{} turns in a row called no tool", self.idle_turns))
    }

    pub(crate) fn next_prompt(&self) -> String {
        let mut prompt = format!("Work toward this goal: {}\n", self.objective);
        if let Some(criterion) = &self.completion_criterion {
            prompt += &format!("It is complete when: {criterion}\n");
        }
        let left = self.budget_left().into_iter();
        let left: Vec<_> = left
            .map(|left| format!("{} {}", left.amount, left.unit))
            .collect();
        prompt += &format!("Budget left: {}.\n", left.join(", "));
        prompt += &format!(
            "When the goal is complete, or you cannot go on without help, call the tool \
             `{GOAL_TOOL}` of the MCP server `{GOAL_SERVER}`. Until then you will be prompted \
             again."
        );
        prompt
    }

    fn budget_left(&self) -> Vec<BudgetLeft> {
        let parts = [
            (self.budget.turns, self.turns_used, "turns"),
            (self.budget.tokens, self.tokens_used, "tokens"),
            (
                self.budget.wall_clock_ms,
                self.wall_clock_ms,
                "milliseconds",
            ),
        ];
        let mut left = Vec::new();
        for (budget, used, unit) in parts {
            if let Some(budget) = budget {
                left.push(BudgetLeft {
                    amount: budget.saturating_sub(used),
                    unit,
                });
            }
        }
        left
    }
}

struct BudgetLeft {
    amount: u64,
    unit: &'static str,
}
