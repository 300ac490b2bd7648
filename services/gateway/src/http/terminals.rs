//! The two routes for terminals: posting a hook, and a lane's sessions.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use daybook_api::{Code, IDEMPOTENCY_KEY, MAX_HOOK_BYTES, parse_argument};
use daybook_domain::{Json, Scope};
use serde_json::json;

use crate::{Gateway, actions, failure::Result};

pub async fn hook(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let recorded = async {
        let call = super::authenticate(gateway, &parts).await?;
        call.caller.require(Scope::Hook, "posting a hook")?;
        let body = super::rpc::read_body(body, MAX_HOOK_BYTES).await?;
        let event = parse_argument(daybook_acp::mend(&String::from_utf8_lossy(&body)).as_bytes())?;
        let call = call.keyed(parts.headers.get(IDEMPOTENCY_KEY).map(|key| key.as_bytes()), &[&body]);
        Ok(Json::of(&actions::record_hook(&call, event).await?))
    };
    super::answer("hooks:event", recorded.await)
}

pub async fn lane(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (parts, _) = request.into_parts();
    let listed = async {
        let call = super::authenticate(gateway, &parts).await?;
        let lane = super::parameter(&parts.uri, "lane").map(|lane| lane.parse());
        let lane = lane.transpose().map_err(|_| Code::Invalid.at("lane", "must be a lane's number"))?;
        Result::Ok(axum::Json(json!({"sessions": actions::of_lane(&call, lane).await?})).into_response())
    };
    listed.await.unwrap_or_else(|failure| super::answer("sessions:list", Err(failure)))
}
