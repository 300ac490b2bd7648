//! How long a chunk takes from the agent's write to a viewer's read.

use std::time::Duration;

use daybook_tests::{TIMEOUT, json};
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};

use crate::{
    footprint,
    host::{Conversation, Daybook, Host, run_order, stream_all},
    listener::Received,
    table::{self, Delays},
};

const SECONDS: usize = 8;

/// Each host goes first once, and the delays of all its runs are pooled.
pub async fn around_floods(hosts: &[Host<'_>]) {
    let mut sessions = join_all(hosts.iter().map(|host| host.warm(64))).await;
    let mut calm = vec![Delays::default(); hosts.len()];
    let mut after = calm.clone();
    let mut during = calm.clone();
    for host in run_order(hosts, hosts.len()) {
        let sessions = &mut sessions[host];
        calm[host].extend(paced(sessions, 50).await);
        stream_all(&mut sessions[..16], 25_000, |_| "stamps 25000 0 64".into()).await;
        after[host].extend(paced(sessions, 50).await);

        let mut flooder = hosts[host].open_for_another_tenant().await;
        flooder.prompt("hello").await;
        let flood = format!("stamps-for {} 64", (SECONDS + 1) * 1_000);
        let ((), delays) = tokio::join!(flooder.stream_uncounted(&flood), paced(sessions, 50));
        during[host].extend(delays);
        hosts[host].settle().await;
    }
    table::percentiles("64 sessions × 50/s", &mut calm);
    table::percentiles("The same just after a flood", &mut after);
    table::percentiles("The same while another tenant floods", &mut during);
}

pub async fn in_a_crowd(hosts: &[Host<'_>]) {
    let mut idle_memory = Vec::new();
    let mut busy_memory = Vec::new();
    let mut helper_memory = Vec::new();
    let mut delays_of_250 = Vec::new();
    let mut delays_of_1000 = Vec::new();
    for host in hosts {
        idle_memory.push(footprint::resident_megabytes(&host.processes()));
        let mut sessions = host.warm(250).await;
        delays_of_250.push(paced(&mut sessions, 20).await);
        sessions.extend(host.warm(750).await);
        let memory = async {
            tokio::time::sleep(Duration::from_secs(SECONDS as u64)).await;
            footprint::resident_megabytes(&host.processes())
        };
        let (delays, memory) = tokio::join!(paced(&mut sessions, 20), memory);
        delays_of_1000.push(delays);
        busy_memory.push(memory);
        if let Host::Daybook(daybook) = host {
            let of_all_runs = footprint::helper_megabytes(daybook.pid("runner"));
            helper_memory.push(of_all_runs / sessions.len() as f64);
        }
        host.settle().await;
    }
    table::percentiles("250 sessions × 20/s", &mut delays_of_250);
    table::percentiles("1,000 sessions × 20/s", &mut delays_of_1000);
    table::row("Memory of the services, idle, MB", &idle_memory);
    table::row("The same with 1,000 sessions streaming, MB", &busy_memory);
    table::row("Private memory of a run's helpers, MB", &helper_memory);
}

pub async fn replay(daybook: &Daybook) {
    for count in [10_000, 100_000] {
        let session = daybook.api.create(json!({})).await;
        session.run(&format!("tool-stamps {count} 0 64")).await;
        daybook.until_packed().await;
        let mut delays = Delays::default();
        for _ in 0..5 {
            let received = delays
                .time(async { daybook.listen(&session).await.receive(count, TIMEOUT).await })
                .await;
            assert_eq!(received.count, count);
        }
        table::row(
            &format!("Replay of {count} events, ms"),
            &[delays.millis_at(50)],
        );
    }
}

pub async fn many_viewers(daybook: &Daybook) {
    const CHUNKS: usize = 50 * SECONDS;
    let session = daybook.api.create(json!({})).await;
    let viewers = FuturesUnordered::new();
    session.run("hello").await;
    for _ in 0..1_000 {
        let mut viewer = daybook.listen(&session).await;
        viewers.push(async move { viewer.receive(CHUNKS, TIMEOUT).await });
    }
    session
        .submit(&format!("sleep 500\nstamps {CHUNKS} 50 64"))
        .await;
    let received: Received = viewers.collect::<Vec<_>>().await.into_iter().sum();
    assert_eq!(received.count, 1_000 * CHUNKS);
    table::percentiles(
        "1,000 viewers of one session × 50/s",
        &mut [received.delays],
    );
}

/// Sessions begin over one second, as models do not keep time with each other.
pub async fn paced(sessions: &mut [Conversation<'_>], rate: usize) -> Delays {
    let count = rate * SECONDS;
    let total = sessions.len();
    let script = |index: usize| {
        let start_ms = 1_000 * index / total;
        format!("sleep {start_ms}\nstamps {count} {rate} 64")
    };
    stream_all(sessions, count, script).await.delays
}
