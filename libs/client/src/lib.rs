//! A typed client for the Daybook API. It repeats a request that may not have arrived, under one
//! idempotency key, and resumes an event stream where it broke.

mod error;
mod events;
mod liveness;
mod retry;
mod sign_in;
mod transfers;

use std::time::Duration;

use bytes::Bytes;
use daybook_api::{
    Action, Envelope, HOOK_PATH, IDEMPOTENCY_KEY, ON_BEHALF_OF,
    action::{self, Access},
};
use daybook_domain::{Json, SessionId, to_json};
use reqwest::{RequestBuilder, Response, Url};

use self::error::root_cause;
pub use self::{
    error::{Error, Result},
    transfers::Download,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READINESS_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(30);
/// On a stream, the server sends something at least every 15 seconds.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
    on_behalf_of: Option<String>,
    retry_timeout: Duration,
    probe_timeout: Duration,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let parsed = match Url::parse(url) {
            Ok(parsed) if daybook_domain::is_http(&parsed) => parsed,
            _ => {
                let message = format!("{url:?} is not a URL such as http://127.0.0.1:7410");
                return Err(Error::Invalid(message));
            }
        };
        Ok(Self {
            http: http_client(&parsed)?,
            url: url.trim_end_matches('/').into(),
            token: token.trim().into(),
            on_behalf_of: None,
            retry_timeout: DEFAULT_RETRY_TIMEOUT,
            probe_timeout: DEFAULT_PROBE_TIMEOUT,
        })
    }

    /// Records this person as the actor. The token needs the scope `delegate`.
    #[must_use]
    pub fn on_behalf_of(mut self, person: &str) -> Self {
        self.on_behalf_of = Some(person.into());
        self
    }

    /// How long to keep trying while the server is unavailable. The default is 30 seconds.
    #[must_use]
    pub fn retry_timeout(mut self, timeout: Duration) -> Self {
        self.retry_timeout = timeout;
        self
    }

    /// While a call waits, the client asks whether the gateway is alive. This is how long it has to
    /// say so, before the call is tried again. The default is 10 seconds.
    #[must_use]
    pub fn probe_timeout(mut self, timeout: Duration) -> Self {
        self.probe_timeout = timeout;
        self
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Calls a core action.
    pub async fn call<A: Action>(&self, arg: &A::Arg) -> Result<A::Data> {
        let data = self.call_raw(&A::INFO, "", to_json(arg)).await?;
        parse(&data)
    }

    /// Calls an action on a session or its agent.
    pub async fn call_on<A: Action>(&self, session: &SessionId, arg: &A::Arg) -> Result<A::Data> {
        let data = self
            .call_raw(&A::INFO, session.as_str(), to_json(arg))
            .await?;
        parse(&data)
    }

    /// Calls any action, with its argument and its data as JSON.
    pub async fn call_raw(
        &self,
        action: &action::Info,
        session: &str,
        arg: String,
    ) -> Result<Json> {
        let timeout = liveness::answer_time(action, &arg);
        let mut request = self.post(&action.path(session)).body(arg);
        if action.access != Access::Reads {
            let key = format!("{:032x}", rand::random::<u128>());
            request = request.header(IDEMPOTENCY_KEY, key);
        }
        let attempt = || async {
            let Some(request) = request.try_clone() else {
                return Err(Error::Invalid("the token is not valid in a header".into()));
            };
            let response = self.send(request, timeout).await?;
            self.read_envelope(response).await
        };
        retry::retry(self.retry_timeout, attempt).await
    }

    /// One try at posting a [`daybook_api::HookEvent`], as JSON.
    pub async fn post_hook(&self, event: Vec<u8>, idempotency_key: &str) -> Result<()> {
        let request = self
            .post(HOOK_PATH)
            .header(IDEMPOTENCY_KEY, idempotency_key)
            .body(event);
        let response = self.send(request, liveness::ANSWER_TIME).await?;
        self.read_envelope(response).await?;
        Ok(())
    }

    /// Why one of the checks of `/readyz` fails, or `None` if it passes.
    pub async fn unready(&self, check: &str) -> Result<Option<String>> {
        let request = self.http.get(format!("{}/readyz?check={check}", self.url));
        let sent = request.timeout(READINESS_TIMEOUT).send().await;
        let response = sent.map_err(|error| self.unreachable(&error))?;
        if response.status().is_success() {
            return Ok(None);
        }
        Ok(Some(response.text().await.unwrap_or_default()))
    }

    fn post(&self, path: &str) -> RequestBuilder {
        self.authorized(self.http.post(format!("{}{path}", self.url)))
    }

    fn authorized(&self, request: RequestBuilder) -> RequestBuilder {
        let request = request.bearer_auth(&self.token);
        match &self.on_behalf_of {
            Some(person) => request.header(ON_BEHALF_OF, person),
            None => request,
        }
    }

    /// The data in the response, or its error.
    async fn read_envelope(&self, mut response: Response) -> Result<Json> {
        let status = response.status();
        let mut body = Vec::new();
        while let Some(chunk) = self.next_chunk(&mut response).await? {
            body.extend_from_slice(&chunk);
        }
        match serde_json::from_slice::<Envelope<Json>>(&body) {
            Ok(envelope) => Ok(envelope.into_result()?),
            // A proxy answers like this while the gateway behind it is down.
            Err(_) if status.is_server_error() => Err(Error::Unreachable {
                url: self.url.clone(),
                cause: status.to_string(),
            }),
            Err(_) => {
                let message = format!("{} answered {status}, and not as Daybook does", self.url);
                Err(Error::Invalid(message))
            }
        }
    }

    /// A body may take long as a whole, as long as it keeps coming.
    async fn next_chunk(&self, response: &mut Response) -> Result<Option<Bytes>> {
        match tokio::time::timeout(SILENCE_TIMEOUT, response.chunk()).await {
            Ok(chunk) => chunk.map_err(|error| self.unreachable(&error)),
            Err(_) => Err(self.silent_for(SILENCE_TIMEOUT)),
        }
    }

    fn unreachable(&self, error: &dyn std::error::Error) -> Error {
        Error::Unreachable {
            url: self.url.clone(),
            cause: root_cause(error),
        }
    }
}

fn http_client(url: &Url) -> Result<reqwest::Client> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in seconds on any machine"
    )]
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
    let mut builder = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT);
    if url.scheme() == "http" {
        // Loading the system's roots takes longer than most requests.
        builder = builder.tls_certs_only([]);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder
        .build()
        .map_err(|error| Error::Invalid(root_cause(&error)))
}

fn parse<T: serde::de::DeserializeOwned>(data: &Json) -> Result<T> {
    serde_json::from_str(data.text())
        .map_err(|error| Error::Invalid(format!("the server's answer is not understood: {error}")))
}

/// Compiles the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/api.md")]
struct Manual;
