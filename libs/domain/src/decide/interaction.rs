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
            return self.invalid_report(format!(
                "more than {} interactions are open",
                limit::OPEN_INTERACTIONS
            ));
        }
        let policy = session.settings.permissions;
        let cancelling = session.turn.as_ref().is_some_and(|turn| turn.cancelling);
        let tool_kind: String = ask
            .tool_call
            .as_ref()
            .and_then(|call| call.get("kind"))
            .unwrap_or_default();
        self.emit(Event::InteractionOpened(InteractionOpened {
            id: InteractionId::known(format!("{ID_PREFIX}{}", session.interactions_opened)),
            kind: ask.kind,
            title: ask.title,
            turn_id: session.turn.as_ref().map(|turn| turn.id),
            options: ask.options,
            blob: ask
                .tool_call
                .as_ref()
                .or(ask.schema.as_ref())
                .and_then(|details| details.get("blob")),
            tool_call: ask.tool_call,
            schema: ask.schema,
            deadline: session
                .settings
                .approval_timeout_ms
                .map(|ms| self.context.now.plus(Duration::from_millis(ms))),
            request,
            outstanding,
        }));
        if cancelling {
            self.close_interactions(|_| true);
        } else {
            self.resolve_each("policy", |open| {
                open.by_policy(policy, &tool_kind)
                    .filter(|_| open.request == request)
            });
        }
    }

    pub(super) fn respond(
        &mut self,
        id: &InteractionId,
        response: Response,
        by: &Actor,
    ) -> Result<Accepted, Refusal> {
        let session = self.session();
        let Some(open) = session.pending().find(|open| open.id == *id) else {
            let number = id
                .as_str()
                .strip_prefix(ID_PREFIX)
                .and_then(|number| number.parse::<u64>().ok());
            let was_opened = number.is_some_and(|number| number < session.interactions_opened);
            return Err(if was_opened {
                Refusal::AlreadyAnswered(id.clone())
            } else {
                Refusal::NoInteraction(id.clone())
            });
        };
        let answer = open.by_person(response)?;
        self.resolve(id.clone(), answer, by.name());
        Ok(Accepted::Done)
    }

    pub(super) fn expire_interactions(&mut self) {
        let now = self.context.now;
        self.resolve_each("deadline", |open| {
            open.deadline
                .filter(|due| *due <= now)
                .map(|_| open.rejection())
        });
    }

    pub(super) fn close_interactions(&mut self, which: impl Fn(&Interaction) -> bool) {
        self.resolve_each("system", |open| which(open).then_some(Answer::CANCELLED));
    }

    fn resolve_each(&mut self, by: &str, answer: impl Fn(&Interaction) -> Option<Answer>) {
        let answers: Vec<_> = self
            .session()
            .pending()
            .filter_map(|open| Some((open.id.clone(), answer(open)?)))
            .collect();
        for (id, answer) in answers {
            self.resolve(id, answer, by);
        }
    }

    pub(super) fn resolve(
        &mut self,
        id: InteractionId,
        Answer {
            decision,
            option_id,
            content,
        }: Answer,
        by: &str,
    ) {
        let resolved = InteractionResolved {
            id,
            decision,
            by: by.into(),
            option_id,
            answer: content,
        };
        self.emit(Event::InteractionResolved(resolved));
    }
}
