//! RPC over HTTP: finds the action and its argument in a request.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    http::{Method, request::Parts},
    response::Response,
};
use daybook_api::{Code, IDEMPOTENCY_KEY, MAX_BODY_BYTES, action::Access};
use daybook_domain::Json;
use futures::StreamExt;
use serde::de::DeserializeOwned;

use crate::{
    Gateway,
    actions::Route,
    failure::{Result, require},
};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// A body that may be large has this much more for each MiB.
const TIME_FOR_A_MIB: Duration = Duration::from_secs(4);
/// Past the limit, this much is read and dropped. Many clients see no answer until they have sent
/// everything.
const DISCARDED_BYTES: usize = 16 * MAX_BODY_BYTES;
const SMALL_BODY_BYTES: usize = 32 * 1024;

pub async fn serve(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let mut action = "unknown";
    let result = perform(gateway, &parts, body, &mut action).await;
    super::answer(action, result)
}

async fn perform(
    gateway: Arc<Gateway>,
    parts: &Parts,
    body: Body,
    action: &mut &'static str,
) -> Result<Json> {
    let mut call = super::authenticate(gateway, parts).await?;
    let path = percent_encoding::percent_decode_str(parts.uri.path()).decode_utf8_lossy();
    let path = match &*path {
        "/api/v1/sessions" => "sessions:create",
        other => other.strip_prefix("/api/v2/").unwrap_or(other),
    };
    let route = Route::find(&path.split('/').collect::<Vec<_>>());
    let limit = match &route {
        Ok(route) if call.caller.has(route.info.scope) => route.info.max_body_bytes(),
        Ok(_) | Err(_) => MAX_BODY_BYTES,
    };
    let announced = body
        .size_hint()
        .upper()
        .map_or(limit, |bytes| bytes as usize);
    let body = read_body_with_room(body, limit, call.reserve_for_body(announced)).await?;
    let route = route?;
    *action = route.info.name;
    let argument = match (&parts.method, route.info.access) {
        (&Method::POST, _) => body,
        (&Method::GET, Access::Reads) => super::parameter(&parts.uri, "arg")
            .unwrap_or_default()
            .into(),
        (method, _) => {
            return Err(Code::Invalid
                .because(format!(
                    "{} does not take {method}; use POST",
                    route.info.name
                ))
                .into());
        }
    };
    route
        .perform(call, idempotency_key(parts), argument.into())
        .await
}

pub fn idempotency_key(request: &Parts) -> Option<&[u8]> {
    Some(request.headers.get(IDEMPOTENCY_KEY)?.as_bytes())
}

pub async fn read_body(body: Body, limit: usize) -> Result<Vec<u8>> {
    read_body_with_room(body, limit, async {}).await
}

/// For a route that strangers can call.
pub async fn read_small_json<T: DeserializeOwned>(body: Body) -> Result<T> {
    let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, SMALL_BODY_BYTES));
    let Ok(Ok(body)) = body.await else {
        return Err(Code::Invalid
            .because("the body is too large, or did not arrive whole")
            .into());
    };
    Ok(daybook_api::parse_argument(&body)?)
}

/// `room` is awaited only once the body has turned out large, so a small one waits for no other.
async fn read_body_with_room(
    body: Body,
    limit: usize,
    room: impl Future<Output = ()>,
) -> Result<Vec<u8>> {
    let mut room = Some(room);
    let mut waits_for_room = false;
    let is_too_large = body.size_hint().lower() > limit as u64;
    let time = BODY_TIMEOUT + TIME_FOR_A_MIB * (limit.saturating_sub(MAX_BODY_BYTES) >> 20) as u32;
    let mut pieces = body.into_data_stream();
    let mut kept = Vec::new();
    let mut length = 0;
    let read = async {
        while length <= limit + DISCARDED_BYTES
            && let Some(piece) = pieces.next().await
        {
            let piece = piece?;
            length += piece.len();
            if length <= limit && !is_too_large {
                if let Some(room) = room.take_if(|_| length > MAX_BODY_BYTES) {
                    waits_for_room = true;
                    room.await;
                    waits_for_room = false;
                }
                kept.extend_from_slice(&piece);
            }
        }
        Ok::<_, axum::Error>(())
    };
    let whole = matches!(tokio::time::timeout(time, read).await, Ok(Ok(())));
    require(length <= limit && !is_too_large, || {
        Code::TooLarge.because(format!("the body is over {} MiB", limit >> 20))
    })?;
    require(!waits_for_room, || {
        Code::Unavailable.because("the gateway is busy with other large bodies; retry")
    })?;
    require(whole, || {
        Code::Invalid.because(format!("the body did not arrive whole within {time:?}"))
    })?;
    Ok(kept)
}
