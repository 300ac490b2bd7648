//! How long a chunk takes from the agent's write to a viewer's read.

use std::time::Duration;

use daybook_tests::{TIMEOUT, json};
use futures::{StreamExt, stream::FuturesUnordered};

use crate::{
    footprint,
    host::{Conversation, Daybook, Host, stream_all},
    listener::Heard,
    table::{self, Delays},
};

const SECONDS: usize = 8;

pub async fn around_floods(hosts: &[Host<'_>]) {
    let (mut calm, mut after, mut during) = (Vec::new(), Vec::new(), Vec::new());
    for host in hosts {
        let mut sessions = host.warm(64).await;
        calm.push(paced(&mut sessions, 50).await);
        stream_all(&mut sessions[..16], 25_000, |_| "stamps 25000 0 64".into()).await;
        after.push(paced(&mut sessions, 50).await);

        let mut flooder = host.warm(1).await.remove(0);
        let flood = format!("stamps-for {} 64", (SECONDS + 1) * 1_000);
        during.push(tokio::join!(flooder.overhear(&flood), paced(&mut sessions, 50)).1);
    }
    table::percentiles("64 sessions × 50/s", &mut calm);
    table::percentiles("The same just after a flood", &mut after);
    table::percentiles("The same while another floods", &mut during);
}

pub async fn in_a_crowd(hosts: &[Host<'_>]) {
    let (mut idle, mut some, mut all, mut busy) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for host in hosts {
        idle.push(footprint::resident_megabytes(&host.processes()));
        let mut sessions = host.warm(250).await;
        some.push(paced(&mut sessions, 20).await);
        sessions.extend(host.warm(750).await);
        let memory = async {
            tokio::time::sleep(Duration::from_secs(SECONDS as u64)).await;
            footprint::resident_megabytes(&host.processes())
        };
        let (delays, memory) = tokio::join!(paced(&mut sessions, 20), memory);
        all.push(delays);
        busy.push(memory);
    }
    table::percentiles("250 sessions × 20/s", &mut some);
    table::percentiles("1,000 sessions × 20/s", &mut all);
    table::row("Memory of the services, idle, MB", &idle);
    table::row("The same with 1,000 sessions streaming, MB", &busy);
    table::row(
        "Private memory of a run's helpers, MB",
        &[footprint::helper_megabytes(hosts[0].processes()[2]) / 1e3],
    );
}

pub async fn replay(daybook: &Daybook) {
    for count in [10_000, 100_000] {
        let session = daybook.api.create(json!({})).await;
        session.run(&format!("tool-stamps {count} 0 64")).await;
        daybook.until_packed().await;
        let mut delays = Delays::default();
        for _ in 0..5 {
            let heard = delays
                .time(async { daybook.listen(&session).await.hear(count, TIMEOUT).await })
                .await;
            assert_eq!(heard.count, count);
        }
        table::row(
            &format!("Replay of {count} events, ms"),
            &[delays.millis_at(50)],
        );
    }
}

pub async fn many_viewers(daybook: &Daybook) {
    const CHUNKS: usize = 50 * SECONDS;
    let (session, viewers) = (daybook.api.create(json!({})).await, FuturesUnordered::new());
    session.run("hello").await;
    for _ in 0..1_000 {
        let mut viewer = daybook.listen(&session).await;
        viewers.push(async move { viewer.hear(CHUNKS, TIMEOUT).await });
    }
    session
        .submit(&format!("sleep 500\nstamps {CHUNKS} 50 64"))
        .await;
    let heard: Heard = viewers.collect::<Vec<_>>().await.into_iter().sum();
    assert_eq!(heard.count, 1_000 * CHUNKS);
    table::percentiles("1,000 viewers of one session × 50/s", &mut [heard.delays]);
}

/// Sessions begin over one second, as models do not keep time with each other.
pub async fn paced(sessions: &mut [Conversation<'_>], rate: usize) -> Delays {
    let (count, total) = (rate * SECONDS, sessions.len());
    stream_all(sessions, count, |place| {
        format!("sleep {}\nstamps {count} {rate} 64", 1_000 * place / total)
    })
    .await
    .delays
}
