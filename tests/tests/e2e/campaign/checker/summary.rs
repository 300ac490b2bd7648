//! How much work a campaign has checked.

use std::fmt;

use daybook_tests::prelude::*;

use super::{Record, log::list};

pub struct Summary {
    counts: Vec<Count>,
    peak_megabytes: u64,
}

struct Count {
    name: &'static str,
    count: usize,
    /// A long campaign that has none has left some check with nothing to do.
    is_needed: bool,
}

impl Summary {
    pub fn of(record: &Record) -> Self {
        let events = |kind, fields: Value| {
            let all = record.logs.values().flat_map(|log| list(log, kind));
            all.filter(|data| includes(data, &fields)).count()
        };
        let all = |kind| events(kind, json!({}));
        let ended = |outcome| events("turn.ended", json!({"outcome": outcome}));
        let logs = record.logs.values();
        let needed = [
            ("sessions", record.logs.len()),
            ("runs", all("run.claimed")),
            ("events", logs.map(|log| log.lines.len()).sum()),
            ("turns done", ended("done")),
            ("cancelled", ended("cancelled")),
            ("stopped at a cap", ended("failed")),
            ("approvals", record.told.approvals.len()),
            ("tasks", record.told.tasks.len()),
            ("forks", all("session.forked")),
            ("rewinds", all("session.rewound")),
            ("steers", all("turn.steered")),
            (
                "steers queued",
                events("turn.queued", json!({"steer": true})),
            ),
            ("calls served", record.served.len()),
            ("calls counted", all("model.called")),
            ("audit entries", record.trail.len()),
            ("webhook posts", record.posts.len()),
        ];
        let mut counts = Vec::new();
        for (name, count) in needed {
            counts.push(Count {
                name,
                count,
                is_needed: true,
            });
        }
        counts.push(Count {
            name: "turns interrupted",
            count: ended("interrupted"),
            is_needed: false,
        });
        Self {
            counts,
            peak_megabytes: record.peak_megabytes,
        }
    }

    /// The kinds of work of which there was none.
    pub fn lacking(&self) -> Vec<&str> {
        let counts = self.counts.iter();
        let lacking = counts.filter(|each| each.is_needed && each.count == 0);
        lacking.map(|each| each.name).collect()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Count { name, count, .. } in &self.counts {
            write!(formatter, "{count} {name}, ")?;
        }
        write!(formatter, "at most {} MB a service", self.peak_megabytes)
    }
}
