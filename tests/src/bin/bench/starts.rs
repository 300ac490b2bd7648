//! From asking for a turn to its first chunk, in a large repository with a slow `setup`.

use std::{fs, time::Duration};

use daybook_tests::{monotonic_nanos, prelude::*};

use crate::{
    checkpoints::repository,
    host::{Daybook, Host},
    table::{self, Delays},
};

const FILES: usize = 20_000;
const RUNS: usize = 3;
/// It leaves 2,000 ignored files, as an installer would.
const SETUP: &str = "sleep 10; mkdir deps; echo '*' > deps/.gitignore; \
                     seq 200000 | split -l 100 -a 3 - deps/";
/// Sessions seldom begin in the same moment, and the runner uses the time to make its next copy.
const PAUSE: Duration = Duration::from_secs(8);

pub async fn measure(hosts: &[Host<'_>]) {
    let repository = repository(FILES);
    let url = format!("file://{}", repository.path().display());
    let mut rows = [
        ("the first session", Vec::new()),
        ("a later session", Vec::new()),
        ("a move", Vec::new()),
        ("a session just after another", Vec::new()),
    ];
    for daybook in hosts.iter().filter_map(Host::daybook) {
        let medians = measure_one(daybook, &url).await;
        for ((_, figures), median) in rows.iter_mut().zip(medians) {
            figures.push(median);
        }
    }
    for (what, figures) in rows {
        table::row(&format!("First chunk of {what}, ms"), &figures);
    }
}

async fn measure_one(daybook: &Daybook, url: &str) -> [f64; 4] {
    let new = json!({"git": {"url": url}, "setup": SETUP});
    let workspace = daybook.api.ok("workspaces:createOrTouch", new).await;
    let create = async || {
        let new = json!({"workspaceId": workspace["id"]});
        daybook.api.create(new).await
    };
    let [mut first, mut later, mut moved, mut crowded] = <[Delays; 4]>::default();
    time_first_chunk(daybook, create(), &mut first).await;
    for _ in 0..RUNS {
        tokio::time::sleep(PAUSE).await;
        time_first_chunk(daybook, create(), &mut later).await;
        time_first_chunk(daybook, create(), &mut crowded).await;

        let session = create().await;
        session.run("sh echo line >> 0/0.txt").await;
        session.just("session:stop").await;
        tokio::time::sleep(PAUSE).await;
        remove_kept_folders(daybook);
        time_first_chunk(daybook, async { session }, &mut moved).await;
    }
    [first, later, moved, crowded].map(|mut delays| delays.millis_at(50))
}

async fn time_first_chunk(
    daybook: &Daybook,
    session: impl Future<Output = Session>,
    delays: &mut Delays,
) {
    let began = monotonic_nanos();
    let session = session.await;
    let mut listener = daybook.listen(&session).await;
    let turn_id = session.submit("stamps 1").await;
    let received = listener.receive(1, TIMEOUT).await;
    assert_eq!(received.count, 1, "the turn gave no chunk");
    delays.push_nanos(received.last_at - began);
    session.ended(turn_id).await;
    session.just("session:stop").await;
}

/// The runner is then one that has seen the repository, and none of its sessions.
fn remove_kept_folders(daybook: &Daybook) {
    let folders = daybook.dev.home.path().join("daybook/runner/sessions");
    for folder in fs::read_dir(folders).unwrap() {
        fs::remove_dir_all(folder.unwrap().path()).unwrap();
    }
}
