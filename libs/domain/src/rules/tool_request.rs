//! What an approval is for. ACP fixes only a tool call's `kind`, and each agent puts the command,
//! the paths and the tool's name somewhere else.

use serde::{Deserialize, Serialize};

use super::{Tool, command_pattern::single_quoted};
use crate::{Fields, Grant, Json, limit, to_json};

pub const MCP_PREFIX: &str = "mcp__";

/// The members of `rawInput` that can be a file.
const PATH_NAMES: [&str; 7] = [
    "file_path",
    "filePath",
    "filepath",
    "notebook_path",
    "path",
    "source",
    "destination",
];

/// An empty list means that the agent did not say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ToolRequest {
    Command {
        line: String,
        directory: Option<String>,
    },
    Read(Vec<String>),
    Edit(Vec<String>),
    /// URLs.
    Fetch(Vec<String>),
    /// `mcp__SERVER__TOOL`.
    Mcp(String),
    /// opencode's `SERVER_TOOL`, where it is not known which `_` ends the server's name.
    FlatMcp(String),
    /// It cannot be seen whole, and may be a use of any of these.
    Unseen(Vec<Tool>),
    /// No rule is about it.
    #[default]
    Other,
}

impl ToolRequest {
    /// `mcp_servers` are the session's.
    pub fn of(call: Option<&Fields>, grant: Option<&Grant>, mcp_servers: &[Json]) -> Self {
        let call = match (grant, call) {
            (Some(Grant::Host(host)), _) => return Self::Fetch(vec![format!("https://{host}")]),
            (Some(Grant::Project(_)), _) | (None, None) => return Self::Other,
            (None, Some(call)) => call,
        };
        let kind: String = match call.get::<String>("name").as_deref() {
            // Claude gives these the kind `other`.
            Some("Monitor") => "execute".into(),
            Some("NotebookEdit") => "edit".into(),
            _ => call.get("kind").unwrap_or_default(),
        };
        if call.is_preview() {
            return Self::unseen(&kind);
        }
        let tool_request = Self::read(call, &kind, mcp_servers);
        if to_json(&tool_request).len() > limit::JUDGED_BYTES {
            return Self::unseen(&kind);
        }
        tool_request
    }

    pub(super) fn tool(&self) -> Option<Tool> {
        match self {
            Self::Command { .. } => Some(Tool::Bash),
            Self::Read(_) => Some(Tool::Read),
            Self::Edit(_) => Some(Tool::Edit),
            Self::Fetch(_) => Some(Tool::WebFetch),
            Self::Mcp(_) | Self::FlatMcp(_) => Some(Tool::Mcp),
            Self::Unseen(_) | Self::Other => None,
        }
    }

    fn read(call: &Fields, kind: &str, mcp_servers: &[Json]) -> Self {
        if let Some(name) = mcp_name(call) {
            return Self::Mcp(name);
        }
        let input: Fields = call.get("rawInput").unwrap_or_default();
        let title: String = call.get("title").unwrap_or_default();
        match kind {
            "execute" => Self::read_command(call, &input, title),
            "read" => Self::Read(paths(call, &input)),
            "search" => {
                let mut paths = paths(call, &input);
                if paths.is_empty() {
                    // Gemini's title is `'PATTERN' within FOLDER`.
                    let folder = title.rsplit_once(" within ").filter(|_| input.is_empty());
                    paths.push(folder.map_or(".", |(_, folder)| folder).into());
                }
                Self::Read(paths)
            }
            "edit" | "move" | "delete" => Self::Edit(paths(call, &input)),
            "fetch" => Self::Fetch(urls(&input, &title)),
            _ => Self::read_other(title, mcp_servers),
        }
    }

    fn read_command(call: &Fields, input: &Fields, title: String) -> Self {
        let line = if let Some(line) = input.get("command") {
            line
        } else if let Some(words) = input.get::<Vec<String>>("command") {
            Vec::from_iter(words.iter().map(|word| single_quoted(word))).join(" ")
        } else if let Some(name) = joined_name(input, "server", "tool") {
            // Codex gives an MCP tool this kind.
            return Self::Mcp(name);
        } else if input.is_empty() && is_command(&title) {
            title
        } else {
            return Self::unseen("execute");
        };
        let mut names = ["workdir", "directory", "cwd"].iter();
        let directory = names.find_map(|name| input.get(name));
        Self::Command {
            line,
            directory: directory.or_else(|| gemini_directory(call)),
        }
    }

    /// All that opencode says of an MCP tool is the title `SERVER_TOOL`.
    fn read_other(title: String, mcp_servers: &[Json]) -> Self {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if !title.contains('_') || !title.chars().all(is_in_name) {
            return Self::Other;
        }
        if title.starts_with(MCP_PREFIX) {
            return Self::Mcp(title);
        }
        let mut names = Vec::new();
        for server in mcp_servers.iter().filter_map(Json::read::<Fields>) {
            let server: String = server.get("name").unwrap_or_default();
            if let Some(tool) = title.strip_prefix(&format!("{server}_")) {
                names.push(format!("{MCP_PREFIX}{server}__{tool}"));
            }
        }
        match <[String; 1]>::try_from(names) {
            Ok([name]) => Self::Mcp(name),
            Err(_) => Self::FlatMcp(title),
        }
    }

    pub(super) fn may_edit_git_folder(&self) -> bool {
        let is_in_git = |path: &String| {
            path.split('/')
                .any(|name| name.eq_ignore_ascii_case(".git"))
        };
        match self {
            Self::Edit(paths) => paths.iter().any(is_in_git),
            Self::Unseen(tools) => tools.contains(&Tool::Edit),
            _ => false,
        }
    }

    fn unseen(kind: &str) -> Self {
        Self::Unseen(match kind {
            "execute" => vec![Tool::Bash, Tool::Read, Tool::Edit, Tool::Mcp],
            "read" | "search" => vec![Tool::Read, Tool::Mcp],
            "edit" | "move" | "delete" => vec![Tool::Edit],
            "fetch" => vec![Tool::WebFetch],
            _ => vec![Tool::Mcp],
        })
    }
}

/// Claude and Qwen name the tool as a rule does, and Gemini gives the two halves.
fn mcp_name(call: &Fields) -> Option<String> {
    let meta: Fields = call.get("_meta").unwrap_or_default();
    let name: Option<String> = call.get("name").or_else(|| meta.get("toolName"));
    if let Some(name) = name.filter(|name| name.starts_with(MCP_PREFIX)) {
        return Some(name);
    }
    let halves = meta.get::<Fields>("gemini-cli")?.get("mcp")?;
    joined_name(&halves, "server_name", "tool_name")
}

fn joined_name(fields: &Fields, server: &str, tool: &str) -> Option<String> {
    let server: String = fields.get(server)?;
    let tool: String = fields.get(tool)?;
    Some(format!("{MCP_PREFIX}{server}__{tool}"))
}

/// Gemini has the command only in the title. Codex's title for an MCP tool is `SERVER: TOOL`.
fn is_command(title: &str) -> bool {
    let first_word = title.split_whitespace().next();
    first_word.is_some_and(|word| word == ":" || !word.ends_with(':'))
}

/// From its note `[in FOLDER] (DESCRIPTION)`.
fn gemini_directory(call: &Fields) -> Option<String> {
    let content: Vec<Fields> = call.get("content")?;
    let note: String = content.first()?.get::<Fields>("content")?.get("text")?;
    Some(note.strip_prefix("[in ")?.split_once(']')?.0.into())
}

/// Every file that the call names anywhere, so both ends of a move.
fn paths(call: &Fields, input: &Fields) -> Vec<String> {
    let mut paths: Vec<String> = Vec::new();
    for list in ["locations", "content"] {
        let entries: Vec<Fields> = call.get(list).unwrap_or_default();
        paths.extend(entries.iter().filter_map(|entry| entry.get("path")));
    }
    // For a patch of several `files`, opencode joins their names into one `filepath`.
    if !input.contains("files") {
        paths.extend(PATH_NAMES.iter().filter_map(|name| input.get(name)));
    }
    paths.sort();
    paths.dedup();
    paths
}

fn urls(input: &Fields, title: &str) -> Vec<String> {
    if let Some(url) = input.get("url") {
        return vec![url];
    }
    // Gemini has them only in the title, in a quoted prompt that it cuts short.
    if !input.is_empty() || title.ends_with("...\"") {
        return Vec::new();
    }
    let words = title.split_whitespace().filter(|word| word.contains("://"));
    words.map(|word| word.trim_matches('"').into()).collect()
}
