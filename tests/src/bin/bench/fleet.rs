//! Many sessions on one projector: live on simulated runners, through a failover, and waiting.

use std::time::{Duration, Instant};

use daybook_tests::prelude::*;
use futures::{StreamExt, stream};
use tokio::sync::watch;

use crate::{
    footprint,
    host::{Daybook, Host},
    listener::{Listener, Received},
    simulated::{self, SimulatedRunner},
    table,
};

const RUNS_OF_A_RUNNER: usize = 50;
const WAITING_TASKS: usize = 10_000;
const WAITING_SESSIONS: usize = 6_000;
/// Each session has a viewer, up to this many.
const MOST_VIEWERS: usize = 10_000;
const CALM_SECONDS: usize = 30;
const FAILOVER_SECONDS: usize = 20;
const CALLERS: usize = 64;

pub async fn live_sessions(daybook: &Daybook, count: usize) {
    let nats_url = daybook.runtime["natsUrl"].as_str().unwrap();
    let (go, gone) = watch::channel(());
    // On a thread of their own, so that they and the viewers do not wait for each other.
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runners = builder.worker_threads(1).enable_all().build().unwrap();
    for _ in 0..count.div_ceil(RUNS_OF_A_RUNNER) {
        let (nats_url, gone) = (nats_url.to_owned(), gone.clone());
        runners.spawn(async move {
            let runner = SimulatedRunner::connect(&nats_url, RUNS_OF_A_RUNNER).await;
            runner.serve(CALM_SECONDS + FAILOVER_SECONDS, gone).await;
        });
    }
    queue_tasks(daybook).await;
    let mut viewers = start_turns(daybook, count).await;
    let _standby = start_standby(daybook);
    daybook.until_published().await;

    go.send(()).unwrap();
    let mut calm = receive(&mut viewers, CALM_SECONDS).await;
    let measure = format!("{count} live sessions × 1/s");
    table::percentiles(&measure, std::slice::from_mut(&mut calm.delays));
    let memory = footprint::resident_megabytes(&[daybook.pid("projector")]);
    table::row("Memory of their projector, MB", &[memory]);

    let all_chunks = CALM_SECONDS + FAILOVER_SECONDS;
    let (takeover, mut later) =
        tokio::join!(kill_leader(daybook), receive(&mut viewers, all_chunks));
    assert_eq!(calm.count + later.count, viewers.len() * all_chunks);
    table::row(
        "From killing the leader until a session is created, s",
        &[takeover.as_secs_f64()],
    );
    table::row(
        "The longest that any chunk was then held up, s",
        &[later.delays.millis_at(100) / 1e3],
    );
    runners.shutdown_background();
}

/// One tenant may have four runs, and has just asked for thousands.
pub async fn behind_a_backlog(hosts: &[Host<'_>]) {
    let mut waits = Vec::new();
    for daybook in hosts.iter().filter_map(Host::daybook) {
        let crowd = daybook.api.as_member("crowd", &["read", "write"]).await;
        let limit = json!({"id": "crowd", "maxRuns": 4});
        daybook.api.ok("tenants:put", limit).await;
        let create = async |_| drop(crowd.create(json!({"prompt": "sleep 600000"})).await);
        stream::iter(0..WAITING_SESSIONS)
            .for_each_concurrent(CALLERS, create)
            .await;

        let began = Instant::now();
        daybook.api.create(json!({})).await.run("hello").await;
        waits.push(began.elapsed().as_secs_f64() * 1e3);
    }
    let measure = format!("A first turn beside {WAITING_SESSIONS} waiting sessions, ms");
    table::row(&measure, &waits);
}

async fn queue_tasks(daybook: &Daybook) {
    let api = &daybook.api;
    let role = json!({"name": "slow", "maxSessions": 1});
    api.ok("roles:put", role).await;
    let task = json!({"role": "slow", "text": "sleep 600000"});
    api.ok("tasks:submit", task.clone()).await;
    let submit = async |_| drop(api.ok("tasks:submit", task.clone()).await);
    stream::iter(0..WAITING_TASKS)
        .for_each_concurrent(CALLERS, submit)
        .await;
}

/// Returns their viewers, once all of them run.
async fn start_turns(daybook: &Daybook, count: usize) -> Vec<Listener> {
    let new = json!({"adapter": simulated::ADAPTER, "prompt": "Count the seconds."});
    let creating = stream::iter(0..count).map(|_| daybook.api.create(new.clone()));
    let sessions: Vec<_> = creating.buffered(CALLERS).collect().await;
    let started = "select count(*) from turns where started is not null";
    while daybook.number(started).await <= count as i64 {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let watched = sessions.iter().step_by(count.div_ceil(MOST_VIEWERS));
    let opening = stream::iter(watched).map(|session| daybook.listen(session));
    opening.buffered(CALLERS).collect().await
}

fn start_standby(daybook: &Daybook) -> Process {
    let home = &daybook.dev.home;
    let config = home.path().join("daybook.toml");
    let mut command = Dev::command(home, &["projector", "--config", config.to_str().unwrap()]);
    for (variable, field) in [
        ("DAYBOOK_DATABASE_URL", "databaseUrl"),
        ("DAYBOOK_NATS_URL", "natsUrl"),
    ] {
        command.env(variable, daybook.runtime[field].as_str().unwrap());
    }
    Process::start(command, home.path().join("standby.log"))
}

/// Returns how long commands went unanswered.
async fn kill_leader(daybook: &Daybook) -> Duration {
    let leader = rustix::process::Pid::from_raw(daybook.pid("projector").cast_signed());
    rustix::process::kill_process(leader.unwrap(), Signal::KILL).unwrap();
    let killed = Instant::now();
    while daybook.api.call("sessions:create", json!({})).await.code() != 0 {}
    killed.elapsed()
}

/// Until each has had its chunk number `count - 1`.
async fn receive(viewers: &mut [Listener], count: usize) -> Received {
    let each = viewers
        .iter_mut()
        .map(|viewer| viewer.receive(count, TIMEOUT));
    let all: stream::FuturesUnordered<_> = each.collect();
    all.collect::<Vec<_>>().await.into_iter().sum()
}
