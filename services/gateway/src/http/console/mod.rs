//! The web console. It is a static page that calls the same API as any client, with a cookie for a
//! token.

mod markdown;
mod oidc;
mod render;
mod sign_in;
mod styled;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Path, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
pub use sign_in::{authenticate, me};

use crate::Gateway;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'";

/// Where `daybook login` sends a person.
pub const LOGIN_PAGE: &str = "/console/login";
/// Where the identity provider sends them back to.
const CALLBACK_PAGE: &str = "/console/callback";

#[derive(rust_embed::Embed)]
#[folder = "console"]
struct Assets;

pub fn router(gateway: Arc<Gateway>) -> Router<Arc<Gateway>> {
    let page = get(async |headers| asset("index.html", &headers));
    Router::new()
        .route("/", page.clone())
        .route(LOGIN_PAGE, page.clone())
        .route(CALLBACK_PAGE, page)
        .route("/console/oidc/start", post(oidc::start))
        .route("/console/oidc/finish", post(oidc::finish))
        .route("/console/oidc/choose", post(oidc::choose))
        .route("/console/enter", get(sign_in::by_link))
        .route(
            "/console/sign-in",
            get(sign_in::ways).post(sign_in::by_token),
        )
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/me", get(sign_in::me))
        .route("/console/markdown", post(render::markdown))
        .route("/console/diff", post(render::diff))
        .route("/console/highlight", post(render::highlight))
        .route("/console/terminal", post(render::terminal))
        .route(
            "/console/{*path}",
            get(async |Path(path): Path<String>, headers| asset(&path, &headers)),
        )
        .route_layer(middleware::from_fn_with_state(gateway, guard))
}

async fn guard(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let mut response = match super::browser::check_host(&gateway, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(failure) => super::answer("console", Err(failure)),
    };
    let headers = [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
    ];
    for (name, value) in headers {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

fn asset(path: &str, headers: &HeaderMap) -> Response {
    let Some(file) = Assets::get(path) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let tag = format!(
        "\"{}\"",
        daybook_domain::sha256(file.metadata.sha256_hash())
    );
    if headers
        .get(header::IF_NONE_MATCH)
        .is_some_and(|known| *known == tag)
    {
        return StatusCode::NOT_MODIFIED.into_response();
    }
    let kind = format!("{}; charset=utf-8", file.metadata.mimetype());
    (
        [
            (header::CONTENT_TYPE, kind),
            (header::ETAG, tag),
            (header::CACHE_CONTROL, "no-cache".into()),
        ],
        file.data,
    )
        .into_response()
}
