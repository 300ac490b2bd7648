//! Daybook's own calls to other servers, such as webhooks. They take the same checked way out as a
//! run's.

use std::sync::Arc;

use anyhow::anyhow;
use bytes::Bytes;
use daybook_domain::NetworkPolicy;
use hyper::{
    Request, Response,
    body::Incoming,
    header::{HeaderValue, USER_AGENT},
};

use crate::{
    answer::full,
    dial::{DialError, Dialer, Upstream},
    forward::address,
    origin::Origin,
};

/// It follows no redirect, and sets no limit on an answer's time or size.
pub struct Client {
    dialer: Arc<Dialer>,
    /// The last request's connection, for the next.
    kept: Option<Upstream>,
}

impl Client {
    pub fn new(dialer: Arc<Dialer>) -> Self {
        Self { dialer, kept: None }
    }

    /// The request has a whole URL. With no `policy`, any address will do.
    pub async fn send(
        &mut self,
        request: Request<Bytes>,
        policy: Option<&NetworkPolicy>,
    ) -> Result<Response<Incoming>, DialError> {
        let Some(origin) = Origin::of(request.uri()) else {
            return Err(DialError::Refused("the URL is not one of HTTP".into()));
        };
        if let Some(policy) = policy {
            let verdict = policy.judge_unattended(&origin.target);
            verdict.map_err(DialError::Refused)?;
        }
        let mut request = request.map(full);
        let path = request.uri().path_and_query();
        let path = path.map_or("/".into(), ToString::to_string);
        address(&mut request, &origin, &path)
            .map_err(|failure| DialError::Failed(anyhow!(failure.message)))?;
        let agent = HeaderValue::from_static(concat!("daybook/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, agent);

        let kept = self.kept.take();
        let mut upstream = self.dialer.upstream(kept, &origin, policy).await?;
        let response = upstream.send(request).await.map_err(DialError::Failed)?;
        self.kept = Some(upstream);
        Ok(response)
    }
}
