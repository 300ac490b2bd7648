//! The routes whose bodies are not JSON: a session's files, and its export.

use std::{io, sync::Arc};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use daybook_api::{Code, ExportFormat};
use daybook_domain::Json;
use futures::{Stream, TryStreamExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::rpc::{idempotency_key, read_body};
use crate::{
    Gateway,
    actions::{self, Call},
    failure::{Result, conclude},
};

/// An agent wrote these bytes, and they come from the console's origin. So no browser may show,
/// run or embed them.
const INERT: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("content-security-policy", "sandbox; default-src 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-accel-buffering", "no"),
];
const IN_FILE_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// What a route under `/api/v2/session/ID/` names.
struct Target {
    call: Call,
    session: String,
    /// What follows the next segment. It need not be UTF-8.
    path: Vec<u8>,
}

pub async fn get_file(State(gateway): State<Arc<Gateway>>, request: Parts) -> Response {
    let open = async {
        let Target { call, path, .. } = Target::of(gateway, &request).await?;
        let mut download = actions::download(&call, &path).await?;
        let length = [(header::CONTENT_LENGTH, download.size)];
        let parts = async_stream::try_stream! {
            while let Some(part) = download.next_part().await? {
                yield part;
            }
        };
        let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let file = attachment("files:get", name, "application/octet-stream", parts);
        Ok((length, file).into_response())
    };
    super::or_error("files:get", open.await)
}

pub async fn put_file(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let size = body.size_hint().exact();
    let mut body = body.into_data_stream();
    let write = async {
        let Target { call, path, .. } = Target::of(gateway, &request).await?;
        let key = idempotency_key(&request);
        let written = actions::upload(&call, &path, key, size, &mut body).await?;
        Ok(Json::of(&written))
    };
    let result = Box::pin(write).await;
    if result.is_err() {
        // Many clients see no answer until they have sent everything.
        tokio::spawn(async { read_body(Body::from_stream(body), 0).await.ok() });
    }
    super::answer("files:put", result)
}

pub async fn export(State(gateway): State<Arc<Gateway>>, request: Parts) -> Response {
    let open = async {
        let Target { call, session, .. } = Target::of(gateway, &request).await?;
        let format = match super::parameter(&request.uri, "format") {
            Some(name) => serde_json::from_value(name.into())
                .map_err(|_| Code::Invalid.at("format", "must be markdown or jsonl"))?,
            None => ExportFormat::default(),
        };
        let (extension, media_type) = match format {
            ExportFormat::Markdown => ("md", "text/markdown; charset=utf-8"),
            ExportFormat::Jsonl => ("jsonl", "application/jsonl"),
        };
        let name = format!("{session}.{extension}");
        let text = actions::export(call, format).await?;
        Ok(attachment("export", name.as_bytes(), media_type, text))
    };
    super::or_error("export", open.await)
}

impl Target {
    async fn of(gateway: Arc<Gateway>, request: &Parts) -> Result<Self> {
        let mut segments = request.uri.path().splitn(7, '/');
        let session = percent_decode_str(segments.nth(4).unwrap_or_default());
        let session = session.decode_utf8_lossy().into_owned();
        Ok(Self {
            call: super::authenticate(gateway, request).await?.on(&session),
            session,
            path: percent_decode_str(segments.nth(1).unwrap_or_default()).collect(),
        })
    }
}

/// A failure cuts the connection, so that no client takes a part for the whole.
fn attachment(
    action: &'static str,
    name: &[u8],
    media_type: &str,
    parts: impl Stream<Item = Result<Bytes>> + Send + 'static,
) -> Response {
    let name = String::from_utf8_lossy(name);
    let name = percent_encode(name.as_bytes(), IN_FILE_NAME);
    let disposition = format!("attachment; filename*=UTF-8''{name}");
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_DISPOSITION, &disposition),
    ];
    let parts = parts.map_err(move |failure| {
        if let Err(error) = conclude::<()>(action, Err(failure)).result {
            tracing::warn!(action, %error, "an answer is cut off");
        }
        io::Error::from(io::ErrorKind::UnexpectedEof)
    });
    (INERT, headers, Body::from_stream(parts)).into_response()
}
