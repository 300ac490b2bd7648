//! The two things that an agent may ask of its host, and the replies to them.

use std::collections::VecDeque;

use daybook_domain::{Answer, Ask, Decision, Fields, InteractionKind, limit};
use serde_json::json;

use crate::{
    message::{INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND},
    repair::repair,
    subagents,
    update::Updates,
};

const REMEMBERED_CALLS: usize = 32;

/// The JSON-RPC error with which a request is answered at once.
#[derive(Clone, Copy)]
pub struct Rejection {
    pub code: i64,
    pub reason: &'static str,
}

impl Rejection {
    pub const TOO_MANY: Self = Self {
        code: INTERNAL_ERROR,
        reason: "too many open requests",
    };
    const NO_OPTIONS: Self = Self {
        code: INVALID_PARAMS,
        reason: "options are missing",
    };
    const NOT_A_FORM: Self = Self {
        code: INVALID_PARAMS,
        reason: "only forms are supported",
    };
    const UNKNOWN_METHOD: Self = Self {
        code: METHOD_NOT_FOUND,
        reason: "Method not found",
    };
}

/// The titles, kinds and targets of the last tool calls, which a permission request may leave out.
#[derive(Default)]
pub struct RecentCalls {
    newest_first: VecDeque<Fields>,
}

impl RecentCalls {
    pub fn note(&mut self, call: &Fields) {
        let summary = call.select(&["toolCallId", "title", "kind"], 4 * limit::PREVIEW_CHARS);
        self.newest_first.push_front(summary);
        self.newest_first.truncate(REMEMBERED_CALLS);
        self.note_target(call);
    }

    /// Only the call and its updates have Codex's MCP tool, and opencode's file and directory.
    pub fn note_target(&mut self, update: &Fields) {
        let Some(input) = update.get::<Fields>("rawInput") else {
            return;
        };
        let target = input.select(
            &["server", "tool", "filePath", "workdir"],
            4 * limit::PREVIEW_CHARS,
        );
        if !target.is_empty()
            && let Some(place) = self.place_of(update)
        {
            self.newest_first[place].insert("rawInput", &target);
        }
    }

    /// Adds what is remembered of the call. Its own fields win.
    fn complete(&self, call: &Fields) -> Fields {
        let Some(place) = self.place_of(call) else {
            return call.clone();
        };
        let mut whole = self.newest_first[place].clone();
        let target = whole.get::<Fields>("rawInput");
        whole.extend(call);
        if let Some(mut input) = target
            && let Some(own) = call.get("rawInput")
        {
            input.extend(&own);
            whole.insert("rawInput", &input);
        }
        whole
    }

    fn place_of(&self, call: &Fields) -> Option<usize> {
        let id = call.text_of("toolCallId");
        let mut known = self.newest_first.iter();
        known.position(|known| known.text_of("toolCallId") == id)
    }
}

pub fn read(method: &str, params: &str, updates: &Updates) -> Result<Ask, Rejection> {
    let params: Fields = serde_json::from_str(&repair(params)).unwrap_or_default();
    let mut ask = match method {
        "session/request_permission" => read_approval(&params, updates)?,
        "elicitation/create" => read_question(&params)?,
        _ => return Err(Rejection::UNKNOWN_METHOD),
    };
    ask.cut_labels();
    Ok(ask)
}

fn read_approval(params: &Fields, updates: &Updates) -> Result<Ask, Rejection> {
    let options = params.get("options").ok_or(Rejection::NO_OPTIONS)?;
    let mut call = details(params, "toolCall");
    if let Some(speaker) = updates.subagents.speaker(params.text_of("sessionId")) {
        subagents::mark(&speaker, &mut call);
    }
    let call = updates.calls.complete(&call);
    Ok(Ask {
        grant: None,
        kind: InteractionKind::Approval,
        title: call.get("title").unwrap_or("a tool call".into()),
        options,
        tool_call: Some(call),
        schema: None,
    })
}

fn read_question(params: &Fields) -> Result<Ask, Rejection> {
    if !params.contains("requestedSchema") {
        return Err(Rejection::NOT_A_FORM);
    }
    Ok(Ask {
        grant: None,
        kind: InteractionKind::Question,
        title: params.get("message").unwrap_or("a question".into()),
        options: Vec::new(),
        tool_call: None,
        schema: Some(details(params, "requestedSchema")),
    })
}

fn details(params: &Fields, name: &str) -> Fields {
    let mut fields: Fields = params.get(name).unwrap_or_default();
    // In an event, this name means that the rest was moved to a blob.
    fields.remove("blob");
    fields
}

/// The `result` of the reply that gives the agent its answer.
pub fn result(kind: InteractionKind, answer: &Answer) -> Fields {
    let result = Fields::default();
    match (kind, answer.decision, &answer.option_id) {
        (InteractionKind::Approval, _, Some(id)) => {
            result.with("outcome", &json!({"outcome": "selected", "optionId": id}))
        }
        (InteractionKind::Approval, _, None) => {
            result.with("outcome", &json!({"outcome": "cancelled"}))
        }
        (InteractionKind::Question, Decision::Approved, _) => result
            .with("action", &"accept")
            .with("content", &answer.content),
        (InteractionKind::Question, Decision::Rejected, _) => result.with("action", &"decline"),
        (InteractionKind::Question, Decision::Cancelled, _) => result.with("action", &"cancel"),
    }
}
