//! What every service has around it: logs, traces, metrics, probes, the wall clock and shutdown
//! signals.

pub mod metrics;
mod probes;
pub mod trace;
mod tracer;

use std::{
    io::IsTerminal,
    time::{SystemTime, UNIX_EPOCH},
};

use daybook_domain::Millis;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{EnvFilter, filter::Targets, prelude::*};

pub use crate::{
    probes::{Check, probes, serve_probes},
    tracer::exporter_secret_files,
};

/// Dropping it sends the last spans.
pub struct Telemetry {
    tracer_provider: Option<SdkTracerProvider>,
}

/// Logs go to stderr: as text on a terminal, and as JSON lines elsewhere. `DAYBOOK_LOG` filters
/// them. Traces are exported if the standard variables name an OTLP endpoint.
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

    let tracer_provider = tracer::provider(service)?;
    let traces = tracer_provider.as_ref().map(|provider| {
        let own_spans =
            Targets::new().with_target("daybook_telemetry::trace", tracing::Level::INFO);
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("daybook"))
            .with_location(false)
            .with_threads(false)
            .with_filter(own_spans)
    });
    tracing_subscriber::registry()
        .with(logs.with_filter(filter))
        .with(traces)
        .init();
    if tracer_provider.is_some() {
        tracer::warn_of_other_protocol();
    }
    Ok(Telemetry { tracer_provider })
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(provider) = &self.tracer_provider {
            provider.shutdown().ok();
        }
    }
}

pub fn now() -> Millis {
    let since_epoch = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    Millis(0).plus(since_epoch)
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
        let mut signals = signal(kind)?;
        let token = token.clone();
        tokio::spawn(async move {
            signals.recv().await;
            token.cancel();
        });
    }
    Ok(token)
}
