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

#[cfg(test)]
mod tests {
    use axum::{Router, extract::Path, http::Request, routing::get};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_providers_answer_of_over_1_mib_is_refused() {
        #[expect(deprecated, reason = "it is the provider that Daybook is built with")]
        let provider = rustls::crypto::ring::default_provider();
        provider.install_default().ok();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let filler = get(async |Path(bytes): Path<usize>| "x".repeat(bytes));
        tokio::spawn(axum::serve(listener, Router::new().route("/{bytes}", filler)).into_future());
        let transport = Transport::new(&issuer).unwrap();
        let answer_of = |bytes: usize| {
            let request = Request::get(format!("{issuer}/{bytes}")).body(Vec::new());
            transport.send(request.unwrap())
        };

        assert_eq!(answer_of(1 << 20).await.unwrap().body().len(), 1 << 20);
        let refused = answer_of((1 << 20) + 1).await;
        assert!(matches!(refused, Err(TransportError::TooLarge)));
    }
}
