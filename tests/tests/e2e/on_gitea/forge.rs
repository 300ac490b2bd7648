//! `daybook-forge` against a real Gitea, with the token of someone who can write and is no admin.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use daybook_domain::{CheckState, ForgeKind, PullRequestState};
use daybook_forge::{Change, Error, Forge, NewPullRequest};
use daybook_proxy::Dialer;
use daybook_tests::prelude::*;
use reqwest::{Client, Method};

const BRANCH: &str = "daybook/fix+a&b#1";

/// A private repository with a branch that adds `src/cart.rs`.
struct Shop {
    gitea: Gitea,
    /// `OWNER/shop`.
    name: String,
    forge: Forge,
}

impl Shop {
    /// `helper` has the token, and no access yet.
    async fn of(owner: &str) -> Self {
        #[expect(deprecated, reason = "it is the provider that Daybook is built with")]
        let provider = rustls::crypto::ring::default_provider();
        provider.install_default().ok();
        let gitea = Gitea::start().await;
        for user in ["helper", "writer", "reader", "stranger"] {
            gitea.sign_up(user).await;
        }
        let mut repositories = "/user/repos".to_owned();
        if owner != Gitea::USER {
            let organization = json!({"username": owner});
            gitea.call(Method::POST, "/orgs", organization).await;
            repositories = format!("/orgs/{owner}/repos");
        }
        let new = json!({
            "name": "shop", "private": true, "auto_init": true, "default_branch": "trunk",
        });
        gitea.call(Method::POST, &repositories, new).await;

        let name = format!("{owner}/shop");
        let forge = forge_of(&gitea, &name, &gitea.token_of("helper").await);
        let shop = Self { gitea, name, forge };
        let content = BASE64_STANDARD.encode("one\ntwo\nthree\nfour\n");
        let file = json!({"content": content, "new_branch": BRANCH});
        shop.call(Method::POST, "/contents/src/cart.rs", file).await;
        shop
    }

    async fn of_a_person() -> Self {
        let shop = Self::of(Gitea::USER).await;
        shop.add_collaborator("helper", "write").await;
        shop.add_collaborator("writer", "write").await;
        shop.add_collaborator("reader", "read").await;
        shop
    }

    fn owners_forge(&self) -> Forge {
        let credential = format!("{}:{}", Gitea::USER, Gitea::PASSWORD);
        forge_of(&self.gitea, &self.name, &credential)
    }

    /// As the owner.
    async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let path = format!("/repos/{}{path}", self.name);
        self.gitea.call(method, &path, body).await
    }

    async fn post_as(&self, user: &str, path: &str, body: Value) -> Value {
        let path = format!("/repos/{}{path}", self.name);
        self.gitea.call_as(user, Method::POST, &path, body).await
    }

    async fn pull(&self) -> Value {
        self.call(Method::GET, "/pulls/1", json!({})).await
    }

    async fn add_collaborator(&self, user: &str, permission: &str) {
        let gitea = &self.gitea;
        gitea.add_collaborator(&self.name, user, permission).await;
    }

    /// Of the organization `acme`. `permission` is for the code and the pull requests alone.
    async fn add_team(&self, name: &str, permission: &str, members: &[&str]) {
        let team = json!({
            "name": name,
            "includes_all_repositories": true,
            "units_map": {"repo.code": permission, "repo.pulls": permission, "repo.issues": "read"},
        });
        let gitea = &self.gitea;
        let team = gitea.call(Method::POST, "/orgs/acme/teams", team).await;
        for member in members {
            let path = format!("/teams/{}/members/{member}", team["id"]);
            gitea.call(Method::PUT, &path, json!({})).await;
        }
    }
}

fn forge_of(gitea: &Gitea, repository: &str, credential: &str) -> Forge {
    let dialer = Arc::new(Dialer::from_environment().unwrap());
    let url = format!("{}/{repository}.git", gitea.url);
    Forge::new(ForgeKind::Gitea, &url, credential, dialer).unwrap()
}

fn draft() -> NewPullRequest {
    NewPullRequest {
        branch: BRANCH.into(),
        base: None,
        title: "Fix the cart".into(),
        body: "It lost items.".into(),
        draft: true,
    }
}

/// The logins, of those given, that are writers.
async fn writers<'a>(forge: &mut Forge, logins: &[&'a str]) -> Vec<&'a str> {
    let mut writers = Vec::new();
    for login in logins {
        if forge.is_writer(login).await.unwrap() {
            writers.push(*login);
        }
    }
    writers
}

#[tokio::test]
async fn a_pull_request_is_opened_once_changed_closed_and_merged() {
    let mut shop = Shop::of_a_person().await;

    let first = shop.forge.open(&draft()).await.unwrap();
    let mut again = draft();
    again.title = "Another title".into();
    let second = shop.forge.open(&again).await.unwrap();
    assert_eq!((first.number, first.is_new), (1, true));
    assert_eq!((second.number, second.is_new), (1, false));
    assert_eq!(first.url, format!("{}/ada/shop/pulls/1", shop.gitea.url));
    assert_has!(shop.pull().await, {
        "title": "WIP: Fix the cart", "draft": true, "base": {"ref": "trunk"},
    });

    let retitle = Change {
        title: Some("Mend the cart".into()),
        ..Change::default()
    };
    shop.forge.update(1, &retitle).await.unwrap();
    assert_has!(shop.pull().await, {"title": "WIP: Mend the cart", "body": "It lost items."});

    // From here on, the forge has a former name of the repository.
    shop.call(Method::PATCH, "", json!({"name": "store"})).await;
    shop.name = "ada/store".into();
    let release = json!({"new_branch_name": "release"});
    shop.call(Method::POST, "/branches", release).await;
    let ready = Change {
        title: None,
        body: Some("Ready.".into()),
        base: Some("release".into()),
        draft: Some(false),
    };
    shop.forge.update(1, &ready).await.unwrap();
    assert_has!(shop.pull().await, {
        "title": "Mend the cart", "draft": false, "body": "Ready.", "base": {"ref": "release"},
    });
    let status = shop.forge.status(1).await.unwrap();
    assert_eq!(status.state, PullRequestState::Open);
    assert_eq!(status.head, shop.pull().await["head"]["sha"]);

    let close = json!({"state": "closed"});
    shop.call(Method::PATCH, "/pulls/1", close).await;
    let status = shop.forge.status(1).await.unwrap();
    assert_eq!(status.state, PullRequestState::Closed);

    again.draft = false;
    let next = shop.forge.open(&again).await.unwrap();
    assert_eq!((next.number, next.is_new), (2, true));
    until("it can be merged", async || {
        shop.call(Method::GET, "/pulls/2", json!({})).await["mergeable"] == true
    })
    .await;
    let merge = json!({"Do": "merge", "delete_branch_after_merge": true});
    shop.call(Method::POST, "/pulls/2/merge", merge).await;
    let status = shop.forge.status(2).await.unwrap();
    assert_eq!(status.state, PullRequestState::Merged);

    let refusal = shop.forge.open(&again).await.unwrap_err();
    assert!(matches!(refusal, Error::Refused(_)), "{refusal}");
    let mut outsider = forge_of(&shop.gitea, &shop.name, "not-a-token");
    assert_mentions!(outsider.status(2).await.unwrap_err(), "401");
}

#[tokio::test]
async fn published_comments_come_with_their_file_and_line() {
    let mut shop = Shop::of_a_person().await;
    shop.forge.open(&draft()).await.unwrap();
    let review = async |user: &str, event: &str, body: &str, on_line: &str| {
        let comment = json!({"path": "src/cart.rs", "new_position": 3, "body": on_line});
        let review = json!({"event": event, "body": body, "comments": [comment]});
        shop.post_as(user, "/pulls/1/reviews", review).await
    };
    review("writer", "REQUEST_CHANGES", "Nearly.", "Not three.").await;
    review("helper", "PENDING", "Unsent.", "Unsent too.").await;
    let taken_back = json!({"event": "REQUEST_CHANGES", "body": "Taken back."});
    let taken_back = shop.post_as("reader", "/pulls/1/reviews", taken_back).await;
    let dismissal = format!("/pulls/1/reviews/{}/dismissals", taken_back["id"]);
    let why = json!({"message": "Old."});
    shop.call(Method::POST, &dismissal, why).await;
    // More than a page.
    for number in 0..50 {
        let remark = json!({"event": "COMMENT", "body": format!("Remark {number}")});
        shop.call(Method::POST, "/pulls/1/reviews", remark).await;
    }
    let approval = json!({"event": "APPROVED", "body": "Good."});
    shop.call(Method::POST, "/pulls/1/reviews", approval).await;
    shop.forge.comment(1, "Thanks.").await.unwrap();

    let mut comments = shop.forge.comments(1).await.unwrap();

    assert_eq!(comments.len(), 54);
    comments.retain(|comment| !comment.body.starts_with("Remark"));
    // Gitea's times are whole seconds, so the order of these is open.
    comments.sort_by(|a, b| a.body.cmp(&b.body));
    assert_has!(json!(comments), [
        {"author": "ada", "body": "Good.", "approves": true},
        {"author": "writer", "body": "Nearly.", "path": null, "approves": false},
        {"author": "writer", "body": "Not three.", "path": "src/cart.rs", "line": 3},
        {"author": "helper", "body": "Thanks.", "path": null, "line": null},
    ]);
}

#[tokio::test]
async fn only_the_writers_of_a_persons_repository_count() {
    let mut shop = Shop::of_a_person().await;
    let mut as_admin = shop.owners_forge();
    let logins = [
        "ada",
        "writer",
        "reader",
        "stranger",
        "Ghost",
        "gitea-actions",
        "reader/../writer",
    ];

    assert_eq!(writers(&mut shop.forge, &logins).await, ["ada", "writer"]);
    assert_eq!(writers(&mut as_admin, &logins).await, ["ada", "writer"]);
}

#[tokio::test]
async fn in_an_organization_a_team_that_only_reads_does_not_count() {
    let mut shop = Shop::of("acme").await;
    let mut as_owner = shop.owners_forge();
    let logins = ["ada", "writer", "reader", "stranger"];
    shop.add_team("web", "write", &["helper", "writer"]).await;
    assert_eq!(writers(&mut shop.forge, &logins).await, ["ada", "writer"]);

    shop.add_team("sales", "read", &["reader"]).await;
    assert_eq!(writers(&mut shop.forge, &logins).await, ["ada", "writer"]);
    assert_eq!(writers(&mut as_owner, &logins).await, ["ada", "writer"]);

    // The helper cannot see who is in this team, and so cannot tell its members from readers.
    shop.add_team("mobile", "write", &["stranger"]).await;
    for login in ["reader", "stranger"] {
        let refusal = shop.forge.is_writer(login).await.unwrap_err();
        assert_mentions!(refusal, "does not show whether", login);
    }
    let all = ["ada", "writer", "stranger"];
    assert_eq!(writers(&mut as_owner, &logins).await, all);
}

#[tokio::test]
async fn the_latest_status_of_each_name_is_a_check() {
    let mut shop = Shop::of_a_person().await;
    shop.forge.open(&draft()).await.unwrap();
    let before = shop.forge.status(1).await.unwrap();
    assert!(before.checks.is_empty());
    let statuses = format!("/statuses/{}", before.head);
    for status in [
        json!({"context": "lint", "state": "failure"}),
        json!({"context": "lint", "state": "success", "target_url": "https://ci.example/1"}),
        json!({"context": "test", "state": "error", "description": "3 tests failed"}),
        json!({"context": "deploy", "state": "pending", "target_url": "javascript:alert(1)"}),
    ] {
        shop.call(Method::POST, &statuses, status).await;
    }

    let runs = shop.forge.status(1).await.unwrap().checks;

    let checks: Vec<_> = runs.iter().map(|run| &run.check).collect();
    assert_has!(json!(checks), [
        {"name": "deploy", "state": "pending", "url": null},
        {"name": "lint", "state": "passed", "url": "https://ci.example/1"},
        {"name": "test", "state": "failed"},
    ]);
    let said = shop.forge.log_tail(&runs[2], 1000).await.unwrap();
    assert_eq!(said, "3 tests failed");
}

#[tokio::test]
async fn a_failed_job_of_actions_has_the_end_of_its_log() {
    let mut shop = Shop::of_a_person().await;
    let workflow = "name: CI\non: push\njobs:\n  \
        build: {runs-on: elsewhere, steps: [{run: make}]}\n  \
        test: {runs-on: here, steps: [{run: make test}]}\n";
    // A branch with one push. Gitea handles pushes late, and may run the last commit for each.
    let file = json!({"content": BASE64_STANDARD.encode(workflow), "new_branch": "ci"});
    let path = "/contents/.gitea/workflows/ci.yml";
    shop.call(Method::POST, path, file).await;
    let mut new = draft();
    new.branch = "ci".into();
    shop.forge.open(&new).await.unwrap();
    until("the jobs to wait", async || {
        shop.forge.status(1).await.unwrap().checks.len() == 2
    })
    .await;

    fail_a_job(&shop, &["compiling", "\u{1b}[31mcart: FAILED\u{1b}[0m"]).await;

    let runs = eventually("the failure", async || {
        let runs = shop.forge.status(1).await.unwrap().checks;
        let has_failed = runs.iter().any(|run| run.check.state == CheckState::Failed);
        has_failed.then_some(runs)
    })
    .await;
    let [waiting, failed] = &runs[..] else {
        panic!("{runs:?}");
    };
    let page = format!("{}/ada/shop/actions/runs/1/jobs/1", shop.gitea.url);
    assert_has!(json!(failed.check), {"name": "CI / test (push)", "url": page});
    let mut as_owner = shop.owners_forge();
    let tail = as_owner.log_tail(failed, 12).await.unwrap();
    assert_eq!(tail, "cart: FAILED");
    let no_log = as_owner.log_tail(waiting, 100).await.unwrap();
    assert_eq!(no_log, "Waiting to run");
    // This version lists runs to the repository's owner alone.
    let for_a_writer = shop.forge.log_tail(failed, 100).await.unwrap();
    assert_mentions!(for_a_writer, "Failing after");
}

/// Plays a runner with the label `here`, whose protocol takes JSON too.
async fn fail_a_job(shop: &Shop, log: &[&str]) {
    let service = format!("{}/api/actions/runner.v1.RunnerService", shop.gitea.url);
    let post = |method: &str, body: Value| {
        let request = Client::new().post(format!("{service}/{method}"));
        request.json(&body)
    };
    let path = "/actions/runners/registration-token";
    let token = shop.call(Method::POST, path, json!({})).await["token"].take();
    let runner = json!({"name": "tests", "token": token, "labels": ["here"]});
    let runner = Gitea::succeed(post("Register", runner)).await["runner"].take();
    let call = async |method: &str, body: Value| {
        let request = post(method, body)
            .header("x-runner-uuid", runner["uuid"].as_str().unwrap())
            .header("x-runner-token", runner["token"].as_str().unwrap());
        Gitea::succeed(request).await
    };

    let task = eventually("a job", async || {
        let id = call("FetchTask", json!({})).await["task"]["id"].take();
        (!id.is_null()).then_some(id)
    })
    .await;
    let row = |line| json!({"time": "2026-01-01T00:00:00Z", "content": line});
    let rows: Vec<Value> = log.iter().map(row).collect();
    let whole_log = json!({"taskId": task, "rows": rows, "noMore": true});
    call("UpdateLog", whole_log).await;
    let state = json!({"state": {"id": task, "result": "RESULT_FAILURE"}});
    call("UpdateTask", state).await;
}
