//! The HTTP client that `openidconnect` calls the provider with.

use std::time::Duration;

use futures::future::BoxFuture;
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::redirect::Policy;

const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: usize = 1 << 20;

pub struct Transport(reqwest::Client);

#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error("the answer is over 1 MiB")]
    TooLarge,
}

impl Transport {
    pub fn new(issuer: &str) -> reqwest::Result<Self> {
        // A redirect would take the client's secret to wherever it points.
        let client = reqwest::Client::builder()
            .redirect(Policy::none())
            .https_only(!issuer.starts_with("http:"))
            .user_agent(concat!("daybook/", env!("CARGO_PKG_VERSION")))
            .timeout(TIMEOUT);
        Ok(Self(client.build()?))
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, TransportError> {
        let mut response = self.0.execute(request.try_into()?).await?;
        let mut answer = HttpResponse::new(Vec::new());
        *answer.status_mut() = response.status();
        *answer.headers_mut() = response.headers().clone();
        while let Some(chunk) = response.chunk().await? {
            answer.body_mut().extend_from_slice(&chunk);
            if answer.body().len() > ANSWER_BYTES {
                return Err(TransportError::TooLarge);
            }
        }
        Ok(answer)
    }
}

impl<'c> AsyncHttpClient<'c> for Transport {
    type Error = TransportError;
    type Future = BoxFuture<'c, Result<HttpResponse, TransportError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}
