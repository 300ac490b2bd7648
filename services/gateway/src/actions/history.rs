//! Reading what happened: events, turns, messages and blobs.

use std::time::Duration;

use daybook_api::{
    Code, EventQuery, HistoryQuery, Page, TurnQuery, TurnState, TurnView,
    action::{GetBlob, GetTurn, ListEvents, ListMessages, ListTurns},
    cloud_event,
};
use daybook_domain::{
    BlobId, Event, Fields, Json, LogName, Message, Refusal, Seq, Stored, TurnId, limit,
};
use daybook_store::{History, TurnRow};

use super::{PAGE_BYTES, Pair, page_size, read_cursor, wait_for};
use crate::{
    call::{Call, Handle},
    failure::Result,
    feed::Follower,
};

impl Handle for ListEvents {
    async fn handle(call: &Call, query: EventQuery) -> Result<Page<Json>> {
        let after = read_cursor(query.cursor.as_deref())?
            .map(Seq)
            .or(query.after)
            .unwrap_or_default();
        let (limit, log) = (
            page_size(query.limit.or(Some(usize::MAX)))?,
            call.row().await?.log,
        );
        let events = call.store().events(log.key, after, log.head, limit).await?;
        let cursor = events
            .last()
            .filter(|last| last.seq < log.head)
            .map(|last| last.seq.to_string());
        let items = events
            .iter()
            .map(|event| Json::from_text(cloud_event(&log.name, event)));
        Ok(Page {
            items: items.collect::<serde_json::Result<_>>()?,
            has_more: cursor.is_some(),
            cursor,
        })
    }
}

impl Handle for GetTurn {
    async fn handle(call: &Call, query: TurnQuery) -> Result<TurnView> {
        let wait = wait_for(query.wait_ms);
        // Its turns outlast a purge until they are erased.
        call.row().await?;
        turn(
            call,
            query.turn_id,
            follower_if_waiting(call, wait).await?,
            wait,
        )
        .await
    }
}

impl Handle for ListTurns {
    async fn handle(call: &Call, query: HistoryQuery) -> Result<Page<TurnView>> {
        let (limit, backward) = (page_size(query.limit)?, query.newest_first.unwrap_or(false));
        let from =
            read_cursor(query.cursor.as_deref())?.unwrap_or(if backward { u64::MAX } else { 0 });
        let log = call.row().await?.log;
        let (mut history, mut items, mut bytes) = (call.store().history(&log), Vec::new(), 0);
        for row in call
            .store()
            .turns(log.key, TurnId(from), backward, limit + 1)
            .await?
        {
            if items.len() == limit || bytes >= PAGE_BYTES {
                return Ok(Page {
                    items,
                    has_more: true,
                    cursor: Some(row.id.to_string()),
                });
            }
            bytes += items.push_mut(view(&mut history, &row).await?).text.len();
        }
        Ok(Page {
            items,
            has_more: false,
            cursor: None,
        })
    }
}

impl Handle for ListMessages {
    /// The cursor is a turn, and how many of its messages were on earlier pages.
    async fn handle(call: &Call, query: HistoryQuery) -> Result<Page<Message>> {
        let (limit, backward) = (page_size(query.limit)?, query.newest_first.unwrap_or(false));
        let start = Pair(if backward { u64::MAX } else { 0 }, 0);
        let Pair(from, mut seen) = read_cursor(query.cursor.as_deref())?.unwrap_or(start);
        let log = call.row().await?.log;
        let (mut history, mut items, mut bytes) = (call.store().history(&log), Vec::new(), 0);
        for row in call
            .store()
            .turns(log.key, TurnId(from), backward, limit + 2)
            .await?
        {
            let full = |items: &[Message], bytes| items.len() == limit || bytes >= PAGE_BYTES;
            let rest = |items, place| {
                Ok(Page {
                    items,
                    has_more: true,
                    cursor: Some(format!("{}.{place}", row.id)),
                })
            };
            if full(&items, bytes) {
                return rest(items, 0);
            }
            let mut messages = history.messages(&row).await?;
            if backward {
                messages.reverse();
            }
            for (place, message) in messages
                .into_iter()
                .enumerate()
                .skip(std::mem::take(&mut seen))
            {
                if full(&items, bytes) {
                    return rest(items, place);
                }
                bytes +=
                    message.text.len() + message.tool_calls.iter().map(Fields::size).sum::<usize>();
                items.push(message);
            }
        }
        Ok(Page {
            items,
            has_more: false,
            cursor: None,
        })
    }
}

impl Handle for GetBlob {
    async fn handle(call: &Call, id: BlobId) -> Result<Json> {
        let payload = call.store().blob(&call.row().await?.name, &id).await?;
        Ok(serde_json::from_slice(&payload.ok_or_else(|| {
            Code::NoBlob.because("the session has no such blob")
        })?)?)
    }
}

pub(super) async fn follower_if_waiting(call: &Call, wait: Duration) -> Result<Option<Follower>> {
    if wait.is_zero() {
        Ok(None)
    } else {
        call.gateway
            .feeds
            .follow(LogName::Session(call.name()?))
            .await
            .map(Some)
    }
}

/// The turn, once it has ended or `wait` is over.
pub(super) async fn turn(
    call: &Call,
    id: TurnId,
    follower: Option<Follower>,
    wait: Duration,
) -> Result<TurnView> {
    let find = async || match call.store().turn(&call.name()?, id).await? {
        Some(found) => Ok(found),
        None => call.row().await.and(Err(Refusal::NoTurn(id).into())),
    };
    let mut found = None;
    if let Some(follower) = follower {
        found = follower
            .until(call, wait, || async {
                Ok(Some(find().await?).filter(|(_, row)| row.ended.is_some()))
            })
            .await?;
    }
    let (log, row) = match found {
        Some(found) => found,
        None => find().await?,
    };
    view(&mut call.store().history(&log), &row).await
}

async fn view(history: &mut History<'_>, row: &TurnRow) -> Result<TurnView> {
    let (mut text, mut truncated, mut ended) = (String::new(), false, None);
    let before = row.started.or(row.ended.map(|ended| Seq(ended.0 - 1)));
    if let Some(before) = before {
        let visit = |stored: &Stored| {
            if matches!(&*stored.kind, "text.delta" | "turn.ended") {
                match stored.decode()?.event {
                    Event::Text(delta) if delta.turn_id == Some(row.id) => {
                        truncated |=
                            limit::append_keeping(&mut text, &delta.text, limit::READ_TURN_BYTES);
                    }
                    Event::TurnEnded(end) if end.turn_id == row.id => ended = Some(end),
                    _ => {}
                }
            }
            Ok(())
        };
        history
            .each(before, row.ended.unwrap_or(history.head()), visit)
            .await?;
    }
    let state = match (&ended, row.started) {
        (Some(_), _) => TurnState::Ended,
        (None, Some(_)) => TurnState::Running,
        (None, None) => TurnState::Queued,
    };
    let (outcome, stop_reason, error, usage, final_text) = ended
        .map(|end| {
            (
                Some(end.outcome),
                end.stop_reason,
                end.error,
                end.usage,
                Some(end.final_text),
            )
        })
        .unwrap_or_default();
    Ok(TurnView {
        turn_id: row.id,
        state,
        outcome,
        stop_reason,
        error,
        usage,
        text,
        truncated,
        final_text,
        sequence: row.queued,
    })
}
