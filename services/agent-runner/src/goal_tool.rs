//! The MCP server that every agent gets, with one tool: to declare its goal complete or blocked. It
//! runs in the sandbox and leaves the declaration in a file, which the runner reads when the turn
//! ends. It can do nothing else, so it is safe to call unasked.

use std::path::{Path, PathBuf};

use daybook_domain::{Declaration, GOAL_TOOL, to_json};
use daybook_workspace::{ConfinedDir, DECLARATION_FILE};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, JsonObject,
        ListToolsResult, MetaObject, PaginatedRequestParams, ServerCapabilities, ServerConfig,
        Tool, ToolAnnotations, object,
    },
    service::RequestContext,
};
use serde_json::json;

struct GoalServer {
    file: PathBuf,
}

/// The `main` of `daybook internal goal-tool`.
pub async fn serve(file: PathBuf) -> anyhow::Result<()> {
    GoalServer { file }
        .serve(rmcp::transport::stdio())
        .await?
        .waiting()
        .await?;
    Ok(())
}

/// Removes what the agent has declared, if anything, and returns it.
pub(crate) fn take_declaration(dir: &ConfinedDir) -> Option<Declaration> {
    let content = dir.read(Path::new(DECLARATION_FILE))?;
    let declaration = serde_json::from_slice(&content).ok()?;
    clear_declaration(dir);
    Some(declaration)
}

pub(crate) fn clear_declaration(dir: &ConfinedDir) {
    dir.remove(Path::new(DECLARATION_FILE));
}

impl GoalServer {
    fn declare(&self, arguments: JsonObject) -> anyhow::Result<()> {
        let declaration: Declaration = serde_json::from_value(arguments.into())?;
        Ok(std::fs::write(&self.file, to_json(&declaration))?)
    }
}

impl ServerHandler for GoalServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let purpose = "Only when a prompt has given you a goal: declare it complete, or \
                       blocked if you cannot go on.";
        let tool = Tool::new(GOAL_TOOL, purpose, JsonObject::new())
            .with_input_schema::<Declaration>()
            // Codex asks about any tool that does not say this of itself.
            .with_annotations(ToolAnnotations::new().destructive(false).open_world(false))
            // Claude hides any tool that does not say this.
            .with_meta(MetaObject(object(json!({"anthropic/alwaysLoad": true}))));
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if call.name != GOAL_TOOL {
            return Err(ErrorData::invalid_params("no such tool", None));
        }
        let result = match self.declare(call.arguments.unwrap_or_default()) {
            Ok(()) => CallToolResult::success(vec![ContentBlock::text(
                "Noted. It takes effect when your turn ends.",
            )]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}
