//! Signing in to the console, and what keeps other sites out. tests/python drives its pages in a
//! browser.

use daybook_tests::prelude::*;
use reqwest::{Client, redirect::Policy};

fn browser() -> Client {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(Policy::none())
        .build()
        .unwrap()
}

/// Follows a link, and returns the cookie that it sets.
async fn enter(link: &str) -> Option<String> {
    let response = browser().get(link.trim()).send().await.unwrap();
    let cookie = response.headers().get("set-cookie")?.to_str().unwrap();
    assert_mentions!(cookie, "HttpOnly", "SameSite=Strict");
    cookie.split(';').next().map(String::from)
}

#[tokio::test]
async fn a_link_signs_in_once_and_the_cookie_works_only_from_the_consoles_own_pages() {
    let stack = Stack::with("hosts = ['daybook.example']").await;
    let url = &stack.api.url;
    let link = stack.cli(&["console", "--print"]).await.ok();
    assert!(!link.contains(&stack.api.token));

    let cookie = enter(&link).await.unwrap();

    assert_eq!(enter(&link).await, None);
    let port = url.rsplit(':').next().unwrap();
    let post = async |path: &str, host: &str, origin: Option<&str>| {
        let mut request = browser()
            .post(format!("{url}{path}"))
            .header("cookie", &cookie)
            .header("host", format!("{host}:{port}"));
        if let Some(origin) = origin {
            request = request.header("origin", format!("http://{origin}:{port}"));
        }
        Answer::to(request).await.unwrap().code()
    };
    for (host, origin, code) in [
        ("127.0.0.1", Some("127.0.0.1"), 0),
        ("daybook.example", Some("daybook.example"), 0),
        ("127.0.0.1", Some("elsewhere.example"), 40301),
        ("127.0.0.1", None, 40301),
        ("rebound.example", Some("rebound.example"), 40301),
    ] {
        assert_eq!(
            post("/api/v2/sessions:create", host, origin).await,
            code,
            "{host} from {origin:?}"
        );
    }
    assert_eq!(
        post("/console/sign-out", "localhost", Some("localhost")).await,
        0
    );
    assert_eq!(
        post("/api/v2/sessions:list", "localhost", Some("localhost")).await,
        40101
    );
    let page = browser().get(url).send().await.unwrap();
    assert_mentions!(
        page.headers()["content-security-policy"].to_str().unwrap(),
        "default-src 'none'"
    );
}

#[tokio::test]
async fn a_cookie_has_its_tokens_scopes_and_ends_with_it() {
    let stack = Stack::start().await;
    let token = stack
        .api
        .ok("tokens:create", json!({"name": "ada", "scopes": ["read"]}))
        .await;
    let path = stack
        .api
        .with_token(token["token"].as_str().unwrap())
        .ok("console:createLink", json!({}))
        .await;
    let cookie = enter(&format!("{}{}", stack.api.url, path.as_str().unwrap()))
        .await
        .unwrap();
    let me = async || {
        Answer::to(
            browser()
                .get(format!("{}/console/me", stack.api.url))
                .header("cookie", &cookie),
        )
        .await
        .unwrap()
    };
    assert_has!(me().await.data(), {"name": "ada", "scopes": ["read"]});

    stack.api.ok("tokens:revoke", token["id"].clone()).await;

    me().await.refused(40101);
}
