//! A session's events as Server-Sent Events, from any cursor.

use std::{convert::Infallible, sync::Arc};

use axum::{
    body::Body,
    extract::{Path, State, rejection::PathRejection},
    http::{HeaderMap, Uri, header, request::Parts},
    response::{IntoResponse, Response},
};
use daybook_api::Code;
use daybook_domain::{LogName, Scope, Seq};
use futures::StreamExt;

use crate::{Gateway, call::Call, failure::Result};

pub async fn events(
    State(gateway): State<Arc<Gateway>>,
    id: std::result::Result<Path<String>, PathRejection>,
    parts: Parts,
) -> Response {
    let opened = async {
        let session = id.ok().and_then(|id| id.parse().ok());
        open(
            Call {
                session,
                ..super::authenticate(gateway, &parts).await?
            },
            &parts.uri,
            &parts.headers,
        )
        .await
    };
    opened
        .await
        .unwrap_or_else(|failure| super::answer("events", Err(failure)))
}

async fn open(call: Call, uri: &Uri, headers: &HeaderMap) -> Result<Response> {
    call.caller.require(Scope::Read, "following events")?;
    // A browser that reconnects repeats its URL and adds the header, so the header wins.
    let resumed = headers
        .get("last-event-id")
        .map(|id| ("Last-Event-ID", String::from_utf8_lossy(id.as_bytes())));
    let asked = super::parameter(uri, "after").map(|after| ("after", after.into()));
    let cursor = match resumed.filter(|(_, id)| !id.is_empty()).or(asked) {
        Some((name, text)) => Seq(text
            .parse()
            .map_err(|_| Code::Invalid.at(name, "must be an event's sequence"))?),
        None => Seq(0),
    };
    let follower = call
        .gateway
        .feeds
        .follow(LogName::Session(call.name()?))
        .await?;
    let log = call.row().await?.log;
    let frames = follower.frames(call, log, cursor).map(Ok::<_, Infallible>);
    let headers = [
        (header::CONTENT_TYPE.as_str(), "text/event-stream"),
        (header::CACHE_CONTROL.as_str(), "no-store"),
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, Body::from_stream(frames)).into_response())
}
