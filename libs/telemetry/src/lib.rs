//! What every service has around it: logs, traces, metrics, probes, the wall clock and a way to be told to stop.

pub mod metrics;
pub mod trace;

use std::{
    io::IsTerminal,
    time::{SystemTime, UNIX_EPOCH},
};

use axum::{Router, http::StatusCode, routing::get};
use daybook_domain::Millis;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{EnvFilter, filter::Targets, prelude::*};

/// Dropping it sends the last spans.
pub struct Telemetry(Option<SdkTracerProvider>);

/// Logs go to stderr: as text on a terminal, and as JSON lines elsewhere. `DAYBOOK_LOG` filters them. Traces are
/// exported if the standard variables name an OTLP endpoint.
pub fn init(service: &str) -> anyhow::Result<Telemetry> {
    let filter = EnvFilter::try_from_env("DAYBOOK_LOG")
        .unwrap_or_else(|_| EnvFilter::new("warn,daybook=info"));
    let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let logs = if std::io::stderr().is_terminal() {
        logs.boxed()
    } else {
        logs.json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed()
    };

    let is_set = |name: &&str| std::env::var(name).is_ok_and(|value| !value.is_empty());
    let mut provider = None;
    if [
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    ]
    .iter()
    .any(is_set)
    {
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .build()?;
        let resource = Resource::builder()
            .with_service_name(format!("daybook-{service}"))
            .build();
        provider = Some(
            SdkTracerProvider::builder()
                .with_batch_exporter(exporter)
                .with_resource(resource)
                .build(),
        );
    }
    let traces = provider.as_ref().map(|provider| {
        let layer = tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("daybook"))
            .with_location(false)
            .with_threads(false);
        layer.with_filter(
            Targets::new().with_target("daybook_telemetry::trace", tracing::Level::INFO),
        )
    });
    tracing_subscriber::registry()
        .with(logs.with_filter(filter))
        .with(traces)
        .init();
    Ok(Telemetry(provider))
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.0.iter().for_each(|provider| _ = provider.shutdown());
    }
}

pub fn now() -> Millis {
    Millis(0).plus(
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default(),
    )
}

/// Cancelled on SIGTERM, SIGINT or SIGHUP.
pub fn shutdown_signal() -> std::io::Result<CancellationToken> {
    on_signals(&[
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::hangup(),
    ])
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
            Err(_) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "a dependency does not answer",
            ),
        }
    };
    Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(readyz))
}

/// Serves `probes` and `/metrics` in the background.
pub async fn serve_probes(
    address: Option<std::net::SocketAddr>,
    probes: Router,
) -> std::io::Result<()> {
    if let Some(address) = address {
        tokio::spawn(
            axum::serve(
                tokio::net::TcpListener::bind(address).await?,
                probes.merge(metrics::route()),
            )
            .into_future(),
        );
    }
    Ok(())
}
