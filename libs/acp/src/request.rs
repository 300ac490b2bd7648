//! The two things that an agent may ask of its host, and the replies to them.

use std::collections::VecDeque;

use daybook_domain::{Answer, Ask, Decision, Fields, InteractionKind, PermissionOption, limit};
use serde_json::{Value, json};

use crate::{
    message::{INVALID_PARAMS, METHOD_NOT_FOUND},
    surrogates::mend,
};

const MAX_OPTIONS: usize = 16;
const REMEMBERED_CALLS: usize = 32;

/// The titles and kinds of the last tool calls, which a permission request may leave out.
#[derive(Default)]
pub struct RecentCalls(VecDeque<Fields>);

impl RecentCalls {
    pub fn note(&mut self, call: &Fields) {
        let brief = call.0.iter().filter(|(name, value)| {
            matches!(name.as_str(), "toolCallId" | "title" | "kind")
                && value.text().len() <= 4 * limit::PREVIEW_CHARS
        });
        self.0.push_front(Fields(
            brief
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
        ));
        self.0.truncate(REMEMBERED_CALLS);
    }

    fn complete(&self, mut call: Fields) -> Fields {
        let known = self
            .0
            .iter()
            .find(|known| known.0.get("toolCallId") == call.0.get("toolCallId"));
        let mut whole = known.cloned().unwrap_or_default();
        whole.0.append(&mut call.0);
        whole
    }
}

/// An error is the reply to give at once.
pub fn read(method: &str, params: &str, calls: &RecentCalls) -> Result<Ask, (i64, &'static str)> {
    let params: Fields = serde_json::from_str(&mend(params)).unwrap_or_default();
    let title = |text: Option<String>, default: &str| {
        limit::first_chars(text.as_deref().unwrap_or(default), limit::PREVIEW_CHARS).to_owned()
    };
    let details = |name| {
        let mut fields = params.get::<Fields>(name).unwrap_or_default();
        fields.0.remove("blob");
        fields
    };
    match method {
        "session/request_permission" => {
            let mut options: Vec<PermissionOption> = params
                .get("options")
                .ok_or((INVALID_PARAMS, "options are missing"))?;
            options.retain(|option| option.option_id.len() + option.kind.len() <= 500);
            options.truncate(MAX_OPTIONS);
            options
                .iter_mut()
                .for_each(|option| option.name = limit::first_chars(&option.name, 200).into());
            let call = calls.complete(details("toolCall"));
            let title = title(call.get("title"), "a tool call");
            Ok(Ask {
                kind: InteractionKind::Approval,
                title,
                options,
                tool_call: Some(call),
                schema: None,
            })
        }
        "elicitation/create" if params.0.contains_key("requestedSchema") => Ok(Ask {
            kind: InteractionKind::Question,
            title: title(params.get("message"), "a question"),
            options: Vec::new(),
            tool_call: None,
            schema: Some(details("requestedSchema")),
        }),
        "elicitation/create" => Err((INVALID_PARAMS, "only forms are supported")),
        _ => Err((METHOD_NOT_FOUND, "Method not found")),
    }
}

pub fn result(kind: InteractionKind, answer: &Answer) -> Value {
    match (kind, answer.decision, &answer.option_id) {
        (InteractionKind::Approval, _, Some(id)) => {
            json!({"outcome": {"outcome": "selected", "optionId": id}})
        }
        (InteractionKind::Approval, _, None) => json!({"outcome": {"outcome": "cancelled"}}),
        (InteractionKind::Question, Decision::Approved, _) => {
            json!({"action": "accept", "content": answer.content})
        }
        (InteractionKind::Question, Decision::Rejected, _) => json!({"action": "decline"}),
        (InteractionKind::Question, Decision::Cancelled, _) => json!({"action": "cancel"}),
    }
}
