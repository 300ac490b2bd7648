//! The two routes for terminals: posting a hook, and a lane's sessions.

use std::sync::Arc;

use axum::{
    body::HttpBody,
    extract::{Request, State},
    http::request::Parts,
    response::{IntoResponse, Response},
};
use daybook_api::{Code, HookEvent, MAX_BODY_BYTES, MAX_HOOK_BYTES, parse_argument};
use daybook_domain::{Hook, Json, Scope, to_json};
use serde_json::json;
use tokio::sync::Semaphore;

use super::rpc::{idempotency_key, read_body};
use crate::{Gateway, actions, failure::Result};

static LARGE_HOOKS: Semaphore = Semaphore::const_new(4);

pub async fn hook(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let record = async {
        let call = super::authenticate(gateway, &parts).await?;
        call.caller.require(Scope::Hook, "posting a hook")?;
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
        let event = read_hook(&body)?;
        let call = call.with_idempotency_key(idempotency_key(&parts), &[&body]);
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
        Ok(axum::Json(json!({"sessions": sessions})).into_response())
    };
    super::or_error("sessions:list", list.await)
}

fn read_hook(body: &[u8]) -> Result<HookEvent> {
    let text = String::from_utf8_lossy(body);
    let text = daybook_acp::replace_lone_surrogates(text.trim_start_matches('\u{feff}'));
    let mut event: HookEvent = serde_json::from_str(&text)
        .map_err(|error| Code::Invalid.because(format!("the hook is not valid: {error}")))?;
    // Checking a value costs many times its size, so it is cut first.
    Hook::cut(&mut event.data);
    Ok(parse_argument(to_json(&event).as_bytes())?)
}
