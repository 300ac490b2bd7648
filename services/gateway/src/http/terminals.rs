//! The two routes for terminals: posting a hook, and a lane's sessions.

use std::sync::Arc;

use axum::{
    body::HttpBody,
    extract::{Request, State},
    http::request::Parts,
    response::{IntoResponse, Response},
};
use daybook_acp::repair_bytes;
use daybook_api::{Code, MAX_BODY_BYTES, MAX_HOOK_BYTES, SessionView, parse_argument};
use daybook_domain::{Json, Scope};
use serde::Serialize;
use tokio::sync::Semaphore;

use super::rpc::{idempotency_key, read_body};
use crate::{Gateway, actions};

static LARGE_HOOKS: Semaphore = Semaphore::const_new(4);

#[derive(Serialize)]
struct Lane {
    sessions: Vec<SessionView>,
}

pub async fn hook(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let record = async {
        let call = super::authenticate(gateway, &parts).await?;
        call.admit("hooks:event", Scope::Hook, None).await?;
        let is_small = body
            .size_hint()
            .upper()
            .is_some_and(|bytes| bytes <= MAX_BODY_BYTES as u64);
        let _permit = if is_small {
            None
        } else {
            LARGE_HOOKS.acquire().await.ok()
        };
        let body = read_body(body, MAX_HOOK_BYTES).await?;
        let call = call.with_idempotency_key(idempotency_key(&parts), &[&body]);
        let event = parse_argument(repair_bytes(body).as_bytes())?;
        actions::record_hook(&call, event).await?;
        Ok(Json::of(&()))
    };
    super::answer("hooks:event", record.await)
}

pub async fn lane(State(gateway): State<Arc<Gateway>>, request: Parts) -> Response {
    let list = async {
        let call = super::authenticate(gateway, &request).await?;
        let lane = match super::parameter(&request.uri, "lane") {
            Some(lane) => Some(
                lane.parse()
                    .map_err(|_| Code::Invalid.at("lane", "must be a lane's number"))?,
            ),
            None => None,
        };
        let sessions = actions::sessions_of_lane(&call, lane).await?;
        Ok(axum::Json(Lane { sessions }).into_response())
    };
    super::or_error("sessions:list", list.await)
}
