//! The hooks of Claude Code, Codex and Gemini, in Daybook's words.

use serde::{Deserialize, Serialize};

use crate::{Fields, Json, RequestNo, limit, sha256};

/// The hook that stands for those that a full spool dropped.
pub const HOOKS_DROPPED: &str = "DaybookHooksDropped";
/// Two fields of this size, and the names around them, still fit in an event.
const FIELD_BYTES: usize = 100 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hook {
    Prompt(String),
    ToolCall(ToolUse),
    Permission(ToolUse),
    ToolResult {
        tool: ToolUse,
        output: Option<Json>,
        failed: bool,
    },
    Stop {
        text: String,
        error: Option<String>,
    },
    SessionEnd,
    Dropped,
    /// It changes no state, and is kept as an `agent.update`.
    Other(Fields),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    /// Gemini gives none, and nobody does with a permission request.
    pub id: Option<String>,
    pub name: String,
    pub input: Option<Json>,
}

impl Hook {
    pub fn read(hook_type: &str, mut data: Fields) -> Self {
        Self::cut(&mut data);
        let text = |names: &[&str]| names.iter().find_map(|name| data.get::<String>(name));
        let short =
            |names: &[&str]| text(names).map(|text| limit::first_chars(&text, 200).to_owned());
        let field = |names: &[&str]| names.iter().find_map(|name| data.0.get(*name).cloned());
        let tool = || ToolUse {
            id: short(&["tool_use_id"]),
            name: short(&["tool_name"]).unwrap_or_default(),
            input: field(&["tool_input", "details"]),
        };
        let said = || text(&["last_assistant_message", "prompt_response"]).unwrap_or_default();
        match hook_type {
            "UserPromptSubmit" | "BeforeAgent" => {
                Self::Prompt(text(&["prompt"]).unwrap_or_default())
            }
            "PreToolUse" | "BeforeTool" => Self::ToolCall(tool()),
            "PermissionRequest" => Self::Permission(tool()),
            "Notification" if text(&["notification_type"]).as_deref() == Some("ToolPermission") => {
                Self::Permission(tool())
            }
            "PostToolUse" | "AfterTool" => Self::ToolResult {
                tool: tool(),
                output: field(&["tool_response"]),
                failed: false,
            },
            "PostToolUseFailure" => Self::ToolResult {
                tool: tool(),
                output: field(&["error"]),
                failed: true,
            },
            "Stop" | "AfterAgent" => Self::Stop {
                text: said(),
                error: None,
            },
            "StopFailure" => Self::Stop {
                text: said(),
                error: Some(short(&["error"]).unwrap_or("it failed".into())),
            },
            "SessionEnd" => Self::SessionEnd,
            HOOKS_DROPPED => Self::Dropped,
            _ => {
                data.0.remove("blob");
                let data = if data.size() > limit::INLINE_BYTES {
                    Fields::default().with("cut", &true)
                } else {
                    data
                };
                Self::Other(
                    data.with("sessionUpdate", &"hook")
                        .with("hook", &limit::first_chars(hook_type, 200)),
                )
            }
        }
    }

    /// Replaces each huge field with the start of its text.
    pub fn cut(data: &mut Fields) {
        for value in data
            .0
            .values_mut()
            .filter(|value| value.text().len() > FIELD_BYTES)
        {
            let text = value
                .read::<String>()
                .unwrap_or_else(|| value.text().into());
            *value = Json::of(&format!(
                "{} [cut]",
                limit::fitting(&text, FIELD_BYTES - 16).0
            ));
        }
    }
}

impl ToolUse {
    pub(crate) fn title(&self) -> String {
        let input: Fields = self.input.as_ref().and_then(Json::read).unwrap_or_default();
        let subject = ["command", "file_path", "pattern", "url", "title"]
            .iter()
            .find_map(|name| input.get::<String>(name));
        let parts = [
            Some(self.name.as_str()).filter(|name| !name.is_empty()),
            subject.as_deref(),
        ];
        limit::first_chars(
            &parts.into_iter().flatten().collect::<Vec<_>>().join(": "),
            200,
        )
        .into()
    }

    /// As the fields of an ACP tool call.
    pub(crate) fn call(&self) -> Fields {
        let kind = match self.name.as_str() {
            "Bash" | "shell" | "run_shell_command" => "execute",
            "Edit" | "Write" | "NotebookEdit" | "apply_patch" | "replace" | "write_file" => "edit",
            "Read" | "read_file" => "read",
            "Grep" | "Glob" | "grep_search" | "glob" => "search",
            "WebFetch" | "WebSearch" | "web_fetch" => "fetch",
            _ => "other",
        };
        Fields::default()
            .with("title", &self.title())
            .with("kind", &kind)
            .with("rawInput", &self.input)
    }

    /// What ties a result to its permission request, or to a call with no id: the tool's name, as a number.
    pub(crate) fn tie(&self) -> RequestNo {
        let hash = || u64::from_str_radix(&sha256(&self.name)[..12], 16).unwrap_or_default();
        RequestNo(if self.name.is_empty() { 0 } else { hash() })
    }
}
