//! Reads a session's whole conversation for an export, a page of events at a time.

use bytes::Bytes;
use daybook_api::ExportFormat;
use daybook_domain::{Fields, Right, Scope, Seq, Stored, TurnId};
use daybook_store::{SessionRow, TurnRow};
use futures::Stream;

use super::{call::Call, sessions};
use crate::{
    export::{Exporter, TurnHeading, is_exported},
    failure::Result,
};

/// The events in `after + 1 ..= until`, as `turn` counts them.
struct Stretch {
    turn: TurnRow,
    after: Seq,
    until: Seq,
    /// With one, it is the event that has the turn's prompt.
    heading: Option<TurnHeading>,
}

/// The conversation as it is now. The stream fails rather than leave something out.
pub async fn export(call: Call, format: ExportFormat) -> Result<impl Stream<Item = Result<Bytes>>> {
    call.admit("session:export", Scope::Read, Some(Right::Read))
        .await?;
    let row = call.load_session().await?;
    let turns = call.store().turns(&row, TurnId(0), false, usize::MAX);
    let stretches = stretches(&row, turns.await?);
    let mut exporter = Exporter::new(format, sessions::view_of(&call, row.clone()).await?);
    Ok(async_stream::try_stream! {
        let mut history = call.store().history(&row.log);
        for Stretch { turn, mut after, until, heading } in stretches {
            let is_prompt = heading.is_some();
            if let Some(heading) = heading {
                exporter.begin_turn(heading);
            }
            while after < until {
                let page = history.page(&turn, after, until).await?;
                after = page.last().map_or(until, |last| last.seq);
                for event in page.iter().filter(|event| is_prompt || is_exported(event)) {
                    // A turn can end in the queue while another runs.
                    if event.kind == "turn.ended" && Some(event.seq) != turn.ended {
                        continue;
                    }
                    let event = with_its_blob(&call, event).await?;
                    if is_prompt {
                        exporter.add_prompt(&event)?;
                    } else {
                        exporter.add(&event)?;
                    }
                    if let Some(text) = exporter.take_if_large() {
                        check_still_allowed(&call).await?;
                        yield text.into();
                    }
                }
            }
        }
        check_still_allowed(&call).await?;
        yield exporter.finish().into();
    })
}

/// Turns come in the order in which they ran, which is not always that of their ids.
fn stretches(row: &SessionRow, mut turns: Vec<TurnRow>) -> Vec<Stretch> {
    let head = row.log.head;
    // The turns' rows may be newer than the log's.
    turns.retain(|turn| turn.inheritance.is_some() || turn.queued <= head);
    turns.sort_by_key(|turn| {
        let position = turn.started.or(turn.ended).unwrap_or(Seq(u64::MAX));
        (turn.inheritance.is_none(), position)
    });

    let mut stretches = Vec::new();
    for &turn in &turns {
        let heading = TurnHeading {
            turn_id: turn.id,
            inherited: turn.inheritance.is_some(),
            rewound: turn.is_rewound(&row.session),
        };
        stretches.push(Stretch {
            turn,
            after: Seq(turn.queued.0 - 1),
            until: turn.queued,
            heading: Some(heading),
        });
        let (after, until) = match (turn.started, turn.ended) {
            (Some(started), _) => (started, turn.next_started.unwrap_or(head)),
            (None, Some(ended)) => (Seq(ended.0 - 1), ended),
            (None, None) => continue,
        };
        stretches.push(Stretch {
            turn,
            after,
            until: match turn.inheritance {
                Some(_) => until,
                None => until.min(head),
            },
            heading: None,
        });
    }

    // Shell commands and files can come before the first turn of its own.
    let own = turns.iter().filter(|turn| turn.inheritance.is_none());
    let first_started = own.filter_map(|turn| turn.started).min();
    let before_turns = Stretch {
        turn: TurnRow::NONE,
        after: Seq(0),
        until: first_started.unwrap_or(head).min(head),
        heading: None,
    };
    let inherited = stretches.partition_point(|stretch| stretch.turn.inheritance.is_some());
    stretches.insert(inherited, before_turns);
    stretches
}

/// The event, with the fields that were too large for it in place of their preview.
async fn with_its_blob(call: &Call, event: &Stored) -> Result<Stored> {
    let mut event = event.clone();
    // An agent can write any id into its updates.
    if let Some(id) = event.blob()
        && let Some(blob) = call.store().blob(&call.session_ref()?, &id).await?
    {
        let mut data: Fields = serde_json::from_str(&event.data)?;
        data.remove("blob");
        data.remove("preview");
        let turn_id = data.select(&["turn_id"], usize::MAX);
        data.extend(&serde_json::from_slice(&blob)?);
        data.remove("turn_id");
        data.extend(&turn_id);
        event.data = daybook_domain::to_json(&data);
    }
    Ok(event)
}

/// A purge erases the events that are yet to be read, so that the export would seem to end well.
async fn check_still_allowed(call: &Call) -> Result<()> {
    call.load_session().await?;
    call.check_still_admitted().await
}
