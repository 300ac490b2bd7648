//! Takes a tool call apart into what rules are about: commands, files, hosts and MCP tools.

use url::Url;

use super::{
    Folders, Tool, ToolRequest,
    shell::{self, SimpleCommand},
    tool_request::MCP_PREFIX,
};
use crate::Target;

/// What stands for a secret in an event. It can hide anything.
pub const MASK: &str = "***";

#[derive(Debug, Default)]
pub struct Analysis {
    pub parts: Vec<(Part, Standing)>,
    /// What keeps the parts from telling the whole story, so that no pattern can allow the call.
    pub obstacle: Option<&'static str>,
}

#[derive(Debug)]
pub enum Part {
    Command(SimpleCommand),
    /// `Read` or `Edit`, and an absolute path.
    File(Tool, String),
    Host(Target),
    /// `SERVER__TOOL`.
    Mcp(String),
    /// `SERVER_TOOL`.
    FlatMcp(String),
    /// Any use of this tool.
    Unknown(Tool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It is what the call asks for, and needs an `allow` rule of its own.
    Direct,
    /// Another part does it, as `sudo` runs its command. Only `deny` and `ask` look at it.
    Implied,
    /// Another part may do it. A `deny` rule that covers it has a person asked.
    Possible,
}

impl Analysis {
    pub fn of(tool_request: &ToolRequest, folders: &Folders) -> Self {
        let files = |tool, paths: &[String]| {
            Self::of_each(tool, paths, |path| {
                Some(Part::File(tool, folders.resolve(&folders.cwd, path)?))
            })
        };
        match tool_request {
            ToolRequest::Command { line, directory } => {
                shell::analyse(line, directory.as_deref(), folders)
            }
            ToolRequest::Read(paths) => files(Tool::Read, paths),
            ToolRequest::Edit(paths) => files(Tool::Edit, paths),
            ToolRequest::Fetch(urls) => Self::of_each(Tool::WebFetch, urls, host_of),
            ToolRequest::Mcp(name) => {
                Self::of_each(Tool::Mcp, std::slice::from_ref(name), |name| {
                    Some(Part::Mcp(name.strip_prefix(MCP_PREFIX)?.into()))
                })
            }
            ToolRequest::FlatMcp(name) => Self {
                parts: vec![(Part::FlatMcp(name.clone()), Standing::Direct)],
                obstacle: None,
            },
            ToolRequest::Unseen(tools) => Self::unseen(tools),
            ToolRequest::Other => Self::default(),
        }
    }

    pub fn unseen(tools: &[Tool]) -> Self {
        let unknown = |tool: &Tool| (Part::Unknown(*tool), Standing::Possible);
        Self {
            parts: tools.iter().map(unknown).collect(),
            obstacle: Some("it cannot be seen whole"),
        }
    }

    pub fn direct_parts(&self) -> impl Iterator<Item = &Part> {
        let parts = self.parts.iter();
        parts.filter_map(|(part, standing)| (*standing == Standing::Direct).then_some(part))
    }

    /// About how many bytes each rule is held against.
    pub fn size(&self) -> usize {
        let size = |part: &Part| match part {
            Part::Command(command) => command.size(),
            Part::File(_, text) | Part::Mcp(text) | Part::FlatMcp(text) => text.len(),
            Part::Host(_) | Part::Unknown(_) => 1,
        };
        self.parts.iter().map(|(part, _)| size(part)).sum()
    }

    fn of_each(tool: Tool, texts: &[String], read: impl Fn(&str) -> Option<Part>) -> Self {
        let mut analysis = Self::default();
        let mut is_whole = !texts.is_empty();
        for text in texts {
            match read(text).filter(|_| !text.contains(MASK)) {
                Some(part) => analysis.parts.push((part, Standing::Direct)),
                None => is_whole = false,
            }
        }
        if !is_whole {
            analysis.parts.push((Part::Unknown(tool), Standing::Direct));
            analysis.obstacle = Some("it does not say clearly what it is about");
        }
        analysis
    }
}

impl Part {
    pub fn tool(&self) -> Tool {
        match self {
            Self::Command(_) => Tool::Bash,
            Self::File(tool, _) | Self::Unknown(tool) => *tool,
            Self::Host(_) => Tool::WebFetch,
            Self::Mcp(_) | Self::FlatMcp(_) => Tool::Mcp,
        }
    }
}

fn host_of(url: &str) -> Option<Part> {
    let url = Url::parse(url).ok()?;
    Target::new(url.host_str()?, url.port_or_known_default()?).map(Part::Host)
}
