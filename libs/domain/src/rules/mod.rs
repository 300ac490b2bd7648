//! Rules that answer approvals, in the syntax of Claude Code's: `Bash(npm test *)`, `Edit(src/**)`.
//!
//! A [`ToolRequest`] is what an agent asks to do, read from the fields that agent uses. `analysis.rs`
//! takes it apart into commands, files and hosts, and a [`RuleBook`] holds each against the rules.

mod analysis;
mod book;
mod command_pattern;
mod path_pattern;
mod rule;
mod shell;
mod tool_request;

pub use analysis::MASK;
pub use book::{RuleBook, RuleLevel, RuleVerdict, Ruling};
pub use path_pattern::Folders;
pub use rule::{Rule, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use tool_request::ToolRequest;

/// Over the tenant, the workspace, the role and the session, `deny` beats `ask`, and `ask` beats
/// `allow`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Rule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ask: Vec<Rule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<Rule>,
}

/// Whether a rule covers something, from the least to the most sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    Maybe,
    Yes,
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.allow.is_empty() && self.ask.is_empty() && self.deny.is_empty()
    }

    /// Whether putting these in the place of `old` adds an `allow`, or removes an `ask` or a
    /// `deny`. An `ask` that becomes a `deny` is not removed.
    pub fn are_looser_than(&self, old: &Self) -> bool {
        let keeps_ask = |rule| self.ask.contains(rule) || self.deny.contains(rule);
        !has_all(&old.allow, &self.allow)
            || !has_all(&self.deny, &old.deny)
            || !old.ask.iter().all(keeps_ask)
    }

    pub(crate) fn include(&self, other: &Self) -> bool {
        has_all(&self.allow, &other.allow)
            && has_all(&self.ask, &other.ask)
            && has_all(&self.deny, &other.deny)
    }
}

impl Match {
    fn surely_if(condition: bool) -> Self {
        if condition { Self::Yes } else { Self::No }
    }
}

fn has_all(list: &[Rule], wanted: &[Rule]) -> bool {
    wanted.iter().all(|rule| list.contains(rule))
}
