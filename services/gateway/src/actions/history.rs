//! Reading what happened: events, turns, messages and blobs.

use std::time::Duration;

use bytes::Bytes;
use daybook_api::{
    Code, EventQuery, HistoryQuery, Page, TurnQuery, TurnState, TurnView,
    action::{GetBlob, GetTurn, ListEvents, ListMessages, ListTurns},
    cloud_event, inherited_cloud_event,
};
use daybook_domain::{
    BlobId, Event, Fields, Json, Message, Refusal, Right, Scope, Seq, Stored, TurnId, TurnText,
    Usage, limit,
};
use daybook_store::{History, Log, SessionRow, TurnRow};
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
        let SessionRow { log, session, .. } = call.load_session().await?;
        let store = call.store();
        if query.inherited != Some(true) {
            let events = store.events(log.key, after, log.head, limit).await?;
            return page_of_events(&events, log.head, |event| cloud_event(&log.name, event));
        }
        let Some(heritage) = &session.heritage else {
            return Ok(Page::last(Vec::new()));
        };
        let events = store
            .inherited_events(&heritage.inheritance, after, limit)
            .await?;
        page_of_events(&events, heritage.inherited_head, |event| {
            inherited_cloud_event(&log.name, event)
        })
    }
}

fn page_of_events(
    events: &[Stored],
    head: Seq,
    to_line: impl Fn(&Stored) -> String,
) -> Result<Page<Json>> {
    let mut items = Vec::with_capacity(events.len());
    for event in events {
        items.push(Json::from_text(&to_line(event))?);
    }
    Ok(match events.last() {
        Some(last) if last.seq < head => Page::with_more(items, last.seq.to_string()),
        Some(_) | None => Page::last(items),
    })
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
        let loaded = call.load_session().await?;
        let mut history = call.store().history(&loaded.log);
        let mut items = Vec::new();
        let mut bytes = 0;
        for row in call
            .store()
            .turns(&loaded, TurnId(from), backward, limit + 1)
            .await?
        {
            if items.len() == limit || bytes >= PAGE_BYTES {
                return Ok(Page::with_more(items, row.id.to_string()));
            }
            let turn = view(&mut history, &row, row.is_rewound(&loaded.session)).await?;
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
        let loaded = call.load_session().await?;
        let mut history = call.store().history(&loaded.log);
        let mut items = Vec::new();
        let mut bytes = 0;
        let is_full = |items: &[Message], bytes| items.len() == limit || bytes >= PAGE_BYTES;
        for row in call
            .store()
            .turns(&loaded, TurnId(from), backward, limit + 2)
            .await?
        {
            if is_full(&items, bytes) {
                return Ok(Page::with_more(items, format!("{}.0", row.id)));
            }
            let mut messages = history.messages(&row).await?;
            if backward {
                messages.reverse();
            }
            let is_rewound = row.is_rewound(&loaded.session);
            for (place, mut message) in messages.into_iter().enumerate().skip(seen) {
                if is_full(&items, bytes) {
                    return Ok(Page::with_more(items, format!("{}.{place}", row.id)));
                }
                bytes += message.text.len();
                bytes += message.tool_calls.iter().map(Fields::size).sum::<usize>();
                message.rewound = is_rewound;
                message.inherited = row.inheritance.is_some();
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
    call.admit("events:follow", Scope::Read, Some(Right::Read))
        .await?;
    let follower = call.follow_session().await?;
    let log = call.load_session().await?.log;
    Ok(Viewer::new(call, follower, log, cursor).into_frames())
}

/// The turn that ended last, which is not always the newest, as a prompt can go before those that
/// wait. After a rewind it is the one that was gone back to. `None` if any has yet to end.
pub async fn last_ended_turn(call: &Call) -> Result<Option<TurnView>> {
    call.admit_like::<GetTurn>().await?;
    let loaded = call.load_session().await?;
    let store = call.store();
    let newest = limit::QUEUED_TURNS + 1;
    let mut rows = store.turns(&loaded, TurnId(u64::MAX), true, newest).await?;
    if rows.iter().any(|row| row.ended.is_none()) {
        return Ok(None);
    }
    rows.retain(|row| row.inheritance.is_none() && !row.is_rewound(&loaded.session));
    if rows.is_empty() {
        rows = store.conversation(&loaded, loaded.log.head, 1).await?;
    }
    match rows.iter().max_by_key(|row| row.ended) {
        Some(last) => Ok(Some(read_turn(call, last.id).await?)),
        None => Ok(None),
    }
}

pub(super) async fn read_turn(call: &Call, id: TurnId) -> Result<TurnView> {
    let (log, row) = find_turn(call, id).await?;
    view_one(call, &log, &row).await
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
        Some((log, row)) => view_one(call, &log, &row).await,
        None => read_turn(call, id).await,
    }
}

/// As many as can be the turn's unheard steers. There are none while it runs.
pub(super) async fn events_after_end(call: &Call, id: TurnId) -> Result<Vec<Event>> {
    let (log, row) = find_turn(call, id).await?;
    let after = row.ended.unwrap_or(log.head);
    let mut events = Vec::new();
    for stored in call
        .store()
        .events(log.key, after, log.head, limit::STEERS)
        .await?
    {
        events.extend(stored.decode()?.map(|recorded| recorded.event));
    }
    Ok(events)
}

async fn find_turn(call: &Call, id: TurnId) -> Result<(Log, TurnRow)> {
    if let Some((log, row)) = call.store().turn(&call.session_ref()?, id).await? {
        // The answer to a repeated prompt comes from its receipt, whoever repeats it.
        if log.is_private {
            call.load_session().await?;
        }
        return Ok((log, row));
    }
    // If the session is missing too, that is the answer.
    let loaded = call.load_session().await?;
    match call.store().turns(&loaded, id, false, 1).await?.pop() {
        Some(inherited) if inherited.id == id => Ok((loaded.log, inherited)),
        Some(_) | None => Err(Refusal::NoTurn(id).into()),
    }
}

fn first_turn(backward: bool) -> u64 {
    if backward { u64::MAX } else { 0 }
}

async fn view_one(call: &Call, log: &Log, row: &TurnRow) -> Result<TurnView> {
    // Most reads are of a turn that runs or has just ended, and need not load the session.
    let may_be_rewound = row.ended.is_some_and(|ended| ended < log.head);
    let is_rewound = may_be_rewound && row.is_rewound(&call.load_session().await?.session);
    view(&mut call.store().history(log), row, is_rewound).await
}

async fn view(history: &mut History<'_>, row: &TurnRow, is_rewound: bool) -> Result<TurnView> {
    Ok(view_of(row, history.reply(row).await?, is_rewound))
}

pub(super) fn view_of(row: &TurnRow, reply: TurnText, is_rewound: bool) -> TurnView {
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
        rewound: is_rewound,
        inherited: row.inheritance.is_some(),
        sequence: row.queued,
    };
    if let Some(ended) = reply.ended {
        view.state = TurnState::Ended;
        view.outcome = Some(ended.outcome);
        view.stop_reason = ended.stop_reason;
        view.error = ended.error;
        if !view.inherited {
            view.usage = ended.usage;
        }
        view.final_text = Some(ended.final_text);
    }
    view
}
