//! The end of a failed check's log.

use daybook_forge::{Change, CheckRun, Error, Forge};
use serde_json::json;

use crate::{
    github::{SHOP, github, run},
    mock::{Mock, Reply, TOKEN, draft_from},
};

const SUMMARY: &str = "Failed\n2 tests";

async fn failed_with(log: Reply) -> (Mock, Forge, CheckRun) {
    let (mock, mut forge) = github().await;
    let runs = json!({"check_runs": [run(5, "test", Some("failure"))]});
    mock.on(format!("GET {SHOP}/commits/c0ffee/check-runs"), runs);
    mock.on(format!("GET {SHOP}/actions/jobs/5/logs"), log);
    let check = forge.status(7).await.unwrap().checks.remove(0);
    (mock, forge, check)
}

#[tokio::test]
async fn the_end_of_a_long_log_is_plain_text() {
    let (mock, mut forge, check) = failed_with(Reply::new(302, "").with("location", "/log")).await;
    // Longer than any other answer may be.
    let start = "compiling\n".repeat(2 << 20);
    let end = format!("10%\r100%\r\n\x1b]0;open\n\x1b[31mé failed\x1b[0m\x07 with {TOKEN}\n");
    mock.on("GET /log", Reply::new(200, start + &end));

    let whole_lines = forge.log_tail(&check, 28).await.unwrap();
    let within_a_character = forge.log_tail(&check, 17).await.unwrap();

    assert_eq!(whole_lines, "ing\n100%\n\né failed with ***");
    assert_eq!(within_a_character, " failed with ***");
}

#[tokio::test]
async fn without_a_log_it_is_what_the_forge_says() {
    for status in [200, 403, 404, 410] {
        let (_mock, mut forge, check) = failed_with(Reply::new(status, "")).await;
        assert_eq!(forge.log_tail(&check, 100).await.unwrap(), SUMMARY);
    }
    let (_mock, mut forge, check) = failed_with(Reply::new(502, "")).await;
    let result = forge.log_tail(&check, 100).await;
    assert!(matches!(result, Err(Error::Unavailable(_))));
}

#[tokio::test]
async fn a_log_is_not_fetched_from_another_private_address() {
    let other = Mock::start().await;
    other.on("GET /", Reply::new(200, "private"));
    let redirect = Reply::new(302, "").with("location", &other.url);
    let (_mock, mut forge, check) = failed_with(redirect).await;

    assert_eq!(forge.log_tail(&check, 100).await.unwrap(), SUMMARY);
    assert!(other.seen().is_empty());
}

#[tokio::test]
async fn a_rate_limit_met_at_a_log_stops_every_call() {
    let (mock, mut forge, check) = failed_with(Reply::new(429, "")).await;
    mock.seen();

    // In a task of its own, which needs each future to be `Send`.
    let calling = tokio::spawn(async move {
        [
            forge.log_tail(&check, 100).await.err(),
            forge.open(&draft_from("fix")).await.err(),
            forge.update(7, &Change::default()).await.err(),
            forge.status(7).await.err(),
            forge.comments(7).await.err(),
            forge.is_writer("ada").await.err(),
            forge.comment(7, "Hello").await.err(),
        ]
    });

    for error in calling.await.unwrap() {
        assert!(matches!(error, Some(Error::RateLimited { .. })));
    }
    assert_eq!(mock.seen().len(), 1);
}
