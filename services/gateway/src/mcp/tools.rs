//! The MCP tools. Each is one or a few actions, with an answer that is short enough for a model to
//! read.

use daybook_api::{
    CancelTurn, HistoryQuery, NewPrompt, NewSession, NoArg, Paging, PendingInteraction,
    SessionChange, SessionFilter, TurnView,
    action::{
        CancelPrompt, ConfigureSession, CreateSession, ForkSession, ListMessages, ListPending,
        ListSessions, ReadOptions, ReadSession, Respond, SubmitPrompt,
    },
    parse_argument,
};
use daybook_domain::{IfBusy, Json, Message, Speaker, Status, limit};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::finding::{FileRead, FilesList, Search, file_read, files_list, search};
use crate::{
    actions::{self, Call},
    failure::Result,
};

const MESSAGE_CHARS: usize = 8_000;
pub(super) const DEFAULT_LIMIT: usize = 20;

macro_rules! tools {
    ($($name:literal $run:ident($arg:ty) $purpose:literal,)*) => {
        pub fn all() -> Vec<Tool> {
            vec![$(describe::<$arg>($name, $purpose),)*]
        }

        /// Returns the tool's name too. `None` if there is no such tool.
        pub async fn perform(
            call: &Call,
            name: &str,
            argument: &[u8],
        ) -> Option<(&'static str, Result<Json>)> {
            match name {
                $($name => {
                    let result = async { $run(call, parse_argument(argument)?).await }.await;
                    Some(($name, result.map(|data| Json::of(&data))))
                })*
                _ => None,
            }
        }
    };
}

tools! {
    "remote_session_create" create(Create)
        "Starts a remote coding session, by default in the workspace last used.",
    "remote_session_fork" fork(Fork)
        "Starts a new session with another's conversation and files, as of the end of a turn.",
    "remote_session_send" send(Send)
        "Queues a prompt or steers the running turn. Get the reply with remote_session_read.",
    "remote_session_options" options(OfSession)
        "Lists the models, modes and slash commands of a session's agent, and those in use.",
    "remote_session_configure" configure(Configure)
        "Changes a session's model or mode, from its next turn.",
    "remote_session_read" read(Read)
        "Reads a session's status, last messages and, once it is idle, its final answer.",
    "remote_session_list" list(Paging)
        "Lists sessions, last updated first.",
    "remote_session_search" search(Search)
        "Finds sessions by words in their titles, prompts, answers, commands and paths.",
    "remote_session_files_list" files_list(FilesList)
        "Lists a directory of a session's workspace.",
    "remote_session_file_read" file_read(FileRead)
        "Reads the start of a text file in a session's workspace.",
    "remote_session_cancel" cancel(OfSession)
        "Cancels a session's running turn.",
    "remote_session_answer" answer(Answer)
        "Answers an approval or a question from a session's `pending`.",
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Create {
    title: Option<String>,
    /// A first prompt.
    prompt: Option<String>,
    workspace_id: Option<String>,
    /// The kind of agent, such as `claude` or `codex`.
    adapter: Option<String>,
    model: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fork {
    session_id: String,
    /// The default is the last turn that has ended.
    #[serde(rename = "turn_id")]
    turn_id: Option<u64>,
    title: Option<String>,
    /// A first prompt for the fork.
    prompt: Option<String>,
    /// Another kind of agent, which gets the files and a transcript.
    adapter: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Send {
    session_id: String,
    prompt: String,
    /// Sending the same id again queues no second prompt.
    message_id: Option<String>,
    /// Give the words to the turn that is running, if there is one.
    steer: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Configure {
    session_id: String,
    model: Option<String>,
    mode: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Read {
    session_id: String,
    /// How many of the last messages to give. The default is 20.
    limit: Option<usize>,
    /// Wait up to this long for it to be idle or to need an answer.
    wait_ms: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct OfSession {
    session_id: String,
}

/// Give exactly one of `decision`, `optionId` and `answer`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Answer {
    session_id: String,
    /// From `pending`.
    id: String,
    /// `approved` or `rejected`.
    decision: Option<String>,
    option_id: Option<String>,
    /// For a question: an object that fits its schema.
    answer: Option<serde_json::Map<String, Value>>,
    /// Answer the same from now on, by the rules in the approval's `remember`.
    remember: Option<bool>,
    /// With `rejected`: why, for the remote agent.
    reason: Option<String>,
}

#[derive(Serialize)]
struct Reading {
    #[serde(flatten)]
    summary: Value,
    /// Apart from the rest, so that what an agent wrote is not read into a tree.
    pending: Vec<PendingInteraction>,
}

pub fn only_reads(tool: &str) -> bool {
    tool.ends_with("_read") || tool.ends_with("_list") || tool.ends_with("_search")
}

fn describe<A: JsonSchema + 'static>(name: &'static str, purpose: &'static str) -> Tool {
    Tool::new(name, purpose, JsonObject::new())
        .with_input_schema::<A>()
        .with_annotations(ToolAnnotations::new().read_only(only_reads(name)))
}

async fn create(call: &Call, create: Create) -> Result<Value> {
    let mut new: NewSession = argument(json!({
        "title": create.title,
        "prompt": create.prompt,
        "workspaceId": create.workspace_id,
        "adapter": create.adapter,
        "model": create.model,
    }))?;
    if new.workspace_id.is_none() {
        new.workspace_id = actions::last_used_workspace(call).await?;
    }
    let session = call.perform::<CreateSession>(new).await?.session;
    Ok(json!({"sessionId": session.id, "workspaceId": session.workspace_id}))
}

async fn fork(call: &Call, fork: Fork) -> Result<Value> {
    let new = argument(json!({
        "turn_id": fork.turn_id,
        "title": fork.title,
        "prompt": fork.prompt,
        "adapter": fork.adapter,
    }))?;
    let forked = call
        .on(&fork.session_id)
        .perform::<ForkSession>(new)
        .await?;
    let session = forked.created.session;
    Ok(json!({"sessionId": session.id, "forkedFrom": session.forked_from, "files": forked.files}))
}

async fn send(call: &Call, send: Send) -> Result<Value> {
    let key = send
        .message_id
        .map(|id| format!("mcp {} {id}", send.session_id));
    let call = call
        .on(&send.session_id)
        .with_idempotency_key(key.as_deref().map(str::as_bytes), &[send.prompt.as_bytes()]);
    let mut prompt = NewPrompt::text(&send.prompt);
    prompt.if_busy = (send.steer == Some(true)).then_some(IfBusy::Steer);
    let turn = call.perform::<SubmitPrompt>(prompt).await?;
    Ok(json!({"state": "accepted", "turn_id": turn.turn_id}))
}

async fn options(call: &Call, of: OfSession) -> Result<Value> {
    let call = call.on(&of.session_id);
    let options = call.perform::<ReadOptions>(NoArg {}).await?;
    Ok(json!({
        "model": options.model,
        "mode": options.mode,
        "models": Vec::from_iter(options.models.iter().map(|model| &model.id)),
        "modes": Vec::from_iter(options.modes.iter().map(|mode| &mode.id)),
        "commands": Vec::from_iter(options.commands.iter().map(|command| &command.name)),
    }))
}

async fn configure(call: &Call, configure: Configure) -> Result<Value> {
    let change = SessionChange {
        model: configure.model,
        mode: configure.mode,
        ..SessionChange::default()
    };
    let call = call.on(&configure.session_id);
    let session = call.perform::<ConfigureSession>(change).await?;
    Ok(json!({"model": session.model, "mode": session.mode}))
}

async fn read(call: &Call, read: Read) -> Result<Reading> {
    let call = &call.on(&read.session_id);
    if let Some(wait_ms) = read.wait_ms {
        actions::wait_while_running(call, wait_ms).await?;
    }
    // The status is read first, so what follows is at least as new as it is.
    let session = call.perform::<ReadSession>(NoArg {}).await?;
    let newest = HistoryQuery {
        newest_first: Some(true),
        cursor: None,
        limit: Some(read.limit.unwrap_or(DEFAULT_LIMIT)),
    };
    let history = call.perform::<ListMessages>(newest).await?;
    let messages: Vec<_> = history.items.iter().rev().map(shortened).collect();
    let last_turn = match session.status {
        Status::Idle => actions::last_ended_turn(call).await?,
        Status::Running | Status::AwaitingApproval | Status::AwaitingQuestion => None,
    };
    let last_turn = last_turn.as_ref();
    let summary = json!({
        "title": session.title,
        "status": session.status,
        "waiting": session.waiting,
        "messages": messages,
        "hasEarlierMessages": history.has_more,
        "finalAssistantText": last_turn.and_then(final_text),
        "finalAssistantTextTruncated": last_turn.is_some_and(final_text_is_cut),
        "outcome": last_turn.map(|turn| turn.outcome),
        "turnError": last_turn.map(|turn| &turn.error),
    });
    let pending = call.perform::<ListPending>(NoArg {}).await?;
    Ok(Reading { summary, pending })
}

fn shortened(message: &Message) -> Value {
    let text = limit::last_chars(&message.text, MESSAGE_CHARS);
    // A reply may be truncated for its tool calls alone, which are not shown here.
    let is_preview = message.role == Speaker::User && message.truncated;
    let mut shortened = json!({
        "role": message.role,
        "text": text,
        "turn_id": message.turn_id,
        "truncated": is_preview || text.len() < message.text.len(),
    });
    if message.rewound {
        shortened["rewound"] = true.into();
    }
    shortened
}

fn final_text(turn: &TurnView) -> Option<&str> {
    turn.final_text.as_deref().filter(|text| !text.is_empty())
}

fn final_text_is_cut(turn: &TurnView) -> bool {
    let Some(text) = final_text(turn) else {
        return false;
    };
    text.len() < turn.text.len() && text.chars().count() == limit::FINAL_TEXT_CHARS
}

async fn list(call: &Call, paging: Paging) -> Result<Value> {
    let filter = SessionFilter {
        cursor: paging.cursor,
        limit: Some(paging.limit.unwrap_or(DEFAULT_LIMIT)),
        ..SessionFilter::default()
    };
    let page = call.perform::<ListSessions>(filter).await?.map(|session| {
        json!({
            "sessionId": session.id,
            "title": session.title,
            "status": session.status,
            "workspaceId": session.workspace_id,
        })
    });
    Ok(json!({"sessions": page.items, "cursor": page.cursor}))
}

async fn cancel(call: &Call, cancel: OfSession) -> Result<Value> {
    let call = call.on(&cancel.session_id);
    Ok(
        match call.perform::<CancelPrompt>(CancelTurn::default()).await? {
            Some(turn) => json!({"state": "cancelled", "turn_id": turn.turn_id}),
            None => json!({"state": "idle", "turn_id": null}),
        },
    )
}

async fn answer(call: &Call, answer: Answer) -> Result<Value> {
    let response = argument(json!({
        "id": answer.id,
        "decision": answer.decision,
        "optionId": answer.option_id,
        "answer": answer.answer,
        "remember": answer.remember,
        "reason": answer.reason,
    }))?;
    call.on(&answer.session_id)
        .perform::<Respond>(response)
        .await?;
    Ok(json!({"state": "answered"}))
}

/// The tools take plain strings, whose schemas every model accepts. The action's own type then
/// checks them.
fn argument<T: serde::de::DeserializeOwned>(value: Value) -> Result<T> {
    Ok(parse_argument(value.to_string().as_bytes())?)
}
