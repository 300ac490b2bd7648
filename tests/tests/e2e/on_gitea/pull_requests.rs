//! From a schedule to a merged pull request, on a real Gitea.

use daybook_tests::prelude::*;
use reqwest::Method;

use crate::schedules::{miss_years, yearly};

const APP: &str = "/repos/ada/app";

/// Daybook has a token of `bot`. Like `grace`, that can write to ada's `app`, which `eve` can read.
struct Team {
    stack: Stack,
    gitea: Gitea,
    workspace: Value,
}

impl Team {
    async fn start() -> Self {
        let config = "console_url = 'https://daybook.test'\n[projector]\nlease = '3s'";
        let (stack, gitea) = tokio::join!(Stack::with(config), Gitea::start());
        let url = gitea.create_repository("app").await;
        let script = format!(
            "{}; git init -qb main; git add .; git commit -qm first; git branch stable; \
             git tag v1; git remote add origin {url}; git push -q origin main stable v1",
            gitea.log_in()
        );
        stack.sh(stack.folder("app", &[("a.txt", "one\n")]), &script);
        for (user, permission) in [("bot", "write"), ("grace", "write"), ("eve", "read")] {
            gitea.sign_up(user).await;
            gitea.add_collaborator("ada/app", user, permission).await;
        }
        let secret = json!({"name": "GIT", "value": gitea.token_of("bot").await});
        stack.api.ok("secrets:put", secret).await;
        let git = json!({"git": {"url": url, "credential": "GIT", "forge": "gitea"}});
        let workspace = stack.api.ok("workspaces:createOrTouch", git).await["id"].take();
        Self {
            stack,
            gitea,
            workspace,
        }
    }

    async fn session_with_change(&self) -> Session {
        let new = json!({"workspaceId": self.workspace, "title": "Add two"});
        let session = self.stack.api.create(new).await;
        session.run("sh echo two >> a.txt").await;
        session
    }

    async fn read(&self, path: &str) -> Value {
        let path = format!("{APP}{path}");
        self.gitea.call(Method::GET, &path, Value::Null).await
    }

    async fn post(&self, user: &str, path: &str, body: Value) {
        let path = format!("{APP}{path}");
        self.gitea.call_as(user, Method::POST, &path, body).await;
    }

    async fn comment(&self, user: &str, body: &str) {
        self.post(user, "/issues/1/comments", json!({"body": body}))
            .await;
    }

    /// Daybook's, once there are so many.
    async fn replies(&self, count: usize) -> Vec<String> {
        eventually("Daybook's replies", async || {
            let comments = self.read("/issues/1/comments").await;
            let own = comments.as_array()?.iter();
            let own = own.filter(|comment| comment["user"]["login"] == "bot");
            let texts: Vec<_> = own.map(|own| own["body"].to_string()).collect();
            (texts.len() >= count).then_some(texts)
        })
        .await
    }

    fn on_branch(&self, branch: &str, script: &str) -> String {
        let script = format!("git fetch -q; git checkout -q --detach origin/{branch}; {script}");
        self.stack.sh(self.stack.folder("app", &[]), &script)
    }

    fn replace_projector(&mut self) {
        self.stack.projectors.last_mut().unwrap().kill();
        self.stack.add_projector();
    }

    async fn attempt_at(&self, task: &Value) -> Session {
        let wait = json!({"id": task, "waitMs": 50_000});
        let task = self.stack.api.ok("tasks:wait", wait).await;
        assert_has!(task, {"state": "done"});
        let id = task["attempts"][0]["sessionId"].as_str().unwrap();
        self.stack.api.session(id)
    }
}

#[tokio::test]
async fn a_schedule_leads_to_a_merged_pull_request_with_the_projector_killed_along_the_way() {
    let mut team = Team::start().await;
    let api = team.stack.api.clone();
    let role =
        json!({"name": "fixer", "workspaceId": team.workspace, "pullRequest": {"follow": true}});
    api.ok("roles:put", role).await;
    let text = "Add two\nsh echo two >> a.txt\nsay I added it, @grace.";
    let ada = api.with_header("Daybook-On-Behalf-Of", "Ada L");
    ada.ok("schedules:put", yearly("nightly", text)).await;
    miss_years(&team.stack).await;

    let task = eventually("a task", async || {
        api.items("tasks:list", json!({})).await.pop()
    })
    .await;
    let session = team.attempt_at(&task["id"]).await;
    team.replace_projector();
    let opened = session.until("pullRequest.opened").await.last().clone();
    let pull = team.read("/pulls/1").await;
    let branch = format!("daybook/{}", session.id);
    assert_has!(pull, {
        "html_url": opened["url"], "title": "Add two", "base": {"ref": "main"}, "head": {"ref": branch},
    });
    let link = format!("https://daybook.test/#/sessions/{}", session.id);
    assert_mentions!(
        pull["body"],
        &link,
        "Ada L",
        "```text\\nI added it, @grace."
    );
    session.until_reads(json!({"attached": false})).await;

    // The scripted agent does what the lines of the comment say.
    team.stack.projectors.last_mut().unwrap().kill();
    let body = "Say three.\nsh echo three >> a.txt\nwait review\nsay Now three.";
    let comments = [json!({"path": "a.txt", "new_position": 2, "body": body})];
    let review = json!({"event": "REQUEST_CHANGES", "body": "Nearly.", "comments": comments});
    team.post("grace", "/pulls/1/reviews", review).await;
    team.comment("eve", "sh echo evil >> a.txt").await;
    let status = json!({"context": "ci/test", "state": "failure", "description": "2 is not 3"});
    let first_commit = pull["head"]["sha"].as_str().unwrap();
    team.post("ada", &format!("/statuses/{first_commit}"), status)
        .await;
    team.stack.add_projector();

    let prompt = team.stack.agents.await_prompts(2).await.remove(1);
    assert_mentions!(
        prompt,
        "grace",
        "a.txt:2",
        "Nearly.",
        "ci/test",
        "2 is not 3"
    );
    assert!(!prompt.contains("evil"), "{prompt}");
    let failing = json!({"state": "open", "checks": [{"name": "ci/test", "state": "failed"}]});
    session.until_reads(json!({"pullRequest": failing})).await;
    let shown = team.stack.cli(&["pr", "show", &session.id]).await.ok();
    assert_mentions!(shown, "/pulls/1", "ci/test  failed", "1 of 10");
    team.stack.open_gate("review");
    session.ended(1).await;
    team.replace_projector();

    assert_mentions!(team.replies(1).await[0], "pushed", "Now three.");
    assert_eq!(team.on_branch(&branch, "cat a.txt"), "one\ntwo\nthree\n");
    team.replace_projector();
    until("Gitea to merge", async || {
        let path = format!("{APP}/pulls/1/merge");
        let merge = team.gitea.request("ada", Method::POST, &path);
        let merged = merge.json(&json!({"Do": "merge"})).send().await.unwrap();
        merged.status().is_success()
    })
    .await;

    let events = session.until("session.archived").await;
    session
        .until_reads(json!({"archived": true, "pullRequest": {"state": "merged"}}))
        .await;
    assert_has!(events.of("turn.queued"), [{"origin": "prompt"}, {"origin": "review"}]);
    assert_eq!(events.count("pullRequest.opened"), 1);
    assert_has!(team.read("/pulls?state=all").await, [{"merged": true}]);
    assert_eq!(team.replies(1).await.len(), 1);
    assert_eq!(api.items("tasks:list", json!({})).await.len(), 1);
}

#[tokio::test]
async fn asked_for_again_it_is_the_same_one_and_keeps_what_is_left_out() {
    let team = Team::start().await;
    let new = json!({"workspaceId": team.workspace, "ref": "stable"});
    let session = team.stack.api.create(new).await;
    let unchanged = session.call("pullRequest:open", json!({})).await;
    assert_mentions!(unchanged.refused(40904), "changed nothing");
    assert_eq!(team.read("/branches").await.as_array().unwrap().len(), 2);
    session.shell("echo two >> a.txt").await;

    let first = json!({"title": "First", "body": "Closes #9", "draft": true});
    let (one, other) = tokio::join!(
        session.ok("pullRequest:open", first.clone()),
        session.ok("pullRequest:open", first),
    );
    assert_eq!((&one["number"], &other["number"]), (&json!(1), &json!(1)));
    assert_has!(team.read("/pulls/1").await, {"draft": true, "base": {"ref": "stable"}});
    session.shell("echo three >> a.txt").await;
    let again = [
        "pr",
        "open",
        &session.id,
        "--title",
        "Second",
        "--draft=false",
    ];
    assert_eq!(team.stack.cli(&again).await.ok().trim(), one["url"]);

    let pulls = team.read("/pulls?state=all").await;
    assert_has!(pulls, [{"title": "Second", "draft": false}]);
    assert_mentions!(pulls[0]["body"], "Closes #9", "Daybook session");
    let branch = one["branch"].as_str().unwrap();
    assert_eq!(team.on_branch(branch, "tail -n1 a.txt"), "three\n");
    let elsewhere = session
        .call("pullRequest:open", json!({"branch": "b"}))
        .await;
    assert_mentions!(elsewhere.refused(40001), branch);

    let close = json!({"state": "closed"});
    let path = format!("{APP}/pulls/1");
    team.gitea.call(Method::PATCH, &path, close).await;
    session
        .until_reads(json!({"archived": false, "pullRequest": {"state": "closed"}}))
        .await;
}

#[tokio::test]
async fn a_role_opens_none_for_a_task_that_changes_nothing_and_a_failure_is_the_tasks_fault() {
    let team = Team::start().await;
    let api = &team.stack.api;
    let workspace = team.workspace.as_str().unwrap();
    let put = ["roles", "put", "fixer", "--workspace", workspace];
    let lone = team.stack.cli(&[&put[..], &["--follow"]].concat()).await;
    assert_mentions!(lone.failed(), "--pull-request");
    let options = ["--pull-request", "--base", "nowhere"];
    team.stack.cli(&[&put[..], &options].concat()).await.ok();

    for (id, text) in [("idle", "say Nothing to do."), ("lost", "sh touch b")] {
        let task = json!({"id": id, "role": "fixer", "text": text});
        api.ok("tasks:submit", task).await;
    }

    let idle = team.attempt_at(&json!("idle")).await;
    assert_eq!(
        idle.until("run.ended").await.count("workspace.unchanged"),
        1
    );
    let lost = team.attempt_at(&json!("lost")).await;
    lost.until("pullRequest.failed").await;
    let faults = api.ok("tasks:get", json!("lost")).await["faults"].take();
    assert_has!(faults, [{"kind": "pull_request"}]);
    assert_mentions!(faults, "the branch is pushed");
    assert_eq!(team.read("/pulls?state=all").await, json!([]));
    let homeless = json!({"name": "homeless", "pullRequest": {}});
    let refusal = api.call("roles:put", homeless).await.refused(40001);
    assert_mentions!(refusal, "git workspace");
}

#[tokio::test]
async fn a_round_outlives_its_runner_takes_a_reviewers_commit_and_stops_at_the_limit() {
    let mut team = Team::start().await;
    let session = team.session_with_change().await;
    let options = json!({"follow": true, "maxRounds": 2, "branch": "fix"});
    session.ok("pullRequest:open", options).await;

    team.comment("grace", "hang").await;
    team.stack.agents.await_prompts(2).await;
    team.stack.runners[0].kill();
    team.stack.add_runner();
    assert_mentions!(team.replies(1).await[0], "changed nothing");

    let own = "echo hers > b.txt; git add .; git commit -qm hers; git push -q origin HEAD:fix";
    team.on_branch("fix", own);
    let hers = team.on_branch("fix", "git rev-parse HEAD");
    until("Gitea to see her commit", async || {
        team.read("/pulls/1").await["head"]["sha"] == hers.trim()
    })
    .await;
    // A person who lends their own token is still heard.
    team.comment(
        "bot",
        "sh git pull -q --no-rebase origin fix; echo more >> b.txt",
    )
    .await;
    assert_mentions!(team.replies(3).await[2], "pushed", "last round of 2");
    assert_mentions!(team.stack.agents.prompts()[3], "commits that you lack");
    assert_eq!(team.on_branch("fix", "cat b.txt"), "hers\nmore\n");

    team.comment("grace", "say one more").await;
    let status = json!({"context": "later", "state": "success"});
    let head = team.on_branch("fix", "git rev-parse HEAD");
    team.post("ada", &format!("/statuses/{}", head.trim()), status)
        .await;
    let seen = json!({"pullRequest": {"rounds": 2, "checks": [{"name": "later"}]}});
    session.until_reads(seen).await;
    assert_eq!(team.stack.agents.prompts().len(), 4);
    session.ok("pullRequest:open", json!({})).await;
    assert_mentions!(team.replies(4).await[3], "one more");
}

#[tokio::test]
async fn a_roles_pull_request_waits_for_a_forge_that_is_down() {
    let mut team = Team::start().await;
    let api = team.stack.api.clone();
    let role = json!({"name": "fixer", "workspaceId": team.workspace, "pullRequest": {}});
    api.ok("roles:put", role).await;
    let task = json!({"id": "t", "role": "fixer", "text": "sh touch b\nwait outage"});
    api.ok("tasks:submit", task).await;
    team.stack.agents.await_prompts(1).await;

    team.gitea.process.kill();
    team.stack.open_gate("outage");
    let session = team.attempt_at(&json!("t")).await;
    session.until("job.failed").await;
    team.gitea.process.restart();

    session.until("pullRequest.opened").await;
    assert_has!(api.ok("tasks:get", json!("t")).await, {"faults": []});
}

#[tokio::test]
async fn a_credential_that_stops_working_shows_on_the_session() {
    let team = Team::start().await;
    let session = team.session_with_change().await;
    session
        .ok("pullRequest:open", json!({"follow": true}))
        .await;

    let secret = json!({"name": "GIT", "value": "expired-token"});
    team.stack.api.ok("secrets:put", secret).await;

    let problem = eventually("a problem", async || {
        let read = session.just("session:read").await;
        Some(read["pullRequest"]["problem"].as_str()?.to_owned())
    })
    .await;
    assert_mentions!(problem, "401");
    assert!(!session.events().await.mention("expired-token"));
}

#[tokio::test]
async fn a_round_has_the_last_8_kib_of_the_logs_of_five_failed_checks() {
    let team = Team::start().await;
    let session = team.session_with_change().await;
    session
        .ok("pullRequest:open", json!({"branch": "fix"}))
        .await;
    let head = team.on_branch("fix", "git rev-parse HEAD");
    for number in 0..6 {
        // A status has no log, so its description stands for one.
        let log = format!("<{}>", "~".repeat(8 * 1024 - 1));
        let status =
            json!({"context": format!("check-{number}"), "state": "failure", "description": log});
        team.post("ada", &format!("/statuses/{}", head.trim()), status)
            .await;
    }

    session
        .ok("pullRequest:open", json!({"follow": true}))
        .await;

    let prompt = &team.stack.agents.await_prompts(2).await[1];
    assert_eq!(prompt.matches("check-").count(), 6);
    assert_eq!(prompt.matches('~').count(), 5 * (8 * 1024 - 1));
    assert!(!prompt.contains("<~"));
}
