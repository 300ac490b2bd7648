//! The fixed timeouts of commands, transfers and saves, waited out.

use daybook_tests::prelude::*;
use reqwest::Method;

use super::{late_answer, late_call, not_before, set_network, silent_server};
use crate::workspaces::{in_clone, origin};

#[tokio::test]
#[ignore = "it waits five minutes; run `make test-limits`"]
async fn a_command_waits_20_seconds_for_a_runner_and_five_minutes_for_room() {
    let stack = Stack::with("runner.max_runs = 1").await;
    let busy = stack
        .api
        .create(json!({"prompt": "say busy\nwait go"}))
        .await;
    busy.until("text.delta").await;
    let behind_it = stack.session().await;
    let mut without_runner = Stack::servers("").await;
    without_runner.add_projector();
    without_runner.api = without_runner.add_gateway().await;
    let unserved = without_runner.session().await;
    let touch = json!({"command": "touch ran"});

    let answers = tokio::join!(
        not_before(20, late_call(&unserved, "shell:run", touch.clone())),
        not_before(300, late_call(&behind_it, "shell:run", touch.clone())),
    );

    answers.0.refused(40904);
    answers.1.refused(40904);
    stack.open_gate("go");
    assert_eq!(behind_it.shell("ls").await, "");
}

#[tokio::test]
#[ignore = "it waits a minute; run `make test-limits`"]
async fn a_command_has_a_minute_and_a_rewind_waits_30_seconds() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run("hello").await;
    session.submit("hang").await;

    let (command, rewind) = tokio::join!(
        not_before(
            60,
            late_call(&session, "shell:run", json!({"command": "sleep 1000"}))
        ),
        not_before(
            30,
            late_call(&session, "session:rewind", json!({"turn_id": 0}))
        ),
    );

    assert_has!(command.data(), {"exitCode": null, "isError": true});
    rewind.refused(40901);
}

#[tokio::test]
#[ignore = "it waits 30 s; run `make test-limits`"]
async fn a_ninth_transfer_waits_30_seconds_and_is_refused() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.shell("truncate -s 1G large").await;
    let unread = async || {
        let response = session.file(Method::GET, "large").send().await.unwrap();
        response.error_for_status().unwrap()
    };
    let mut downloads = Vec::new();
    for _ in 0..8 {
        downloads.push(unread().await);
    }

    not_before(30, session.call("files:list", json!({})))
        .await
        .refused(42901);

    downloads.pop();
    session.just("files:list").await;
}

#[tokio::test]
#[ignore = "it waits 90 s; run `make test-limits`"]
async fn a_file_is_read_for_secrets_for_90_seconds() {
    let stack = Stack::start().await;
    let secret = json!({"name": "MODEL_KEY", "value": "sk-of-the-tenant"});
    stack.api.ok("secrets:put", secret).await;
    let session = stack.session().await;
    session.shell("truncate -s 1T large").await;
    let reader = stack
        .api
        .as_member("default", &["read"])
        .await
        .session(&session.id);

    // The search is frozen, so that it costs no processor.
    let (answer, ()) = tokio::join!(
        not_before(90, late_answer(reader.file(Method::GET, "large"))),
        stack.runners[0].freeze_helper("files"),
    );

    assert_mentions!(answer.refused(40904), "90s");
}

async fn with_frozen_tracker(config: &str) -> (Stack, Session) {
    let stack = Stack::with(config).await;
    let session = stack.session().await;
    session.run("sh echo 1 > file").await;
    stack.runners[0].freeze_helper("tracker").await;
    (stack, session)
}

#[tokio::test]
#[ignore = "it waits 90 s; run `make test-limits`"]
async fn a_save_without_progress_is_given_up_after_90_seconds() {
    let (_stack, session) = with_frozen_tracker("").await;
    let mut viewer = session
        .viewer(session.events().await.head())
        .with_timeout(4 * TIMEOUT);

    let events = not_before(90, async {
        session.submit("sh echo 2 > file").await;
        viewer.until("turn.ended").await
    })
    .await;

    assert_has!(events.last(), {"outcome": "done", "saved": false});
}

#[tokio::test]
#[ignore = "it waits 30 s; run `make test-limits`"]
async fn a_draining_runner_has_30_more_seconds_to_save() {
    let (mut stack, session) = with_frozen_tracker("runner.drain_timeout = '1s'").await;
    session.submit("say working\nhang").await;
    until("the turn", async || {
        session.events().await.mention("\"working\"")
    })
    .await;

    not_before(31, async {
        stack.runners[0].signal(Signal::TERM);
        stack.runners[0].exit().await
    })
    .await;

    assert_mentions!(stack.runners[0].log(), "could not be handed over");
    assert_eq!(session.ended(1).await["outcome"], "interrupted");
}

#[tokio::test]
#[ignore = "it waits out several starts; run `make test-limits`"]
async fn a_clone_and_a_setup_fail_once_their_time_is_up() {
    let stack = Stack::with("runner.setup_timeout = '10s'").await;
    let (_server, address) = silent_server().await;
    set_network(&stack, "public", &[&address]).await;
    let error_in = async |workspace| {
        let session = in_clone(&stack, workspace).await;
        not_before(10, session.run("hello")).await["error"].take()
    };
    let url = format!("file://{}", origin(&stack));

    let (clone, setup) = tokio::join!(
        error_in(json!({"git": {"url": format!("http://{address}/app.git")}})),
        error_in(json!({"git": {"url": url}, "setup": "sleep 1000"})),
    );

    assert_mentions!(clone, "10s");
    assert_mentions!(setup, "setup");
}

#[tokio::test]
#[ignore = "it clones 200 repositories; run `make test-limits`"]
async fn the_201st_submodule_is_empty_and_named() {
    let stack = Stack::start().await;
    let commit = "git commit -qm first";
    let library = stack.folder("library", &[("file", "")]);
    stack.sh(&library, &format!("git init -qb main; git add .; {commit}"));
    let app = stack.folder("app", &[]);
    let script = format!(
        "git init -qb main; id=$(git -C ../library rev-parse HEAD)
         for n in $(seq 100 300); do
           printf '[submodule \"%s\"]\\npath = %s\\nurl = ../library\\n' $n $n >> .gitmodules
           git update-index --add --cacheinfo 160000,$id,$n
         done
         git add .gitmodules; {commit}"
    );
    stack.sh(&app, &script);
    let session = in_clone(&stack, json!({"git": {"url": format!("file://{app}")}})).await;

    session.submit("sh ls */file | wc -l").await;

    let events = session
        .viewer(0)
        .with_timeout(5 * TIMEOUT)
        .until("turn.ended")
        .await;
    assert_eq!(events.text().trim(), "200");
    let missing = &events.of("run.ready")[0]["missing"];
    assert_eq!(missing.as_array().unwrap().len(), 1);
    assert_mentions!(missing, "over 200");
}
