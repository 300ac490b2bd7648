//! Reads one command: a Markdown file, named by its stem and described by its front matter.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use daybook_domain::{PluginCommand, limit};

#[derive(serde::Deserialize)]
struct FrontMatter {
    description: Option<String>,
}

pub fn read(path: &Path, text: &str, is_taken: impl Fn(&str) -> bool) -> Result<PluginCommand> {
    let name = path
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    ensure!(!is_taken(&name), "another command is already named {name}");
    let is_fence = |line: &&str| line.trim_end() == "---";
    let mut lines: Vec<_> = text.trim().lines().collect();
    let mut description = None;
    if lines.first().is_some_and(is_fence) {
        let end = 1 + lines[1..]
            .iter()
            .position(is_fence)
            .context("its front matter has no closing `---`")?;
        description = describe(&lines[1..end])?;
        lines.drain(..=end);
    }
    let body = lines.join("\n").trim().to_owned();
    ensure!(!body.is_empty(), "it has no prompt");
    let first_line = body.lines().next().unwrap_or_default();
    let description = description
        .as_deref()
        .unwrap_or(first_line.trim_start_matches(['#', ' ']));
    Ok(PluginCommand {
        name,
        description: limit::first_chars(description.trim(), limit::PREVIEW_CHARS).into(),
        body,
    })
}

/// Only this entry is read as YAML. Others, such as `argument-hint: [a] [b]`, often are not.
fn describe(front_matter: &[&str]) -> Result<Option<String>> {
    let Some(start) = front_matter
        .iter()
        .position(|line| line.starts_with("description:"))
    else {
        return Ok(None);
    };
    let continues = |line: &&&str| line.is_empty() || line.starts_with([' ', '\t']);
    let length = 1 + front_matter[start + 1..]
        .iter()
        .take_while(continues)
        .count();
    let entry: FrontMatter =
        serde_norway::from_str(&front_matter[start..start + length].join("\n"))
            .context("its description is not valid YAML; put it in quotes")?;
    Ok(entry.description)
}
