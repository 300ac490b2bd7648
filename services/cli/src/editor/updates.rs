//! Events as ACP spells them.

use anyhow::{Result, anyhow};
use daybook_api::{InteractionResponse, PendingInteraction};
use daybook_domain::{
    Decision, Event, Fields, InteractionId, InteractionKind, Json, Outcome, SessionUpdated, Step,
    TurnEnded, name_of, text_block,
};
use serde_json::{Value, json};

/// The update that shows the agent's output, if the step is that.
pub fn of(step: Step) -> Option<Fields> {
    let (kind, mut fields) = match step {
        Step::Text(delta) => return Some(chunk("agent_message_chunk", &text_block(&delta.text))),
        Step::Reasoning(delta) => {
            return Some(chunk("agent_thought_chunk", &text_block(&delta.text)));
        }
        Step::ToolCall(call) => {
            let fields = call.fields.with("toolCallId", &call.id.to_string());
            if call.is_new {
                let title = call.title.as_deref().unwrap_or("a tool call");
                ("tool_call", fields.with("title", &title))
            } else {
                ("tool_call_update", fields)
            }
        }
        Step::Other(Event::PlanUpdated(plan)) if plan.0.contains_key("entries") => ("plan", plan),
        Step::Other(Event::UsageUpdated(usage)) => ("usage_update", usage),
        // The others are about modes and models, which cannot be changed from here.
        Step::Other(Event::AgentUpdate(update)) if update.0.contains_key("availableCommands") => {
            ("available_commands_update", update)
        }
        Step::Other(Event::SessionUpdated(SessionUpdated {
            title: Some(title), ..
        })) => (
            "session_info_update",
            Fields::default().with("title", &title),
        ),
        _ => return None,
    };
    fields
        .0
        .retain(|name, _| !["turn_id", "actor"].contains(&name.as_str()));
    Some(fields.with("sessionUpdate", &kind))
}

pub fn chunk(kind: &str, block: &Fields) -> Fields {
    Fields::default()
        .with("sessionUpdate", &kind)
        .with("content", block)
}

/// The reply to `session/prompt`.
pub fn ending(ended: &TurnEnded) -> Result<Value> {
    match (ended.outcome, ended.stop_reason.as_deref()) {
        (Outcome::Cancelled, _) => Ok(json!({"stopReason": "cancelled"})),
        (_, Some(reason @ ("end_turn" | "max_tokens" | "max_turn_requests" | "refusal"))) => {
            Ok(json!({"stopReason": reason}))
        }
        (outcome, _) => Err(anyhow!(
            "the turn ended as {}: {}",
            name_of(&outcome),
            ended.error.as_deref().unwrap_or_default()
        )),
    }
}

/// The method and the parameters that put an interaction to the person.
pub fn request(open: &PendingInteraction) -> (&'static str, Value) {
    match open.kind {
        InteractionKind::Approval => {
            let mut call = Fields::default()
                .with("toolCallId", &open.id)
                .with("title", &open.title);
            call.0.extend(open.tool_call.clone().unwrap_or_default().0);
            (
                "session/request_permission",
                json!({"sessionId": open.session_id, "toolCall": call, "options": open.options}),
            )
        }
        InteractionKind::Question => {
            let form = json!({"sessionId": open.session_id, "mode": "form", "message": open.title, "requestedSchema": open.schema});
            ("elicitation/create", form)
        }
    }
}

/// `None` if the editor gave no answer, which leaves the interaction to someone else.
pub fn response(id: InteractionId, result: &Value) -> Option<InteractionResponse> {
    Some(
        match (
            result["outcome"]["optionId"].as_str(),
            result["action"].as_str(),
        ) {
            (Some(option), _) => InteractionResponse::choose(id, option.into()),
            (None, Some("accept")) => InteractionResponse::answer(
                id,
                Json::of(&result["content"]).read().unwrap_or_default(),
            ),
            (None, Some(_)) => InteractionResponse::decide(id, Decision::Rejected),
            (None, None) => return None,
        },
    )
}
