//! Translates a conversation into ACP messages, and the editor's answers back.
//!
//! What Daybook itself says has the schema crate's types. What an agent or a person wrote stays raw
//! JSON, because those types would drop the fields and kinds that they do not know.

use agent_client_protocol_schema::v1::{
    CLIENT_METHOD_NAMES, ContentChunk, PromptResponse, RequestPermissionOutcome,
    RequestPermissionResponse, SessionInfoUpdate, SessionUpdate, StopReason,
};
use anyhow::{Result, bail};
use daybook_api::{InteractionResponse, PendingInteraction};
use daybook_domain::{
    Decision, Event, Fields, InteractionId, InteractionKind, Json, Outcome, PermissionOption,
    SessionId, Step, ToolCallStep, TurnEnded, TurnQueued, name_of, text_block,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::terminal::blob_hint;

/// The parameters of `session/update`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateNotification<'a> {
    pub session_id: &'a SessionId,
    pub update: Json,
}

/// A request that puts an interaction to the person.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum InteractionRequest<'a> {
    Permission {
        session_id: &'a SessionId,
        tool_call: Fields,
        options: &'a [PermissionOption],
    },
    Elicitation {
        session_id: &'a SessionId,
        mode: &'static str,
        message: &'a str,
        requested_schema: Option<&'a Fields>,
    },
}

#[derive(Deserialize)]
struct ElicitationResult {
    action: String,
    content: Option<Json>,
}

impl<'a> InteractionRequest<'a> {
    pub fn new(open: &'a PendingInteraction) -> Self {
        match open.kind {
            InteractionKind::Approval => {
                // ACP needs these two. The agent's own take their place if it gave them.
                let mut tool_call = Fields::default()
                    .with("toolCallId", &open.id)
                    .with("title", &open.title);
                if let Some(given) = &open.tool_call {
                    tool_call.extend(given);
                }
                Self::Permission {
                    session_id: &open.session_id,
                    tool_call: with_blob_hint(tool_call),
                    options: &open.options,
                }
            }
            InteractionKind::Question => Self::Elicitation {
                session_id: &open.session_id,
                mode: "form",
                message: &open.title,
                requested_schema: open.schema.as_ref(),
            },
        }
    }

    pub fn method(&self) -> &'static str {
        match self {
            Self::Permission { .. } => CLIENT_METHOD_NAMES.session_request_permission,
            Self::Elicitation { .. } => CLIENT_METHOD_NAMES.elicitation_create,
        }
    }
}

/// `None` if the editor gave no answer, which leaves the interaction to someone else.
pub fn interaction_response(
    open: PendingInteraction,
    result: &Json,
) -> Option<InteractionResponse> {
    match open.kind {
        InteractionKind::Approval => permission_response(open.id, result.read()?),
        InteractionKind::Question => Some(elicitation_response(open.id, result.read()?)),
    }
}

/// The update that shows this step, if an editor has a use for it.
pub fn update_of(step: Step) -> Option<Json> {
    let update = match step {
        Step::Text(delta) => agent_message(delta.text),
        Step::Reasoning(delta) => {
            let chunk = ContentChunk::new(delta.text.into());
            Json::of(&SessionUpdate::AgentThoughtChunk(chunk))
        }
        Step::ToolCall(call) => tool_call_update(call),
        Step::Other(Event::PlanUpdated(plan)) if plan.contains("entries") => {
            raw_update("plan", plan)
        }
        Step::Other(Event::UsageUpdated(usage)) => raw_update("usage_update", usage),
        Step::Media { block, .. } => raw_update(
            "agent_message_chunk",
            Fields::default().with("content", &block),
        ),
        Step::Other(Event::SessionUpdated(updated)) => {
            let info = SessionInfoUpdate::new().title(updated.title?);
            Json::of(&SessionUpdate::SessionInfoUpdate(info))
        }
        _ => return None,
    };
    Some(update)
}

pub fn agent_message(text: String) -> Json {
    let chunk = ContentChunk::new(text.into());
    Json::of(&SessionUpdate::AgentMessageChunk(chunk))
}

/// An update for each of the prompt's content blocks.
pub fn user_message(prompt: &TurnQueued) -> Vec<Json> {
    let mut blocks: Vec<Fields> = prompt.input.read().unwrap_or_default();
    if let Some(blob) = &prompt.blob {
        blocks.push(text_block(&format!("\n{}", blob_hint(blob))));
    }
    let chunk = |block| {
        raw_update(
            "user_message_chunk",
            Fields::default().with("content", block),
        )
    };
    blocks.iter().map(chunk).collect()
}

/// The reply to `session/prompt`. An ending that ACP has no stop reason for is an error.
pub fn prompt_response(ended: &TurnEnded) -> Result<PromptResponse> {
    let stop_reason = match (ended.outcome, ended.stop_reason.as_deref()) {
        (Outcome::Cancelled, _) => StopReason::Cancelled,
        (_, Some("end_turn")) => StopReason::EndTurn,
        (_, Some("max_tokens")) => StopReason::MaxTokens,
        (_, Some("max_turn_requests")) => StopReason::MaxTurnRequests,
        (_, Some("refusal")) => StopReason::Refusal,
        (outcome, _) => {
            let error = ended.error.as_deref().unwrap_or_default();
            bail!("the turn ended as {}: {error}", name_of(&outcome));
        }
    };
    Ok(PromptResponse::new(stop_reason))
}

/// ACP needs an id on every step of a call, and a title on the first.
fn tool_call_update(mut call: ToolCallStep) -> Json {
    // An editor shows calls in one list.
    if call.fields.contains("subagent") {
        call.title = call.title.map(|title| format!("↳ {title}"));
        if call.fields.contains("title") {
            call.fields.insert("title", &call.title);
        }
    }
    let fields = with_blob_hint(call.fields).with("toolCallId", &call.id.to_string());
    if call.is_new {
        let title = call.title.as_deref().unwrap_or("a tool call");
        raw_update("tool_call", fields.with("title", &title))
    } else {
        raw_update("tool_call_update", fields)
    }
}

/// An editor knows nothing of blobs, and would show such a call as one that has no details.
fn with_blob_hint(call: Fields) -> Fields {
    let Some(blob) = call.get("blob") else {
        return call;
    };
    let preview: String = call.get("preview").unwrap_or_default();
    let text = text_block(&format!("{preview}\n{}", blob_hint(&blob)));
    call.with("content", &json!([{"type": "content", "content": text}]))
}

/// The fields as they came, but for those that Daybook added.
fn raw_update(kind: &str, mut fields: Fields) -> Json {
    fields.remove("turn_id");
    fields.remove("actor");
    Json::of(&fields.with("sessionUpdate", &kind))
}

fn permission_response(
    id: InteractionId,
    result: RequestPermissionResponse,
) -> Option<InteractionResponse> {
    let RequestPermissionOutcome::Selected(selected) = result.outcome else {
        return None;
    };
    Some(InteractionResponse::choose(
        id,
        selected.option_id.to_string(),
    ))
}

fn elicitation_response(id: InteractionId, result: ElicitationResult) -> InteractionResponse {
    if result.action != "accept" {
        return InteractionResponse::decide(id, Decision::Rejected);
    }
    let answer = result.content.and_then(|content| content.read());
    InteractionResponse::answer(id, answer.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use daybook_domain::{Conversation, Event, Seq};
    use serde_json::{Value, json};

    use super::{update_of, user_message};

    #[test]
    fn a_prompt_or_a_call_that_is_in_a_blob_names_it() {
        let event = |kind, data: Value| Event::decode(kind, &data.to_string()).unwrap().unwrap();
        let prompt = json!({"turn_id": 0, "origin": "prompt", "input": [], "blob": "b1"});
        let Event::TurnQueued(prompt) = event("turn.queued", prompt) else {
            unreachable!()
        };
        let call = event("tool.called", json!({"preview": "{", "blob": "b1"}));
        let call = update_of(Conversation::default().add(Seq(1), call));

        for update in [user_message(&prompt).pop(), call] {
            assert!(update.unwrap().text().contains("sessions blob SESSION b1"));
        }
    }

    #[test]
    fn a_call_without_an_id_gets_one_and_keeps_its_unknown_fields() {
        let mut conversation = Conversation::default();
        let mut update = |seq, kind, data: Value| -> Value {
            let event = Event::decode(kind, &data.to_string()).unwrap().unwrap();
            let step = conversation.add(Seq(seq), event);
            update_of(step).unwrap().read().unwrap()
        };

        let called = update(7, "tool.called", json!({"turn_id": 0, "novel": [1]}));
        let expected = json!({
            "sessionUpdate": "tool_call",
            "toolCallId": "daybook-call-7",
            "title": "a tool call",
            "novel": [1],
        });
        assert_eq!(called, expected);

        let updated = update(8, "tool.updated", json!({"turn_id": 0, "status": "odd"}));
        let expected = json!({
            "sessionUpdate": "tool_call_update",
            "toolCallId": "daybook-call-7",
            "status": "odd",
        });
        assert_eq!(updated, expected);
    }
}
