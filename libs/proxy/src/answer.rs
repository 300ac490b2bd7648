//! The answers that the proxy gives in a server's place.

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    Response, StatusCode,
    ext::ReasonPhrase,
    header::{CONTENT_TYPE, HeaderValue},
};
use serde_json::json;

pub type Body = BoxBody<Bytes, hyper::Error>;

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
    }

    pub fn refused(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, reason)
    }

    pub fn unreachable(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Self {
        Self::new(
            StatusCode::BAD_GATEWAY,
            format!("cannot reach {what}: {why:#}"),
        )
    }

    /// Its body has the one shape that the clients of all four model APIs show. Of a refused
    /// tunnel, programs show the status line at most, so the message is there too.
    pub fn into_response(self) -> Response<Body> {
        let message = format!("Daybook: {}", self.message);
        let code = self.status.as_u16();
        let body = json!({
            "type": "error",
            "error": {"type": "daybook_error", "code": code, "message": message},
        });
        let mut response = Response::new(full(format!("{body}\n")));
        *response.status_mut() = self.status;
        let json = HeaderValue::from_static("application/json");
        response.headers_mut().insert(CONTENT_TYPE, json);
        if let Ok(reason) = ReasonPhrase::try_from(message) {
            response.extensions_mut().insert(reason);
        }
        response
    }
}

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed()
}
