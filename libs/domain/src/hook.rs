//! The hooks of Claude Code, Codex and Gemini, in Daybook's words.

use serde::{Deserialize, Serialize};

use crate::{
    Fields, GeminiShell, Json, RequestNo,
    limit::{self, NAME_CHARS},
    sha256,
};

/// The hook that stands for those that a full spool dropped.
pub const HOOKS_DROPPED: &str = "DaybookHooksDropped";
/// Added to a payload before the response that shows the failure is cut.
const TOOL_FAILED: &str = "daybook_tool_failed";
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
        cut(&mut data, FIELD_BYTES);
        let is_tool_permission = || {
            let kind = data.get::<String>("notification_type");
            kind.as_deref() == Some("ToolPermission")
        };
        match hook_type {
            "UserPromptSubmit" | "BeforeAgent" => {
                Self::Prompt(data.get("prompt").unwrap_or_default())
            }
            "PreToolUse" | "BeforeTool" => Self::ToolCall(ToolUse::read(&data)),
            "PermissionRequest" => Self::Permission(ToolUse::read(&data)),
            "Notification" if is_tool_permission() => Self::Permission(ToolUse::read(&data)),
            "PostToolUse" | "AfterTool" => Self::ToolResult {
                tool: ToolUse::read(&data),
                output: data.get("tool_response"),
                failed: data.contains(TOOL_FAILED),
            },
            "PostToolUseFailure" => Self::ToolResult {
                tool: ToolUse::read(&data),
                output: data.get("error"),
                failed: true,
            },
            "Stop" | "AfterAgent" => Self::Stop {
                text: reply(&data),
                error: None,
            },
            "StopFailure" => Self::Stop {
                text: reply(&data),
                error: Some(short_text(&data, "error").unwrap_or("it failed".into())),
            },
            "SessionEnd" => Self::SessionEnd,
            HOOKS_DROPPED => Self::Dropped,
            _ => Self::other(hook_type, data),
        }
    }

    /// Bounds a payload that is yet to be posted. It keeps more than is stored, because this cut
    /// may fall inside a secret that only the gateway knows.
    pub fn cut_for_posting(data: &mut Fields) {
        cut(data, 2 * FIELD_BYTES);
    }

    fn other(hook_type: &str, mut data: Fields) -> Self {
        // In an event, this name means that the rest was moved to a blob.
        data.remove("blob");
        if data.size() > limit::INLINE_BYTES {
            data = Fields::default().with("cut", &true);
        }
        let name = limit::first_chars(hook_type, NAME_CHARS);
        Self::Other(data.with("sessionUpdate", &"hook").with("hook", &name))
    }
}

/// Replaces each field of more than `max_bytes` with the start of its text.
fn cut(data: &mut Fields, max_bytes: usize) {
    if has_failed_in_gemini(data) == Some(true) {
        data.insert(TOOL_FAILED, &true);
    }
    data.shorten_values(max_bytes, |json| {
        let string: Option<String> = serde_json::from_str(json).ok();
        let (start, _) = limit::fitting(string.as_deref().unwrap_or(json), max_bytes - 16);
        Json::of(&format!("{start} [cut]"))
    });
}

/// Gemini has one hook for every result.
fn has_failed_in_gemini(data: &Fields) -> Option<bool> {
    let response: Fields = data.get("tool_response")?;
    if !response.contains("llmContent") {
        return None;
    }
    if response
        .text_of("error")
        .is_some_and(|error| error != "null")
    {
        return Some(true);
    }
    if data.get::<String>("tool_name")? != "run_shell_command" {
        return None;
    }
    let text: String = response.get("llmContent")?;
    Some(GeminiShell::read(&text)?.has_failed())
}

fn reply(data: &Fields) -> String {
    data.get("last_assistant_message")
        .or_else(|| data.get("prompt_response"))
        .unwrap_or_default()
}

fn short_text(data: &Fields, name: &str) -> Option<String> {
    let text: String = data.get(name)?;
    Some(limit::first_chars(&text, NAME_CHARS).into())
}

impl ToolUse {
    /// The [`Self::correlation_id`] of a permission request that does not name its tool.
    pub(crate) const UNNAMED: RequestNo = RequestNo(0);

    fn read(data: &Fields) -> Self {
        Self {
            id: short_text(data, "tool_use_id"),
            name: short_text(data, "tool_name").unwrap_or_default(),
            input: data.get("tool_input").or_else(|| data.get("details")),
        }
    }

    pub(crate) fn title(&self) -> String {
        const SUBJECTS: [&str; 5] = ["command", "file_path", "pattern", "url", "title"];
        let input: Fields = self.input.as_ref().and_then(Json::read).unwrap_or_default();
        let title = match SUBJECTS.iter().find_map(|name| input.get::<String>(name)) {
            Some(subject) if self.name.is_empty() => subject,
            Some(subject) => format!("{}: {subject}", self.name),
            None => self.name.clone(),
        };
        limit::first_chars(&title, NAME_CHARS).into()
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

    /// Matches a result to its permission request, or to a call with no id. It is a hash of the
    /// tool's name, which is all that they have in common.
    pub(crate) fn correlation_id(&self) -> RequestNo {
        if self.name.is_empty() {
            return Self::UNNAMED;
        }
        let hash = sha256(&self.name);
        RequestNo(u64::from_str_radix(&hash[..12], 16).expect("a hash is in hex"))
    }
}
