//! Compares what clients were told, what subscribers saw, what agents and the provider received and
//! what Postgres holds.

/// Notes a violation of a promise unless the condition holds.
macro_rules! check {
    ($found:ident, $holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            $found.push(format!($($message)+));
        }
    };
}

mod audit;
mod deliveries;
mod files;
mod log;
mod record;
mod spending;
mod summary;
mod told;
mod turns;

pub use self::{record::Record, summary::Summary};

/// Several times what a debug build needs, and far less than an unbounded queue would reach.
const PEAK_MEGABYTES: u64 = 300;

/// Each begins with the promise that is broken.
pub fn violations(record: &Record) -> Vec<String> {
    let mut found = Vec::new();
    told::check(record, &mut found);
    deliveries::check(record, &mut found);
    turns::check(record, &mut found);
    files::check(record, &mut found);
    spending::check(record, &mut found);
    audit::check(record, &mut found);
    check!(
        found,
        record.stale_commits == 0,
        "P5: a replaced leader made {} commits",
        record.stale_commits
    );
    let answers_before = record.answers_before_rebuild.iter();
    for (before, after) in answers_before.zip(&record.answers_after_rebuild) {
        check!(
            found,
            before == after,
            "P7: a rebuild changed {before} to {after}"
        );
    }
    check!(
        found,
        record.peak_megabytes < PEAK_MEGABYTES,
        "P10: a service grew to {} MB",
        record.peak_megabytes
    );
    found
}
