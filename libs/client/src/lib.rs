//! A typed client for the Daybook API. It repeats a request that may not have arrived, under one idempotency key,
//! and resumes an event stream where it broke.

use std::time::Duration;

use daybook_api::{
    Action, ApiError, Code, Envelope, IDEMPOTENCY_KEY, ON_BEHALF_OF, Received,
    action::{self, Access},
};
use daybook_domain::{Json, Seq, SessionId, to_json};
use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::{RequestBuilder, Url};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

const RETRY: Duration = Duration::from_millis(100);
/// The server sends something at least every 15 seconds.
const STREAM_SILENCE: Duration = Duration::from_secs(40);
const LINE_BYTES: usize = 2 * 1024 * 1024;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
    on_behalf_of: Option<String>,
    retry_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server's own answer.
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{0}")]
    Invalid(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let parsed = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed = parsed.ok_or_else(|| {
            Error::Invalid(format!(
                "{url:?} is not a URL such as http://127.0.0.1:7410"
            ))
        })?;
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds on any machine"
        )]
        rustls::crypto::ring::default_provider()
            .install_default()
            .ok();
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(5));
        if parsed.scheme() == "http" {
            // Loading the system's roots takes longer than most requests.
            http = http.tls_certs_only([]);
        }
        if matches!(parsed.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            http = http.no_proxy();
        }
        let http = http
            .build()
            .map_err(|error| Error::Invalid(root_cause(&error)))?;
        let (url, token) = (url.trim_end_matches('/').into(), token.trim().into());
        Ok(Self {
            http,
            url,
            token,
            on_behalf_of: None,
            retry_timeout: Duration::from_secs(30),
        })
    }

    /// Records this person as the actor. The token needs the scope `delegate`.
    #[must_use]
    pub fn on_behalf_of(self, person: &str) -> Self {
        Self {
            on_behalf_of: Some(person.into()),
            ..self
        }
    }

    /// How long to keep trying while the server is away. The default is 30 seconds.
    #[must_use]
    pub fn retry_timeout(self, retry_timeout: Duration) -> Self {
        Self {
            retry_timeout,
            ..self
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Calls a core action.
    pub async fn call<A: Action>(&self, arg: &A::Arg) -> Result<A::Data> {
        read(&self.call_raw(&A::INFO, "", to_json(arg)).await?)
    }

    /// Calls an action on a session or its agent.
    pub async fn call_on<A: Action>(&self, session: &SessionId, arg: &A::Arg) -> Result<A::Data> {
        read(
            &self
                .call_raw(&A::INFO, session.as_str(), to_json(arg))
                .await?,
        )
    }

    /// Calls any action, with its argument and its data as JSON.
    pub async fn call_raw(
        &self,
        action: &action::Info,
        session: &str,
        arg: String,
    ) -> Result<Json> {
        let mut request = self
            .authorized(
                self.http
                    .post(format!("{}{}", self.url, action.path(session))),
            )
            .body(arg);
        if action.access == Access::Writes {
            request = request.header(IDEMPOTENCY_KEY, format!("{:032x}", rand::random::<u128>()));
        }
        let mut outage = Outage::default();
        loop {
            let attempt = request
                .try_clone()
                .ok_or_else(|| Error::Invalid("the token is not valid in a header".into()))?;
            match async {
                self.data(
                    attempt
                        .send()
                        .await
                        .map_err(|error| self.unreachable(&error))?,
                )
                .await
            }
            .await
            {
                Ok(data) => return Ok(data),
                Err(error) => outage.wait_or(error, self.retry_timeout).await?,
            }
        }
    }

    /// One try at posting a [`daybook_api::HookEvent`], as JSON.
    pub async fn post_hook(&self, event: Vec<u8>, idempotency_key: &str) -> Result<()> {
        let request = self
            .authorized(
                self.http
                    .post(format!("{}{}", self.url, daybook_api::HOOK_PATH)),
            )
            .timeout(STREAM_SILENCE);
        let response = request
            .header(IDEMPOTENCY_KEY, idempotency_key)
            .body(event)
            .send()
            .await;
        self.data(response.map_err(|error| self.unreachable(&error))?)
            .await
            .map(drop)
    }

    /// What the gateway lacks, or `None` if it is ready.
    pub async fn unready(&self) -> Result<Option<String>> {
        let request = self
            .http
            .get(format!("{}/readyz", self.url))
            .timeout(Duration::from_secs(5));
        let response = request
            .send()
            .await
            .map_err(|error| self.unreachable(&error))?;
        Ok(if response.status().is_success() {
            None
        } else {
            Some(response.text().await.unwrap_or_default())
        })
    }

    /// Every event of the session after `after`, in order and once each. It ends only with an error.
    pub fn events(
        &self,
        session: &SessionId,
        mut after: Seq,
    ) -> impl Stream<Item = Result<Received>> + Send + use<> {
        let (client, url) = (
            self.clone(),
            format!("{}/api/v2/session/{session}/events", self.url),
        );
        async_stream::try_stream! {
            let mut outage = Outage::default();
            loop {
                let response = match client.open_stream(&url, after).await {
                    Ok(response) => response,
                    Err(error) => {
                        outage.wait_or(error, client.retry_timeout).await?;
                        continue;
                    }
                };
                outage = Outage::default();
                let bytes = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
                let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(LINE_BYTES));
                while let Ok(Some(Ok(line))) = timeout(STREAM_SILENCE, lines.next()).await {
                    // A line that was cut short does not parse, and comes again after the reconnection.
                    let Some(data) = line.strip_prefix("data: ") else { continue };
                    let Ok(event) = Received::parse(data) else { break };
                    after = event.seq;
                    yield event;
                }
                sleep(RETRY).await;
            }
        }
    }

    async fn open_stream(&self, url: &str, after: Seq) -> Result<reqwest::Response> {
        let request = self
            .authorized(self.http.get(url))
            .header("last-event-id", after.0)
            .send();
        let response = timeout(STREAM_SILENCE, request)
            .await
            .map_err(|error| self.unreachable(&error))?;
        let response = response.map_err(|error| self.unreachable(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(self
            .data(response)
            .await
            .err()
            .unwrap_or_else(|| Error::Invalid("the server refused the stream".into())))
    }

    async fn data(&self, response: reqwest::Response) -> Result<Json> {
        let status = response.status();
        let body = response
            .bytes()
            .await
            .map_err(|error| self.unreachable(&error))?;
        match serde_json::from_slice::<Envelope<Json>>(&body) {
            Ok(envelope) => Ok(envelope.into_result()?),
            // A proxy in front of a gateway that is away.
            Err(_) if status.is_server_error() => Err(Error::Unreachable {
                url: self.url.clone(),
                cause: status.to_string(),
            }),
            Err(_) => Err(Error::Invalid(format!(
                "{} answered {status}, and not as Daybook does",
                self.url
            ))),
        }
    }

    fn authorized(&self, request: RequestBuilder) -> RequestBuilder {
        let request = request.bearer_auth(&self.token);
        match &self.on_behalf_of {
            Some(person) => request.header(ON_BEHALF_OF, person),
            None => request,
        }
    }

    fn unreachable(&self, error: &dyn std::error::Error) -> Error {
        Error::Unreachable {
            url: self.url.clone(),
            cause: root_cause(error),
        }
    }
}

impl Error {
    pub fn code(&self) -> Option<Code> {
        if let Self::Api(error) = self {
            Some(error.code)
        } else {
            None
        }
    }
}

/// Since when the server has been away.
#[derive(Default)]
struct Outage(Option<Instant>);

impl Outage {
    /// Pauses before another try, or gives the error back if there is to be none.
    async fn wait_or(&mut self, error: Error, retry_timeout: Duration) -> Result<()> {
        let lasted = self.0.get_or_insert_with(Instant::now).elapsed();
        let passing =
            matches!(error, Error::Unreachable { .. }) || error.code() == Some(Code::Unavailable);
        if !passing || lasted >= retry_timeout {
            return Err(error);
        }
        sleep((lasted / 4).clamp(RETRY, 10 * RETRY)).await;
        Ok(())
    }
}

fn read<T: serde::de::DeserializeOwned>(data: &Json) -> Result<T> {
    serde_json::from_str(data.text())
        .map_err(|error| Error::Invalid(format!("the server's answer is not understood: {error}")))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

/// Compiles the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/api.md")]
struct Manual;
