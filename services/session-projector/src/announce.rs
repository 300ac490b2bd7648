//! What follows a commit: viewers get the events, runs their directives, callers their replies, and the publisher
//! the batch. Any of these messages can be lost without harm.

use std::collections::HashMap;

use async_nats::Subject;
use bytes::Bytes;
use daybook_bus::{Bus, DirectiveMessage, LiveEvents, encode, frame, subject};
use daybook_domain::{Event, LogName, Prompt, SessionRef, Stage, Stored, TurnQueued};
use daybook_store::{BatchId, Result, Store};
use daybook_telemetry::metrics;

use crate::{
    leader::Leader,
    offers::Offer,
    publisher::Outgoing,
    round::{Open, tolerate},
};

/// With one more event, a message still fits in NATS's 1 MiB.
const LIVE_BYTES: usize = 256 * 1024;

pub async fn round(
    leader: &mut Leader,
    batch: Option<BatchId>,
    logs: Vec<(&LogName, &[Stored])>,
    sessions: &HashMap<SessionRef, Open>,
    replies: Vec<(Subject, Bytes)>,
    offers: Vec<Offer>,
) -> Result<()> {
    let bus = &leader.projector.bus;
    for (inbox, payload) in replies {
        bus.send(inbox, payload).await;
    }
    let mut outgoing = Vec::new();
    for (log, events) in logs {
        let start = outgoing.len();
        metrics::count_committed(events.len());
        outgoing.extend(events.iter().map(|event| Outgoing::new(log, event)));
        send_live(bus, &outgoing[start..]).await;
    }
    if let Some(batch) = batch {
        leader.publisher.hand_over(batch, outgoing);
    }
    for (name, open) in sessions {
        open.recorded
            .iter()
            .for_each(|recorded| metrics::count_ending(&name.tenant, &recorded.event));
    }
    for offer in offers {
        leader.offers.try_send(offer).ok();
    }
    for open in sessions.values().filter(|open| open.owes_directive) {
        tolerate(send_directive(bus, &leader.projector.store, open).await)?;
    }
    Ok(())
}

async fn send_live(bus: &Bus, mut events: &[Outgoing]) {
    while let Some(first) = events.first() {
        let mut lines = Vec::new();
        let mut head = LiveEvents {
            first: first.seq,
            last: first.seq,
            time: first.time,
            ends_something: false,
        };
        while let Some(event) = events.first().filter(|_| lines.len() < LIVE_BYTES) {
            lines.extend_from_slice(&event.line);
            lines.push(b'\n');
            head.last = event.seq;
            head.ends_something |= Event::ENDINGS.contains(&&*event.kind);
            events = &events[1..];
        }
        bus.send(subject::live(&first.log), frame(&head, &lines))
            .await;
    }
}

async fn send_directive(bus: &Bus, store: &Store, open: &Open) -> Result<()> {
    let Some(session) = &open.cached.state else {
        return Ok(());
    };
    let Some((run, directive)) = session.run.as_ref().zip(session.directive()) else {
        return Ok(());
    };
    let mut prompt = None;
    if let Some((_, Stage::Offered(seq))) = directive.turn {
        let queued = match open.recorded.iter().find(|recorded| recorded.seq == seq) {
            Some(recorded) => recorded.event.clone(),
            None => store.event(open.cached.log.key, seq).await?.decode()?.event,
        };
        if let Event::TurnQueued(TurnQueued {
            input,
            blob,
            traceparent,
            ..
        }) = queued
        {
            prompt = Some(Prompt {
                input,
                blob,
                traceparent,
            });
        }
    }
    bus.send(
        subject::directives(&session.settings.pool, &run.runner),
        encode(&DirectiveMessage { directive, prompt }),
    )
    .await;
    Ok(())
}
