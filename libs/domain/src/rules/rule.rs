//! One rule: how it is written, and which parts of a tool call it covers.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{
    Folders, Match,
    analysis::Part,
    command_pattern::{self, CommandPattern, matches_stars},
    path_pattern::{self, PathPattern},
    tool_request::MCP_PREFIX,
};
use crate::{HostPattern, limit};

/// What a rule is about.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Tool {
    Bash,
    Read,
    Edit,
    WebFetch,
    #[serde(rename = "mcp")]
    Mcp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rule {
    text: String,
    tool: Tool,
    pattern: Box<Pattern>,
}

#[derive(Clone, Debug)]
enum Pattern {
    /// Every use of the tool.
    Any,
    Command(CommandPattern),
    Path(PathPattern),
    Host(HostPattern),
    /// `SERVER__TOOL`, in which `*` is any text.
    Mcp(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{rule:?} is not a rule: {why}")]
pub struct InvalidRule {
    rule: String,
    why: String,
}

impl Rule {
    pub(super) fn tool(&self) -> Tool {
        self.tool
    }

    pub(super) fn is_for_whole_tool(&self) -> bool {
        matches!(*self.pattern, Pattern::Any)
    }

    pub(super) fn size(&self) -> usize {
        self.text.len()
    }

    /// As an `allow` rule, which takes a part only as it is written.
    pub(super) fn allows(&self, part: &Part, folders: &Folders) -> bool {
        if part.tool() != self.tool {
            return false;
        }
        match (&*self.pattern, part) {
            (Pattern::Any, _) => true,
            (Pattern::Command(pattern), Part::Command(command)) => pattern.allows(command),
            (Pattern::Path(pattern), Part::File(_, path)) => pattern.allows(path, folders),
            (Pattern::Host(pattern), Part::Host(target)) => pattern.matches(target),
            (Pattern::Mcp(pattern), Part::Mcp(name)) => matches_stars(pattern, name),
            (Pattern::Mcp(pattern), Part::FlatMcp(name)) => flattened(pattern) == *name,
            _ => false,
        }
    }

    /// As a `deny` or an `ask` rule, which takes other spellings too.
    pub(super) fn restricts(&self, part: &Part, folders: &Folders) -> Match {
        if part.tool() != self.tool {
            return Match::No;
        }
        match (&*self.pattern, part) {
            (Pattern::Any, _) => Match::Yes,
            (_, Part::Unknown(_)) => Match::Maybe,
            (Pattern::Command(pattern), Part::Command(command)) => pattern.restricts(command),
            (Pattern::Path(pattern), Part::File(Tool::Edit, path)) => {
                pattern.restricts_edit(path, folders)
            }
            (Pattern::Path(pattern), Part::File(_, path)) => {
                Match::surely_if(pattern.restricts(path, folders))
            }
            // Claude has `_` for each `.` in a name.
            (Pattern::Mcp(pattern), Part::Mcp(name)) => Match::surely_if(matches_stars(
                &pattern.replace('.', "_"),
                &name.replace('.', "_"),
            )),
            (Pattern::Mcp(pattern), Part::FlatMcp(name)) => {
                Match::surely_if(matches_stars(&flattened(pattern), name))
            }
            _ => Match::surely_if(self.allows(part, folders)),
        }
    }

    /// A file that may not be read may not be edited either.
    pub(super) fn denies(&self, part: &Part, folders: &Folders) -> Match {
        match (&*self.pattern, part) {
            (Pattern::Any, _) if self.tool == Tool::Read && part.tool() == Tool::Edit => Match::Yes,
            (Pattern::Path(pattern), Part::File(Tool::Edit, path)) => {
                pattern.restricts_edit(path, folders)
            }
            (Pattern::Path(_), Part::Unknown(Tool::Edit)) => Match::Maybe,
            _ => self.restricts(part, folders),
        }
    }

    /// The rule for this part and nothing else, if one can be written.
    pub(super) fn exactly(part: &Part, folders: &Folders) -> Option<Self> {
        let text = match part {
            Part::Command(command) => format!("Bash({})", command_pattern::exactly(command)?),
            Part::File(tool, path) => {
                format!("{tool:?}({})", path_pattern::exactly(path, folders)?)
            }
            Part::Host(target) => format!("WebFetch(domain:{})", target.host),
            Part::Mcp(name) if !name.contains('*') => format!("{MCP_PREFIX}{name}"),
            Part::Mcp(_) | Part::FlatMcp(_) | Part::Unknown(_) => return None,
        };
        text.parse().ok()
    }
}

fn parse(text: &str) -> Result<(Tool, Pattern), String> {
    if text.chars().count() > limit::RULE_CHARS {
        return Err(format!("it is over {} characters", limit::RULE_CHARS));
    }
    if text.contains(char::is_control) {
        return Err("it has a line break or another control character".into());
    }
    if let Some(name) = text.strip_prefix(MCP_PREFIX) {
        return Ok((Tool::Mcp, parse_mcp(name)?));
    }
    let Some((name, rest)) = text.split_once('(') else {
        return Ok((parse_tool(text)?, Pattern::Any));
    };
    let tool = parse_tool(name)?;
    let inner = rest.strip_suffix(')').ok_or("it must end with `)`")?.trim();
    let pattern = match (tool, inner) {
        (_, "") => {
            return Err(format!(
                "its brackets are empty; for every use, write {name}"
            ));
        }
        (Tool::Bash, "*") | (Tool::WebFetch, "domain:*") => Pattern::Any,
        (Tool::Bash, _) => Pattern::Command(CommandPattern::parse(inner)?),
        (Tool::Read | Tool::Edit, _) => Pattern::Path(PathPattern::parse(inner)?),
        (Tool::WebFetch | Tool::Mcp, _) => {
            let host = inner.strip_prefix("domain:");
            let host = host.ok_or("write WebFetch(domain:example.com)")?;
            Pattern::Host(HostPattern::from_str(host).map_err(|error| error.to_string())?)
        }
    };
    Ok((tool, pattern))
}

fn parse_tool(name: &str) -> Result<Tool, &'static str> {
    match name {
        "Bash" => Ok(Tool::Bash),
        "Read" => Ok(Tool::Read),
        "Edit" => Ok(Tool::Edit),
        "WebFetch" => Ok(Tool::WebFetch),
        "Write" | "MultiEdit" | "NotebookEdit" => {
            Err("write Edit, which covers every tool that changes files")
        }
        "Glob" | "Grep" => Err("write Read, which covers searches too"),
        _ => Err("it must begin with Bash, Read, Edit, WebFetch or mcp__"),
    }
}

fn parse_mcp(name: &str) -> Result<Pattern, &'static str> {
    let (server, tool) = name.split_once("__").unwrap_or((name, "*"));
    let is_in_name = |c: char| c.is_alphanumeric() || "_-.*".contains(c);
    if server.is_empty() || tool.is_empty() || !name.chars().all(is_in_name) {
        return Err("write mcp__SERVER or mcp__SERVER__TOOL, with no brackets or spaces");
    }
    Ok(Pattern::Mcp(format!("{server}__{tool}")))
}

/// As opencode names a tool.
fn flattened(pattern: &str) -> String {
    pattern.replacen("__", "_", 1).replace('.', "_")
}

impl FromStr for Rule {
    type Err = InvalidRule;

    fn from_str(text: &str) -> Result<Self, InvalidRule> {
        let text = text.trim();
        match parse(text) {
            Ok((tool, pattern)) => Ok(Self {
                text: text.into(),
                tool,
                pattern: Box::new(pattern),
            }),
            Err(why) => Err(InvalidRule {
                rule: limit::first_chars(text, limit::NAME_CHARS).into(),
                why,
            }),
        }
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl TryFrom<String> for Rule {
    type Error = InvalidRule;

    fn try_from(text: String) -> Result<Self, InvalidRule> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.text
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl JsonSchema for Rule {
    fn schema_name() -> Cow<'static, str> {
        "Rule".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "examples": [
                "Bash(npm test *)",
                "Edit(src/**)",
                "WebFetch(domain:example.com)",
                "mcp__tracker__*",
            ],
        })
    }
}
