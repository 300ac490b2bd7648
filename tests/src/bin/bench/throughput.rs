//! How much gets through when agents or callers go at full speed. Each rate is the median of
//! several runs, in which the hosts take turns.

use std::time::Instant;

use daybook_tests::monotonic_nanos;
use futures::future::join_all;

use crate::{
    footprint,
    host::{Conversation, Host, run_order, stream_all},
    table::{self, Delays},
};

const MIN_RUNS: usize = 3;
const EMPTY_TURNS: usize = 300;
const NEW_SESSIONS: usize = 30;
const TURNS_PER_CALLER: usize = 80;

struct Load {
    name: &'static str,
    /// The scripted agent's step.
    step: &'static str,
    sessions: usize,
    /// In all the sessions together.
    stamps: usize,
}

impl Load {
    fn text(sessions: usize) -> Self {
        Self {
            name: "Text chunks",
            step: "stamps",
            sessions,
            stamps: 400_000,
        }
    }

    fn tool_updates(sessions: usize) -> Self {
        Self {
            name: "Tool updates",
            step: "tool-stamps",
            sessions,
            stamps: 160_000,
        }
    }
}

pub async fn chunks(hosts: &[Host<'_>]) {
    let runs = runs_for(hosts);
    let mut sessions = join_all(hosts.iter().map(|host| host.warm(64))).await;
    for load in [
        Load::text(1),
        Load::text(16),
        Load::text(64),
        Load::tool_updates(16),
    ] {
        let each = load.stamps / load.sessions;
        let script = format!("{} {each} 0 64", load.step);
        let mut rates = vec![Vec::new(); hosts.len()];
        let mut lost = 0;
        for host in run_order(hosts, runs) {
            let streaming = &mut sessions[host][..load.sessions];
            let began = monotonic_nanos();
            let received = stream_all(streaming, each, |_| script.clone()).await;
            let seconds = (received.last_at - began) as f64 / 1e9;
            rates[host].push(received.count as f64 / seconds);
            lost += load.stamps - received.count;
            hosts[host].settle().await;
        }
        let mut measure = format!("{}/s, {} at once", load.name, load.sessions);
        if lost > 0 {
            let percent = 100.0 * lost as f64 / (runs * load.stamps) as f64;
            measure += &format!(" (the peer lost {percent:.1}%)");
        }
        table::row(&measure, &medians(rates));
    }
}

pub async fn turns(hosts: &[Host<'_>]) {
    let runs = runs_for(hosts);
    let single = join_all(hosts.iter().map(|host| host.warm(1))).await;
    let mut empty_turn = vec![Delays::default(); hosts.len()];
    let mut first_chunk = vec![Delays::default(); hosts.len()];
    for host in run_order(hosts, runs) {
        for _ in 0..EMPTY_TURNS.div_ceil(runs) {
            empty_turn[host].time(single[host][0].prompt("hello")).await;
        }
        for _ in 0..NEW_SESSIONS.div_ceil(runs) {
            let began = monotonic_nanos();
            let received = hosts[host].open().await.stream("stamps 1", 1).await;
            first_chunk[host].push_nanos(received.last_at - began);
        }
        hosts[host].settle().await;
    }
    table::percentiles("Empty turn", &mut empty_turn);
    table::percentiles("Create to first chunk", &mut first_chunk);

    let sessions = join_all(hosts.iter().map(|host| host.warm(64))).await;
    let mut rates = vec![Vec::new(); hosts.len()];
    let mut costs = vec![Vec::new(); hosts.len()];
    for host in run_order(hosts, runs) {
        let cpu_millis = || footprint::cpu_millis(hosts[host].first_process());
        let before = cpu_millis();
        rates[host].push(empty_turns_per_second(&sessions[host]).await);
        hosts[host].settle().await;
        costs[host]
            .push((cpu_millis() - before) / (TURNS_PER_CALLER * sessions[host].len()) as f64);
    }
    table::row("Empty turns/s, 64 callers", &medians(rates));
    table::row("Processor time for each, ms", &medians(costs));
}

/// Enough for each host to go first equally often.
fn runs_for(hosts: &[Host<'_>]) -> usize {
    MIN_RUNS.next_multiple_of(hosts.len())
}

async fn empty_turns_per_second(sessions: &[Conversation<'_>]) -> f64 {
    let began = Instant::now();
    let caller = async |session: &Conversation<'_>| {
        for _ in 0..TURNS_PER_CALLER {
            session.prompt("hello").await;
        }
    };
    join_all(sessions.iter().map(caller)).await;
    (TURNS_PER_CALLER * sessions.len()) as f64 / began.elapsed().as_secs_f64()
}

fn medians(rates_by_host: Vec<Vec<f64>>) -> Vec<f64> {
    rates_by_host.into_iter().map(median).collect()
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    f64::midpoint(rates[(rates.len() - 1) / 2], rates[rates.len() / 2])
}
