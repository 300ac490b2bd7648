//! Sees a login being refreshed at its provider. That is the only proof that new tokens belong to
//! the same account as the old.

use daybook_domain::Fields;
use hyper::{Method, Request, Response, header::CONTENT_TYPE};
use serde::Deserialize;

use crate::{
    answer::{Body, Failure, full},
    forward::{Forwarder, forget_length, read_whole},
    origin::Origin,
};

const MESSAGE_BYTES: usize = 1024 * 1024;
const TOKEN_NAMES: [&str; 3] = ["access_token", "refresh_token", "id_token"];

/// An OAuth refresh that a provider granted.
pub struct Refresh {
    pub old_refresh_token: String,
    pub new_tokens: Vec<String>,
}

/// A member that is given twice is an error, so the provider cannot read another value than we do.
#[derive(Deserialize)]
struct Grant {
    grant_type: String,
    refresh_token: String,
}

pub async fn watch(
    forwarder: &Forwarder,
    origin: &Origin,
    request: Request<Body>,
) -> Result<Response<Body>, Failure> {
    let upstream = forwarder.connect(origin).await?;
    let uri = request.uri();
    if request.method() != Method::POST || !uri.path().ends_with("/token") || uri.query().is_some()
    {
        return forwarder.send(upstream, request).await;
    }
    let (mut head, body) = request.into_parts();
    let body = read_whole(body, MESSAGE_BYTES).await?;
    let content_type = head
        .headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    let grant = match content_type {
        Some(kind) if kind.starts_with("application/json") => serde_json::from_slice(&body).ok(),
        Some(_) | None => read_form(&body),
    };
    forget_length(&mut head.headers);
    let response = forwarder
        .send(upstream, Request::from_parts(head, full(body)))
        .await?;
    let Some(grant) = grant.filter(|grant| grant.grant_type == "refresh_token") else {
        return Ok(response);
    };

    let (mut head, body) = response.into_parts();
    let body = read_whole(body, MESSAGE_BYTES).await?;
    if head.status.is_success()
        && let Ok(answer) = serde_json::from_slice::<Fields>(&body)
    {
        forwarder.proxy.shared.gatekeeper.note_refresh(Refresh {
            old_refresh_token: grant.refresh_token,
            new_tokens: TOKEN_NAMES
                .iter()
                .filter_map(|name| answer.get(name))
                .collect(),
        });
    }
    forget_length(&mut head.headers);
    Ok(Response::from_parts(head, full(body)))
}

fn read_form(body: &[u8]) -> Option<Grant> {
    let only_value = |wanted: &str| {
        let mut values = url::form_urlencoded::parse(body).filter(|(name, _)| name == wanted);
        let (_, value) = values.next()?;
        values.next().is_none().then(|| value.into_owned())
    };
    Some(Grant {
        grant_type: only_value("grant_type")?,
        refresh_token: only_value("refresh_token")?,
    })
}
