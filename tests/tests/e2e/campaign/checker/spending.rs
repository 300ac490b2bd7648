//! No agent sees the key, each call that the provider served is counted, and none starts at a cap:
//! P12. A turn's calls follow one another, so a run that is lost can take only its last with it.

use std::collections::HashMap;

use daybook_tests::prelude::*;

use super::{
    Record,
    log::{entries, tags_of_turns, turn_of},
};
use crate::campaign::provider::{REAL_KEY, USD_PER_CALL};

/// One session's spending, as far as its log has been read. Its cap only rises.
struct Account<'a> {
    id: &'a str,
    spent_usd: f64,
    max_usd: f64,
    /// The numbers of the calls that were served to its run, and are not counted yet.
    uncounted: Vec<u64>,
    /// How many of its run's calls were counted without their answer, and so without their number.
    cut_short: usize,
}

pub fn check(record: &Record, found: &mut Vec<String>) {
    check_key(record, found);
    let mut served = HashMap::<&str, Vec<u64>>::new();
    for call in &record.served {
        served.entry(&call.tag).or_default().push(call.number);
    }
    let mut spent_usd = 0.0;
    for (id, log) in &record.logs {
        spent_usd += check_session(id, log, &mut served, found);
    }
    check!(
        found,
        served.is_empty(),
        "P12: calls were served to turns that never started: {served:?}"
    );
    check!(
        found,
        (spent_usd - record.reported_usd).abs() < 1e-6,
        "P12: the calls cost ${spent_usd}, and the report has ${}",
        record.reported_usd
    );
}

fn check_key(record: &Record, found: &mut Vec<String>) {
    let shows = |text| record.served.iter().any(|call| call.seen.contains(text));
    check!(
        found,
        shows("MODEL_API_KEY=") && shows("output_tokens"),
        "no agent showed the provider its environment and an answer"
    );
    check!(
        found,
        !shows(REAL_KEY) && !record.agents_were_sent_key,
        "P12: an agent saw the real key"
    );
    check!(
        found,
        record.served.iter().all(|call| call.key == REAL_KEY),
        "P12: the provider was sent a stand-in"
    );
}

/// Takes the session's calls out of `served`, and returns what it has spent.
fn check_session(
    id: &str,
    log: &Events,
    served: &mut HashMap<&str, Vec<u64>>,
    found: &mut Vec<String>,
) -> f64 {
    let tags = tags_of_turns(log);
    let mut account = Account {
        id,
        spent_usd: 0.0,
        max_usd: f64::INFINITY,
        uncounted: Vec::new(),
        cut_short: 0,
    };
    let mut caps_when_queued = HashMap::new();
    for (kind, data) in entries(log) {
        match kind {
            "session.created" => account.set_cap(&data["settings"]),
            "session.configured" => account.set_cap(data),
            "turn.queued" => {
                caps_when_queued.insert(turn_of(data), account.max_usd);
            }
            "turn.started" => {
                let calls = served.remove(tags[&turn_of(data)]);
                account.uncounted.extend(calls.unwrap_or_default());
            }
            "model.called" => account.count(data, found),
            "run.ended" => account.end_run(data, found),
            // No fault fails a turn. Only its cap does.
            "turn.ended" if data["outcome"] == "failed" => {
                let turn = turn_of(data);
                let blames_cap = data["error"].to_string().contains("spending cap");
                check!(
                    found,
                    blames_cap && account.spent_usd >= caps_when_queued[&turn],
                    "turn {turn} of {id} failed, with ${} spent: {data}",
                    account.spent_usd
                );
            }
            _ => {}
        }
    }
    account.spent_usd
}

impl Account<'_> {
    fn set_cap(&mut self, settings: &Value) {
        if let Some(max_usd) = settings["maxUsd"].as_f64() {
            self.max_usd = max_usd;
        }
    }

    fn count(&mut self, call: &Value, found: &mut Vec<String>) {
        self.check_is_under_cap(found);
        let usage = &call["usage"];
        self.spent_usd += usage["costUsd"].as_f64().unwrap_or(0.0);
        if call["status"] != 200 || call["estimated"] == true {
            self.cut_short += 1;
            return;
        }
        let was_served = self.uncounted.iter().any(|n| usage["outputTokens"] == *n);
        self.uncounted.retain(|n| usage["outputTokens"] != *n);
        check!(
            found,
            was_served && usage["costUsd"] == USD_PER_CALL,
            "P12: {} counts a call twice, wrongly, or that was not its own: {call}",
            self.id
        );
    }

    fn end_run(&mut self, ended: &Value, found: &mut Vec<String>) {
        let missed = self.uncounted.len().saturating_sub(self.cut_short);
        let may_miss = usize::from(ended["reason"] == "lost");
        check!(
            found,
            missed <= may_miss,
            "P12: a run of {} ended {}, and the calls {:?} are not counted",
            self.id,
            ended["reason"],
            self.uncounted
        );
        if missed > 0 {
            self.check_is_under_cap(found);
        }
        self.uncounted.clear();
        self.cut_short = 0;
    }

    /// For a call that began after all that are counted so far.
    fn check_is_under_cap(&self, found: &mut Vec<String>) {
        check!(
            found,
            self.spent_usd < self.max_usd,
            "P12: {} began a call with ${} of its ${} spent",
            self.id,
            self.spent_usd,
            self.max_usd
        );
    }
}
