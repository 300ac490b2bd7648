//! The MCP tools. Each is one or a few actions, with an answer that is short enough for a model to read.

use daybook_api::{
    CancelTurn, HistoryQuery, NewPrompt, NewSession, NoArg, Paging, SessionFilter, TurnQuery,
    TurnView,
    action::{
        CancelPrompt, CreateSession, GetTurn, ListMessages, ListPending, ListSessions, ReadSession,
        Respond, SubmitPrompt,
    },
    parse_argument,
};
use daybook_domain::{LogName, Message, Status, TurnId, limit};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{actions::wait_for, call::Call, failure::Result};

const MESSAGE_CHARS: usize = 8_000;

macro_rules! tools {
    ($($name:literal $run:ident($arg:ty) $purpose:literal,)*) => {
        pub fn all() -> Vec<Tool> {
            let annotations = |name| ToolAnnotations::new().read_only(only_reads(name));
            vec![$(Tool::new($name, $purpose, JsonObject::new()).with_input_schema::<$arg>().with_annotations(annotations($name)),)*]
        }

        /// `None` if there is no such tool.
        pub async fn perform(call: &Call, name: &str, argument: &[u8]) -> Option<(&'static str, Result<Value>)> {
            match name {
                $($name => Some(($name, async { $run(call, parse_argument(argument)?).await }.await)),)*
                _ => None,
            }
        }
    };
}

tools! {
    "remote_session_create" create(Create) "Starts a remote coding session, by default in the workspace last used.",
    "remote_session_send" send(Send) "Queues a prompt, without waiting. Get the reply with remote_session_read.",
    "remote_session_read" read(Read) "Reads a session's status, last messages and, once it is idle, its final answer.",
    "remote_session_list" list(Paging) "Lists sessions, last updated first.",
    "remote_session_cancel" cancel(Cancel) "Cancels a session's running turn.",
    "remote_session_answer" answer(Answer) "Answers an approval or a question from a session's `pending`.",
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
struct Send {
    session_id: String,
    prompt: String,
    /// Sending the same id again queues no second prompt.
    message_id: Option<String>,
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
struct Cancel {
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
}

pub fn only_reads(tool: &str) -> bool {
    tool.ends_with("_read") || tool.ends_with("_list")
}

async fn create(
    call: &Call,
    Create {
        title,
        prompt,
        workspace_id,
        adapter,
        model,
    }: Create,
) -> Result<Value> {
    let mut new: NewSession = argument(
        json!({"title": title, "prompt": prompt, "workspaceId": workspace_id, "adapter": adapter, "model": model}),
    )?;
    if new.workspace_id.is_none() {
        new.workspace_id = call
            .store()
            .last_used_workspace(call.tenant())
            .await?
            .map(|workspace| workspace.id);
    }
    let session = call.perform::<CreateSession>(new).await?.session;
    Ok(json!({"sessionId": session.id, "workspaceId": session.workspace_id}))
}

async fn send(
    call: &Call,
    Send {
        session_id,
        prompt,
        message_id,
    }: Send,
) -> Result<Value> {
    let key = message_id.map(|id| format!("mcp {session_id} {id}"));
    let call = on(call, &session_id).keyed(key.as_deref().map(str::as_bytes), &[prompt.as_bytes()]);
    Ok(
        json!({"state": "accepted", "turn_id": call.perform::<SubmitPrompt>(NewPrompt::text(&prompt)).await?.turn_id}),
    )
}

async fn read(
    call: &Call,
    Read {
        session_id,
        limit,
        wait_ms,
    }: Read,
) -> Result<Value> {
    let call = &on(call, &session_id);
    call.permit::<ReadSession>()?;
    if wait_ms.is_some() {
        let follower = call
            .gateway
            .feeds
            .follow(LogName::Session(call.name()?))
            .await?;
        let settled =
            || async { Ok((call.row().await?.session.status() != Status::Running).then_some(())) };
        follower.until(call, wait_for(wait_ms), settled).await?;
    }
    // The status is read first, so what follows is at least as new as it is.
    let session = call.perform::<ReadSession>(NoArg {}).await?;
    let newest = |limit| HistoryQuery {
        newest_first: Some(true),
        cursor: None,
        limit: Some(limit),
    };
    let history = call
        .perform::<ListMessages>(newest(limit.unwrap_or(20)))
        .await?;
    let last = match session.status {
        Status::Idle => last_ended(call).await?,
        Status::Running | Status::AwaitingApproval | Status::AwaitingQuestion => None,
    };
    let final_text = last
        .as_ref()
        .and_then(|turn| turn.final_text.as_deref())
        .filter(|text| !text.is_empty());
    let is_cut = |turn: &TurnView| {
        final_text.is_some_and(|text| {
            text.len() < turn.text.len() && text.chars().count() == limit::FINAL_TEXT_CHARS
        })
    };
    let message = |message: &Message| {
        let text = limit::last_chars(&message.text, MESSAGE_CHARS);
        json!({"role": message.role, "text": text, "turn_id": message.turn_id, "truncated": text.len() < message.text.len()})
    };
    Ok(json!({
        "title": session.title,
        "status": session.status,
        "waiting": session.waiting,
        "messages": history.items.iter().rev().map(message).collect::<Vec<_>>(),
        "hasEarlierMessages": history.has_more,
        "finalAssistantText": final_text,
        "finalAssistantTextTruncated": last.as_ref().is_some_and(is_cut),
        "outcome": last.as_ref().map(|turn| turn.outcome),
        "turnError": last.as_ref().map(|turn| &turn.error),
        "pending": call.perform::<ListPending>(NoArg {}).await?,
    }))
}

/// Not always the newest, as a prompt can go before those that wait. `None` if any has yet to end.
async fn last_ended(call: &Call) -> Result<Option<TurnView>> {
    let rows = call
        .store()
        .turns(
            call.row().await?.log.key,
            TurnId(u64::MAX),
            true,
            limit::QUEUED_TURNS + 1,
        )
        .await?;
    let last = rows
        .iter()
        .max_by_key(|row| row.ended)
        .filter(|_| rows.iter().all(|row| row.ended.is_some()));
    let Some(last) = last else { return Ok(None) };
    call.perform::<GetTurn>(TurnQuery {
        turn_id: last.id,
        wait_ms: None,
    })
    .await
    .map(Some)
}

async fn list(call: &Call, Paging { cursor, limit }: Paging) -> Result<Value> {
    let filter = SessionFilter {
        cursor,
        limit: limit.or(Some(20)),
        ..SessionFilter::default()
    };
    let page = call.perform::<ListSessions>(filter).await?.map(|session| {
        json!({"sessionId": session.id, "title": session.title, "status": session.status, "workspaceId": session.workspace_id})
    });
    Ok(json!({"sessions": page.items, "cursor": page.cursor}))
}

async fn cancel(call: &Call, Cancel { session_id }: Cancel) -> Result<Value> {
    let turn = on(call, &session_id)
        .perform::<CancelPrompt>(CancelTurn::default())
        .await?;
    Ok(
        json!({"state": if turn.is_some() { "cancelled" } else { "idle" }, "turn_id": turn.map(|turn| turn.turn_id)}),
    )
}

async fn answer(
    call: &Call,
    Answer {
        session_id,
        id,
        decision,
        option_id,
        answer,
    }: Answer,
) -> Result<Value> {
    let response =
        argument(json!({"id": id, "decision": decision, "optionId": option_id, "answer": answer}))?;
    on(call, &session_id).perform::<Respond>(response).await?;
    Ok(json!({"state": "answered"}))
}

/// An id that could name no session is an unknown one.
fn on(call: &Call, session: &str) -> Call {
    Call {
        session: session.parse().ok(),
        ..call.clone()
    }
}

/// The tools take plain strings, whose schemas every model accepts. The action's own type then checks them.
fn argument<T: serde::de::DeserializeOwned>(value: Value) -> Result<T> {
    Ok(parse_argument(value.to_string().as_bytes())?)
}
