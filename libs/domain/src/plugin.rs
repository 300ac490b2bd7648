//! A plugin: named prompts, and what the tenant's new sessions get of it.

mod arguments;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BlobId, Fields, Json, PluginId, SessionId};

/// The names in what a run is given of a plugin, which is a tar in zstd.
pub mod bundle {
    /// The plugin's files, as they were published.
    pub const ROOT: &str = "root";
    /// A plugin in Claude Code's format, of the parts that agents may load.
    pub const FOR_AGENTS: &str = "loaded";
    /// In that one.
    pub const SKILLS: &str = "skills";
    pub const HOOKS: &str = "hooks/hooks.json";
    /// In each skill's folder.
    pub const SKILL: &str = "SKILL.md";

    /// Placeholders that a runner fills in.
    pub const PROJECT_DIR: &str = "${CLAUDE_PROJECT_DIR}";
    pub const HOME_DIR: &str = "{session_home}";
}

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
    #[serde(default)]
    pub skills: Vec<String>,
    #[serde(default)]
    pub agents: Vec<String>,
    /// The events that it hooks.
    #[serde(default)]
    pub hooks: Vec<String>,
    /// How its parts work otherwise than in Claude Code.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The hash of its [`bundle`], if it has one.
    pub files: Option<BlobId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PluginCommand {
    pub name: String,
    pub description: String,
    pub body: String,
    /// The names of its arguments, in order.
    #[serde(default)]
    pub arguments: Vec<String>,
}

/// One version of a plugin's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PluginFiles {
    pub id: PluginId,
    pub hash: BlobId,
}

/// What a new session gets of the tenant's enabled plugins.
#[derive(Default)]
pub struct EnabledPlugins {
    pub mcp_servers: Vec<Json>,
    pub files: Vec<PluginFiles>,
}

impl Plugin {
    pub fn new(id: PluginId) -> Self {
        Self {
            id,
            version: None,
            description: None,
            commands: Vec::new(),
            mcp_servers: Vec::new(),
            diagnostics: Vec::new(),
            skills: Vec::new(),
            agents: Vec::new(),
            hooks: Vec::new(),
            notes: Vec::new(),
            files: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty() && self.mcp_servers.is_empty() && !self.has_loaded_parts()
    }

    pub fn needs_files(&self) -> bool {
        let bodies = self.commands.iter().map(|command| command.body.as_str());
        let mut texts = bodies.chain(self.mcp_servers.iter().map(Json::text));
        self.has_loaded_parts() || texts.any(|text| self.id.is_named_in(text))
    }

    /// `test` finds `api:test` too, unless there is also a `web:test`.
    pub fn command(&self, name: &str) -> Option<&PluginCommand> {
        if let Some(command) = self.commands.iter().find(|command| command.name == name) {
            return Some(command);
        }
        let suffix = format!(":{name}");
        let commands = self.commands.iter();
        let mut nested = commands.filter(|command| command.name.ends_with(&suffix));
        match (nested.next(), nested.next()) {
            (Some(only), None) => Some(only),
            _ => None,
        }
    }

    fn has_loaded_parts(&self) -> bool {
        !self.skills.is_empty() || !self.agents.is_empty() || !self.hooks.is_empty()
    }
}

/// Only a runner knows where a plugin's folders are, so texts hold these until they reach one.
impl PluginId {
    pub fn root_placeholder(&self) -> String {
        format!("{{plugin_root:{self}}}")
    }

    pub fn data_placeholder(&self) -> String {
        format!("{{plugin_data:{self}}}")
    }

    pub fn is_named_in(&self, text: &str) -> bool {
        text.contains(&self.root_placeholder()) || text.contains(&self.data_placeholder())
    }
}

impl PluginCommand {
    /// The body with `args` in place of its placeholders, or after it. `None` if that is longer
    /// than `max_bytes`.
    pub fn prompt(&self, session: &SessionId, args: &str, max_bytes: usize) -> Option<String> {
        let body = self
            .body
            .replace("${CLAUDE_SESSION_ID}", session.as_str())
            .replace(bundle::PROJECT_DIR, ".");
        arguments::substitute(&body, &self.arguments, args, max_bytes)
    }
}

impl EnabledPlugins {
    /// Many plugins bring the same server, which is started once. Another server whose name is
    /// taken gets its plugin's name in front.
    pub fn add(&mut self, id: PluginId, servers: Vec<Json>, files: Option<BlobId>) {
        let name_of = |server: &Json| server.read::<Fields>()?.get::<String>("name");
        for mut server in servers {
            if self.mcp_servers.contains(&server) {
                continue;
            }
            let mut taken = self.mcp_servers.iter().filter_map(name_of);
            if let Some(name) = name_of(&server)
                && taken.any(|other| other == name)
            {
                let fields: Fields = server.read().unwrap_or_default();
                server = Json::of(&fields.with("name", &format!("{id}-{name}")));
            }
            self.mcp_servers.push(server);
        }
        if let Some(hash) = files {
            self.files.push(PluginFiles { id, hash });
        }
    }
}
