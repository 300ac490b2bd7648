//! Opening and answering approvals and questions.

use std::time::Duration;

use super::Draft;
use crate::{
    Accepted, Actor, Answer, Ask, Event, Interaction, InteractionId, InteractionOpened,
    InteractionResolved, Refusal, RequestNo, Response, limit,
};

const ID_PREFIX: &str = "int_";

impl Draft<'_> {
    pub(super) fn open_interaction(
        &mut self,
        request: RequestNo,
        outstanding: Vec<RequestNo>,
        ask: Ask,
    ) {
        let session = self.session();
        if session.pending().count().max(outstanding.len()) >= limit::OPEN_INTERACTIONS {
            let limit = limit::OPEN_INTERACTIONS;
            self.invalid_report(format!("more than {limit} interactions are open"));
            return;
        }
        let id = InteractionId::known(format!("{ID_PREFIX}{}", session.interactions_opened));

        let cancelling = session.turn.as_ref().is_some_and(|turn| turn.cancelling);
        let details = ask.tool_call.as_ref().or(ask.schema.as_ref());
        let timeout = session
            .settings
            .approval_timeout_ms
            .map(Duration::from_millis);
        self.emit(Event::InteractionOpened(InteractionOpened {
            id,
            kind: ask.kind,
            title: ask.title,
            turn_id: session.running_turn_id(),
            options: ask.options,
            blob: details.and_then(|details| details.get("blob")),
            tool_call: ask.tool_call,
            schema: ask.schema,
            deadline: timeout.map(|timeout| self.context.now.plus(timeout)),
            grant: ask.grant,
            request,
            outstanding,
        }));
        if cancelling {
            self.close_interactions(|_| true);
        } else {
            self.answer_by_policy();
        }
    }

    pub(super) fn answer_by_policy(&mut self) {
        let policy = self.session().settings.permissions;
        for open in self.pending_where(|_| true) {
            if let Some(answer) = open.by_policy(policy) {
                self.resolve(open.id, answer, "policy");
            }
        }
    }

    pub(super) fn respond(
        &mut self,
        id: &InteractionId,
        response: Response,
        by: &Actor,
    ) -> Result<Accepted, Refusal> {
        let Some(open) = self.session().pending().find(|open| open.id == *id) else {
            if self.was_opened(id) {
                return Err(Refusal::AlreadyAnswered(id.clone()));
            }
            return Err(Refusal::NoInteraction(id.clone()));
        };
        let answer = open.by_person(response)?;
        self.resolve(id.clone(), answer, by.name());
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
        self.emit(Event::InteractionResolved(InteractionResolved {
            id,
            decision: answer.decision,
            by: by.into(),
            option_id: answer.option_id,
            answer: answer.content,
        }));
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
