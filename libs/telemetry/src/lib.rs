//! What every service has around it: logs, probes, the wall clock and a way to be told to stop.

use std::{
    io::IsTerminal,
    time::{SystemTime, UNIX_EPOCH},
};

use axum::{Router, http::StatusCode, routing::get};
use daybook_domain::Millis;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

/// Logs go to stderr: as text on a terminal, and as JSON lines elsewhere. `DAYBOOK_LOG` filters them.
pub fn init_logs() {
    let filter = EnvFilter::try_from_env("DAYBOOK_LOG").unwrap_or_else(|_| EnvFilter::new("warn,daybook=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    if std::io::stderr().is_terminal() {
        logs.init();
    } else {
        logs.json().flatten_event(true).with_span_list(false).init();
    }
}

pub fn now() -> Millis {
    Millis(0).plus(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Cancelled on SIGTERM, SIGINT or SIGHUP.
pub fn shutdown_signal() -> std::io::Result<CancellationToken> {
    on_signals(&[SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()])
}

/// Cancelled on SIGINT, which asks for a quicker stop than SIGTERM.
pub fn interrupt_signal() -> std::io::Result<CancellationToken> {
    on_signals(&[SignalKind::interrupt()])
}

fn on_signals(kinds: &[SignalKind]) -> std::io::Result<CancellationToken> {
    let token = CancellationToken::new();
    for &kind in kinds {
        let (mut signals, token) = (signal(kind)?, token.clone());
        tokio::spawn(async move {
            signals.recv().await;
            token.cancel();
        });
    }
    Ok(token)
}

/// `/healthz`, and `/readyz`, which answers with what `ready` finds wanting.
pub fn probes<F>(ready: impl Fn() -> F + Clone + Send + Sync + 'static) -> Router
where
    F: Future<Output = Result<(), &'static str>> + Send,
{
    let readyz = move || async move {
        match tokio::time::timeout(std::time::Duration::from_secs(2), ready()).await {
            Ok(Ok(())) => (StatusCode::OK, "ok"),
            Ok(Err(wanting)) => (StatusCode::SERVICE_UNAVAILABLE, wanting),
            Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "a dependency does not answer"),
        }
    };
    Router::new().route("/healthz", get("ok")).route("/readyz", get(readyz))
}

/// Serves `probes` in the background, for a service that has no HTTP of its own.
pub async fn serve_probes(address: Option<std::net::SocketAddr>, probes: Router) -> std::io::Result<()> {
    if let Some(address) = address {
        tokio::spawn(axum::serve(tokio::net::TcpListener::bind(address).await?, probes).into_future());
    }
    Ok(())
}
