//! The two routes for terminals: posting a hook, and a lane's sessions.

use std::sync::Arc;

use axum::{
    body::HttpBody,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use daybook_api::{
    Code, HookEvent, IDEMPOTENCY_KEY, MAX_BODY_BYTES, MAX_HOOK_BYTES, parse_argument,
};
use daybook_domain::{Hook, Json, Scope, to_json};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::{Gateway, actions, failure::Result};

static LARGE_HOOKS: Semaphore = Semaphore::const_new(4);

pub async fn hook(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let recorded = async {
        let call = super::authenticate(gateway, &parts).await?;
        call.caller.require(Scope::Hook, "posting a hook")?;
        let is_small = body
            .size_hint()
            .upper()
            .is_some_and(|bytes| bytes <= MAX_BODY_BYTES as u64);
        let _turn = if is_small {
            None
        } else {
            LARGE_HOOKS.acquire().await.ok()
        };
        let body = super::rpc::read_body(body, MAX_HOOK_BYTES).await?;
        // Checking a value costs many times its size, so it is cut first.
        let mut event: HookEvent = serde_json::from_str(&daybook_acp::mend(
            String::from_utf8_lossy(&body).trim_start_matches('\u{feff}'),
        ))
        .map_err(|error| Code::Invalid.because(format!("the hook is not valid: {error}")))?;
        Hook::cut(&mut event.data);
        let event = parse_argument(to_json(&event).as_bytes())?;
        let call = call.keyed(
            parts.headers.get(IDEMPOTENCY_KEY).map(|key| key.as_bytes()),
            &[&body],
        );
        Ok(Json::of(&actions::record_hook(&call, event).await?))
    };
    super::answer("hooks:event", recorded.await)
}

pub async fn lane(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (parts, _) = request.into_parts();
    let listed = async {
        let call = super::authenticate(gateway, &parts).await?;
        let lane = super::parameter(&parts.uri, "lane").map(|lane| lane.parse());
        let lane = lane
            .transpose()
            .map_err(|_| Code::Invalid.at("lane", "must be a lane's number"))?;
        Result::Ok(
            axum::Json(json!({"sessions": actions::of_lane(&call, lane).await?})).into_response(),
        )
    };
    listed
        .await
        .unwrap_or_else(|failure| super::answer("sessions:list", Err(failure)))
}
