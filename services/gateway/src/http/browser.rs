//! What a request from a browser must satisfy, since any page that the user has open can cause one.

use std::time::Duration;

use axum::http::{HeaderMap, Method};
use cookie::{Cookie, SameSite};
use daybook_api::Code;
use url::{Host, Url};

use super::header;
use crate::{
    Gateway,
    failure::{Result, require},
};

/// A name that the operator has not listed may be one that an attacker has pointed at this address.
pub fn check_host(gateway: &Gateway, headers: &HeaderMap) -> Result<()> {
    let host = header(headers, "host").unwrap_or_default();
    let url = Url::parse(&format!("http://{host}")).ok();
    let is_known = match url.as_ref().and_then(Url::host) {
        Some(Host::Domain(name)) => {
            let listed = &gateway.config.hosts;
            name == "localhost" || listed.iter().any(|host| host.eq_ignore_ascii_case(name))
        }
        Some(Host::Ipv4(_) | Host::Ipv6(_)) => true,
        None => false,
    };
    require(is_known, || {
        Code::Forbidden.because("this host name is not in `hosts` in the server's configuration")
    })
}

/// Only the console's own pages may act with its cookie. Browsers send `Origin` with all but a
/// plain GET, whose answer another site cannot read.
pub fn check_origin(gateway: &Gateway, method: &Method, headers: &HeaderMap) -> Result<()> {
    check_host(gateway, headers)?;
    let is_own = match header(headers, "origin") {
        Some(origin) => {
            let origin_host = origin.split_once("://").map(|(_scheme, host)| host);
            origin_host == header(headers, "host").as_deref()
        }
        None => {
            let site = header(headers, "sec-fetch-site");
            method == Method::GET && matches!(site.as_deref(), None | Some("same-origin" | "none"))
        }
    };
    require(is_own, || {
        Code::Forbidden.because("this request comes from another site")
    })
}

pub fn is_https(headers: &HeaderMap) -> bool {
    let says_https = |name| header(headers, name).is_some_and(|value| value.starts_with("https"));
    says_https("origin") || says_https("x-forwarded-proto")
}

/// The value of a `Set-Cookie` header, for a cookie that no script and no other site can use.
pub fn set_cookie(headers: &HeaderMap, name: &str, value: &str, lifetime: Duration) -> String {
    let cookie = Cookie::build((name, value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(is_https(headers))
        .max_age(lifetime.try_into().unwrap_or_default());
    cookie.to_string()
}

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let mut cookies = Cookie::split_parse(header(headers, "cookie")?).flatten();
    Some(cookies.find(|cookie| cookie.name() == name)?.value().into())
}
