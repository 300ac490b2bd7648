//! All the rules that hold for one session, and what they and its `permissions` say of a tool call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Folders, Match, Rule, Rules, Tool, ToolRequest,
    analysis::{Analysis, Part, Standing},
    tool_request::MCP_PREFIX,
};
use crate::{GOAL_SERVER, Permissions, Run, Settings, limit, name_of};

/// The size of the rules times that of a call, which bounds the time that the leader spends.
const MOST_COMPARISONS: usize = 1 << 24;

#[derive(Clone)]
pub struct RuleBook<'a> {
    levels: [(RuleLevel, &'a Rules); 4],
    permissions: Permissions,
    folders: Folders,
    /// The agent asks about these only because there are rules for them.
    made_to_ask: &'a [Tool],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleLevel {
    Tenant,
    Workspace,
    Role,
    Session,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleVerdict {
    Allow,
    Ask,
    Deny,
}

/// What becomes of an approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ruling {
    pub verdict: RuleVerdict,
    /// Absent if `permissions` decide. Where several allow a line, the one for its first command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// Whose rule that is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<RuleLevel>,
    /// The same in words.
    pub why: String,
}

type Placed<'a> = (RuleLevel, &'a Rule);

impl<'a> RuleBook<'a> {
    pub fn new(tenant: &'a Rules, settings: &'a Settings, run: Option<&'a Run>) -> Self {
        let folders = run.and_then(|run| run.folders.clone());
        Self {
            levels: [
                (RuleLevel::Tenant, tenant),
                (RuleLevel::Workspace, &settings.workspace_rules),
                (RuleLevel::Role, &settings.role_rules),
                (RuleLevel::Session, &settings.rules),
            ],
            permissions: settings.permissions,
            folders: folders.unwrap_or_else(|| Folders::assumed(&settings.files)),
            // With no run there is only `rules:check`, and no agent needs leave to read its files.
            made_to_ask: run.map_or(&[Tool::Read], |run| &run.made_to_ask),
        }
    }

    /// Those that have a `deny` or an `ask` rule, in order.
    pub fn restricted_tools(&self) -> Vec<Tool> {
        let rules = self
            .all(|rules| &rules.deny)
            .chain(self.all(|rules| &rules.ask));
        let mut tools: Vec<_> = rules.map(|(_, rule)| rule.tool()).collect();
        tools.sort();
        tools.dedup();
        tools
    }

    /// `tool_kind` is ACP's, by which `permissions` judge.
    pub fn judge(&self, tool_request: &ToolRequest, tool_kind: &str) -> Ruling {
        if self.is_goal_tool(tool_request) {
            return Ruling::without_rule(RuleVerdict::Allow, "it is Daybook's own tool".into());
        }
        let has_rules = self.levels.iter().any(|(_, rules)| !rules.is_empty());
        let analysis = if has_rules || !self.made_to_ask.is_empty() {
            self.analyse(tool_request)
        } else {
            Analysis::default()
        };
        let restriction = self.restriction(&analysis);
        if restriction.is_none() && self.is_ordinary_read(tool_request, &analysis) {
            return Ruling::without_rule(
                RuleVerdict::Allow,
                "agents read their files unasked".into(),
            );
        }
        let is_rejecting = self.permissions == Permissions::Reject;
        let by_rule = match restriction {
            Some(ruling) if ruling.verdict == RuleVerdict::Deny => Some(ruling),
            _ if is_rejecting => None,
            Some(ruling) => Some(ruling),
            None => self.allowance(tool_request, &analysis),
        };
        by_rule.unwrap_or_else(|| self.by_permissions(tool_request, tool_kind, &analysis))
    }

    /// For a refusal. `None` if the call has several parts, since any one may be the reason.
    pub fn rule_against(&self, tool_request: &ToolRequest) -> Option<Rule> {
        let analysis = self.analyse(tool_request);
        let parts = Vec::from_iter(analysis.direct_parts());
        match (&parts[..], analysis.obstacle) {
            ([only], None) => Rule::exactly(only, &self.folders),
            _ => None,
        }
    }

    /// The narrowest rules for what of this call no rule allows yet. Empty if none can be written,
    /// or if allowing them would not spare the next approval.
    pub fn rules_to_remember(&self, tool_request: &ToolRequest) -> Vec<Rule> {
        let analysis = self.analyse(tool_request);
        if self.restriction(&analysis).is_some() {
            return Vec::new();
        }
        self.narrowest(&analysis).unwrap_or_default()
    }

    fn analyse(&self, tool_request: &ToolRequest) -> Analysis {
        let analysis = Analysis::of(tool_request, &self.folders);
        let rules = self.all(|rules| &rules.deny);
        let rules = rules.chain(self.all(|rules| &rules.ask));
        let rules = rules.chain(self.all(|rules| &rules.allow));
        let size: usize = rules.map(|(_, rule)| rule.size()).sum();
        if size * analysis.size() <= MOST_COMPARISONS {
            return analysis;
        }
        let mut tools: Vec<_> = analysis.parts.iter().map(|(part, _)| part.tool()).collect();
        tools.sort();
        tools.dedup();
        Analysis::unseen(&tools)
    }

    fn restriction(&self, analysis: &Analysis) -> Option<Ruling> {
        let denial = self.best_match(analysis, |rules| &rules.deny, Rule::denies);
        if let Some((placed, Match::Yes)) = denial {
            return Some(Ruling::by(placed, RuleVerdict::Deny, "denies it"));
        }
        let asking = self.best_match(analysis, |rules| &rules.ask, Rule::restricts);
        if let Some((placed, Match::Yes)) = asking {
            return Some(Ruling::by(placed, RuleVerdict::Ask, "asks about it"));
        }
        let (placed, _) = denial.or(asking)?;
        let doubt = match analysis.obstacle {
            Some(obstacle) => format!("could apply, and {obstacle}"),
            None => "could apply".into(),
        };
        Some(Ruling::by(placed, RuleVerdict::Ask, &doubt))
    }

    /// The first rule that surely covers a part, or else the first that may.
    fn best_match(
        &self,
        analysis: &Analysis,
        list: fn(&Rules) -> &Vec<Rule>,
        covers: fn(&Rule, &Part, &Folders) -> Match,
    ) -> Option<(Placed<'a>, Match)> {
        let mut doubtful = None;
        for placed @ (_, rule) in self.all(list) {
            for (part, standing) in &analysis.parts {
                match covers(rule, part, &self.folders) {
                    Match::Yes if *standing != Standing::Possible => {
                        return Some((placed, Match::Yes));
                    }
                    Match::Yes | Match::Maybe => {
                        doubtful.get_or_insert((placed, Match::Maybe));
                    }
                    Match::No => {}
                }
            }
        }
        doubtful
    }

    fn allowance(&self, tool_request: &ToolRequest, analysis: &Analysis) -> Option<Ruling> {
        let is_for_all =
            |rule: &Rule| rule.is_for_whole_tool() && Some(rule.tool()) == tool_request.tool();
        let mut first = self
            .all(|rules| &rules.allow)
            .find(|(_, rule)| is_for_all(rule));
        if first.is_none() && analysis.obstacle.is_none() {
            for part in analysis.direct_parts() {
                let placed = self.rule_that_allows(part)?;
                first.get_or_insert(placed);
            }
        }
        Some(Ruling::by(first?, RuleVerdict::Allow, "allows it"))
    }

    fn rule_that_allows(&self, part: &Part) -> Option<Placed<'a>> {
        let mut rules = self.all(|rules| &rules.allow);
        rules.find(|(_, rule)| rule.allows(part, &self.folders))
    }

    fn by_permissions(
        &self,
        tool_request: &ToolRequest,
        tool_kind: &str,
        analysis: &Analysis,
    ) -> Ruling {
        let reads = matches!(tool_kind, "read" | "search");
        let edits = matches!(tool_kind, "edit" | "move" | "delete");
        if self.permissions == Permissions::AllowEdits
            && edits
            && tool_request.may_edit_git_folder()
        {
            let why = "it may change `.git`, where git finds programs to run";
            return Ruling::without_rule(RuleVerdict::Ask, why.into());
        }
        let verdict = match self.permissions {
            Permissions::Reject => RuleVerdict::Deny,
            Permissions::AllowAll => RuleVerdict::Allow,
            Permissions::AllowEdits if reads || edits => RuleVerdict::Allow,
            Permissions::AllowReads if reads => RuleVerdict::Allow,
            Permissions::Ask | Permissions::AllowReads | Permissions::AllowEdits => {
                RuleVerdict::Ask
            }
        };
        let policy = format!("the permissions are `{}`", name_of(&self.permissions));
        let why = match (verdict, analysis.obstacle) {
            (RuleVerdict::Deny, _) => format!("{policy}, which no rule overrides"),
            (RuleVerdict::Ask, Some(obstacle)) => {
                format!("no rule allows it, since {obstacle}, and {policy}")
            }
            (RuleVerdict::Ask, None) => format!("no rule allows all of it, and {policy}"),
            (RuleVerdict::Allow, _) => format!("no rule is against it, and {policy}"),
        };
        Ruling::without_rule(verdict, why)
    }

    fn narrowest(&self, analysis: &Analysis) -> Option<Vec<Rule>> {
        if analysis.obstacle.is_some() {
            return None;
        }
        let mut rules = Vec::new();
        for part in analysis.direct_parts() {
            if self.rule_that_allows(part).is_some() {
                continue;
            }
            let rule = Rule::exactly(part, &self.folders)?;
            if !rule.allows(part, &self.folders) {
                return None;
            }
            if !rules.contains(&rule) {
                rules.push(rule);
            }
            if rules.len() > limit::REMEMBERED_RULES {
                return None;
            }
        }
        Some(rules)
    }

    /// A rule against some files must not have a person asked about all the others.
    fn is_ordinary_read(&self, tool_request: &ToolRequest, analysis: &Analysis) -> bool {
        let is_own =
            |part: &Part| matches!(part, Part::File(_, path) if self.folders.cwd_holds(path));
        matches!(tool_request, ToolRequest::Read(_))
            && self.made_to_ask.contains(&Tool::Read)
            && analysis.obstacle.is_none()
            && analysis.direct_parts().all(is_own)
    }

    fn is_goal_tool(&self, tool_request: &ToolRequest) -> bool {
        self.made_to_ask.contains(&Tool::Mcp)
            && *tool_request == ToolRequest::Mcp(format!("{MCP_PREFIX}{GOAL_SERVER}__declare_goal"))
    }

    fn all(&self, list: fn(&Rules) -> &Vec<Rule>) -> impl Iterator<Item = Placed<'a>> + use<'a> {
        let levels = self.levels.into_iter();
        levels.flat_map(move |(level, rules)| list(rules).iter().map(move |rule| (level, rule)))
    }
}

impl Ruling {
    fn by((level, rule): Placed, verdict: RuleVerdict, what_it_does: &str) -> Self {
        Self {
            verdict,
            why: format!("the {}'s rule {rule} {what_it_does}", name_of(&level)),
            rule: Some(rule.clone()),
            level: Some(level),
        }
    }

    fn without_rule(verdict: RuleVerdict, why: String) -> Self {
        Self {
            verdict,
            rule: None,
            level: None,
            why,
        }
    }
}
