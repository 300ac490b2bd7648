//! What a request from a browser must satisfy, since any page that the user has open can cause one.

use axum::http::{HeaderMap, Method, header};
use daybook_api::Code;
use url::{Host, Url};

use crate::{
    Gateway,
    failure::{Result, require},
};

/// A name that the operator has not listed may be one that an attacker has pointed at this address.
pub fn check_host(gateway: &Gateway, headers: &HeaderMap) -> Result<Url> {
    let own = super::header(headers, header::HOST.as_str())
        .and_then(|host| Url::parse(&format!("http://{host}")).ok());
    let is_known = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => {
            name == "localhost"
                || gateway
                    .config
                    .hosts
                    .iter()
                    .any(|host| host.eq_ignore_ascii_case(name))
        }
        address => address.is_some(),
    };
    Ok(own.filter(is_known).ok_or_else(|| {
        Code::Forbidden.because("this host name is not in `hosts` in the server's configuration")
    })?)
}

/// Only the console's own pages may act with its cookie. Browsers send `Origin` with all but a plain GET, whose
/// answer another site cannot read.
pub fn check_origin(gateway: &Gateway, method: &Method, headers: &HeaderMap) -> Result<()> {
    check_host(gateway, headers)?;
    let is_own = match super::header(headers, header::ORIGIN.as_str()) {
        Some(origin) => {
            origin.split_once("://").map(|(_, host)| host.into())
                == super::header(headers, header::HOST.as_str())
        }
        None => {
            method == Method::GET
                && super::header(headers, "sec-fetch-site")
                    .is_none_or(|site| site == "same-origin" || site == "none")
        }
    };
    require(is_own, || {
        Code::Forbidden.because("this request comes from another site")
    })
}
