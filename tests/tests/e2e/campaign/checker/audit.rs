//! Each change that took effect has one entry in the audit trail, and no entry is without its
//! change: P13. The changes are read from the logs and from a trigger, whatever clients were told.

use std::collections::{BTreeMap, HashSet};

use daybook_tests::prelude::*;

use super::{Record, log::entries};
use crate::campaign::clients::{AUDITED_ROLE, Change};

#[derive(Default)]
struct Tally {
    made: usize,
    recorded: usize,
    is_told: bool,
}

pub fn check(record: &Record, found: &mut Vec<String>) {
    let mut tallies = BTreeMap::<Change, Tally>::new();
    for change in changes_made(record) {
        tallies.entry(change).or_default().made += 1;
    }
    for change in record.trail.iter().filter_map(change_in_entry) {
        tallies.entry(change).or_default().recorded += 1;
    }
    for change in &record.told.changes {
        tallies.entry(change.clone()).or_default().is_told = true;
    }
    check!(
        found,
        !record.told.changes.is_empty(),
        "nothing was changed"
    );
    for (change, tally) in tallies {
        let Tally { made, recorded, .. } = tally;
        check!(
            found,
            recorded == made,
            "P13: {change:?} was made {made} times, and has {recorded} audit entries"
        );
        check!(found, made <= 1, "P4: {change:?} was made {made} times");
        check!(
            found,
            made > 0 || !tally.is_told,
            "P1: {change:?} was accepted, and not made"
        );
    }
    check_published(record, found);
}

fn changes_made(record: &Record) -> Vec<Change> {
    let mut changes = Vec::new();
    for &max_sessions in &record.role_writes {
        changes.push(Change::Role { max_sessions });
    }
    for (id, log) in &record.logs {
        for (kind, data) in entries(log) {
            match kind {
                "session.shared" => changes.push(share(id, data)),
                "session.configured" => changes.push(cap(id, data)),
                _ => {}
            }
        }
    }
    changes
}

/// `None` for what set the cluster up.
fn change_in_entry(entry: &Value) -> Option<Change> {
    let target = entry["target"].as_str()?;
    let details = &entry["details"];
    match entry["action"].as_str()? {
        "roles:put" if target == AUDITED_ROLE => Some(Change::Role {
            max_sessions: details["maxSessions"].as_u64().unwrap(),
        }),
        "session:share" => Some(share(target, details)),
        "session:configure" => Some(cap(target, details)),
        _ => None,
    }
}

fn share(session: &str, fields: &Value) -> Change {
    let mut emails = fields["people"].as_object().unwrap().keys();
    Change::Share {
        session: session.into(),
        email: emails.next().unwrap().clone(),
    }
}

fn cap(session: &str, fields: &Value) -> Change {
    Change::of_cap(session, fields["maxUsd"].as_f64().unwrap())
}

fn check_published(record: &Record, found: &mut Vec<String>) {
    let mut published = HashSet::new();
    for line in &record.published {
        if line.contains("daybook.audit.recorded") {
            let mut event: Value = serde_json::from_str(line).unwrap();
            published.insert(event["data"].take());
        }
    }
    for entry in &record.trail {
        check!(
            found,
            published.contains(entry),
            "P13: JetStream lacks the audit entry {entry}"
        );
    }
}
