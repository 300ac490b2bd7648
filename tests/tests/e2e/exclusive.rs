//! An exclusive runner under Landlock, with a bubblewrap around it in place of a container.

#![cfg(target_os = "linux")]

use std::{fs, process::Command};

use daybook_tests::prelude::*;

/// Where the container shows the stack's folder, which is otherwise in `/tmp`.
const MOUNT: &str = "/mnt";
const DATA_DIR: &str = "/mnt/runner-0";

/// Leaves something in every place that outlasts a process.
const LEAVE_TRACES: &str = "\
    mkdir -p /tmp/locked/deep; \
    echo decoy | tee file ~/file /tmp/file /tmp/.hidden /tmp/locked/deep/file /dev/shm/file; \
    chmod 0 /tmp/locked/deep /tmp/locked; ipcmk -M 4096 -Q -S 1; \
    (setsid sleep 86400 >/dev/null 2>&1 &)";
const LIST_TRACES: &str = "\
    find /tmp /dev/shm -mindepth 1; tail -qn+2 /proc/sysvipc/*; grep -x sleep /proc/[0-9]*/comm; \
    true";

/// Runs `script` with a `/tmp`, a `/dev/shm`, processes and shared memory of its own. An exclusive
/// runner wipes all those, so its configuration is in a file that no other runner is given.
fn in_container(stack: &Stack, settings: &str, script: &str) -> Command {
    let folder = stack.path("daybook.toml").parent().unwrap().to_owned();
    let shared = fs::read_to_string(stack.path("daybook.toml")).unwrap();
    let shared = shared.replace(folder.to_str().unwrap(), MOUNT);
    let config = format!("{shared}[runner]\nexclusive = true\n{settings}");
    fs::write(stack.path("exclusive.toml"), config).unwrap();

    let mut command = Command::new("bwrap");
    command
        .args(["--bind", "/", "/", "--dev", "/dev", "--proc", "/proc"])
        .args(["--unshare-ipc", "--unshare-pid", "--die-with-parent"])
        .args(["--tmpfs", "/tmp", "--bind"])
        .arg(folder)
        .args([MOUNT, "sh", "-c", script])
        .arg(binary("daybook"))
        .env("DAYBOOK_CONFIG", format!("{MOUNT}/exclusive.toml"))
        .env("DAYBOOK_NATS_URL", stack.nats.url("pool-default"));
    command
}

/// A runner that dies is started again, and finds its `/tmp` as it left it, as in a pod.
async fn start_with(settings: &str) -> Stack {
    let mut stack = Stack::servers("[projector]\nlease = '4s'").await;
    let script = format!("while :; do \"$0\" runner --data-dir {DATA_DIR}; done");
    let runner = in_container(&stack, settings, &script);
    let log = stack.path("runner-0.log");
    stack.runners.push(Process::start(runner, log));
    stack.add_projector();
    stack.api = stack.add_gateway().await;
    stack.api.until_runners(1).await;
    stack
}

async fn start(settings: &str) -> Stack {
    start_with(&format!("sandboxes = ['landlock']\n{settings}")).await
}

async fn assert_has_traces(session: &Session) {
    let traces = session.shell(LIST_TRACES).await;
    assert_mentions!(traces, "/tmp/.hidden", "/dev/shm/file", " 4096 ", ":sleep");
}

/// A new session looks for what the only other one has left.
async fn assert_next_run_finds_nothing(stack: &Stack) {
    let next = stack.session().await;
    assert_eq!(next.shell(LIST_TRACES).await, "");

    let kept = stack.sh(stack.runner_dir(0), "ls sessions/*/inside/*/file");
    assert_eq!(kept.lines().count(), 2, "{kept}");
    let kept = kept.replace('\n', " ");
    let snoop = format!("cat file ~/file; cd {DATA_DIR}; cat {kept}; ls sessions; true");
    assert_eq!(next.shell(&snoop).await, "");
}

async fn run_end(session: &Session) -> Value {
    session.until("run.ended").await.of("run.ended")[0].clone()
}

#[tokio::test]
async fn every_session_has_the_same_path_and_the_runner_holds_one() {
    let stack = start("").await;

    let first = stack.session().await;
    let paths = first.shell("echo $PWD $HOME $TMPDIR").await;
    let second = stack.session().await;

    assert_eq!(second.shell("echo $PWD $HOME $TMPDIR").await, paths);
    assert!(paths.ends_with(" /tmp\n"), "{paths}");
    assert_has!(run_end(&first).await, {"reason": "idle"});
    assert_has!(stack.api.items("runners:list", json!({})).await[0], {"maxRuns": 1});
}

#[tokio::test]
async fn tmp_and_shared_memory_work_for_the_agent_and_for_shell_commands() {
    let stack = start("").await;
    let session = stack.session().await;
    let build = "echo 1 >/tmp/one; cat /tmp/one; /usr/bin/python3 -c '\
        import ctypes, multiprocessing as mp; \
        print(ctypes.CDLL(None).tmpfile() != 0); \
        print([mp.get_context(how).Pool(2).map(abs, [-2]) for how in (\"fork\", \"forkserver\")])'";
    let expected = "1\nTrue\n[[2], [2]]\n";

    assert_eq!(session.shell(build).await, expected);
    assert_eq!(session.run(&format!("sh {build}")).await["text"], expected);
}

#[tokio::test]
async fn the_next_run_reads_nothing_of_the_last() {
    let stack = start("").await;
    let last = stack.session().await;
    last.run(&format!("sh {LEAVE_TRACES}")).await;
    assert_has_traces(&last).await;

    assert_next_run_finds_nothing(&stack).await;
}

#[tokio::test]
async fn the_next_run_reads_nothing_of_one_whose_runner_was_killed() {
    let stack = start("").await;
    let last = stack.session().await;
    let turn = last.submit(&format!("sh {LEAVE_TRACES}\nhang")).await;
    last.until("text.delta").await;
    assert_has_traces(&last).await;

    stack.runners[0].kill_descendant(DATA_DIR).await;

    assert_eq!(last.ended(turn).await["outcome"], "interrupted");
    assert_next_run_finds_nothing(&stack).await;
    assert_eq!(last.shell("cat file ~/file").await, "decoy\ndecoy\n");
}

/// With no sandbox a program can kill its shim, as it can under Landlock before Linux 6.12.
#[tokio::test]
async fn a_program_that_outlives_its_shim_does_not_outlive_its_run() {
    let stack = start_with("sandboxes = ['landlock', 'none']").await;
    let open = json!({"id": "default", "network": {"mode": "open"}});
    stack.api.ok("tenants:put", open).await;
    let last = stack.api.create(json!({"sandbox": "none"})).await;
    let escape = "(setsid sleep 86400 >/dev/null 2>&1 &); kill -9 $PPID";
    last.ok("shell:run", json!({"command": escape})).await;
    assert_mentions!(last.shell(LIST_TRACES).await, ":sleep");

    assert_eq!(stack.session().await.shell(LIST_TRACES).await, "");
}

#[tokio::test]
async fn a_kept_folder_is_used_again_after_another_sessions_run() {
    let stack = start("").await;
    let session = stack.session().await;
    // No checkpoint has this part of HOME.
    session.shell("echo kept >~/cache").await;
    stack.session().await.shell("echo other >~/cache").await;

    assert_eq!(session.shell("cat ~/cache").await, "kept\n");
    assert_eq!(session.events().await.count("run.claimed"), 2);
}

#[tokio::test]
async fn a_data_directory_that_would_be_wiped_is_refused() {
    let stack = Stack::servers("").await;
    for folder in ["/tmp/data", "/dev/shm/data"] {
        let script = format!(
            "mkdir {folder}; echo whole >{folder}/file; \"$0\" runner --data-dir {folder}; \
             status=$?; cat {folder}/file; exit $status"
        );

        let ran = Ran::of(in_container(&stack, "", &script).into(), "").await;

        assert_eq!(ran.stdout, "whole\n");
        assert_mentions!(ran.failed(), "runner.exclusive", folder);
    }
}

#[tokio::test]
async fn a_run_past_the_disk_quota_is_stopped_saved_and_told_why() {
    let stack = start("max_disk_bytes = 100_000_000\nmax_checkpoint_bytes = 1_000_000").await;
    for place in ["/tmp", "$HOME", "."] {
        let session = stack.session().await;
        let fill = format!("sh echo work >file; fallocate -l 110000000 {place}/filler\nhang");

        let turn = session.run(&fill).await;

        assert_mentions!(turn["error"], "100000000 bytes (runner.max_disk_bytes)");
        assert_eq!(session.shell("cat file").await, "work\n", "{place}");
    }
    assert_eq!(stack.runners[0].log().matches("started").count(), 1);
}

#[tokio::test]
async fn a_run_that_fills_tmp_costs_no_other_session_a_file_that_no_checkpoint_has() {
    let stack = start("max_disk_bytes = 200_000_000\nmax_checkpoint_bytes = 1_000_000").await;
    let other = stack.session().await;
    other.shell("head -c 70000000 /dev/zero >large").await;
    let filler = stack.session().await;

    let turn = filler
        .run("sh fallocate -l 140000000 /tmp/filler\nhang")
        .await;

    assert_mentions!(turn["error"], "runner.max_disk_bytes");
    assert_eq!(other.shell("wc -c <large").await, "70000000\n");
}

#[tokio::test]
async fn on_a_shared_runner_the_disk_quota_stops_only_the_run_that_passed_it() {
    let config = "[runner]\nmax_disk_bytes = 100_000_000\nmax_checkpoint_bytes = 1_000_000";
    let stack = Stack::with(config).await;
    let neighbour = stack.session().await;
    let waiting = neighbour.submit("wait over").await;
    neighbour.until("turn.started").await;
    let filler = stack.session().await;

    let turn = filler.run("sh fallocate -l 110000000 filler\nhang").await;

    assert_mentions!(turn["error"], "runner.max_disk_bytes");
    assert_eq!(stack.session().await.run("say on").await["text"], "on");
    stack.open_gate("over");
    assert_eq!(neighbour.ended(waiting).await["outcome"], "done");
}

#[tokio::test]
async fn a_run_with_too_many_processes_or_threads_is_stopped_and_told_why() {
    let stack = start("max_processes = 100").await;
    let processes = "for n in $(seq 100); do sleep 86400 & done; wait";
    let threads = "/usr/bin/python3 -c 'import threading, time; \
        [threading.Thread(target=time.sleep, args=[86400]).start() for _ in range(100)]'";
    let session = stack.session().await;

    for command in [processes, threads] {
        let turn = session.run(&format!("sh {command}")).await;
        assert_mentions!(turn["error"], "more than 100", "runner.max_processes");
    }

    assert_eq!(session.shell(LIST_TRACES).await, "");
}
