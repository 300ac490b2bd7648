//! Conditional requests, paging, rate limits, redirects and errors, as all forges share them.

use std::time::Duration;

use daybook_forge::Error;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{
    github::{SHOP, github, note, pull},
    mock::{Mock, Reply, TOKEN},
};

fn page(number: u32) -> String {
    format!("GET {SHOP}/issues/7/comments?per_page=100&page={number}")
}

fn notes(count: u32) -> Value {
    (0..count).map(|id| note(id, "Hello")).collect()
}

#[tokio::test]
async fn every_request_of_a_second_poll_is_conditional() {
    let (mock, mut forge) = github().await;
    mock.on(page(1), notes(100));
    mock.on(page(2), notes(1));
    forge.status(7).await.unwrap();
    let first = forge.comments(7).await.unwrap();
    let authorization = &mock.seen()[0].headers["authorization"];
    assert_eq!(authorization, &format!("Bearer {TOKEN}"));

    assert_eq!(forge.status(7).await.unwrap().head, "c0ffee");
    assert_eq!(forge.comments(7).await.unwrap(), first);

    let statuses: Vec<u16> = mock.seen().iter().map(|seen| seen.status).collect();
    assert_eq!((first.len(), statuses), (101, vec![304; 7]));
}

#[tokio::test]
async fn a_page_behind_an_unchanged_full_one_is_found() {
    let (mock, mut forge) = github().await;
    mock.on(page(1), notes(100));
    assert_eq!(forge.comments(7).await.unwrap().len(), 100);

    mock.on(page(2), notes(1));

    assert_eq!(forge.comments(7).await.unwrap().len(), 101);
}

#[tokio::test]
async fn a_link_says_that_there_is_more_but_not_where() {
    let (mock, mut forge) = github().await;
    let other = Mock::start().await;
    let link = format!("<{}/next>; rel=\"next\"", other.url);
    mock.on(page(1), Reply::from(notes(2)).with("link", link));
    mock.on(page(2), notes(1));

    for _ in 0..2 {
        assert_eq!(forge.comments(7).await.unwrap().len(), 3);
    }
    assert!(other.seen().is_empty());
}

#[tokio::test]
async fn a_list_without_end_is_refused() {
    let (mock, mut forge) = github().await;
    mock.on(format!("GET {SHOP}/issues/7/comments"), notes(100));

    let error = forge.comments(7).await.unwrap_err();

    assert!(error.to_string().contains("more than 50 pages"), "{error}");
    assert_eq!(mock.seen().len(), 50);
}

#[tokio::test]
async fn an_answer_of_over_16_mib_is_refused() {
    let (mock, mut forge) = github().await;
    let of_size = |bytes: usize| Reply::new(200, "[]".to_owned() + &" ".repeat(bytes - 2));

    mock.on(page(1), of_size(16 << 20));
    assert_eq!(forge.comments(7).await.unwrap(), []);

    mock.on(page(1), of_size((16 << 20) + 1));
    let error = forge.comments(7).await.unwrap_err();
    assert!(error.to_string().contains("more than 16 MiB"), "{error}");
}

#[tokio::test]
async fn each_kind_of_rate_limit_stops_all_calls() {
    // The forge's clock is far from ours. This date is 1,700,000,000.
    let refusal = |status| Reply::new(status, "{}").with("date", "Tue, 14 Nov 2023 22:13:20 GMT");
    let used_up = |status, remaining, reset, at| refusal(status).with(remaining, 0).with(reset, at);
    let (github_left, github_reset) = ("x-ratelimit-remaining", "x-ratelimit-reset");
    let (gitlab_left, gitlab_reset) = ("ratelimit-remaining", "ratelimit-reset");
    let secondary = json!({"message": "You have exceeded a secondary rate limit."});
    let in_five_minutes = "Tue, 14 Nov 2023 22:18:20 GMT";
    for (reply, seconds) in [
        (refusal(429).with("retry-after", 120), 120),
        (refusal(403).with("retry-after", in_five_minutes), 300),
        (refusal(429).with("retry-after", i64::MAX), 3600),
        (refusal(429), 60),
        (Reply::new(403, secondary), 60),
        (used_up(403, github_left, github_reset, 1_700_000_900), 900),
        (used_up(429, gitlab_left, gitlab_reset, 1_700_000_200), 200),
        (used_up(429, gitlab_left, gitlab_reset, 400), 400),
    ] {
        let (mock, mut forge) = github().await;
        mock.on(format!("GET {SHOP}/pulls/7"), reply);

        let wait = Duration::from_secs(seconds);
        let first = forge.status(7).await.unwrap_err();
        let second = forge.comment(7, "Hello").await;

        assert_eq!(first, Error::RateLimited { wait });
        assert!(matches!(second, Err(Error::RateLimited { .. })));
        assert_eq!(mock.seen().len(), 1);
    }
}

#[tokio::test]
async fn the_last_call_within_the_limit_succeeds_and_the_next_is_not_sent() {
    let (mock, mut forge) = github().await;
    let last = Reply::new(201, "{}").with("x-ratelimit-remaining", 0);
    mock.on(format!("POST {SHOP}/issues/7/comments"), last);

    forge.comment(7, "Hello").await.unwrap();
    let next = forge.status(7).await;

    assert!(matches!(next, Err(Error::RateLimited { .. })));
    assert_eq!(mock.seen().len(), 1);
}

#[tokio::test]
async fn calls_go_on_once_the_limit_resets() {
    let (mock, mut forge) = github().await;
    let limited = Reply::new(429, "").with("retry-after", 1);
    mock.in_turn(format!("GET {SHOP}/pulls/7"), vec![limited, pull().into()]);
    forge.status(7).await.unwrap_err();

    let waiting = async {
        while let Err(Error::RateLimited { wait }) = forge.status(7).await {
            sleep(wait).await;
        }
    };

    timeout(Duration::from_secs(60), waiting).await.unwrap();
    assert_eq!(mock.seen()[1].status, 200);
}

#[tokio::test]
async fn a_redirect_is_followed_on_the_same_origin_alone() {
    let (mock, mut forge) = github().await;
    let other = Mock::start().await;
    let to = |status, url: &str| Reply::new(status, "").with("location", url);
    mock.on(format!("GET {SHOP}/pulls/7"), to(301, "/renamed"));
    mock.on("GET /renamed", pull());
    let comments = format!("POST {SHOP}/issues/7/comments");
    mock.on(&comments, to(307, "/renamed"));
    mock.on("POST /renamed", json!({}));

    forge.status(7).await.unwrap();
    mock.seen();
    forge.status(7).await.unwrap();
    assert_eq!(mock.seen()[1].status, 304);
    forge.comment(7, "Hello").await.unwrap();
    assert_eq!(mock.seen()[1].body, json!({"body": "Hello"}));

    for (target, words) in [
        (other.url.as_str(), "gets no credential"),
        ("comments", "redirects more than 5 times"),
    ] {
        mock.on(&comments, to(307, target));
        let error = forge.comment(7, "Hello").await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    assert!(other.seen().is_empty());
}

#[tokio::test]
async fn an_error_names_its_cause_briefly_and_without_the_credential() {
    let (mock, mut forge) = github().await;
    let echo = json!({"message": format!("Bad token {TOKEN} {}", "!".repeat(9000))});
    for (reply, is_transient, words) in [
        (Reply::new(401, echo), false, "Bad token *** !"),
        (Reply::new(200, "<html>"), false, "did not answer as"),
        (json!(TOKEN).into(), false, "string \"***\""),
        (Reply::new(200, " ".repeat(17 << 20)), false, "than 16 MiB"),
        (Reply::new(503, "<html>"), true, "503 Service Unavailable"),
    ] {
        mock.on(format!("GET {SHOP}/pulls/7"), reply);

        let error = forge.status(7).await.unwrap_err();

        let message = error.to_string();
        assert!(message.contains(words) && message.len() < 600, "{message}");
        assert_eq!(matches!(error, Error::Unavailable(_)), is_transient);
    }
}
