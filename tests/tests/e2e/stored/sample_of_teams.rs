//! The parts of the sample that a team makes: steered turns, forks, metered calls, pull requests
//! and automation.

use daybook_tests::prelude::*;
use reqwest::Method;

use crate::campaign::provider::{PRICES, Provider};

pub fn config(provider: &Provider) -> String {
    let address = &provider.address;
    format!(
        "{PRICES}\n[adapters.metered]\ncommand = ['$AGENT', '--capable', '$DIR']\n\
         pass_env = ['MODEL_API_KEY']\nkey_hosts = ['{address}']\n\
         env.MODEL_BASE_URL = 'http://{address}'"
    )
}

pub async fn a_steered_session_and_its_fork(stack: &Stack) {
    let api = &stack.api;
    let key = json!({"name": "MODEL_API_KEY", "value": "sample-model-key"});
    api.ok("secrets:put", key).await;
    api.ok(
        "people:put",
        json!({"email": "ada@example.com", "monthlyUsd": 100}),
    )
    .await;
    let network = json!({"mode": "listed"});
    let new = json!({"id": "steered", "adapter": "metered", "network": network});
    let session = api.create(new).await;
    session.just("files:list").await;
    session.put_file("notes.txt", "one\n").await.data();
    session.submit("say one\nsteered").await;
    session.until("text.delta").await;

    let message = json!({"type": "system", "subtype": "api_retry", "error_status": 529});
    let retry =
        json!({"jsonrpc": "2.0", "method": "_claude/sdkMessage", "params": {"message": message}});
    let mut edit = Session::input(&format!(
        "raw {}\nsleep 1500\nsay back\nsleep 1500",
        json!(format!("{retry}\n"))
    ));
    edit["turn_id"] = session.submit("say a draft").await.into();
    session.ok("prompts:edit", edit).await;
    let mut steer = Session::input(
        "sh curl -s -H \"x-api-key: $MODEL_API_KEY\" -d '{\"model\": \"small\"}' \
         $MODEL_BASE_URL/v1/messages; curl -s http://unlisted.invalid",
    );
    steer["ifBusy"] = "steer".into();
    session.ok("prompts:submit", steer).await;
    session.ended(1).await;

    session
        .ok("session:configure", json!({"model": "large"}))
        .await;
    session.ok("session:share", json!({"access": "view"})).await;
    session.ok("session:fork", json!({"id": "fork"})).await;
    session.ok("session:rewind", json!({"turn_id": 0})).await;
}

/// It ends merged, so that nobody who opens the sample calls its forge.
pub async fn a_pull_request(stack: &Stack) {
    let api = &stack.api;
    let gitea = Gitea::start().await;
    let url = gitea.create_repository("app").await;
    let script = format!(
        "{}; git init -qb main; git add .; git commit -qm first; git push -q {url} main",
        gitea.log_in()
    );
    stack.sh(stack.folder("app", &[("a.txt", "one\n")]), &script);
    let secret = json!({"name": "FORGE", "value": gitea.token_of("ada").await});
    api.ok("secrets:put", secret).await;
    let git = json!({"git": {"url": url, "credential": "FORGE", "forge": "gitea"}});
    let workspace = api.ok("workspaces:createOrTouch", git).await["id"].take();
    let role = json!({"name": "fixer", "workspaceId": workspace, "pullRequest": {}});
    api.ok("roles:put", role).await;
    let idle = json!({"id": "idle", "role": "fixer", "text": "say Nothing to do."});
    api.ok("tasks:submit", idle).await;

    let new = json!({"id": "reviewed", "workspaceId": workspace});
    let session = api.create(new).await;
    session.run("sh echo two >> a.txt").await;
    let refused = session.call("pullRequest:open", json!({"base": "nowhere"}));
    assert_ne!(refused.await.code(), 0);
    let options = json!({"base": "main", "follow": true});
    session.ok("pullRequest:open", options).await;
    let comment = json!({"body": "Add three.\nsh echo three >> a.txt"});
    gitea
        .call(Method::POST, "/repos/ada/app/issues/1/comments", comment)
        .await;
    session.until("pullRequest.answered").await;
    until("Gitea to merge", async || {
        let merge = gitea.request("ada", Method::POST, "/repos/ada/app/pulls/1/merge");
        let merged = merge.json(&json!({"Do": "merge"})).send().await.unwrap();
        merged.status().is_success()
    })
    .await;
    session.until("session.archived").await;
}

/// Neither acts when the sample is opened.
pub async fn automation(stack: &Stack) {
    let url = "https://bot.invalid/daybook";
    let webhook = json!({"name": "bot", "url": url, "types": ["pane.removed"]});
    stack.api.ok("webhooks:put", webhook).await;
    let schedule = crate::schedules::yearly("yearly", "hello");
    stack.api.ok("schedules:put", schedule).await;
    let in_the_year_3000 = "update schedules set due_at = 32503680000000";
    stack.postgres.execute(in_the_year_3000).await;
}
