//! Opening and answering approvals and questions.

use std::time::Duration;

use super::Draft;
use crate::{
    Accepted, Answer, Ask, Decision, Event, IfBusy, Interaction, InteractionId, InteractionKind,
    InteractionOpened, Origin, Prompt, Refusal, Remarks, RequestNo, Requester, Response,
    RuleVerdict, SessionConfigured, limit,
};

const ID_PREFIX: &str = "int_";

impl Draft<'_> {
    pub(super) fn open_interaction(
        &mut self,
        request: RequestNo,
        outstanding: Vec<RequestNo>,
        mut ask: Ask,
    ) {
        let session = self.session();
        if session.pending().count().max(outstanding.len()) >= limit::OPEN_INTERACTIONS {
            let limit = limit::OPEN_INTERACTIONS;
            self.invalid_report(format!("more than {limit} interactions are open"));
            return;
        }
        let id = InteractionId::known(format!("{ID_PREFIX}{}", session.interactions_opened));

        if !self.restricted_tools().is_empty() {
            ask.options.retain(|option| !option.stops_asking());
        }
        let cancelling = session.turn.as_ref().is_some_and(|turn| turn.cancelling);
        let details = ask.tool_call.as_ref().or(ask.schema.as_ref());
        let timeout = session
            .settings
            .approval_timeout_ms
            .map(Duration::from_millis);
        let mut opened = InteractionOpened {
            id: id.clone(),
            kind: ask.kind,
            title: ask.title,
            turn_id: session.running_turn_id(),
            options: ask.options,
            blob: details.and_then(|details| details.get("blob")),
            tool_call: ask.tool_call,
            schema: ask.schema,
            deadline: timeout.map(|timeout| self.context.now.plus(timeout)),
            grant: ask.grant,
            rule: None,
            remember: Vec::new(),
            request,
            outstanding,
        };
        let book = self.rule_book();
        let tool_request = opened.tool_request(&session.settings);
        let ruling = book.judge(&tool_request, &opened.tool_kind());
        if ruling.verdict == RuleVerdict::Ask {
            opened.rule.clone_from(&ruling.rule);
            opened.remember = book.rules_to_remember(&tool_request);
        }
        self.emit(Event::InteractionOpened(opened));
        if cancelling {
            self.close_interactions(|_| true);
        } else if let Some(open) = self.pending_where(|open| open.id == id).pop() {
            self.apply_ruling(open, ruling);
        }
    }

    /// Answers those that are open, where the rules or the `permissions` now can.
    pub(super) fn answer_by_policy(&mut self) {
        for open in self.pending_where(|_| true) {
            let ruling = self.rule_book().judge(&open.tool_request, &open.tool_kind);
            self.apply_ruling(open, ruling);
        }
    }

    pub(super) fn respond(
        &mut self,
        id: &InteractionId,
        response: Response,
        Remarks { remember, reason }: Remarks,
        by: &Requester,
    ) -> Result<Accepted, Refusal> {
        let Some(open) = self.session().pending().find(|open| open.id == *id) else {
            if self.was_opened(id) {
                return Err(Refusal::AlreadyAnswered(id.clone()));
            }
            return Err(Refusal::NoInteraction(id.clone()));
        };
        let answer = open.by_person(response)?;
        self.check_keeps_asking(open, &answer)?;
        let rules = match remember {
            Some(_) if open.kind == InteractionKind::Question => {
                return Err(Refusal::InvalidResponse(
                    "only an approval can be remembered".into(),
                ));
            }
            Some(remember) => Some(self.remembering(open, &answer, remember)?),
            None => None,
        };
        if let Some(reason) = &reason {
            if answer.decision != Decision::Rejected {
                return Err(Refusal::InvalidResponse(
                    "a reason goes only with a refusal".into(),
                ));
            }
            // ACP's answer has no place for words.
            let words = Prompt {
                sender: by.principal.clone(),
                ..Prompt::text(&format!("I refused that: {reason}"))
            };
            self.submit(words, Origin::Prompt, IfBusy::Steer)?;
        }

        let mut resolved = answer.into_event(id.clone(), by.actor.name());
        resolved.reason = reason;
        self.emit(Event::InteractionResolved(resolved));
        if rules.is_some() {
            self.emit(Event::SessionConfigured(SessionConfigured {
                rules,
                ..SessionConfigured::default()
            }));
            self.answer_by_policy();
        }
        Ok(Accepted::Done)
    }

    pub(super) fn expire_interactions(&mut self) {
        let now = self.context.now;
        for open in self.pending_where(|open| open.deadline.is_some_and(|due| due <= now)) {
            let answer = open.rejection();
            self.resolve(open.id, answer, "deadline");
        }
    }

    pub(super) fn close_interactions(&mut self, which: impl Fn(&Interaction) -> bool) {
        for open in self.pending_where(which) {
            self.resolve(open.id, Answer::CANCELLED, "system");
        }
    }

    pub(super) fn resolve(&mut self, id: InteractionId, answer: Answer, by: &str) {
        self.emit(Event::InteractionResolved(answer.into_event(id, by)));
    }

    fn pending_where(&self, which: impl Fn(&Interaction) -> bool) -> Vec<Interaction> {
        self.session()
            .pending()
            .filter(|open| which(open))
            .cloned()
            .collect()
    }

    /// Ids are numbered, so the state need not keep the answered ones.
    fn was_opened(&self, id: &InteractionId) -> bool {
        let Some(number) = id.as_str().strip_prefix(ID_PREFIX) else {
            return false;
        };
        number
            .parse::<u64>()
            .is_ok_and(|number| number < self.session().interactions_opened)
    }
}
