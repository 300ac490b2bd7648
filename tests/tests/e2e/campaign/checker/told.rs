//! What clients were told is what is stored, and each request had one effect: P1, P2, P4 and P6.

use daybook_tests::prelude::*;

use super::{
    Record,
    log::{list, tag_of, turn_of},
};
use crate::campaign::clients::Accepted;

pub fn check(record: &Record, found: &mut Vec<String>) {
    check_sessions(record, found);
    check_prompts(record, found);
    check_tasks(record, found);
    for (id, interaction) in &record.told.approvals {
        let mut answers = list(&record.logs[id], "interaction.resolved");
        answers.retain(|answer| answer["id"] == *interaction);
        check!(
            found,
            includes(&json!(answers), &json!([{"decision": "approved"}])),
            "P1: {id} has {answers:?}"
        );
    }
    for read in &record.told.stale_reads {
        found.push(format!("P6: {read}"));
    }
}

fn check_sessions(record: &Record, found: &mut Vec<String>) {
    for (id, told) in &record.told.sessions {
        let log = &record.logs[id];
        check!(
            found,
            log.lines.starts_with(&told.viewed),
            "P1, P2: the viewer of {id} saw other events"
        );
        let forks = list(log, "session.forked");
        let parents: Vec<_> = forks.iter().map(|fork| &fork["forkedFrom"]).collect();
        check!(
            found,
            parents == Vec::from_iter(&told.forked_from),
            "P1, P4: {id} was forked from {:?}, and has {parents:?}",
            told.forked_from
        );
        let rewinds = Vec::from_iter(list(log, "session.rewound").into_iter().map(turn_of));
        check!(
            found,
            rewinds == told.rewinds,
            "P1, P4: {id} was rewound to {:?}, and has {rewinds:?}",
            told.rewinds
        );
    }
}

fn check_prompts(record: &Record, found: &mut Vec<String>) {
    for (tag, Accepted { session, turn }) in &record.told.prompts {
        let turns_with_tag = |kind| {
            let mut events = list(&record.logs[session], kind);
            events.retain(|data| tag_of(data) == tag);
            Vec::from_iter(events.into_iter().map(turn_of))
        };
        let queued = turns_with_tag("turn.queued");
        let steered = turns_with_tag("turn.steered");
        let is_stored_once = if steered.is_empty() {
            queued == [*turn]
        } else {
            // A steer that its turn did not hear is queued again.
            steered == [*turn] && queued.len() <= 1
        };
        check!(
            found,
            is_stored_once,
            "P1, P4: {tag} was accepted as turn {turn} of {session}, and is {queued:?} and steers \
             {steered:?}"
        );
        let times = record.times_received(tag);
        check!(
            found,
            times <= 1,
            "P4: {tag}, for turn {turn} of {session}, reached agents {times} times"
        );
    }
}

fn check_tasks(record: &Record, found: &mut Vec<String>) {
    let mut sessions = record.told.sessions.len();
    for (tag, task) in &record.told.tasks {
        let attempts = task["attempts"].as_array().unwrap();
        let logs = attempts
            .iter()
            .map(|attempt| &record.logs[attempt["sessionId"].as_str().unwrap()]);
        let started: usize = logs.map(|log| log.count("turn.started")).sum();
        check!(
            found,
            record.times_received(tag) <= started,
            "P4: {task} ran too often"
        );
        sessions += attempts.len();
    }
    check!(
        found,
        record.logs.len() == sessions,
        "P4: {sessions} sessions were asked for, and {} made",
        record.logs.len()
    );
}
