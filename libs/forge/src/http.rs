//! Requests to a forge's API: conditional, paged, within its rate limit, and bounded in time and
//! size. The credential goes to the API's own origin alone.

use std::{borrow::Cow, sync::Arc, time::Duration};

use bytes::Bytes;
use daybook_domain::{ForgeKind, Network, NetworkMode, NetworkPolicy, limit::first_chars};
use daybook_proxy::{Client, DialError, Dialer};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    body::Incoming,
    header::{
        ACCEPT, AUTHORIZATION, CONTENT_TYPE, ETAG, HeaderValue, IF_NONE_MATCH, LINK, LOCATION,
    },
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::Url;

use crate::{
    address::Credential,
    cache::{Answer, Cache},
    error::{Error, Failure, own_words},
    log::{Tail, plain},
    rate_limit,
};

const TIMEOUT: Duration = Duration::from_secs(30);
const LOG_TIMEOUT: Duration = Duration::from_secs(60);
const ANSWER_BYTES: usize = 16 << 20;
const LIST_BYTES: usize = 64 << 20;
const PAGES: usize = 50;
const REDIRECTS: usize = 5;
const MESSAGE_CHARS: usize = 500;

const PUBLIC_ONLY: NetworkPolicy = NetworkPolicy {
    tenant: Network {
        mode: NetworkMode::Public,
        allow: Vec::new(),
    },
    session: None,
};

pub struct Api {
    kind: ForgeKind,
    pub root: Url,
    credential: Credential,
    client: Client,
    cache: Cache,
    limited_until: Option<Instant>,
}

struct Call {
    method: Method,
    url: Url,
    body: Bytes,
    etag: Option<HeaderValue>,
    /// Only a log may be on another host.
    is_for_log: bool,
    /// A redirect has led to another host, whose word is not trusted from then on.
    has_left: bool,
}

impl Api {
    pub fn new(kind: ForgeKind, root: Url, credential: Credential, dialer: Arc<Dialer>) -> Self {
        Self {
            kind,
            root,
            credential,
            client: Client::new(dialer),
            cache: Cache::new(),
            limited_until: None,
        }
    }

    /// Here and below, `path` is under the API's root, and may have a query.
    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T, Failure> {
        let answer = self.get_answer(path).await?;
        self.parse(&answer.body)
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(&mut self, path: &str) -> Result<Vec<T>, Failure> {
        self.list_within(path, |items| items).await
    }

    /// The same, where each page is an object that holds the items.
    ///
    /// Pages are counted, and no link is followed. The headers alone do not say where the list
    /// ends: a full page is unchanged, and so answered with 304, when another appears behind it.
    pub async fn list_within<Page: DeserializeOwned, T>(
        &mut self,
        path: &str,
        items_of: fn(Page) -> Vec<T>,
    ) -> Result<Vec<T>, Failure> {
        let (size_name, size) = match self.kind {
            ForgeKind::Github | ForgeKind::Gitlab => ("per_page", 100),
            ForgeKind::Gitea => ("limit", 50),
        };
        let separator = if path.contains('?') { '&' } else { '?' };
        let mut all = Vec::new();
        let mut bytes = 0;
        for page in 1..=PAGES {
            let page_path = format!("{path}{separator}{size_name}={size}&page={page}");
            let answer = self.get_answer(&page_path).await?;
            let items = items_of(self.parse(&answer.body)?);
            let count = items.len();
            all.extend(items);
            let is_short_of_total =
                count > 0 && answer.total.is_some_and(|total| all.len() < total);
            if count < size && !answer.has_next && !is_short_of_total {
                return Ok(all);
            }
            bytes += answer.body.len();
            if bytes > LIST_BYTES {
                break;
            }
        }
        Err(self.refused(&format!(
            "has more than {PAGES} pages or {} MiB of {path}",
            LIST_BYTES >> 20
        )))
    }

    /// Fields of `body` that are null are left out.
    pub async fn write<T: DeserializeOwned>(
        &mut self,
        method: Method,
        path: &str,
        mut body: Value,
    ) -> Result<T, Failure> {
        if let Value::Object(fields) = &mut body {
            fields.retain(|_, value| !value.is_null());
        }
        let mut call = self.call(method, path)?;
        call.body = body.to_string().into();
        let response = self.exchange(call).await?;
        self.parse(response.body())
    }

    /// A log that is out of reach on another host, or too slow to read to its end, is a refusal:
    /// behind a firewall, to try again would never end.
    pub async fn download(&mut self, path: &str, tail: &mut Tail) -> Result<(), Failure> {
        let mut call = self.call(Method::GET, path)?;
        call.is_for_log = true;
        match timeout(LOG_TIMEOUT, self.stream(&mut call, tail)).await {
            Ok(Err(failure)) if call.has_left => Err(Failure::refused(failure.error.to_string())),
            Ok(result) => result,
            Err(_) => Err(self.refused("took too long to send the log")),
        }
    }

    /// Fails while the rate limit is used up.
    pub fn check_rate_limit(&self) -> Result<(), Failure> {
        let now = Instant::now();
        match self.limited_until {
            Some(until) if until > now => Err(Error::RateLimited { wait: until - now }.into()),
            Some(_) | None => Ok(()),
        }
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.credential.finder {
            Some(finder) => finder.mask(text),
            None => Cow::Borrowed(text),
        }
    }

    /// `what` follows the forge's host in the message.
    pub fn refused(&self, what: &str) -> Failure {
        Failure::refused(self.message(what))
    }

    fn unavailable(&self, what: &str) -> Failure {
        Error::Unavailable(self.message(what)).into()
    }

    fn message(&self, what: &str) -> String {
        let what = plain(what).replace('\n', " ");
        let what = self.mask(&what);
        let host = self.root.authority();
        format!("{host} {}", first_chars(what.trim(), MESSAGE_CHARS))
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Failure> {
        serde_json::from_slice(body).map_err(|error| {
            let kind = self.kind;
            self.refused(&format!("did not answer as {kind:?}'s API does: {error}"))
        })
    }

    fn call(&self, method: Method, path: &str) -> Result<Call, Failure> {
        let url = self.root.join(path);
        Ok(Call {
            method,
            url: url.map_err(|error| self.refused(&format!("has no {path}: {error}")))?,
            body: Bytes::new(),
            etag: None,
            is_for_log: false,
            has_left: false,
        })
    }

    async fn get_answer(&mut self, path: &str) -> Result<Answer, Failure> {
        let mut call = self.call(Method::GET, path)?;
        let url = call.url.clone();
        let cached = self.cache.get(&url);
        call.etag = cached.as_ref().and_then(|cached| cached.etag.clone());
        let (head, body) = self.exchange(call).await?.into_parts();
        let has_next = has_next_page(&head.headers);
        if let Some(mut cached) = cached
            && head.status == StatusCode::NOT_MODIFIED
        {
            cached.has_next |= has_next;
            return Ok(cached);
        }
        let total = head.headers.get("x-total-count");
        let etag = head.headers.get(ETAG);
        let answer = Answer {
            body,
            // A copy, since the header shares the connection's whole buffer.
            etag: etag.and_then(|etag| HeaderValue::from_bytes(etag.as_bytes()).ok()),
            has_next,
            total: total.and_then(|total| total.to_str().ok()?.parse().ok()),
        };
        self.cache.put(url, &answer);
        Ok(answer)
    }

    async fn exchange(&mut self, mut call: Call) -> Result<Response<Bytes>, Failure> {
        let exchanging = async {
            let (head, body) = self.send(&mut call).await?.into_parts();
            Ok(Response::from_parts(head, self.read(body).await?))
        };
        match timeout(TIMEOUT, exchanging).await {
            Ok(result) => result,
            Err(_) => Err(self.unavailable(&format!("did not answer within {TIMEOUT:?}"))),
        }
    }

    async fn stream(&mut self, call: &mut Call, tail: &mut Tail) -> Result<(), Failure> {
        let mut body = self.send(call).await?.into_body();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| self.unavailable(&format!("broke off: {error}")))?;
            if let Some(chunk) = frame.data_ref() {
                tail.push(chunk);
            }
        }
        Ok(())
    }

    /// Follows redirects, up to an answer that is a success or 304.
    async fn send(&mut self, call: &mut Call) -> Result<Response<Incoming>, Failure> {
        self.check_rate_limit()?;
        for _ in 0..=REDIRECTS {
            let request = self.request(call)?;
            let public_only = PUBLIC_ONLY;
            let policy = call.has_left.then_some(&public_only);
            let response = match Box::pin(self.client.send(request, policy)).await {
                Ok(response) => response,
                Err(DialError::Refused(why)) => return Err(Failure::refused(why)),
                Err(error) => return Err(self.unavailable(&format!("is out of reach: {error}"))),
            };
            let status = response.status();
            if status.is_success() || status == StatusCode::NOT_MODIFIED {
                self.note_rate_limit(call, status, response.headers(), &[]);
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            let body = self.read(body).await?;
            let Some(target) = redirect_target(call, status, &head.headers) else {
                return Err(self.failure(call, status, &head.headers, &body));
            };
            if target.origin() != self.root.origin() {
                if !call.is_for_log {
                    let other = target.origin().ascii_serialization();
                    return Err(self.refused(&format!(
                        "redirects to {other}, which gets no credential: check the repository's URL"
                    )));
                }
                call.has_left = true;
            }
            call.url = target;
        }
        Err(self.refused(&format!("redirects more than {REDIRECTS} times")))
    }

    fn request(&self, call: &Call) -> Result<Request<Bytes>, Failure> {
        let mut request = Request::builder()
            .method(&call.method)
            .uri(call.url.as_str());
        if !call.has_left {
            request = request.header(AUTHORIZATION, &self.credential.authorization);
        }
        if !call.is_for_log {
            request = request.header(ACCEPT, "application/json");
        }
        if self.kind == ForgeKind::Github {
            request = request.header("x-github-api-version", "2022-11-28");
        }
        if let Some(etag) = &call.etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        if !call.body.is_empty() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        let request = request.body(call.body.clone());
        request.map_err(|error| self.refused(&format!("cannot be asked for that: {error}")))
    }

    async fn read(&self, body: Incoming) -> Result<Bytes, Failure> {
        match Limited::new(body, ANSWER_BYTES).collect().await {
            // A copy of its own size, so that the cache's count is true.
            Ok(collected) => Ok(Bytes::copy_from_slice(&collected.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => {
                Err(self.refused(&format!("answered more than {} MiB", ANSWER_BYTES >> 20)))
            }
            Err(error) => Err(self.unavailable(&format!("broke off: {error}"))),
        }
    }

    fn note_rate_limit(
        &mut self,
        call: &Call,
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Duration> {
        if call.has_left {
            return None;
        }
        let wait = rate_limit::wait(status, headers, body)?;
        self.limited_until = Some(Instant::now() + wait);
        Some(wait)
    }

    fn failure(
        &mut self,
        call: &Call,
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Failure {
        if let Some(wait) = self.note_rate_limit(call, status, headers, body) {
            return Error::RateLimited { wait }.into();
        }
        let mut what = format!("answered {status} to {} {}", call.method, call.url.path());
        let words = own_words(body);
        if !words.is_empty() {
            what = format!("{what}: {words}");
        }
        if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
            return self.unavailable(&what);
        }
        Failure {
            status: Some(status),
            ..self.refused(&what)
        }
    }
}

fn redirect_target(call: &Call, status: StatusCode, headers: &HeaderMap) -> Option<Url> {
    let is_followed = match status {
        // Gitea answers a write to a renamed repository with 301, and means the same method.
        StatusCode::MOVED_PERMANENTLY
        | StatusCode::TEMPORARY_REDIRECT
        | StatusCode::PERMANENT_REDIRECT => true,
        StatusCode::FOUND | StatusCode::SEE_OTHER => call.method == Method::GET,
        _ => false,
    };
    if !is_followed {
        return None;
    }
    call.url.join(headers.get(LOCATION)?.to_str().ok()?).ok()
}

fn has_next_page(headers: &HeaderMap) -> bool {
    let mut links = headers.get_all(LINK).into_iter();
    links.any(|link| {
        link.to_str()
            .is_ok_and(|link| link.contains("rel=\"next\""))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_has_left_the_forge_carries_no_credential() {
        #[expect(deprecated, reason = "it is the provider that Daybook is built with")]
        let provider = rustls::crypto::ring::default_provider();
        provider.install_default().unwrap();
        let api = Api::new(
            ForgeKind::Github,
            Url::parse("https://git.example/").unwrap(),
            Credential::parse(ForgeKind::Github, "t0ken").unwrap(),
            Arc::new(Dialer::from_environment().unwrap()),
        );
        let mut call = api.call(Method::GET, "log").unwrap();

        for has_left in [false, true] {
            call.has_left = has_left;
            let request = api.request(&call).unwrap();
            assert_eq!(request.headers().contains_key(AUTHORIZATION), !has_left);
        }
    }
}
