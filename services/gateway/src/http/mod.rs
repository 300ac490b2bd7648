//! The HTTP routes.

mod rpc;
mod sse;

use std::sync::Arc;

use axum::{
    Json, Router,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use daybook_api::{Envelope, ON_BEHALF_OF, spec};
use daybook_bus::random_id;
use daybook_domain::to_json;

use crate::{Gateway, call::Call, failure::Result};

pub fn router(gateway: Arc<Gateway>) -> Router {
    let probed = gateway.clone();
    Router::new()
        .route("/api/openapi.json", get(async || Json(spec::openapi())))
        .route("/api/asyncapi.json", get(async || Json(spec::asyncapi())))
        .route("/api/v2/session/{id}/events", get(sse::events).fallback(rpc::serve))
        .route("/api/{*path}", any(rpc::serve))
        .with_state(gateway)
        .merge(daybook_telemetry::probes(move || probed.clone().ready()))
}

async fn authenticate(gateway: Arc<Gateway>, headers: &HeaderMap) -> Result<Call> {
    let text = |name| headers.get(name).map(|value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()));
    let caller =
        gateway.authenticate(text(header::AUTHORIZATION.as_str()).as_deref(), text(ON_BEHALF_OF).as_deref()).await?;
    Ok(Call::new(gateway, caller))
}

/// The envelope, with the HTTP status that its code implies.
fn answer(result: Result<daybook_domain::Json>) -> Response {
    let request_id = random_id("req");
    let result = result.map_err(|failure| failure.publish(&request_id));
    let status =
        result.as_ref().err().and_then(|error| StatusCode::from_u16(error.code.http_status()).ok()).unwrap_or_default();
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")];
    let mut response = (status, headers, to_json(&Envelope::new(result, request_id))).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
