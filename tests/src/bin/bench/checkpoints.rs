//! What saving costs a turn, in a small repository and a large one, and beside a large folder.

use std::{fs, path::Path, process::Command, time::Instant};

use daybook_tests::prelude::*;
use tempfile::TempDir;

use crate::{
    footprint,
    host::{Daybook, Host, run_order},
    table::{self, Delays},
};

const RUNS: usize = 8;
const TURNS_PER_RUN: usize = 5;
/// Both start a shell, so they differ only in what there is to save.
const NO_CHANGE: &str = "sh echo line >> /dev/null";
const EDIT: &str = "sh echo line >> 0/0.txt";
const COMMIT: &str = "sh echo line >> 0/0.txt; git commit -qm line 0/0.txt";
const FILL: &str =
    "sh mkdir large; for n in $(seq 200); do head -c 1000000 /dev/urandom > large/$n; done";

pub async fn measure(hosts: &[Host<'_>]) {
    let daybooks: Vec<_> = hosts.iter().filter_map(Host::daybook).collect();
    let hosts = &hosts[..daybooks.len()];
    for files in [100, 50_000] {
        in_repository(hosts, &daybooks, files).await;
    }
    beside_a_large_folder(daybooks[0]).await;
}

async fn in_repository(hosts: &[Host<'_>], daybooks: &[&Daybook], files: usize) {
    let repository = repository(files);
    let mut sessions = Vec::new();
    for daybook in daybooks {
        let session = in_clone(daybook, repository.path()).await;
        session.run(EDIT).await;
        sessions.push(session);
    }
    let turns = [
        ("changes nothing", NO_CHANGE),
        ("edits a line", EDIT),
        ("commits a line", COMMIT),
    ];
    for (what, script) in turns {
        let mut delays = vec![Delays::default(); hosts.len()];
        for host in run_order(hosts, RUNS) {
            for _ in 0..TURNS_PER_RUN {
                delays[host].time(sessions[host].run(script)).await;
                // A build that saves after the turn's end is not charged for that here.
                sessions[host].just("workspace:diff").await;
            }
        }
        let medians: Vec<_> = delays
            .iter_mut()
            .map(|delays| delays.millis_at(50))
            .collect();
        table::row(&format!("{files} files: a turn that {what}, ms"), &medians);
    }
    let mut status = Delays::default();
    for _ in 0..RUNS * TURNS_PER_RUN {
        status
            .time(async { git(repository.path(), &["status"]) })
            .await;
    }
    table::row(
        &format!("{files} files: `git status`, ms"),
        &[status.millis_at(50)],
    );
}

async fn beside_a_large_folder(daybook: &Daybook) {
    let chunk_bytes = "select coalesce(sum(length(bytes) + length(children)), 0) from chunks";
    let wal_bytes = "select (pg_current_wal_lsn() - '0/0')::bigint";
    let session = daybook.api.create(json!({})).await;
    session.run("sh mkdir 0; seq 1000 > 0/0.txt").await;
    let runner = daybook.pid("runner");

    let memory = footprint::peak_megabytes(runner);
    let began = Instant::now();
    assert_eq!(session.run(FILL).await["outcome"], "done");
    table::row(
        "A turn that writes 200 MB, s",
        &[began.elapsed().as_secs_f64()],
    );
    table::row(
        "The runner's peak memory grows by, MB",
        &[footprint::peak_megabytes(runner) - memory],
    );

    for (what, sql) in [("uploads", chunk_bytes), ("writes to the WAL", wal_bytes)] {
        let before = daybook.number(sql).await;
        session.run(EDIT).await;
        let kilobytes = (daybook.number(sql).await - before) as f64 / 1e3;
        table::row(
            &format!("Beside it, a one-line edit {what}, KB"),
            &[kilobytes],
        );
    }
    let mut edits = Delays::default();
    for _ in 0..RUNS * TURNS_PER_RUN {
        edits.time(session.run(EDIT)).await;
    }
    table::row(
        "Beside it, a turn that edits a line, ms",
        &[edits.millis_at(50)],
    );

    let chunks = daybook.number("select count(*) from chunks").await;
    let mut forks = Delays::default();
    for _ in 0..RUNS {
        forks.time(session.just("session:fork")).await;
    }
    let copied = daybook.number("select count(*) from chunks").await - chunks;
    table::row("A fork of it, ms", &[forks.millis_at(50)]);
    table::row("Chunks that forks copied", &[copied as f64]);
}

pub async fn in_clone(daybook: &Daybook, repository: &Path) -> Session {
    let clone = json!({"git": {"url": format!("file://{}", repository.display())}});
    let workspace = daybook.api.ok("workspaces:createOrTouch", clone).await;
    daybook
        .api
        .create(json!({"workspaceId": workspace["id"]}))
        .await
}

/// With twenty files of about 2 KB in each folder.
pub fn repository(files: usize) -> TempDir {
    let repository = TempDir::new_in(binary("daybook").parent().unwrap()).unwrap();
    for number in 0..files {
        let folder = repository.path().join((number / 20).to_string());
        fs::create_dir_all(&folder).unwrap();
        let text = format!("This is a line of the file {number}.\n").repeat(60);
        fs::write(folder.join(format!("{number}.txt")), text).unwrap();
    }
    git(repository.path(), &["init", "-q"]);
    git(repository.path(), &["add", "."]);
    git(repository.path(), &["commit", "-qm", "Start"]);
    git(repository.path(), &["repack", "-qad"]);
    repository
}

fn git(repository: &Path, args: &[&str]) {
    let mut git = Command::new("git");
    git.args([
        "-c",
        "user.name=Bench",
        "-c",
        "user.email=bench@localhost",
        "-c",
        "gc.auto=0",
    ]);
    assert!(
        git.args(args)
            .current_dir(repository)
            .output()
            .unwrap()
            .status
            .success()
    );
}
