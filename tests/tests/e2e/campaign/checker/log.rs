//! Ways to read one session's events.

use std::collections::BTreeMap;

use daybook_tests::prelude::*;

use crate::campaign::script;

/// Each event's type and data.
pub fn entries(log: &Events) -> impl Iterator<Item = (&str, &Value)> {
    let data = log.parsed.iter().map(|event| &event["data"]);
    log.kinds().into_iter().zip(data)
}

/// The data of the events of one type.
pub fn list<'a>(log: &'a Events, wanted: &str) -> Vec<&'a Value> {
    let of_type = entries(log).filter(|(kind, _)| *kind == wanted);
    of_type.map(|(_, data)| data).collect()
}

pub fn turn_of(data: &Value) -> u64 {
    data["turn_id"].as_u64().unwrap()
}

/// For `turn.queued` and `turn.steered`.
pub fn tag_of(data: &Value) -> &str {
    script::tag_of(data["input"][0]["text"].as_str().unwrap())
}

/// The tag of each turn that was queued.
pub fn tags_of_turns(log: &Events) -> BTreeMap<u64, &str> {
    let queued = list(log, "turn.queued").into_iter();
    queued.map(|data| (turn_of(data), tag_of(data))).collect()
}

/// The text of each turn that was started: all between its start and its end.
pub fn texts_of_turns(log: &Events) -> BTreeMap<u64, String> {
    let mut texts = BTreeMap::new();
    let mut running = None;
    let mut text = String::new();
    for (kind, data) in entries(log) {
        match kind {
            "turn.started" => running = Some(turn_of(data)),
            "text.delta" => text += data["text"].as_str().unwrap(),
            "turn.ended" if running == Some(turn_of(data)) => {
                texts.insert(turn_of(data), std::mem::take(&mut text));
            }
            _ => {}
        }
    }
    texts
}
