//! Reads the user's settings files, selects from them, and merges them with a preset's.

use std::path::Path;

use anyhow::Result;
use daybook_config::Adapter;
use jsonc_parser::ParseOptions;
use serde_json::{Map, Value};

pub struct Selected {
    pub content: Vec<u8>,
    /// Null unless the file is JSON or TOML.
    pub value: Value,
}

/// What `user_only` and `user_except` leave of the file `name`.
pub fn select(
    name: &str,
    content: Vec<u8>,
    adapter: &Adapter,
    project: Option<&Path>,
) -> Result<Selected> {
    let whole = parse(name, &content)?;
    let mut value = whole.clone();
    if let Some(paths) = adapter.user_only.get(name) {
        value = Value::Object(Map::new());
        for path in paths {
            let path: Vec<_> = path.split('.').collect();
            if let Some(part) = pick(&whole, &path, project) {
                merge(&mut value, part);
            }
        }
    }
    for path in adapter.user_except.get(name).into_iter().flatten() {
        remove(&mut value, &Vec::from_iter(path.split('.')), project);
    }
    let content = if value == whole {
        content
    } else {
        write(name, &value)?
    };
    Ok(Selected { content, value })
}

/// The user's file with the preset's settings over it. Lists are joined.
pub fn merge_files(name: &str, users: &[u8], presets: &[u8]) -> Result<Vec<u8>> {
    let mut value = parse(name, users)?;
    if !value.is_object() {
        return Ok(presets.into());
    }
    merge(&mut value, parse(name, presets)?);
    write(name, &value)
}

/// Each string, with the name of the setting that it is in.
pub fn strings(value: &Value) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    let mut waiting = vec![("", value)];
    while let Some((name, value)) = waiting.pop() {
        match value {
            Value::String(text) => found.push((name, text.as_str())),
            Value::Array(items) => waiting.extend(items.iter().map(|item| (name, item))),
            Value::Object(members) => {
                waiting.extend(members.iter().map(|(name, member)| (name.as_str(), member)));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
    found
}

/// As one agent or another names a variable: `${NAME}`, `$NAME`, `{env:NAME}`, or the bare name.
pub fn refers_to(text: &str, variable: &str) -> bool {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_reference = |(at, _)| {
        let (before, rest) = text.split_at(at);
        ["${", "$", "{env:"]
            .iter()
            .any(|start| before.ends_with(start))
            && !rest[variable.len()..].starts_with(is_in_name)
    };
    text == variable || text.match_indices(variable).any(is_reference)
}

fn parse(name: &str, content: &[u8]) -> Result<Value> {
    let text = String::from_utf8_lossy(content);
    let text = text.trim_start_matches('\u{feff}');
    match name.rsplit('.').next() {
        Some("toml") => Ok(toml::from_str(text)?),
        Some("json" | "jsonc") => Ok(jsonc_parser::parse_to_serde_value(
            text,
            &ParseOptions::default(),
        )?),
        Some(_) | None => Ok(Value::Null),
    }
}

fn write(name: &str, value: &Value) -> Result<Vec<u8>> {
    if name.ends_with(".toml") {
        Ok(toml::to_string(value)?.into_bytes())
    } else {
        Ok(serde_json::to_vec_pretty(value)?)
    }
}

fn is_match(pattern: &str, name: &str, project: Option<&Path>) -> bool {
    match pattern {
        "*" => true,
        "{project}" => project.is_some_and(|project| project.starts_with(name)),
        _ => pattern == name,
    }
}

/// What is at `path`, inside the objects that lead to it.
fn pick(value: &Value, path: &[&str], project: Option<&Path>) -> Option<Value> {
    let Some((pattern, rest)) = path.split_first() else {
        return Some(value.clone());
    };
    let mut picked = Map::new();
    for (name, member) in value.as_object()? {
        if is_match(pattern, name, project)
            && let Some(part) = pick(member, rest, project)
        {
            picked.insert(name.clone(), part);
        }
    }
    (!picked.is_empty()).then_some(Value::Object(picked))
}

fn remove(value: &mut Value, path: &[&str], project: Option<&Path>) {
    let (Some((pattern, rest)), Some(members)) = (path.split_first(), value.as_object_mut()) else {
        return;
    };
    if rest.is_empty() {
        members.retain(|name, _| !is_match(pattern, name, project));
        return;
    }
    for (name, member) in members {
        if is_match(pattern, name, project) {
            remove(member, rest, project);
        }
    }
}

fn merge(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            for (name, member) in over {
                merge(under.entry(name).or_insert(Value::Null), member);
            }
        }
        (Value::Array(under), Value::Array(over)) => under.extend(over),
        (under, over) => *under = over,
    }
}
