//! A plugin: named prompts, and MCP servers for the tenant's new sessions.

use serde::{Deserialize, Serialize};

use crate::{Json, PluginId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plugin {
    pub id: PluginId,
    pub version: Option<String>,
    pub description: Option<String>,
    pub commands: Vec<PluginCommand>,
    /// As ACP spells them.
    pub mcp_servers: Vec<Json>,
    /// Entries that were left out, each with its file and the cause.
    pub diagnostics: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PluginCommand {
    pub name: String,
    pub description: String,
    pub body: String,
}

impl PluginCommand {
    /// The body with `args` in place of `$ARGUMENTS`, or after it. `None` if that is longer than
    /// `max_bytes`.
    pub fn prompt(&self, args: &str, max_bytes: usize) -> Option<String> {
        const PLACEHOLDER: &str = "$ARGUMENTS";
        let uses = self.body.matches(PLACEHOLDER).count();
        if self.body.len() + uses.max(1) * args.len() > max_bytes {
            return None;
        }
        Some(match uses {
            0 if args.is_empty() => self.body.clone(),
            0 => format!("{}\n\n{args}", self.body),
            _ => self.body.replace(PLACEHOLDER, args),
        })
    }
}
