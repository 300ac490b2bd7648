//! Every REST call to GitHub, held against the descriptions that it publishes.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, Request, StatusCode, Uri},
};
use daybook_domain::{ForgeKind, PullRequestState};
use daybook_forge::{Change, Forge};
use daybook_proxy::Client;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::{
    mock::{DIALER, TOKEN, draft_from, serve},
    prism::Prism,
};

const OPERATIONS: [&str; 15] = [
    "actions/download-job-logs-for-workflow-run",
    "actions/list-jobs-for-workflow-run",
    "actions/list-workflow-runs-for-repo",
    "checks/list-for-ref",
    "issues/create-comment",
    "issues/list-comments",
    "pulls/create",
    "pulls/get",
    "pulls/list",
    "pulls/list-review-comments",
    "pulls/list-reviews",
    "pulls/update",
    "repos/get",
    "repos/get-collaborator-permission-level",
    "repos/get-combined-status-for-ref",
];

#[tokio::test]
async fn the_calls_fit_github_com() {
    hold_against("api.github.com").await;
}

#[tokio::test]
async fn the_calls_fit_enterprise_server() {
    hold_against("ghes-3.17").await;
}

async fn hold_against(description: &str) {
    let relay = Arc::new(Relay {
        prism: Prism::start(description, &OPERATIONS).await,
        refuses_check_runs: AtomicBool::new(false),
        called: Mutex::default(),
        faults: Mutex::default(),
    });
    let url = serve(Router::new().fallback(pass_on).with_state(relay.clone())).await;
    let repository = format!("{url}/octocat/Hello-World.git");
    let mut forge = Forge::new(ForgeKind::Github, &repository, TOKEN, DIALER.clone()).unwrap();

    write(&mut forge).await;
    read(&mut forge).await;
    relay.refuses_check_runs.store(true, Ordering::Relaxed);
    let checks = forge.status(1347).await.unwrap().checks;
    let is_job = |name: &str| name.starts_with("Build / build");
    assert!(checks.iter().any(|run| is_job(&run.check.name)));

    assert_eq!(*relay.faults.lock().unwrap(), [""; 0]);
    assert_eq!(Vec::from_iter(&*relay.called.lock().unwrap()), OPERATIONS);
}

async fn write(forge: &mut Forge) {
    // The example's pull request is from the first.
    for (branch, is_new) in [("new-topic", false), ("fix/a&b", true)] {
        let opened = forge.open(&draft_from(branch)).await.unwrap();
        assert_eq!((opened.number, opened.is_new), (1347, is_new));
        assert!(opened.url.ends_with("/octocat/Hello-World/pull/1347"));
    }
    let mut change = Change {
        title: Some("Mend the cart".into()),
        ..Change::default()
    };
    forge.update(1347, &change).await.unwrap();
    change.body = Some("Ready.".into());
    change.base = Some("release".into());
    change.draft = Some(false);
    forge.update(1347, &change).await.unwrap();
    forge.comment(1347, "Thanks.").await.unwrap();
}

async fn read(forge: &mut Forge) {
    let status = forge.status(1347).await.unwrap();
    assert_eq!(status.state, PullRequestState::Open);
    let checks = status.checks.iter().map(|run| &run.check);
    let checks: Vec<_> = checks.map(|check| (&check.name, check.state)).collect();
    let expected = json!([
        ["continuous-integration/jenkins", "passed"],
        ["mighty_readme", "skipped"],
        ["security/brakeman", "passed"],
    ]);
    assert_eq!(json!(checks), expected);
    let said = forge.log_tail(&status.checks[1], 1000).await.unwrap();
    assert!(said.starts_with("Mighty Readme report"), "{said}");

    let comments = forge.comments(1347).await.unwrap();
    let listed: Vec<_> = comments
        .iter()
        .map(|comment| (&*comment.id, comment.path.as_deref(), comment.approves))
        .collect();
    let expected = [
        ("comment-1", None, false),
        ("line-10", Some("file1.txt"), false),
        ("review-80", None, true),
    ];
    assert_eq!(listed, expected);
    assert_eq!(comments[1].line, Some(2));
    assert_eq!(forge.is_writer(&comments[0].author).await, Ok(true));
}

/// It stands before Prism to see what the crate would pass over, such as a 404 for checks, and what
/// Prism would: a parameter that the description does not have.
struct Relay {
    prism: Prism,
    /// As for a fine-grained token.
    refuses_check_runs: AtomicBool,
    called: Mutex<BTreeSet<String>>,
    faults: Mutex<Vec<String>>,
}

/// Prism's headers are dropped, since their examples lead to real hosts and to pages without end.
async fn pass_on(
    State(relay): State<Arc<Relay>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    if relay.refuses_check_runs.load(Ordering::Relaxed) && uri.path().ends_with("/check-runs") {
        return (StatusCode::FORBIDDEN, "{}".into());
    }
    let target = uri.to_string().replacen("/api/v3", &relay.prism.url, 1);
    let mut request = Request::new(body);
    *request.method_mut() = method.clone();
    *request.uri_mut() = target.parse().unwrap();
    *request.headers_mut() = headers;
    let operation = find_operation(&relay.prism.description, &method, request.uri().path());
    let response = Client::new(DIALER.clone()).send(request, None).await;
    let (head, body) = response.unwrap().into_parts();
    let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();

    let mut faults = relay.faults.lock().unwrap();
    match operation {
        Some(operation) if head.status.as_u16() < 400 => {
            let id = operation["operationId"].as_str().unwrap();
            relay.called.lock().unwrap().insert(id.into());
            let known = operation["parameters"].as_array().unwrap();
            let query = uri.query().unwrap_or_default();
            for (name, _) in url::form_urlencoded::parse(query.as_bytes()) {
                if !known.iter().any(|parameter| parameter["name"] == *name) {
                    faults.push(format!("{id} has no parameter {name}"));
                }
            }
        }
        Some(_) | None => faults.push(format!("{method} {uri}: {} {body}", head.status)),
    }
    // Only a check run of Actions has a log to ask for.
    let body = body.replace(r#""slug":"octoapp""#, r#""slug":"github-actions""#);
    (head.status, body)
}

fn find_operation<'a>(description: &'a Value, method: &Method, path: &str) -> Option<&'a Value> {
    let fits = |template: &str| {
        let mut pairs = template.split('/').zip(path.split('/'));
        template.split('/').count() == path.split('/').count()
            && pairs.all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
    };
    let mut paths = description["paths"].as_object()?.iter();
    let (_, methods) = paths.find(|(template, _)| fits(template))?;
    methods.get(method.as_str().to_lowercase())
}
