//! `/healthz` and `/readyz`.

use std::{net::SocketAddr, time::Duration};

use axum::{Router, extract::Query, http::StatusCode, routing::get};
use serde::Deserialize;
use tokio::net::TcpListener;

use crate::metrics;

const READINESS_TIMEOUT: Duration = Duration::from_secs(2);

/// One of the things that `/readyz` looks at. `?check=` names one alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    /// This process reaches its servers, and is not shutting down.
    Connections,
    Writes,
    Publishing,
    /// The object store, if any bytes are or would be there.
    Objects,
}

impl Check {
    pub const ALL: [Self; 4] = [
        Self::Connections,
        Self::Writes,
        Self::Publishing,
        Self::Objects,
    ];
}

#[derive(Deserialize)]
struct ReadinessQuery {
    check: Option<Check>,
}

/// `/readyz` tells the first trouble that `check` finds, with 503 if that is one of `needed`.
pub fn probes<F>(
    needed: &'static [Check],
    check: impl Fn(Check) -> F + Clone + Send + Sync + 'static,
) -> Router
where
    F: Future<Output = Result<(), String>> + Send,
{
    let readyz = move |Query(query): Query<ReadinessQuery>| async move {
        let checks = match query.check {
            Some(only) => vec![only],
            None => Check::ALL.to_vec(),
        };
        for one in checks {
            let reason = match tokio::time::timeout(READINESS_TIMEOUT, check(one)).await {
                Ok(Ok(())) => continue,
                Ok(Err(reason)) => reason,
                Err(_) => "Postgres does not answer".into(),
            };
            if query.check.is_some() || needed.contains(&one) {
                return (StatusCode::SERVICE_UNAVAILABLE, reason);
            }
            return (StatusCode::OK, reason);
        }
        (StatusCode::OK, "ok".into())
    };
    Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(readyz))
}

/// Serves `probes` and `/metrics` in the background.
pub async fn serve_probes(address: Option<SocketAddr>, probes: Router) -> std::io::Result<()> {
    if let Some(address) = address {
        let listener = TcpListener::bind(address).await?;
        let router = probes.merge(metrics::route());
        tokio::spawn(axum::serve(listener, router).into_future());
    }
    Ok(())
}
