//! MCP over streamable HTTP, so that one agent can hand work to a session. It keeps nothing between
//! requests.

mod finding;
mod tools;

use std::{convert::Infallible, sync::Arc};

use axum::{
    extract::Request,
    http::{Method, StatusCode, header, request::Parts},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{MethodRouter, any_service},
};
use daybook_acp::message::{self, PARSE_ERROR};
use daybook_api::{ApiError, Code, MAX_BODY_BYTES, MAX_TREE_VALUES, check_json};
use daybook_domain::to_json;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService,
        streamable_http_server::session::never::NeverSessionManager,
    },
};
use serde_json::json;

use crate::{
    actions::Call,
    failure::{Failure, conclude},
    http::read_body,
};

const INSTRUCTIONS: &str = "Hand work to another coding agent in a durable remote session. Create \
    a session, send it a prompt, and read it with waitMs until its status is idle. If it awaits an \
    approval or an answer, that is in `pending`.";

pub struct Server;

/// Each request must have a [`Call`] among its extensions.
pub fn service() -> MethodRouter {
    // The route checks `Origin`, and a bearer token is never sent unasked, so any `Host` will do.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let sessions = Arc::<NeverSessionManager>::default();
    any_service(StreamableHttpService::new(|| Ok(Server), sessions, config))
        .layer(middleware::from_fn(check_body))
}

/// The MCP library reads a message into a tree, several times over, before any tool sees it.
async fn check_body(request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let checked = async {
        let body = read_body(body, MAX_BODY_BYTES).await?;
        if parts.method == Method::POST {
            check_json(&body, MAX_TREE_VALUES)?;
        }
        Ok(body)
    };
    match checked.await {
        Ok(body) => next.run(Request::from_parts(parts, body.into())).await,
        Err(failure) => refusal(failure),
    }
}

/// For a message that was not read, and so has no id.
fn refusal(failure: Failure) -> Response {
    let Err(error) = conclude::<Infallible>("mcp", Err(failure)).result;
    let status = StatusCode::from_u16(error.code.http_status()).expect("a code has a status");
    let reply = message::error_reply("null", PARSE_ERROR, &error.msg);
    (status, [(header::CONTENT_TYPE, "application/json")], reply).into_response()
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("daybook", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = context
            .extensions
            .get::<Parts>()
            .and_then(|parts| parts.extensions.get::<Call>());
        let call = call.ok_or_else(|| ErrorData::internal_error("no caller", None))?;
        let arguments = request.arguments.unwrap_or_default();
        let performed = tools::perform(call, &request.name, to_json(&arguments).as_bytes()).await;
        let (tool, result) =
            performed.ok_or_else(|| ErrorData::invalid_params("no such tool", None))?;
        let had_no_effect = matches!(result, Err(Failure::NoLeader));
        let is_repeatable = tools::only_reads(tool) || arguments.contains_key("messageId");
        let result = match conclude(tool, result).result {
            Ok(data) => CallToolResult::success(vec![ContentBlock::text(data.text())]),
            Err(error) => {
                let error = describe(&error, had_no_effect, is_repeatable);
                CallToolResult::error(vec![ContentBlock::text(error.to_string())])
            }
        };
        Ok(result.into())
    }
}

/// `is_repeatable` is whether a second call could do no harm, even if the first had its effect.
fn describe(error: &ApiError, had_no_effect: bool, is_repeatable: bool) -> serde_json::Value {
    let (name, retryable) = match error.code {
        Code::NoSession => ("unknown_session", false),
        Code::Forbidden => ("insufficient_mcp_scope", false),
        Code::Unavailable if had_no_effect => ("cloud_runtime_waking", true),
        Code::Unavailable => ("unavailable", is_repeatable),
        Code::QueueFull => ("queue_full", true),
        code if matches!(code.http_status(), 400 | 404 | 413) => {
            ("invalid_capability_arguments", false)
        }
        code if code.http_status() == 500 => ("internal", false),
        _ => ("refused", false),
    };
    json!({"error": name, "message": error.msg, "retryable": retryable})
}
