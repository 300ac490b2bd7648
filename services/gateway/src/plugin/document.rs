//! The Markdown file of a command, a skill or an agent: its front matter, and its prompt.

use anyhow::{Context, Result, ensure};
use daybook_domain::{limit, to_json};
use serde_json::{Map, Value};

/// What an agent is given besides the name and the description. None of these approves a tool or
/// starts a program.
const KEPT_KEYS: [&str; 15] = [
    "agent",
    "argument-hint",
    "arguments",
    "background",
    "color",
    "context",
    "disable-model-invocation",
    "disallowedTools",
    "effort",
    "maxTurns",
    "model",
    "skills",
    "tools",
    "user-invocable",
    "when_to_use",
];

pub struct Document {
    pub front_matter: Map<String, Value>,
    pub body: String,
}

impl Document {
    pub fn read(text: &str) -> Result<Self> {
        let is_fence = |line: &&str| line.trim_end() == "---";
        let mut lines: Vec<_> = text.trim().lines().collect();
        let mut front_matter = Map::new();
        if lines.first().is_some_and(is_fence) {
            let end = 1 + lines[1..]
                .iter()
                .position(is_fence)
                .context("its front matter has no closing `---`")?;
            let entries = lines[1..end].chunk_by(|_, next| !begins_entry(next));
            front_matter = entries.filter_map(read_entry).collect();
            lines.drain(..=end);
        }
        let body = ask_for_commands(lines.join("\n").trim());
        ensure!(!body.is_empty(), "it has no prompt");
        Ok(Self { front_matter, body })
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        let text = self.front_matter.get(key)?.as_str()?.trim();
        Some(text).filter(|text| !text.is_empty())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        match self.front_matter.get(key)? {
            Value::Bool(flag) => Some(*flag),
            other => other.as_str()?.parse().ok(),
        }
    }

    pub fn description(&self) -> &str {
        let first_line = self.body.lines().next().unwrap_or_default();
        self.text("description")
            .unwrap_or(first_line.trim_start_matches(['#', ' ']))
    }

    pub fn short_description(&self) -> &str {
        limit::first_chars(self.description(), limit::PREVIEW_CHARS)
    }

    /// The names of its arguments, in order.
    pub fn arguments(&self) -> Vec<String> {
        let names: Vec<&str> = match self.front_matter.get("arguments") {
            Some(Value::String(names)) => names.split_whitespace().collect(),
            Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
            Some(_) | None => Vec::new(),
        };
        names.into_iter().map(String::from).collect()
    }

    /// As a file that every agent can read. Its name comes first.
    pub fn write(&self, name: &str, description: &str) -> String {
        let mut text = format!("---\nname: {}\n", to_json(name));
        text += &format!("description: {}\n", to_json(description));
        for (key, value) in &self.front_matter {
            if KEPT_KEYS.contains(&key.as_str()) && !value.is_null() {
                text += &format!("{key}: {value}\n");
            }
        }
        format!("{text}---\n\n{}\n", self.body)
    }
}

fn begins_entry(line: &str) -> bool {
    let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    line.split_once(':').is_some_and(|(key, _)| is_key(key))
}

/// Each entry is read by itself. Many are not YAML, such as `argument-hint: [a] [b]` or a
/// description with a colon, and those are taken as text.
fn read_entry(lines: &[&str]) -> Option<(String, Value)> {
    /// YAML's aliases can make a short text into a huge value.
    fn may_have_alias(entry: &str) -> bool {
        entry.contains('&') && entry.contains('*') && entry.contains(['[', '{'])
    }
    let entry = lines.join("\n");
    let (key, text) = entry.split_once(':').filter(|_| begins_entry(lines[0]))?;
    let mut value = None;
    if !may_have_alias(&entry)
        && let Ok(mut read) = serde_norway::from_str::<Map<String, Value>>(&entry)
    {
        value = read.remove(key);
    }
    let is_prose = ["name", "description", "argument-hint"].contains(&key);
    let value = value.filter(|value| !is_prose || value.is_string());
    Some((key.into(), value.unwrap_or_else(|| text.trim().into())))
}

/// Claude Code runs ``!`command` `` and a block that begins with ` ```! ` unasked, and puts the
/// output in their place. Here the agent is told to run them, so the session's policy applies.
fn ask_for_commands(body: &str) -> String {
    const REQUEST: &str = "(run this, and use its output:)";
    let mut lines = Vec::new();
    for line in body.lines() {
        let mut pieces = line.split("!`");
        let mut rewritten = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            if rewritten
                .chars()
                .next_back()
                .is_none_or(char::is_whitespace)
            {
                rewritten += &format!("{REQUEST} `{piece}");
            } else {
                rewritten += &format!("!`{piece}");
            }
        }
        lines.push(rewritten.replace("```!", &format!("{REQUEST}\n```sh")));
    }
    lines.join("\n")
}
