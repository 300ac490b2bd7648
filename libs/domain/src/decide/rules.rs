//! Where rules meet a session: answering its approvals, and remembering a person's answer.

use super::Draft;
use crate::{
    Answer, Decision, Event, Grant, Interaction, PermissionOption, Refusal, Remember, RuleBook,
    RuleVerdict, Rules, Ruling, Tool, ToolRequest, limit, to_json,
};

impl Draft<'_> {
    pub(super) fn rule_book(&self) -> RuleBook<'_> {
        let session = self.session();
        RuleBook::new(
            &self.context.tenant_rules,
            &session.settings,
            session.run.as_ref(),
        )
    }

    pub(super) fn restricted_tools(&self) -> Vec<Tool> {
        self.rule_book().restricted_tools()
    }

    /// An agent is told what to ask about as it starts. One from before a rule may also have been
    /// told to always allow something.
    pub(super) fn run_has_wrong_rules(&self) -> bool {
        let run = self.session().run.as_ref();
        run.is_some_and(|run| {
            run.restricted != self.restricted_tools() || !self.denied_grants().is_empty()
        })
    }

    /// The hosts that were approved before there was a rule against them.
    pub(super) fn denied_grants(&self) -> Vec<Grant> {
        let book = self.rule_book();
        let is_denied = |grant: &&Grant| {
            let ruling = book.judge(&ToolRequest::of(None, Some(grant), &[]), "fetch");
            ruling.verdict == RuleVerdict::Deny && ruling.rule.is_some()
        };
        let grants = self.session().grants.iter();
        grants.filter(is_denied).cloned().collect()
    }

    /// Leaves it open if a person must answer.
    pub(super) fn apply_ruling(&mut self, open: Interaction, ruling: Ruling) {
        let answer = match ruling.verdict {
            RuleVerdict::Allow => open.approval(),
            RuleVerdict::Deny => Some(open.rejection()),
            RuleVerdict::Ask => None,
        };
        let Some(answer) = answer else { return };
        let by = if ruling.rule.is_some() {
            "rule"
        } else {
            "policy"
        };
        let mut resolved = answer.into_event(open.id, by);
        resolved.rule = ruling.rule;
        resolved.level = ruling.level;
        self.emit(Event::InteractionResolved(resolved));
    }

    /// The option may have been offered before there were rules.
    pub(super) fn check_keeps_asking(
        &self,
        open: &Interaction,
        answer: &Answer,
    ) -> Result<(), Refusal> {
        let mut options = open.options.iter();
        let chosen = options.find(|option| Some(&option.option_id) == answer.option_id.as_ref());
        if chosen.is_some_and(PermissionOption::stops_asking) && !self.restricted_tools().is_empty()
        {
            return Err(Refusal::InvalidResponse(
                "that option would stop the agent from asking, and there are deny or ask rules; \
                 approve it once, with `remember`"
                    .into(),
            ));
        }
        Ok(())
    }

    /// The session's own rules, with those that this answer adds.
    pub(super) fn remembering(
        &self,
        open: &Interaction,
        answer: &Answer,
        remember: Remember,
    ) -> Result<Rules, Refusal> {
        let is_approved = answer.decision == Decision::Approved;
        let added = match remember {
            Remember::Rule(rule) => vec![rule],
            Remember::Narrowest if is_approved => {
                self.rule_book().rules_to_remember(&open.tool_request)
            }
            Remember::Narrowest => {
                Vec::from_iter(self.rule_book().rule_against(&open.tool_request))
            }
        };
        if added.is_empty() {
            return Err(Refusal::InvalidResponse(
                "no rule can say just this, or a deny or ask rule would still come first; leave \
                 out `remember`, or give it a rule"
                    .into(),
            ));
        }
        let mut rules = self.session().settings.rules.clone();
        let list = if is_approved {
            &mut rules.allow
        } else {
            &mut rules.deny
        };
        for rule in added {
            if !list.contains(&rule) {
                list.push(rule);
            }
        }
        if to_json(&rules).len() > limit::RULES_BYTES {
            return Err(Refusal::InvalidResponse(format!(
                "the session's rules would be over {} KiB; remove some with `session:configure`",
                limit::RULES_BYTES / 1024
            )));
        }
        Ok(rules)
    }
}
