//! Trading a token or a one-time link for a cookie, and the cookie for a caller.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::{HeaderMap, Method, Uri, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use cookie::{Cookie, SameSite};
use daybook_bus::random_secret;
use daybook_domain::{Json, Scope};
use daybook_store::SignIn;
use daybook_telemetry::now;
use serde_json::json;

use crate::{
    Gateway, auth,
    call::Call,
    failure::Result,
    http::{self, answer, browser},
};

const LASTS: Duration = Duration::from_hours(7 * 24);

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
        .await?
        .ok_or_else(auth::unknown)?;
    let caller = gateway.holder(hash, &secret).await?;
    Ok(Call::new(gateway, caller))
}

pub async fn by_link(
    State(gateway): State<Arc<Gateway>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let entered = async {
        let code = http::parameter(&uri, "code").unwrap_or_default();
        match gateway
            .store
            .use_sign_in(SignIn::Link, &code, now())
            .await?
        {
            Some(hash) => Ok((
                new_cookie(&gateway, &hash, &headers).await?,
                Redirect::to("/"),
            )
                .into_response()),
            None => Result::Ok(Redirect::to("/#/link-expired").into_response()),
        }
    };
    entered
        .await
        .unwrap_or_else(|failure| answer("console", Err(failure)))
}

/// The token comes as a bearer token, like any other.
pub async fn by_token(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Response {
    let entered = async {
        let caller = Call::of_bearer(gateway.clone(), |name| http::header(&headers, name))
            .await?
            .caller;
        caller.require(Scope::Read, "the console")?;
        Result::Ok(
            (
                new_cookie(&gateway, &caller.hash, &headers).await?,
                answer("console", Ok(Json::of(&()))),
            )
                .into_response(),
        )
    };
    entered
        .await
        .unwrap_or_else(|failure| answer("console", Err(failure)))
}

pub async fn sign_out(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Response {
    let left = async {
        browser::check_origin(&gateway, &Method::POST, &headers)?;
        Ok(Json::of(
            &gateway
                .store
                .delete_sign_in(&cookie(&headers).unwrap_or_default())
                .await?,
        ))
    };
    answer("console", left.await)
}

pub async fn me(State(gateway): State<Arc<Gateway>>, parts: Parts) -> Response {
    let describe = |Call {
                        caller, gateway, ..
                    }| {
        let adapter = &gateway.config.default_adapter;
        Json::of(
            &json!({"tenant": caller.tenant, "name": caller.actor.name(), "scopes": caller.scopes, "defaultAdapter": adapter}),
        )
    };
    answer(
        "console",
        http::authenticate(gateway, &parts).await.map(describe),
    )
}

async fn new_cookie(
    gateway: &Gateway,
    token_hash: &str,
    headers: &HeaderMap,
) -> Result<[(header::HeaderName, String); 1]> {
    let secret = random_secret();
    gateway
        .store
        .put_sign_in(SignIn::Cookie, &secret, token_hash, now().plus(LASTS))
        .await?;
    let secure = ["origin", "x-forwarded-proto"]
        .iter()
        .any(|name| http::header(headers, name).is_some_and(|value| value.starts_with("https")));
    let cookie = Cookie::build((name(headers), secret))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(secure);
    Ok([(
        header::SET_COOKIE,
        cookie
            .max_age(LASTS.try_into().unwrap_or_default())
            .to_string(),
    )])
}

fn cookie(headers: &HeaderMap) -> Option<String> {
    let (all, name) = (
        http::header(headers, header::COOKIE.as_str())?,
        name(headers),
    );
    Cookie::split_parse(all)
        .flatten()
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().into())
}

/// Cookies ignore ports, and two stacks on one machine must not replace each other's.
fn name(headers: &HeaderMap) -> String {
    let port = http::header(headers, header::HOST.as_str())
        .and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
    port.map_or("daybook".into(), |port| format!("daybook-{port}"))
}
