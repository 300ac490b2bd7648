//! The HTTP routes.

mod browser;
mod console;
pub mod listener;
mod login;
mod rpc;
mod sse;
mod terminals;
mod transfers;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header, request::Parts},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{any, any_service, get, post},
};
use daybook_api::{Envelope, spec};
use daybook_domain::to_json;
use daybook_telemetry::Check;

pub use self::rpc::read_body;
use crate::{
    Gateway,
    actions::Call,
    failure::{Concluded, Result, conclude},
};

pub fn router(gateway: Arc<Gateway>) -> Router {
    let probed = gateway.clone();
    // It serves every request while JetStream is behind, so that must not take it out of service.
    let needed = &[Check::Connections, Check::Writes];
    let probes = daybook_telemetry::probes(needed, move |check| probed.clone().check(check));
    Router::new()
        .route("/api/openapi.json", get(async || Json(spec::openapi())))
        .route("/api/asyncapi.json", get(async || Json(spec::asyncapi())))
        .route(
            "/api/v2/session/{id}/events",
            get(sse::events).fallback(rpc::serve),
        )
        .route(
            "/api/v2/session/{id}/export",
            get(transfers::export).fallback(rpc::serve),
        )
        .route(
            "/api/v2/session/{id}/files/{*path}",
            get(transfers::get_file)
                .put(transfers::put_file)
                .fallback(rpc::serve),
        )
        .route(
            daybook_api::HOOK_PATH,
            post(terminals::hook).fallback(rpc::serve),
        )
        .route("/api/sessions", get(terminals::lane).fallback(rpc::serve))
        .route(daybook_api::LOGIN_PATH, post(login::start))
        .route(daybook_api::LOGIN_POLL_PATH, post(login::poll))
        .route(daybook_api::LOGOUT_PATH, post(login::logout))
        .route(daybook_api::ME_PATH, get(console::me))
        .route("/api/{*path}", any(rpc::serve))
        .merge(console::router(gateway.clone()))
        .route(
            "/mcp",
            any_service(crate::mcp::service()).layer(middleware::from_fn_with_state(
                gateway.clone(),
                admit_to_mcp,
            )),
        )
        .with_state(gateway)
        .merge(probes)
}

/// By a bearer token, or else by the console's cookie.
async fn authenticate(gateway: Arc<Gateway>, request: &Parts) -> Result<Call> {
    let headers = &request.headers;
    if headers.contains_key(header::AUTHORIZATION) {
        Call::of_bearer(gateway, |name| header(headers, name)).await
    } else {
        console::authenticate(gateway, &request.method, headers).await
    }
}

async fn admit_to_mcp(
    State(gateway): State<Arc<Gateway>>,
    mut request: Request,
    next: Next,
) -> Response {
    let method = request.method();
    let headers = request.headers();
    let admitted = async {
        if headers.contains_key(header::ORIGIN) {
            browser::check_origin(&gateway, method, headers)?;
        }
        Call::of_bearer(gateway, |name| header(headers, name)).await
    };
    match admitted.await {
        Ok(call) => {
            request.extensions_mut().insert(call);
            next.run(request).await
        }
        Err(failure) => answer("mcp", Err(failure)),
    }
}

/// The envelope, with the HTTP status that its code implies.
fn answer(action: &'static str, result: Result<daybook_domain::Json>) -> Response {
    let Concluded { result, request_id } = conclude(action, result);
    let status = match &result {
        Ok(_) => StatusCode::OK,
        Err(error) => StatusCode::from_u16(error.code.http_status()).expect("a code has a status"),
    };
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let mut response =
        (status, headers, to_json(&Envelope::new(result, request_id))).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// For a route whose success is not an envelope.
fn or_error(action: &'static str, result: Result<Response>) -> Response {
    result.unwrap_or_else(|failure| answer(action, Err(failure)))
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(uri.query()?.as_bytes());
    let (_, value) = pairs.find(|(key, _)| key == name)?;
    Some(value.into())
}

fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    headers
        .get(name)
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}
