//! Receives traces, as OTLP over HTTP.

use std::{
    io::Read,
    sync::{Arc, Mutex},
};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value},
    trace::v1::{ResourceSpans, Span},
};
use prost::Message;
use serde_json::{Value, json};

use crate::eventually;

pub struct Collector {
    pub port: u16,
    received: Arc<Mutex<Vec<ResourceSpans>>>,
}

impl Collector {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let received = Arc::<Mutex<Vec<ResourceSpans>>>::default();
        let kept = received.clone();
        let receive = async move |headers: HeaderMap, mut body: Bytes| {
            if headers.contains_key("content-encoding") {
                let mut plain = Vec::new();
                let mut decoder = flate2::read::GzDecoder::new(&body[..]);
                decoder.read_to_end(&mut plain).unwrap();
                body = plain.into();
            }
            let request = ExportTraceServiceRequest::decode(body).unwrap();
            kept.lock().unwrap().extend(request.resource_spans);
        };
        let router = Router::new().route("/v1/traces", post(receive));
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { port, received }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn spans(&self) -> Vec<Span> {
        let received = self.received.lock().unwrap();
        let scopes = received.iter().flat_map(|batch| &batch.scope_spans);
        scopes.flat_map(|scope| scope.spans.clone()).collect()
    }

    /// The `service.name` of each batch.
    pub fn services(&self) -> Vec<String> {
        let mut names = Vec::new();
        for batch in self.received.lock().unwrap().iter() {
            let attributes = to_json(&batch.resource.as_ref().unwrap().attributes);
            names.push(attributes["service.name"].as_str().unwrap().into());
        }
        names
    }

    /// Waits for a span of that name.
    pub async fn attributes_of(&self, name: &str) -> Value {
        let find = async || self.spans().into_iter().find(|span| span.name == name);
        to_json(&eventually(name, find).await.attributes)
    }
}

fn to_json(attributes: &[KeyValue]) -> Value {
    let mut object = json!({});
    for attribute in attributes {
        object[&attribute.key] = match attribute.value.clone().and_then(|any| any.value) {
            Some(any_value::Value::StringValue(text)) => json!(text),
            Some(any_value::Value::IntValue(number)) => json!(number),
            other => json!(format!("{other:?}")),
        };
    }
    object
}
