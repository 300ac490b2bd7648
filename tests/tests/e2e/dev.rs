//! `daybook dev`.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use daybook_tests::prelude::*;
use tempfile::TempDir;

fn is_alive(pid: &Value) -> bool {
    Command::new("kill")
        .args(["-0", &pid.to_string()])
        .output()
        .unwrap()
        .status
        .success()
}

fn pids(runtime: &Value) -> impl Iterator<Item = &Value> {
    runtime["pids"].as_object().unwrap().values()
}

#[tokio::test]
async fn it_runs_the_demo_restarts_what_dies_and_leaves_nothing_behind() {
    let mut dev = Dev::start(TempDir::new().unwrap(), &["--demo"]);
    until("the welcome", async || {
        dev.process.log().contains("Daybook is ready")
    })
    .await;
    assert_mentions!(dev.process.log(), "demo agent", "tool: ls", "turn 0 done");
    assert_eq!(fs::metadata(dev.file()).unwrap().mode() & 0o777, 0o600);
    let second = Ran::of(
        Dev::command(&dev.home, &["dev", "--listen", "127.0.0.1:0"]).into(),
        "",
    )
    .await;
    assert_mentions!(
        second.failed(),
        "already running",
        dev.home.path().to_str().unwrap()
    );

    let mut runtime = dev.runtime(&Value::Null).await;
    for name in ["gateway", "projector", "nats", "postgres", "runner"] {
        Command::new("kill")
            .args(["-9", &runtime["pids"][name].to_string()])
            .status()
            .unwrap();
        runtime = dev.runtime(&runtime).await;
    }
    let api = dev.api().await;
    Stack::until_ready(&api).await;
    let run = Dev::command(
        &dev.home,
        &["run", "--no-workspace", "-p", "allow-all", "again"],
    );
    assert_mentions!(Ran::of(run.into(), "").await.ok(), "You said: \"again\"");

    let runtime = dev.runtime(&Value::Null).await;
    assert!(pids(&runtime).all(is_alive));
    dev.process.signal(Signal::INT);
    assert!(dev.process.exit().await.success());
    assert_eq!(pids(&runtime).count(), 5);
    assert!(!pids(&runtime).any(is_alive));
    assert!(!dev.file().exists());
    assert_eq!(
        processes_mentioning(dev.home.path().to_str().unwrap()),
        [""; 0]
    );
}

#[tokio::test]
async fn it_starts_again_after_a_kill_with_its_data_and_its_token() {
    let mut dev = Dev::start(TempDir::new().unwrap(), &[]);
    dev.api().await.create(json!({"id": "kept"})).await;
    let before = dev.runtime(&Value::Null).await;

    dev.process.restart();

    assert_eq!(dev.runtime(&before).await["token"], before["token"]);
    assert!(!pids(&before).any(is_alive));
    assert_eq!(
        dev.api().await.session("kept").just("session:status").await,
        "idle"
    );
}

#[tokio::test]
async fn it_takes_servers_that_exist() {
    let stack = Stack::servers("").await;
    let urls = [
        "--database-url",
        &stack.postgres.url,
        "--nats-url",
        &stack.nats.url("daybook"),
    ];
    let dev = Dev::start(TempDir::new().unwrap(), &urls);

    dev.api()
        .await
        .create(json!({"permissions": "reject"}))
        .await
        .run("hello")
        .await;

    assert_eq!(stack.postgres.count("sessions").await, 1);
    assert_eq!(pids(&dev.runtime(&Value::Null).await).count(), 3);
}

#[tokio::test]
async fn a_bad_key_in_the_configuration_is_named() {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("bad.toml"), "[runner]\nmax_run = 1").unwrap();
    let mut command = Dev::command(&home, &["dev", "--config", "bad.toml"]);
    command.current_dir(&home);
    assert_mentions!(
        Ran::of(command.into(), "").await.failed(),
        "bad.toml",
        "runner.max_run"
    );
}

#[tokio::test]
async fn its_runner_gets_no_key_of_the_object_store() {
    let home = TempDir::new().unwrap();
    let mut command = Dev::command(&home, &["dev", "--listen", "127.0.0.1:0"]);
    command.envs([
        ("DAYBOOK_OBJECT_STORE_URL", "s3://bucket/prefix"),
        ("AWS_ACCESS_KEY_ID", "some-key"),
        ("AWS_SECRET_ACCESS_KEY", "opens-the-bucket"),
    ]);
    for name in ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"] {
        command.env(name, format!("http://127.0.0.1:{}", free_port()));
    }
    let process = Process::start(command, home.path().join("dev.log"));
    let dev = Dev { process, home };

    let runtime = dev.runtime(&Value::Null).await;

    for (service, is_given) in [("gateway", true), ("projector", true), ("runner", false)] {
        let path = format!("/proc/{}/environ", runtime["pids"][service]);
        let environment = fs::read_to_string(path).unwrap();
        for setting in ["s3://bucket/prefix", "opens-the-bucket"] {
            assert_eq!(environment.contains(setting), is_given, "{service}");
        }
    }
}
