//! Sets up the export of traces from the standard `OTEL_*` variables. The SDK reads most of them
//! itself, and those that it leaves to the application are read here.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use opentelemetry::Key;
use opentelemetry_otlp::{OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    resource::{EnvResourceDetector, ResourceDetector},
    trace::SdkTracerProvider,
};
use reqwest::{Certificate, Identity, blocking::Client};

/// `None` if no OTLP endpoint is set, or traces are turned off.
pub(crate) fn provider(service: &str) -> Result<Option<SdkTracerProvider>> {
    let is = |name, word| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
    if is_off || exporter_setting("ENDPOINT").is_none() {
        return Ok(None);
    }
    // A blocking client cannot be built on one of the runtime's threads.
    let client = std::thread::spawn(http_client).join();
    let exporter = SpanExporter::builder()
        .with_http()
        .with_http_client(client.expect("building a client does not panic")?)
        .build()?;
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource(service))
        .build();
    Ok(Some(provider))
}

/// Not an error, since the variable is often set for all the programs of a cluster.
pub(crate) fn warn_of_other_protocol() {
    if let Some(protocol) = exporter_setting("PROTOCOL")
        && protocol != "http/protobuf"
    {
        tracing::warn!(
            protocol,
            "traces are sent as http/protobuf; the endpoint must take that, usually on port 4318"
        );
    }
}

/// The files that would let their reader pass for this service at the collector.
pub fn exporter_secret_files() -> Vec<PathBuf> {
    ["CLIENT_CERTIFICATE", "CLIENT_KEY"]
        .into_iter()
        .filter_map(exporter_setting)
        .map(PathBuf::from)
        .collect()
}

fn resource(service: &str) -> Resource {
    let attributes = EnvResourceDetector::new().detect();
    let in_attributes = attributes.get(&Key::new("service.name"));
    let name = variable("OTEL_SERVICE_NAME")
        .or(in_attributes.map(|name| name.to_string()))
        .unwrap_or(format!("daybook-{service}"));
    Resource::builder().with_service_name(name).build()
}

fn http_client() -> Result<Client> {
    let millis = exporter_setting("TIMEOUT").and_then(|millis| millis.parse().ok());
    let timeout = millis.map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
    let mut builder = Client::builder().timeout(timeout);
    if let Some(pem) = read_pem("CERTIFICATE")? {
        let roots = Certificate::from_pem_bundle(&pem).unwrap_or_default();
        ensure!(
            !roots.is_empty(),
            "OTEL_EXPORTER_OTLP_CERTIFICATE: the file has no certificate in PEM"
        );
        builder = builder.tls_certs_only(roots);
    }
    match (read_pem("CLIENT_CERTIFICATE")?, read_pem("CLIENT_KEY")?) {
        (Some(certificate), Some(key)) => {
            let identity = Identity::from_pem(&[certificate, key].join(&b'\n'))
                .context("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and its key must be PEM")?;
            builder = builder.identity(identity);
        }
        (None, None) => {}
        _ => bail!("set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY, or neither"),
    }
    Ok(builder.build()?)
}

fn read_pem(setting: &str) -> Result<Option<Vec<u8>>> {
    let Some(file) = exporter_setting(setting) else {
        return Ok(None);
    };
    let text = std::fs::read_to_string(&file)
        .with_context(|| format!("OTEL_EXPORTER_OTLP_{setting}: cannot read {file}"))?;
    Ok(Some(text.trim_start_matches('\u{feff}').into()))
}

/// The setting for traces, or else the one for all signals.
fn exporter_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
