//! GitLab, with answers in the shapes that its documentation gives.

use daybook_domain::{ForgeKind, PullRequestState};
use daybook_forge::{Change, Forge};
use serde_json::{Value, json};

use crate::mock::{Mock, Reply, draft_from, with};

const BY_PATH: &str = "/api/v4/projects/acme%2Fshop";
const BY_ID: &str = "/api/v4/projects/3";

async fn gitlab(merge_request: Value) -> (Mock, Forge) {
    let mock = Mock::start().await;
    let project = json!({"id": 3, "default_branch": "trunk"});
    mock.on(format!("GET {BY_PATH}"), project);
    mock.on(format!("GET {BY_PATH}/merge_requests/7"), merge_request);
    let forge = mock.forge(ForgeKind::Gitlab);
    (mock, forge)
}

fn merge_request() -> Value {
    json!({
        "id": 107, "iid": 7, "project_id": 3, "source_project_id": 3, "source_branch": "fix/a",
        "title": "[draft] Fix the cart", "state": "opened", "sha": "c0ffee", "head_pipeline": null,
        "web_url": "https://git.example/acme/shop/-/merge_requests/7",
    })
}

fn with_pipeline_on(commit: &str) -> Value {
    let pipeline = json!({
        "id": 9, "sha": commit, "ref": "fix/a", "status": "failed", "yaml_errors": "no such stage",
    });
    with(merge_request(), json!({"head_pipeline": pipeline}))
}

#[tokio::test]
async fn a_merge_request_is_opened_once() {
    let (mock, mut forge) = gitlab(merge_request()).await;
    let from_fork = with(merge_request(), json!({"iid": 6, "source_project_id": 4}));
    let query = "state=opened&source_branch=fix%2Fa&per_page=100&page=1";
    let lists = [json!([from_fork]), json!([from_fork, merge_request()])];
    let path = format!("GET {BY_PATH}/merge_requests?{query}");
    mock.in_turn(path, lists.map(Reply::from).into());
    let created = Reply::new(201, merge_request());
    mock.on(format!("POST {BY_ID}/merge_requests"), created);

    for is_new in [true, false] {
        let opened = forge.open(&draft_from("fix/a")).await.unwrap();
        assert_eq!((opened.number, opened.is_new), (7, is_new));
    }

    let sent = json!([{
        "source_branch": "fix/a", "target_branch": "trunk",
        "title": "Draft: Fix the cart", "description": "It lost items.",
    }]);
    assert_eq!(mock.written(), sent);
}

#[tokio::test]
async fn an_update_sends_only_what_changes() {
    let (mock, mut forge) = gitlab(merge_request()).await;
    mock.on(format!("PUT {BY_ID}/merge_requests/7"), merge_request());
    let retitle = Change {
        title: Some("Mend it".into()),
        ..Change::default()
    };
    let ready = Change {
        title: None,
        body: Some("/merge".into()),
        base: Some("release".into()),
        draft: Some(false),
    };

    for change in [Change::default(), retitle, ready] {
        forge.update(7, &change).await.unwrap();
    }

    let sent = json!([
        {"title": "Draft: Mend it"},
        {"title": "Fix the cart", "description": "\\/merge", "target_branch": "release"},
    ]);
    assert_eq!(mock.written(), sent);
}

#[tokio::test]
async fn text_starts_no_quick_action() {
    let (mock, mut forge) = gitlab(merge_request()).await;
    mock.on(format!("POST {BY_ID}/merge_requests/7/notes"), json!({}));

    let text = " /approve\n/usr/bin/env a/b\n\r/Merge\r\n/label ~done";
    forge.comment(7, text).await.unwrap();

    let sent = "\\/approve\n/usr/bin/env a/b\n\\/Merge\n\\/label ~done";
    assert_eq!(mock.written(), json!([{"body": sent}]));
}

#[tokio::test]
async fn the_checks_are_the_jobs_and_statuses_of_the_heads_pipeline() {
    let (mock, mut forge) = gitlab(with_pipeline_on("c0ffee")).await;
    let job = |id, name, status| json!({"id": id, "name": name, "status": status});
    let jobs = json!([
        job(1, "test", "failed"),
        with(job(2, "lint", "failed"), json!({"allow_failure": true})),
    ]);
    mock.on(format!("GET {BY_PATH}/pipelines/9/jobs"), jobs);
    let bridges = json!([job(3, "child", "running")]);
    mock.on(format!("GET {BY_PATH}/pipelines/9/bridges"), bridges);
    let link = json!({"target_url": "https://ci.example/4"});
    let statuses = json!([
        job(1, "test", "failed"),
        with(job(4, "scan", "success"), link)
    ]);
    let query = "ref=fix%2Fa&pipeline_id=9&per_page=100&page=1";
    let path = format!("GET {BY_PATH}/repository/commits/c0ffee/statuses?{query}");
    mock.on(path, statuses);
    let log = "section_start:1:script\r\x1b[0K$ make\n\x1b[31;1mERROR: Job failed\x1b[0;m\n";
    mock.on(format!("GET {BY_PATH}/jobs/1/trace"), Reply::new(200, log));

    let runs = forge.status(7).await.unwrap().checks;

    let checks: Vec<_> = runs.iter().map(|run| &run.check).collect();
    let expected = json!([
        {"name": "child", "state": "pending"},
        {"name": "lint", "state": "skipped"},
        {"name": "scan", "state": "passed", "url": "https://ci.example/4"},
        {"name": "test", "state": "failed"},
    ]);
    assert_eq!(json!(checks), expected);
    let tail = forge.log_tail(&runs[3], 100).await.unwrap();
    assert_eq!(tail, "$ make\nERROR: Job failed");
}

#[tokio::test]
async fn a_pipeline_on_another_commit_counts_only_if_that_merges_the_head() {
    let (mock, mut forge) = gitlab(with_pipeline_on("beef")).await;
    let commit = format!("GET {BY_PATH}/repository/commits/beef");

    mock.on(&commit, json!({"parent_ids": ["c0ffee"]}));
    assert!(forge.status(7).await.unwrap().checks.is_empty());

    mock.on(&commit, json!({"parent_ids": ["01d", "c0ffee"]}));
    let without_jobs = &forge.status(7).await.unwrap().checks[0];
    let expected = json!({"name": "pipeline", "state": "failed"});
    assert_eq!(json!(without_jobs.check), expected);
    let said = forge.log_tail(without_jobs, 100).await.unwrap();
    assert_eq!(said, "no such stage");
}

#[tokio::test]
async fn a_merge_under_way_is_still_open() {
    for (name, state) in [
        ("locked", PullRequestState::Open),
        ("merged", PullRequestState::Merged),
        ("closed", PullRequestState::Closed),
    ] {
        let (_mock, mut forge) = gitlab(with(merge_request(), json!({"state": name}))).await;
        assert_eq!(forge.status(7).await.unwrap().state, state);
    }
}

#[tokio::test]
async fn system_notes_and_resolved_threads_are_left_out() {
    let (mock, mut forge) = gitlab(merge_request()).await;
    let note = |id: u32, fields| {
        let note = json!({
            "id": id, "body": "Why?", "author": {"id": 1, "username": "ada"}, "system": false,
            "created_at": format!("2026-01-01T10:00:0{id}.500Z"),
        });
        with(note, fields)
    };
    let position = json!({"old_path": "a.rs", "new_path": "b.rs", "old_line": 2, "new_line": 5});
    let on_line = json!({"position": position, "resolved": false});
    let discussions = json!([
        {"notes": [note(1, on_line.clone()), note(5, on_line)]},
        {"notes": [note(2, json!({"system": true}))]},
        {"notes": [note(3, json!({"resolved": true}))]},
        {"notes": [note(4, json!({}))]},
    ]);
    let path = format!("GET {BY_PATH}/merge_requests/7/discussions");
    mock.on(path, discussions);

    let comments = forge.comments(7).await.unwrap();

    let listed: Vec<_> = comments
        .iter()
        .map(|comment| (&*comment.id, comment.path.as_deref(), comment.line))
        .collect();
    let expected = [
        ("note-1", Some("b.rs"), Some(5)),
        ("note-4", None, None),
        ("note-5", Some("b.rs"), Some(5)),
    ];
    assert_eq!(listed, expected);
}

#[tokio::test]
async fn a_writer_is_an_active_developer_who_is_no_bot() {
    let (mock, mut forge) = gitlab(merge_request()).await;
    mock.on("GET /api/v4/users", json!([]));
    let found = json!([{"id": 1, "username": "ada"}]);
    mock.on("GET /api/v4/users?username=ada", found);
    let membership = format!("GET {BY_PATH}/members/all/1");
    assert_eq!(forge.is_writer("nobody").await, Ok(false));
    assert_eq!(forge.is_writer("ada").await, Ok(false));

    for (level, state, is_bot, is_writer) in [
        (30, "active", false, true),
        (20, "active", false, false),
        (40, "blocked", false, false),
        (40, "active", true, false),
    ] {
        mock.on(&membership, json!({"access_level": level, "state": state}));
        mock.on("GET /api/v4/users/1", json!({"bot": is_bot}));
        assert_eq!(forge.is_writer("ada").await, Ok(is_writer));
    }
    mock.on(&membership, Reply::new(500, ""));
    assert!(forge.is_writer("ada").await.is_err());
}
