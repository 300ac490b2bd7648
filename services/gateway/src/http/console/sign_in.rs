//! Trading a token or a one-time link for a cookie, and the cookie for a caller.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::{HeaderMap, Method, Uri, header::SET_COOKIE, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use cookie::{Cookie, SameSite};
use daybook_bus::random_secret;
use daybook_domain::{Json, Scope};
use daybook_store::SignIn;
use daybook_telemetry::now;
use serde_json::json;

use crate::{
    Gateway,
    actions::Call,
    auth,
    failure::Result,
    http::{self, answer, browser, header, or_error},
};

const COOKIE_LIFETIME: Duration = Duration::from_hours(7 * 24);

pub async fn authenticate(
    gateway: Arc<Gateway>,
    method: &Method,
    headers: &HeaderMap,
) -> Result<Call> {
    let secret = cookie(headers).ok_or_else(auth::unknown)?;
    browser::check_origin(&gateway, method, headers)?;
    let hash = gateway
        .store
        .use_sign_in(SignIn::Cookie, &secret, now())
        .await?;
    let caller = gateway
        .holder(hash.ok_or_else(auth::unknown)?, &secret)
        .await?;
    Ok(Call::new(gateway, caller))
}

pub async fn by_link(
    State(gateway): State<Arc<Gateway>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let sign_in = async {
        let code = http::parameter(&uri, "code").unwrap_or_default();
        let Some(hash) = gateway
            .store
            .use_sign_in(SignIn::Link, &code, now())
            .await?
        else {
            return Ok(Redirect::to("/#/link-expired").into_response());
        };
        let cookie = new_cookie(&gateway, &hash, &headers).await?;
        Ok(([(SET_COOKIE, cookie)], Redirect::to("/")).into_response())
    };
    or_error("console", sign_in.await)
}

/// The token comes as a bearer token, like any other.
pub async fn by_token(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Response {
    let sign_in = async {
        let call = Call::of_bearer(gateway.clone(), |name| header(&headers, name)).await?;
        call.caller.require(Scope::Read, "the console")?;
        let cookie = new_cookie(&gateway, &call.caller.hash, &headers).await?;
        let done = answer("console", Ok(Json::of(&())));
        Ok(([(SET_COOKIE, cookie)], done).into_response())
    };
    or_error("console", sign_in.await)
}

pub async fn sign_out(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Response {
    let sign_out = async {
        browser::check_origin(&gateway, &Method::POST, &headers)?;
        if let Some(secret) = cookie(&headers) {
            gateway.store.delete_sign_in(&secret).await?;
        }
        Ok(Json::of(&()))
    };
    answer("console", sign_out.await)
}

pub async fn me(State(gateway): State<Arc<Gateway>>, parts: Parts) -> Response {
    let describe = async {
        let caller = http::authenticate(gateway.clone(), &parts).await?.caller;
        Ok(Json::of(&json!({
            "tenant": caller.tenant,
            "name": caller.actor.name(),
            "scopes": caller.scopes,
            "defaultAdapter": gateway.config.default_adapter,
        })))
    };
    answer("console", describe.await)
}

/// The value of a `Set-Cookie` header.
async fn new_cookie(gateway: &Gateway, token_hash: &str, headers: &HeaderMap) -> Result<String> {
    let secret = random_secret();
    let expires_at = now().plus(COOKIE_LIFETIME);
    gateway
        .store
        .put_sign_in(SignIn::Cookie, &secret, token_hash, expires_at)
        .await?;
    let says_https = |name| header(headers, name).is_some_and(|value| value.starts_with("https"));
    let cookie = Cookie::build((cookie_name(headers), secret))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(says_https("origin") || says_https("x-forwarded-proto"))
        .max_age(COOKIE_LIFETIME.try_into().unwrap_or_default());
    Ok(cookie.to_string())
}

fn cookie(headers: &HeaderMap) -> Option<String> {
    let name = cookie_name(headers);
    let mut cookies = Cookie::split_parse(header(headers, "cookie")?).flatten();
    Some(cookies.find(|cookie| cookie.name() == name)?.value().into())
}

/// Cookies ignore ports, and two stacks on one machine must not replace each other's.
fn cookie_name(headers: &HeaderMap) -> String {
    if let Some(host) = header(headers, "host")
        && let Some((_, port)) = host.rsplit_once(':')
        && let Ok(port) = port.parse::<u16>()
    {
        return format!("daybook-{port}");
    }
    "daybook".into()
}
