//! Reading what happened: events, turns, messages and blobs.

use std::time::Duration;

use bytes::Bytes;
use daybook_api::{
    Code, EventQuery, HistoryQuery, Page, TurnQuery, TurnState, TurnView,
    action::{GetBlob, GetTurn, ListEvents, ListMessages, ListTurns},
    cloud_event,
};
use daybook_domain::{BlobId, Fields, Json, Message, Refusal, Scope, Seq, TurnId, Usage, limit};
use daybook_store::{History, Log, TurnRow};
use futures::Stream;

use super::{
    call::{Call, Handle},
    paging::{LARGEST_PAGE_SIZE, page_size, read_cursor, read_pair},
    waiting::wait_time,
};
use crate::{failure::Result, feed::Follower, viewer::Viewer};

/// A page of turns or messages ends early once it is this large.
const PAGE_BYTES: usize = 4 * 1024 * 1024;

impl Handle for ListEvents {
    async fn handle(call: &Call, query: EventQuery) -> Result<Page<Json>> {
        let cursor = read_cursor(query.cursor.as_deref())?.map(Seq);
        let after = cursor.or(query.after).unwrap_or_default();
        let limit = page_size(query.limit.or(Some(LARGEST_PAGE_SIZE)))?;
        let log = call.load_session().await?.log;
        let events = call.store().events(log.key, after, log.head, limit).await?;
        let mut items = Vec::with_capacity(events.len());
        for event in &events {
            items.push(Json::from_text(&cloud_event(&log.name, event))?);
        }
        Ok(match events.last() {
            Some(last) if last.seq < log.head => Page::with_more(items, last.seq.to_string()),
            Some(_) | None => Page::last(items),
        })
    }
}

impl Handle for GetTurn {
    async fn handle(call: &Call, query: TurnQuery) -> Result<TurnView> {
        // Its turns outlast a purge until they are erased.
        call.load_session().await?;
        let wait = wait_time(query.wait_ms);
        if wait.is_zero() {
            return read_turn(call, query.turn_id).await;
        }
        wait_for_turn(call, query.turn_id, call.follow_session().await?, wait).await
    }
}

impl Handle for ListTurns {
    async fn handle(call: &Call, query: HistoryQuery) -> Result<Page<TurnView>> {
        let limit = page_size(query.limit)?;
        let backward = query.newest_first.unwrap_or(false);
        let from = read_cursor(query.cursor.as_deref())?.unwrap_or(first_turn(backward));
        let log = call.load_session().await?.log;
        let mut history = call.store().history(&log);
        let mut items = Vec::new();
        let mut bytes = 0;
        for row in call
            .store()
            .turns(log.key, TurnId(from), backward, limit + 1)
            .await?
        {
            if items.len() == limit || bytes >= PAGE_BYTES {
                return Ok(Page::with_more(items, row.id.to_string()));
            }
            let turn = view(&mut history, &row).await?;
            bytes += turn.text.len();
            items.push(turn);
        }
        Ok(Page::last(items))
    }
}

impl Handle for ListMessages {
    /// The cursor is a turn, and how many of its messages were on earlier pages.
    async fn handle(call: &Call, query: HistoryQuery) -> Result<Page<Message>> {
        let limit = page_size(query.limit)?;
        let backward = query.newest_first.unwrap_or(false);
        let (from, mut seen) = match &query.cursor {
            Some(cursor) => read_pair(cursor)?,
            None => (first_turn(backward), 0),
        };
        let log = call.load_session().await?.log;
        let mut history = call.store().history(&log);
        let mut items = Vec::new();
        let mut bytes = 0;
        let is_full = |items: &[Message], bytes| items.len() == limit || bytes >= PAGE_BYTES;
        for row in call
            .store()
            .turns(log.key, TurnId(from), backward, limit + 2)
            .await?
        {
            if is_full(&items, bytes) {
                return Ok(Page::with_more(items, format!("{}.0", row.id)));
            }
            let mut messages = history.messages(&row).await?;
            if backward {
                messages.reverse();
            }
            for (place, message) in messages.into_iter().enumerate().skip(seen) {
                if is_full(&items, bytes) {
                    return Ok(Page::with_more(items, format!("{}.{place}", row.id)));
                }
                bytes += message.text.len();
                bytes += message.tool_calls.iter().map(Fields::size).sum::<usize>();
                items.push(message);
            }
            seen = 0;
        }
        Ok(Page::last(items))
    }
}

impl Handle for GetBlob {
    async fn handle(call: &Call, id: BlobId) -> Result<Json> {
        let session = call.load_session().await?.name;
        match call.store().blob(&session, &id).await? {
            Some(payload) => Ok(Json::from_text(&String::from_utf8_lossy(&payload))?),
            None => Err(Code::NoBlob.because("the session has no such blob").into()),
        }
    }
}

/// The session's events after `cursor`, as SSE frames.
pub async fn event_stream(call: Call, cursor: Seq) -> Result<impl Stream<Item = Bytes>> {
    call.caller.require(Scope::Read, "following events")?;
    let follower = call.follow_session().await?;
    let log = call.load_session().await?.log;
    Ok(Viewer::new(call.gateway, call.caller, follower, log, cursor).into_frames())
}

/// The turn that ended last, which is not always the newest, as a prompt can go before those that
/// wait. `None` if any has yet to end.
pub async fn last_ended_turn(call: &Call) -> Result<Option<TurnView>> {
    call.permit::<GetTurn>()?;
    let log = call.load_session().await?.log;
    let newest = limit::QUEUED_TURNS + 1;
    let rows = call
        .store()
        .turns(log.key, TurnId(u64::MAX), true, newest)
        .await?;
    if rows.iter().any(|row| row.ended.is_none()) {
        return Ok(None);
    }
    match rows.iter().max_by_key(|row| row.ended) {
        Some(last) => Ok(Some(read_turn(call, last.id).await?)),
        None => Ok(None),
    }
}

pub(super) async fn read_turn(call: &Call, id: TurnId) -> Result<TurnView> {
    let (log, row) = find_turn(call, id).await?;
    view(&mut call.store().history(&log), &row).await
}

/// The turn, once it has ended or `wait` is over.
pub(super) async fn wait_for_turn(
    call: &Call,
    id: TurnId,
    follower: Follower,
    wait: Duration,
) -> Result<TurnView> {
    let if_ended = || async {
        let found = find_turn(call, id).await?;
        Ok(Some(found).filter(|(_, row)| row.ended.is_some()))
    };
    match call.wait_until(follower, wait, if_ended).await? {
        Some((log, row)) => view(&mut call.store().history(&log), &row).await,
        None => read_turn(call, id).await,
    }
}

async fn find_turn(call: &Call, id: TurnId) -> Result<(Log, TurnRow)> {
    if let Some(found) = call.store().turn(&call.session_ref()?, id).await? {
        return Ok(found);
    }
    // If the session is missing too, that is the answer.
    call.load_session().await?;
    Err(Refusal::NoTurn(id).into())
}

fn first_turn(backward: bool) -> u64 {
    if backward { u64::MAX } else { 0 }
}

async fn view(history: &mut History<'_>, row: &TurnRow) -> Result<TurnView> {
    let reply = history.reply(row).await?;
    let mut view = TurnView {
        turn_id: row.id,
        state: if row.started.is_some() {
            TurnState::Running
        } else {
            TurnState::Queued
        },
        outcome: None,
        stop_reason: None,
        error: None,
        usage: Usage::default(),
        text: reply.text,
        truncated: reply.truncated,
        final_text: None,
        sequence: row.queued,
    };
    if let Some(ended) = reply.ended {
        view.state = TurnState::Ended;
        view.outcome = Some(ended.outcome);
        view.stop_reason = ended.stop_reason;
        view.error = ended.error;
        view.usage = ended.usage;
        view.final_text = Some(ended.final_text);
    }
    Ok(view)
}
