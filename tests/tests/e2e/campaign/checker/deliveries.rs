//! A subscriber gets only what is stored, and JetStream and the webhook get all of it, at least
//! once and in each session's order: P1 and P3.

use std::collections::{HashMap, HashSet};

use daybook_tests::prelude::*;

use super::Record;
use crate::campaign::cluster::WEBHOOK_TYPES;

pub fn check(record: &Record, found: &mut Vec<String>) {
    let stored: HashSet<_> = record.logs.values().flat_map(|log| &log.lines).collect();
    check!(
        found,
        !record.overheard.is_empty(),
        "the subscriber received nothing"
    );
    for line in &record.overheard {
        check!(
            found,
            stored.contains(line),
            "P1: a subscriber received what Postgres lacks: {line}"
        );
    }

    let on_jetstream = first_arrivals(&record.published);
    let taken = record.posts.iter().filter(|post| post.status == 204);
    let at_webhook = first_arrivals(taken.map(|post| &post.body));
    for (id, log) in &record.logs {
        let all = Vec::from_iter(&log.lines);
        check_arrivals("P3: JetStream", &on_jetstream, id, &all, found);
        let mut wanted = Vec::new();
        for (kind, line) in log.kinds().into_iter().zip(&log.lines) {
            if is_for_webhook(kind) {
                wanted.push(line);
            }
        }
        check_arrivals("Webhooks: the endpoint", &at_webhook, id, &wanted, found);
    }
}

fn is_for_webhook(kind: &str) -> bool {
    let mut prefixes = WEBHOOK_TYPES.iter().map(|each| each.trim_end_matches('*'));
    prefixes.any(|prefix| kind.starts_with(prefix))
}

/// By their source, and without repeats.
type Arrivals<'a> = HashMap<String, Vec<&'a String>>;

fn first_arrivals<'a>(lines: impl IntoIterator<Item = &'a String>) -> Arrivals<'a> {
    let mut seen = HashSet::new();
    let mut arrivals = Arrivals::new();
    for line in lines.into_iter().filter(|line| seen.insert(*line)) {
        let event: Value = serde_json::from_str(line).unwrap();
        let source = event["source"].as_str().unwrap().into();
        arrivals.entry(source).or_default().push(line);
    }
    arrivals
}

fn check_arrivals(
    reader: &str,
    arrivals: &Arrivals,
    id: &str,
    wanted: &[&String],
    found: &mut Vec<String>,
) {
    let source = format!("/tenants/default/sessions/{id}");
    let arrived = arrivals.get(&source).map_or(&[][..], Vec::as_slice);
    let same = arrived.iter().zip(wanted).take_while(|(a, b)| a == b);
    check!(
        found,
        arrived == wanted,
        "{reader} has {} of {id}'s {} events, and differs after {}",
        arrived.len(),
        wanted.len(),
        same.count()
    );
}
