//! Trading a token, a one-time link or a person's sign-in for a cookie, and the cookie for a caller.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::{HeaderMap, Method, Uri, header::SET_COOKIE, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use daybook_api::{Code, Me, ON_BEHALF_OF};
use daybook_bus::random_secret;
use daybook_domain::{AccountId, AuditEntry, Json, Label, Scope, TenantId, sha256};
use daybook_store::{SignIn, Store};
use daybook_telemetry::now;
use serde_json::json;
use url::Url;

use crate::{
    Gateway,
    actions::Call,
    auth::{self, Caller},
    failure::{Failure, Result, require},
    http::{self, answer, browser, header, or_error},
    oidc::tokens::{self, CONSOLE_SIGN_IN, SignInToken},
};

const COOKIE_LIFETIME: Duration = Duration::from_hours(7 * 24);
/// The name of a person's token that exists only for a cookie to stand for.
const CONSOLE_TOKEN: &str = "console";
/// Whom a page shows as signed in. Tabs share one cookie, and another can replace it.
const VIEWER: &str = "daybook-viewer";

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
    let viewer = format!("{}/{}", caller.tenant.id, caller.principal.id);
    require(
        header(headers, VIEWER).is_none_or(|shown| shown == viewer),
        || Code::OtherViewer.because("another tab has signed in as someone else"),
    )?;
    Ok(Call::new(gateway, caller))
}

/// What the sign-in page needs to know: the host of the identity provider, if there is one.
pub async fn ways(State(gateway): State<Arc<Gateway>>) -> Response {
    let issuer = gateway
        .oidc
        .as_ref()
        .and_then(|oidc| Url::parse(&oidc.config.issuer).ok());
    let provider = issuer.as_ref().and_then(Url::host_str);
    answer("console", Ok(Json::of(&json!({"provider": provider}))))
}

pub async fn by_link(
    State(gateway): State<Arc<Gateway>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let holder = async {
        let code = http::parameter(&uri, "code").unwrap_or_default();
        let hash = gateway
            .store
            .use_sign_in(SignIn::Link, &code, now())
            .await?;
        let spent = || Code::Unauthenticated.because("the link was used already, or has expired");
        gateway.holder(hash.ok_or_else(spent)?, &code).await
    };
    match admit(&gateway, holder.await, "link", &headers).await {
        Ok(cookie) => ([(SET_COOKIE, cookie)], Redirect::to("/")).into_response(),
        Err(Failure::Public(_)) => Redirect::to("/#/link-expired").into_response(),
        Err(failure) => answer("console", Err(failure)),
    }
}

/// The token comes as a bearer token, like any other.
pub async fn by_token(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Response {
    let sign_in = async {
        let authorization = header(&headers, "authorization");
        let named = header(&headers, ON_BEHALF_OF);
        let holder = gateway
            .authenticate(authorization.as_deref(), named.as_deref())
            .await;
        let cookie = admit(&gateway, holder, "token", &headers).await?;
        let done = answer("console", Ok(Json::of(&())));
        Ok(([(SET_COOKIE, cookie)], done).into_response())
    };
    or_error("console", sign_in.await)
}

/// Gives a `Set-Cookie` header for a new token of the account's person. `store` must be in a
/// transaction.
pub async fn as_person(
    store: &Store,
    tenant: &TenantId,
    account: &AccountId,
    headers: &HeaderMap,
) -> Result<String> {
    let secret = random_secret();
    let token = SignInToken {
        account,
        tenant,
        action: CONSOLE_SIGN_IN,
        name: Label::lossy(CONSOLE_TOKEN),
        secret: &secret,
        expires_at: Some(now().plus(COOKIE_LIFETIME)),
    };
    token.mint(store).await?;
    new_cookie(store, &sha256(&secret), headers).await
}

/// A token that was pasted, or that made a link, has other uses and stays.
pub async fn sign_out(State(gateway): State<Arc<Gateway>>, headers: HeaderMap) -> Response {
    let sign_out = async {
        browser::check_origin(&gateway, &Method::POST, &headers)?;
        let store = &gateway.store;
        if let Some(secret) = cookie(&headers) {
            if let Some(hash) = store.use_sign_in(SignIn::Cookie, &secret, now()).await?
                && let Some(row) = store.token_by_hash(&hash).await?
                && row.token.name.as_str() == CONSOLE_TOKEN
            {
                tokens::sign_out(store, &row).await?;
            }
            store.delete_sign_in(&secret).await?;
        }
        Ok(Json::of(&()))
    };
    answer("console", sign_out.await)
}

pub async fn me(State(gateway): State<Arc<Gateway>>, parts: Parts) -> Response {
    let describe = async {
        let caller = http::authenticate(gateway.clone(), &parts).await?.caller;
        Ok(Json::of(&Me {
            name: caller.actor.name().into(),
            id: caller.principal.id,
            person: caller.principal.person,
            has_directories: gateway.local_roots.has_any(&caller.tenant.id),
            tenant: caller.tenant,
            scopes: caller.scopes,
            default_adapter: gateway.config.default_adapter.clone(),
        }))
    };
    answer("console", describe.await)
}

/// Gives a `Set-Cookie` header to the holder of a token. The audit trail gets the outcome, with
/// `how` as its target.
async fn admit(
    gateway: &Gateway,
    holder: Result<Caller>,
    how: &str,
    headers: &HeaderMap,
) -> Result<String> {
    let caller = match holder {
        Ok(caller) => caller,
        Err(failure) => {
            return Err(gateway
                .refuse_stranger(None, CONSOLE_SIGN_IN, how, failure)
                .await);
        }
    };
    let tenant = &caller.tenant.id;
    let requester = caller.requester();
    let may_read = caller.require(Scope::Read, "the console");
    if let Err(failure) = may_read.and(caller.check_can_sign_in()) {
        return Err(gateway
            .refuse_sign_in(tenant, &requester, CONSOLE_SIGN_IN, how, failure)
            .await);
    }
    let entry = AuditEntry::new(&requester, CONSOLE_SIGN_IN, Some(how.into()), now());
    let sign_in = async |store: Store| {
        store.count_in_audit(tenant, &entry).await?;
        new_cookie(&store, &caller.hash, headers).await
    };
    gateway.store.transaction(sign_in).await
}

/// The value of a `Set-Cookie` header.
async fn new_cookie(store: &Store, token_hash: &str, headers: &HeaderMap) -> Result<String> {
    let secret = random_secret();
    let expires_at = now().plus(COOKIE_LIFETIME);
    store
        .put_sign_in(SignIn::Cookie, &secret, token_hash, expires_at)
        .await?;
    Ok(browser::set_cookie(
        headers,
        &cookie_name(headers),
        &secret,
        COOKIE_LIFETIME,
    ))
}

fn cookie(headers: &HeaderMap) -> Option<String> {
    browser::cookie(headers, &cookie_name(headers))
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
