//! What Daybook takes of memory, descriptors and disk. It reads /proc, so it needs Linux.

use std::{
    fs,
    time::{Duration, Instant},
};

use daybook_tests::{Session, json};
use futures::future::join_all;

use crate::{
    host::{Daybook, Host},
    latency, seed, table,
};

const EVENT_TABLES: &str =
    "select pg_total_relation_size('events') + pg_total_relation_size('packs')";

pub fn resident_megabytes(processes: &[u32]) -> f64 {
    processes
        .iter()
        .map(|pid| megabytes(*pid, "smaps_rollup", "Rss:"))
        .sum()
}

pub fn peak_megabytes(process: u32) -> f64 {
    megabytes(process, "status", "VmHWM:")
}

/// The private memory of all that stands between the runner and its agents.
pub fn helper_megabytes(process: u32) -> f64 {
    let is_helper = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name != "scripted-agent\n")
    };
    let helpers = children(process).into_iter().filter(is_helper);
    helpers
        .map(|pid| megabytes(pid, "smaps_rollup", "Private_") + helper_megabytes(pid))
        .sum()
}

/// The processor time that a process and its live descendants have had. Unlike a rate, it hardly
/// depends on what else the machine does.
pub fn cpu_millis(process: u32) -> f64 {
    let nanos = |statistics: String| statistics.split(' ').next()?.parse::<f64>().ok();
    let own: f64 = of_threads(process, "schedstat").filter_map(nanos).sum();

    own / 1e6 + children(process).into_iter().map(cpu_millis).sum::<f64>()
}

/// Prose at a pace at which each chunk is an event of its own.
pub async fn stored_bytes(daybook: &Daybook) {
    let prose = seed::prose();
    let before = daybook.number(EVENT_TABLES).await;
    let turns = (0..40).map(|place| &prose[place * 8_000 % (prose.len() - 8_000)..][..8_000]);
    let recite = async |text: &str| {
        let session: Session = daybook.api.create(json!({})).await;
        session
            .run(&format!("recite {}", json!(format!("16 50 {text}"))))
            .await;
        session.events().await.count("text.delta")
    };
    let events: usize = join_all(turns.map(recite)).await.iter().sum();
    daybook.until_packed().await;
    // Autovacuum leaves the rows' room to be used again. This gives it back, so that it is not
    // counted.
    daybook
        .postgres
        .batch_execute("vacuum full events")
        .await
        .unwrap();
    let bytes = daybook.number(EVENT_TABLES).await - before;
    table::row(
        "Postgres bytes per 16-byte chunk of a finished turn",
        &[bytes as f64 / events as f64],
    );
}

/// 64 sessions stream turn after turn, and a few are replaced after each.
pub async fn soak(daybook: &Daybook, minutes: u64) {
    println!(
        "\n| Minute | Memory, MB | Descriptors | Tables that churn, MB | Packs, MB | p99 ms |"
    );
    println!("|--:|--:|--:|--:|--:|--:|");
    let host = Host::Daybook(daybook);
    let mut sessions = host.warm(64).await;
    let began = Instant::now();
    for minute in 1..=minutes {
        let mut delays = table::Delays::default();
        while began.elapsed() < Duration::from_mins(minute) {
            delays.extend(latency::paced(&mut sessions, 50).await);
            for old in sessions.drain(..4) {
                old.session.just("session:destroy").await;
            }
            sessions.extend(host.warm(4).await);
        }
        let size = async |tables: &str| {
            let sql = format!(
                "select sum(pg_total_relation_size(name))::bigint \
                 from unnest('{{{tables}}}'::regclass[]) name"
            );
            table::number(daybook.number(&sql).await as f64 / 1e6)
        };
        let descriptors = daybook
            .services()
            .map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count());
        println!(
            "| {minute} | {} | {} | {} | {} | {} |",
            table::number(resident_megabytes(&daybook.services())),
            descriptors.iter().sum::<usize>(),
            size("events,outbox,logs,leader,sessions,runners").await,
            size("packs").await,
            table::number(delays.millis_at(99)),
        );
    }
}

fn children(process: u32) -> Vec<u32> {
    let listed: String = of_threads(process, "children").collect();
    listed
        .split_whitespace()
        .map(|pid| pid.parse().unwrap())
        .collect()
}

/// A file of each of its threads.
fn of_threads(process: u32, file: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten();
    threads.filter_map(move |thread| fs::read_to_string(thread.ok()?.path().join(file)).ok())
}

/// The sum of the lines that begin with `field`, in a process's file about its memory.
fn megabytes(pid: u32, file: &str, field: &str) -> f64 {
    let map = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let sizes = map
        .lines()
        .filter(|line| line.starts_with(field))
        .filter_map(|line| line.split_whitespace().nth(1));
    sizes
        .map(|kibibytes| kibibytes.parse::<f64>().unwrap() * 1_024.0 / 1e6)
        .sum()
}
