//! What follows a commit: callers get their replies, viewers the events, the publisher the batch,
//! and runs their directives. Any of these messages can be lost without harm.

use daybook_bus::{Bus, DirectiveMessage, LiveEvents, encode, frame, subject};
use daybook_domain::{Event, LogName, Prompt, Seq, Session, Stage};
use daybook_store::{BatchId, OpenLog, Result, Store};
use daybook_telemetry::metrics;

use super::{Term, skip_unreadable};
use crate::{
    effects::Effects,
    projector::Projector,
    publisher::{Committed, Outgoing},
};

/// With one more event, a message still fits in NATS's 1 MiB.
const LIVE_BYTES: usize = 256 * 1024;

pub(super) async fn round(term: &Term, batch: Option<BatchId>, effects: Effects) -> Result<()> {
    let bus = &term.projector.bus;
    for reply in effects.replies {
        bus.send(reply.to, reply.payload).await;
    }
    let mut committed = Vec::new();
    for (log, events) in term.logs.new_events() {
        let Some(last) = events.last() else { continue };
        metrics::count_committed(events.len());
        let outgoing: Vec<_> = events
            .iter()
            .map(|event| Outgoing::new(&log.name, event))
            .collect();
        send_live(bus, &log.name, &outgoing).await;
        committed.push(Committed {
            log: log.clone(),
            events: outgoing,
            is_purged: last.is_tombstone(),
        });
    }
    if let Some(batch) = batch {
        term.publisher.hand_over(batch, committed);
    }
    let sessions = term.logs.caches.sessions.in_round();
    for (name, log) in sessions {
        for recorded in log.uncommitted() {
            metrics::count_ending(name.tenant(), &recorded.event);
        }
    }
    for news in effects.forge_news {
        term.forge_news.send(news).ok();
    }
    for session in effects.owed_directives {
        skip_unreadable(send_directive(&term.projector, &sessions[&session.log()]).await)?;
    }
    Ok(())
}

async fn send_live(bus: &Bus, log: &LogName, mut events: &[Outgoing]) {
    while let Some(first) = events.first() {
        let mut lines = Vec::new();
        let mut head = LiveEvents {
            first: first.seq,
            last: first.seq,
            time: first.time,
            ends_something: false,
        };
        while lines.len() < LIVE_BYTES
            && let Some(event) = events.split_off_first()
        {
            lines.extend_from_slice(&event.line);
            lines.push(b'\n');
            head.last = event.seq;
            head.ends_something |= Event::ENDINGS.contains(&&*event.kind);
        }
        bus.send(subject::live(log), frame(&head, &lines)).await;
    }
}

async fn send_directive(projector: &Projector, log: &OpenLog<Session>) -> Result<()> {
    let Some(session) = log.state() else {
        return Ok(());
    };
    let (Some(run), Some(directive)) = (&session.run, session.directive()) else {
        return Ok(());
    };
    let prompt = match directive.turn.map(|turn| turn.stage) {
        Some(Stage::Offered(seq)) => queued_prompt(&projector.leader_store, log, seq).await?,
        Some(_) | None => None,
    };
    let subject = subject::directives(&session.settings.pool, &run.runner);
    projector
        .bus
        .send(subject, encode(&DirectiveMessage { directive, prompt }))
        .await;
    Ok(())
}

/// The prompt in the `turn.queued` or `turn.edited` at `seq`.
async fn queued_prompt(store: &Store, log: &OpenLog<Session>, seq: Seq) -> Result<Option<Prompt>> {
    let recorded = match log
        .uncommitted()
        .iter()
        .find(|recorded| recorded.seq == seq)
    {
        Some(recorded) => Some(recorded.clone()),
        None => store.event(log.log().key, seq).await?.decode()?,
    };
    let event = recorded.map(|recorded| recorded.event);
    let Some(Event::TurnQueued(queued) | Event::TurnEdited(queued)) = event else {
        return Ok(None);
    };
    Ok(Some(Prompt {
        input: queued.input,
        blob: queued.blob,
        sender: queued.sender,
        traceparent: queued.traceparent,
    }))
}
