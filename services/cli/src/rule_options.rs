//! `--allow-rule`, `--ask-rule` and `--deny-rule`, which tenants, workspaces, roles and sessions
//! share.

use clap::Args;
use daybook_domain::{Rule, Rules};

#[derive(Args, Clone)]
pub struct RuleOptions {
    /// Approve what this covers, such as 'Bash(npm test *)'; the rules given replace all it has
    #[arg(long, value_name = "RULE")]
    allow_rule: Vec<Rule>,
    /// Ask a person about what this covers, such as 'Edit(.github/**)'
    #[arg(long, value_name = "RULE")]
    ask_rule: Vec<Rule>,
    /// Refuse what this covers, such as 'Bash(git push -f *)'
    #[arg(long, value_name = "RULE")]
    deny_rule: Vec<Rule>,
    /// Have no rules of its own
    #[arg(long, conflicts_with_all = ["allow_rule", "ask_rule", "deny_rule"])]
    no_rules: bool,
}

impl RuleOptions {
    /// `None` if none of the options was given.
    pub fn into_rules(self) -> Option<Rules> {
        let rules = Rules {
            allow: self.allow_rule,
            ask: self.ask_rule,
            deny: self.deny_rule,
        };
        (self.no_rules || !rules.is_empty()).then_some(rules)
    }
}
