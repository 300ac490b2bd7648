//! A session's events as Server-Sent Events, from any cursor.

use std::{convert::Infallible, sync::Arc};

use axum::{
    body::Body,
    extract::{Path, State, rejection::PathRejection},
    http::request::Parts,
    response::{IntoResponse, Response},
};
use daybook_api::Code;
use daybook_domain::Seq;
use futures::StreamExt;

use crate::{Gateway, actions, failure::Result};

const HEADERS: [(&str, &str); 3] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-store"),
    ("x-accel-buffering", "no"),
];

pub async fn events(
    State(gateway): State<Arc<Gateway>>,
    id: std::result::Result<Path<String>, PathRejection>,
    request: Parts,
) -> Response {
    let open = async {
        let id = id.map(|Path(id)| id).unwrap_or_default();
        let call = super::authenticate(gateway, &request).await?.on(&id);
        let frames = actions::event_stream(call, cursor(&request)?).await?;
        let body = Body::from_stream(frames.map(Ok::<_, Infallible>));
        Ok((HEADERS, body).into_response())
    };
    super::or_error("events", open.await)
}

/// A browser that reconnects repeats its URL and adds the header, so the header wins.
fn cursor(request: &Parts) -> Result<Seq> {
    let parse = |name, text: String| match text.parse() {
        Ok(seq) => Ok(Seq(seq)),
        Err(_) => Err(Code::Invalid.at(name, "must be an event's sequence").into()),
    };
    if let Some(id) = super::header(&request.headers, "last-event-id")
        && !id.is_empty()
    {
        return parse("Last-Event-ID", id);
    }
    match super::parameter(&request.uri, "after") {
        Some(after) => parse("after", after),
        None => Ok(Seq(0)),
    }
}
