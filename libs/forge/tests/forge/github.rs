//! What GitHub can answer that the examples in its description do not show.

use daybook_domain::{ForgeKind, PullRequestState};
use daybook_forge::{Change, Error, Forge};
use serde_json::{Value, json};

use crate::mock::{Mock, Reply, draft_from, with};

pub const SHOP: &str = "/api/v3/repos/acme/shop";

/// With the open pull request 7, which has no checks and no comments.
pub async fn github() -> (Mock, Forge) {
    let mock = Mock::start().await;
    let repository = json!({"id": 1, "owner": user("acme-now"), "default_branch": "trunk"});
    mock.on(format!("GET {SHOP}"), repository);
    mock.on(format!("GET {SHOP}/pulls/7"), pull());
    let commit = format!("GET {SHOP}/commits/c0ffee");
    mock.on(format!("{commit}/check-runs"), json!({"check_runs": []}));
    mock.on(format!("{commit}/status"), json!({"statuses": []}));
    for list in ["issues/7/comments", "pulls/7/comments", "pulls/7/reviews"] {
        mock.on(format!("GET {SHOP}/{list}"), json!([]));
    }
    let forge = mock.forge(ForgeKind::Github);
    (mock, forge)
}

pub fn pull() -> Value {
    json!({
        "number": 7, "node_id": "PR_7", "state": "open", "draft": true,
        "html_url": "https://git.example/acme/shop/pull/7",
        "head": {"ref": "fix/a&b", "sha": "c0ffee", "repo": {"id": 1}},
    })
}

pub fn note(id: u32, body: &str) -> Value {
    json!({"id": id, "user": user("ada"), "body": body, "created_at": "2026-01-01T10:00:00Z"})
}

pub fn run(id: u32, name: &str, conclusion: Option<&str>) -> Value {
    json!({
        "id": id, "name": name, "conclusion": conclusion, "app": {"slug": "github-actions"},
        "output": {"title": "Failed", "summary": "2 tests", "text": null},
    })
}

fn user(login: &str) -> Value {
    json!({"login": login, "type": "User"})
}

#[tokio::test]
async fn an_open_that_loses_a_race_returns_the_winner_and_never_a_forks() {
    let (mock, mut forge) = github().await;
    let head = json!({"ref": "fix/a&b", "sha": "bad", "repo": {"id": 2}});
    let from_fork = with(pull(), json!({"number": 6, "head": head}));
    mock.in_turn(
        format!("GET {SHOP}/pulls?state=open&head=acme-now%3Afix%2Fa%26b&per_page=100&page=1"),
        vec![json!([from_fork]).into(), json!([from_fork, pull()]).into()],
    );
    mock.on(format!("POST {SHOP}/pulls"), Reply::new(422, "{}"));

    let opened = forge.open(&draft_from("fix/a&b")).await.unwrap();

    assert_eq!((opened.number, opened.is_new), (7, false));
    assert_eq!(mock.written()[0]["base"], "trunk");
}

#[tokio::test]
async fn an_open_that_is_refused_has_githubs_words() {
    let (mock, mut forge) = github().await;
    mock.on(format!("GET {SHOP}/pulls"), json!([]));
    let errors = json!([{"code": "custom", "message": "No commits between trunk and fix"}]);
    let invalid = json!({"message": "Validation Failed", "errors": errors});
    let script = with(pull(), json!({"html_url": "javascript:alert(1)"}));
    let replies = vec![Reply::new(422, invalid), Reply::new(201, script)];
    mock.in_turn(format!("POST {SHOP}/pulls"), replies);

    for words in [
        "Validation Failed; No commits between trunk and fix",
        "a URL that is not one of HTTP",
    ] {
        let error = forge.open(&draft_from("fix")).await.unwrap_err();
        assert!(matches!(&error, Error::Refused(why) if why.ends_with(words)));
    }
}

#[tokio::test]
async fn the_draft_state_is_changed_by_graphql_only_if_it_differs() {
    let (mock, mut forge) = github().await;
    let denied = json!({"data": null, "errors": [{"message": "Resource not accessible"}]});
    let replies = vec![json!({"data": {}}).into(), denied.into()];
    mock.in_turn("POST /api/graphql", replies);
    let draft = |is_draft| Change {
        draft: Some(is_draft),
        ..Change::default()
    };

    forge.update(7, &draft(true)).await.unwrap();
    assert_eq!(mock.written(), json!([]));

    forge.update(7, &draft(false)).await.unwrap();
    let sent = &mock.written()[0];
    assert_eq!(sent["variables"], json!({"id": "PR_7"}));
    let query = sent["query"].as_str().unwrap();
    assert!(query.contains("markPullRequestReadyForReview"));

    let error = forge.update(7, &draft(false)).await.unwrap_err();
    assert!(error.to_string().ends_with("Resource not accessible"));
}

#[tokio::test]
async fn checks_are_the_latest_of_each_name_that_the_credential_may_read() {
    let (mock, mut forge) = github().await;
    let merged = with(pull(), json!({"state": "closed", "merged": true}));
    mock.on(format!("GET {SHOP}/pulls/7"), merged);
    let runs = [
        run(1, "test", Some("failure")),
        run(2, "test", None),
        run(3, "build", Some("timed_out")),
        run(4, "deploy", Some("cancelled")),
    ];
    let commit = format!("GET {SHOP}/commits/c0ffee");
    mock.on(format!("{commit}/check-runs"), json!({"check_runs": runs}));
    mock.on(format!("{commit}/status"), Reply::new(403, "{}"));

    let status = forge.status(7).await.unwrap();

    assert_eq!(status.state, PullRequestState::Merged);
    let checks: Vec<_> = status.checks.iter().map(|run| &run.check).collect();
    let expected = json!([
        {"name": "build", "state": "failed"},
        {"name": "deploy", "state": "skipped"},
        {"name": "test", "state": "pending"},
    ]);
    assert_eq!(json!(checks), expected);

    mock.on(format!("{commit}/status"), Reply::new(502, ""));
    assert!(matches!(forge.status(7).await, Err(Error::Unavailable(_))));
}

#[tokio::test]
async fn only_published_comments_are_listed_and_the_oldest_is_first() {
    let (mock, mut forge) = github().await;
    let review = |id, state, body| {
        let fields = json!({"state": state, "submitted_at": "2026-01-01T09:00:00Z"});
        with(note(id, body), fields)
    };
    let on_line = |id, review_id, body| {
        let place = json!({"path": "cart.rs", "line": null, "original_line": 4});
        let review = json!({"pull_request_review_id": review_id});
        with(with(note(id, body), place), review)
    };
    let orphan = with(note(1, "Hello"), json!({"user": null}));
    mock.on(format!("GET {SHOP}/issues/7/comments"), json!([orphan]));
    let on_lines = json!([on_line(1, 4, "Outdated"), on_line(2, 2, "Unsent")]);
    mock.on(format!("GET {SHOP}/pulls/7/comments"), on_lines);
    let reviews = json!([
        review(1, "CHANGES_REQUESTED", "Nearly"),
        review(2, "PENDING", "Unsent"),
        review(3, "DISMISSED", "Taken back"),
        review(4, "COMMENTED", ""),
    ]);
    mock.on(format!("GET {SHOP}/pulls/7/reviews"), reviews);

    let comments = forge.comments(7).await.unwrap();

    let listed: Vec<_> = comments
        .iter()
        .map(|comment| (&*comment.id, &*comment.author, comment.line))
        .collect();
    let expected = [
        ("review-1", "ada", None),
        ("comment-1", "ghost", None),
        ("line-1", "ada", Some(4)),
    ];
    assert_eq!(listed, expected);
}

#[tokio::test]
async fn a_writer_is_a_person_with_write_access() {
    let (mock, mut forge) = github().await;
    let path = |login| format!("GET {SHOP}/collaborators/{login}/permission");
    for (login, permission, kind, is_writer) in [
        ("ada", "write", "User", true),
        ("reader", "read", "User", false),
        ("robot", "admin", "Bot", false),
        ("ghost", "write", "User", false),
    ] {
        let user = json!({"login": login, "type": kind});
        mock.on(path(login), json!({"permission": permission, "user": user}));
        assert_eq!(forge.is_writer(login).await, Ok(is_writer), "{login}");
    }
    assert_eq!(forge.is_writer("reader/../ada").await, Ok(false));
    for status in [401, 403, 500] {
        mock.on(path("ada"), Reply::new(status, ""));
        assert!(forge.is_writer("ada").await.is_err(), "{status}");
    }
}

#[tokio::test]
async fn the_jobs_of_actions_are_read_where_check_runs_are_refused_or_share_a_name() {
    let twins = [
        run(1, "test", Some("failure")),
        run(2, "test", Some("success")),
    ];
    for check_runs in [Reply::new(403, "{}"), json!({"check_runs": twins}).into()] {
        let (mock, mut forge) = github().await;
        mock.on(format!("GET {SHOP}/commits/c0ffee/check-runs"), check_runs);
        let workflow = |id, name| json!({"id": id, "name": name, "event": "push"});
        let workflows = json!({"workflow_runs": [workflow(10, "API"), workflow(20, "Web")]});
        mock.on(format!("GET {SHOP}/actions/runs"), workflows);
        for (workflow, job) in [10, 20].into_iter().zip(&twins) {
            let path = format!("GET {SHOP}/actions/runs/{workflow}/jobs");
            mock.on(path, json!({"jobs": [job]}));
        }
        let time = "2027-01-03T02:30:00.1234567Z";
        let cleaning = format!("{time} Post job cleanup.\n").repeat(2_000);
        let log = format!("{time} 2 is not 3\n{time} ##[error]Exit code 1.\n{cleaning}");
        mock.on(
            format!("GET {SHOP}/actions/jobs/1/logs"),
            Reply::new(200, log),
        );

        let checks = forge.status(7).await.unwrap().checks;

        let shown: Vec<_> = checks.iter().map(|run| &run.check).collect();
        assert_eq!(
            json!(shown),
            json!([
                {"name": "API / test (push)", "state": "failed"},
                {"name": "Web / test (push)", "state": "passed"},
            ])
        );
        let tail = forge.log_tail(&checks[0], 8_000).await.unwrap();
        assert_eq!(tail, "2 is not 3\n##[error]Exit code 1.");
    }
}
