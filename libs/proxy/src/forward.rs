//! Passes one connection's requests on to their servers, with real keys in the place of stand-ins.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use daybook_domain::NetworkPolicy;
use daybook_mask::SecretFinder;
use http_body_util::{BodyExt, Limited};
use hyper::{
    HeaderMap, Request, Response, StatusCode,
    body::Incoming,
    ext::ReasonPhrase,
    header::{self, HeaderName, HeaderValue},
};

use crate::{
    Proxy,
    answer::{Body, Failure, full},
    dial::Upstream,
    model::{self, Purpose},
    origin::Origin,
    refresh,
};

/// An error is held whole, to take out any key that it repeats.
const ERROR_BYTES: usize = 1024 * 1024;
/// Shorter keys are words such as `ollama`.
const SHORTEST_SECRET: usize = 8;
/// These concern one hop.
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "expect",
];
/// Google's servers take these in place of the method.
const METHOD_OVERRIDES: [&str; 3] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];

/// Clones share their connection.
#[derive(Clone)]
pub struct Forwarder {
    pub proxy: Proxy,
    /// The last request's connection, for the next.
    kept: Arc<Mutex<Option<Upstream>>>,
}

impl Forwarder {
    pub fn new(proxy: Proxy) -> Self {
        Self {
            proxy,
            kept: Arc::default(),
        }
    }

    /// `path` has the query too.
    pub async fn forward(
        &self,
        origin: Origin,
        path: String,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Failure> {
        // What a WebSocket carries could not be counted. This status makes Codex use HTTP.
        if request
            .headers()
            .get(header::UPGRADE)
            .is_some_and(|to| to != "h2c")
        {
            let why = "open a tunnel for a WebSocket; the hosts of keys take none";
            return Err(Failure::new(StatusCode::UPGRADE_REQUIRED, why));
        }
        let mut request = request.map(BodyExt::boxed);
        address(&mut request, &origin, &path)?;
        let keyring = self.proxy.keyring();
        let target = &origin.target;
        let is_model_host = keyring.is_model_host(target);
        if !is_model_host && !keyring.is_login_host(target) {
            return self.send(self.connect(&origin).await?, request).await;
        }

        let headers = request.headers_mut();
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
        for name in METHOD_OVERRIDES {
            headers.remove(name);
        }
        let keys = keyring.swap(&origin, headers);
        let is_lent = keys.iter().any(|key| key.is_lent);
        let response = match Purpose::of(request.method(), request.uri().path()) {
            Purpose::Call(api) if is_model_host => {
                model::call(self, api, &origin, request, is_lent).await?
            }
            Purpose::Unknown if !keys.is_empty() => {
                self.check_unknown_path(&request, is_lent).await?;
                self.send(self.connect(&origin).await?, request).await?
            }
            _ if keyring.is_login_host(target) => refresh::watch(self, &origin, request).await?,
            _ => self.send(self.connect(&origin).await?, request).await?,
        };
        let real_keys = keys.iter().map(|key| key.real.clone());
        match SecretFinder::new(real_keys.filter(|key| key.len() >= SHORTEST_SECRET)) {
            Some(real_keys) => without_keys(response, &real_keys).await,
            None => Ok(response),
        }
    }

    /// The host is judged for each request, since the policy may have changed.
    pub async fn connect(&self, origin: &Origin) -> Result<Upstream, Failure> {
        let policy = self.proxy.admit(&origin.target).await?;
        self.connect_under(origin, policy.as_deref()).await
    }

    /// With no `policy`, any address will do.
    pub async fn connect_under(
        &self,
        origin: &Origin,
        policy: Option<&NetworkPolicy>,
    ) -> Result<Upstream, Failure> {
        let kept = self
            .kept
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let dialer = &self.proxy.shared.dialer;
        let dialled = dialer.upstream(kept, origin, policy).await;
        dialled.map_err(|error| self.proxy.explain(&origin.target, error))
    }

    pub async fn send(
        &self,
        mut upstream: Upstream,
        request: Request<Body>,
    ) -> Result<Response<Body>, Failure> {
        let sent = upstream.send(request).await;
        let mut response =
            sent.map_err(|error| Failure::unreachable(&upstream.origin.target, error))?;
        *self.kept.lock().unwrap_or_else(PoisonError::into_inner) = Some(upstream);
        remove_hop_headers(response.headers_mut());
        Ok(response.map(BodyExt::boxed))
    }

    /// What such a request costs is unknown, and it could reach the files of the key's owner.
    async fn check_unknown_path(
        &self,
        request: &Request<Body>,
        is_lent: bool,
    ) -> Result<(), Failure> {
        let gatekeeper = &self.proxy.shared.gatekeeper;
        let why = if is_lent {
            "the runner's key is lent only for calls to a model; give the tenant its own secret"
        } else if gatekeeper.is_capped().await.map_err(Failure::refused)? {
            "under a spending cap, a key is only for calls whose cost can be counted"
        } else {
            return Ok(());
        };
        let (method, path) = (request.method(), request.uri().path());
        Err(Failure::refused(format!(
            "{method} {path} is refused: {why}"
        )))
    }
}

pub async fn read_whole(body: Body, limit: usize) -> Result<Bytes, Failure> {
    match Limited::new(body, limit).collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) => Err(Failure::new(
            StatusCode::BAD_GATEWAY,
            format!("a body was cut short, or is over {limit} bytes: {error}"),
        )),
    }
}

/// For a body that is replaced. Its new length is filled in when it is sent.
pub fn forget_length(headers: &mut HeaderMap) {
    headers.remove(header::CONTENT_LENGTH);
    headers.remove(header::TRANSFER_ENCODING);
}

pub fn address(request: &mut Request<Body>, origin: &Origin, path: &str) -> Result<(), Failure> {
    *request.uri_mut() = path.parse().map_err(invalid_path)?;
    let headers = request.headers_mut();
    remove_hop_headers(headers);
    headers.remove(header::UPGRADE);
    let host = HeaderValue::try_from(origin.authority()).map_err(invalid_path)?;
    headers.insert(header::HOST, host);
    Ok(())
}

fn invalid_path(error: impl std::fmt::Display) -> Failure {
    Failure::new(
        StatusCode::BAD_REQUEST,
        format!("the URL is not valid: {error}"),
    )
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}

async fn without_keys(
    response: Response<Body>,
    keys: &SecretFinder,
) -> Result<Response<Body>, Failure> {
    let (mut head, body) = response.into_parts();
    head.extensions.remove::<ReasonPhrase>();
    let holds_key = |value: &HeaderValue| !keys.find_all(value.as_bytes()).is_empty();
    let telling = head.headers.iter().filter(|(_, value)| holds_key(value));
    let telling: Vec<HeaderName> = telling.map(|(name, _)| name.clone()).collect();
    for name in telling {
        head.headers.remove(name);
    }
    if head.status.is_success() || head.status == StatusCode::NOT_MODIFIED {
        return Ok(Response::from_parts(head, body));
    }
    let mut error = read_whole(body, ERROR_BYTES).await?;
    if !keys.find_all(&error).is_empty() {
        error = keys
            .mask(&String::from_utf8_lossy(&error))
            .into_owned()
            .into();
    }
    forget_length(&mut head.headers);
    Ok(Response::from_parts(head, full(error)))
}
