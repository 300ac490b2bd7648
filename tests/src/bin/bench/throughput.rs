//! How much gets through when agents or callers go flat out. Each figure is the median of three runs, in which the
//! hosts take turns.

use std::time::Instant;

use daybook_tests::monotonic_nanos;
use futures::future::join_all;

use crate::{
    host::{Conversation, Host, stream_all},
    table::{self, Delays},
};

const RUNS: usize = 3;

pub async fn chunks(hosts: &[Host<'_>]) {
    let mut sessions = join_all(hosts.iter().map(|host| host.warm(64))).await;
    let loads = [
        ("stamps", 1, 400_000),
        ("stamps", 16, 400_000),
        ("stamps", 64, 400_000),
        ("tool-stamps", 16, 160_000),
    ];
    for (step, count, total) in loads {
        let (mut rates, mut lost) = (vec![Vec::new(); hosts.len()], 0);
        for _ in 0..RUNS {
            for (sessions, rates) in sessions.iter_mut().zip(&mut rates) {
                let (each, began) = (total / count, monotonic_nanos());
                let heard = stream_all(&mut sessions[..count], each, |_| {
                    format!("{step} {each} 0 64")
                })
                .await;
                rates.push(heard.count as f64 * 1e9 / (heard.last_at - began) as f64);
                lost += total - heard.count;
            }
        }
        let what = if step == "stamps" {
            "Text chunks"
        } else {
            "Tool updates"
        };
        let lost = if lost > 0 {
            format!(
                " (the peer lost {:.1}%)",
                1e2 * lost as f64 / (RUNS * total) as f64
            )
        } else {
            "".into()
        };
        table::row(&format!("{what}/s, {count} at once{lost}"), &medians(rates));
    }
}

pub async fn turns(hosts: &[Host<'_>]) {
    let (mut single, mut first_chunk) = (Vec::new(), Vec::new());
    for host in hosts {
        let (session, delays) = (
            host.warm(1).await.remove(0),
            single.push_mut(Delays::default()),
        );
        for _ in 0..300 {
            delays.time(session.prompt("hello")).await;
        }
        let delays = first_chunk.push_mut(Delays::default());
        for _ in 0..30 {
            let began = monotonic_nanos();
            let heard = host.open().await.stream("stamps 1", 1).await;
            delays
                .0
                .push(std::time::Duration::from_nanos(heard.last_at - began));
        }
    }
    table::percentiles("Empty turn", &mut single);
    table::percentiles("Create to first chunk", &mut first_chunk);

    let sessions = join_all(hosts.iter().map(|host| host.warm(64))).await;
    let mut rates = vec![Vec::new(); hosts.len()];
    for _ in 0..RUNS {
        for (sessions, rates) in sessions.iter().zip(&mut rates) {
            rates.push(empty_turns_per_second(sessions).await);
        }
    }
    table::row("Empty turns/s, 64 callers", &medians(rates));
}

async fn empty_turns_per_second(sessions: &[Conversation<'_>]) -> f64 {
    const EACH: usize = 80;
    let began = Instant::now();
    let caller = async |session: &Conversation<'_>| {
        for _ in 0..EACH {
            session.prompt("hello").await;
        }
    };
    join_all(sessions.iter().map(caller)).await;
    (EACH * sessions.len()) as f64 / began.elapsed().as_secs_f64()
}

fn medians(runs: Vec<Vec<f64>>) -> Vec<f64> {
    runs.into_iter()
        .map(|mut runs| *runs.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1)
        .collect()
}
