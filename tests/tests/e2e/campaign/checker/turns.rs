//! A log has no gap, one run at a time, and turns that end once with all their text: P2, P4, P5 and
//! P10.

use daybook_tests::prelude::*;

use super::{
    Record,
    log::{entries, list, tag_of, tags_of_turns, texts_of_turns, turn_of},
};
use crate::campaign::script::{COUNT, Said};

pub fn check(record: &Record, found: &mut Vec<String>) {
    let mut is_any_done = false;
    for (id, log) in &record.logs {
        check!(
            found,
            log.sequences().into_iter().eq(1..=log.lines.len() as u64),
            "P2: {id} has a gap"
        );
        check_runs(id, log, found);
        check_ends(record, id, found);
        check_steers(record, id, found);
        is_any_done |= list(log, "turn.ended").into_iter().any(is_done);
    }
    check!(found, is_any_done, "no turn was done");
}

fn is_done(ended: &Value) -> bool {
    ended["outcome"] == "done"
}

/// Runs never overlap, and only one of them starts a turn or speaks.
fn check_runs(id: &str, log: &Events, found: &mut Vec<String>) {
    let mut is_held = false;
    for (place, (kind, data)) in entries(log).enumerate() {
        let (needs_run, leaves_run) = match kind {
            "run.claimed" => (false, true),
            "run.ended" => (true, false),
            // A session that is stopped before its first run gets an empty one.
            "checkpoint.saved" if data["data"] == json!({}) => continue,
            "run.ready" | "turn.started" | "text.delta" | "model.called" | "checkpoint.saved" => {
                (true, true)
            }
            _ => continue,
        };
        check!(
            found,
            is_held == needs_run,
            "P5: {id} has {kind} at {}",
            place + 1
        );
        is_held = leaves_run;
    }
}

fn check_ends(record: &Record, id: &str, found: &mut Vec<String>) {
    let log = &record.logs[id];
    let tags = tags_of_turns(log);
    let texts = texts_of_turns(log);
    let mut ended_turns = Vec::new();
    for ended in list(log, "turn.ended") {
        let turn = turn_of(ended);
        ended_turns.push(turn);
        check!(
            found,
            !is_done(ended) || record.times_received(tags[&turn]) > 0,
            "P4: no agent got turn {turn} of {id}"
        );
        let text = texts.get(&turn).map_or("", String::as_str);
        let numbers = Said::read(text).numbers;
        let is_sound = if is_done(ended) {
            numbers == counted(COUNT)
        } else {
            counted(COUNT).starts_with(numbers)
        };
        check!(
            found,
            is_sound,
            "P4, P10: turn {turn} of {id} ended {} with {text:?}",
            ended["outcome"]
        );
    }
    ended_turns.sort_unstable();
    let queued = list(log, "turn.queued").into_iter().map(turn_of);
    check!(
        found,
        queued.eq(ended_turns.iter().copied()),
        "P4: {id} ended turns {ended_turns:?}"
    );
}

/// A turn that is done has heard each of its steers, or has left it as a turn of its own.
fn check_steers(record: &Record, id: &str, found: &mut Vec<String>) {
    let log = &record.logs[id];
    let tags = tags_of_turns(log);
    let ends = list(log, "turn.ended");
    for steer in list(log, "turn.steered") {
        let turn = turn_of(steer);
        let tag = tag_of(steer);
        if ends.iter().any(|end| turn_of(end) == turn && is_done(end)) {
            check!(
                found,
                record.times_received(tag) > 0 || tags.values().any(|queued| *queued == tag),
                "P4: turn {turn} of {id} dropped the steer {tag}"
            );
        }
    }
}
