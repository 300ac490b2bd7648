//! MCP over streamable HTTP, so that one agent can hand work to a session. It keeps nothing between
//! requests.

mod tools;

use std::sync::Arc;

use axum::http::request::Parts;
use daybook_api::{ApiError, Code, MAX_BODY_BYTES};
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
};

const INSTRUCTIONS: &str = "Hand work to another coding agent in a durable remote session. Create \
    a session, send it a prompt, and read it with waitMs until its status is idle. If it awaits an \
    approval or an answer, that is in `pending`.";

pub struct Server;

/// Each request must have a [`Call`] among its extensions.
pub fn service() -> StreamableHttpService<Server, NeverSessionManager> {
    // The route checks `Origin`, and a bearer token is never sent unasked, so any `Host` will do.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(MAX_BODY_BYTES);
    StreamableHttpService::new(
        || Ok(Server),
        Arc::default(),
        config
            .with_legacy_session_mode(false)
            .with_json_response(true),
    )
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
            Ok(data) => CallToolResult::success(vec![ContentBlock::text(data.to_string())]),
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
