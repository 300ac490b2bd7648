//! Finds the plugin in an archive, with what its manifest and its marketplace say of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use daybook_api::{MAX_TREE_VALUES, check_json, parse_argument};
use serde_json::{Map, Value};

use super::archive::{File, Files, listed_path, under};

pub const MANIFESTS: [&str; 2] = ["kimi.plugin.json", ".claude-plugin/plugin.json"];
pub const MARKETPLACE: &str = ".claude-plugin/marketplace.json";
/// A folder without a manifest is a plugin if it has one of these.
pub const PARTS: [&str; 8] = [
    "commands",
    "skills",
    "SKILL.md",
    "agents",
    "hooks",
    ".mcp.json",
    ".lsp.json",
    "output-styles",
];
pub const NO_PLUGIN: &str = "it is no plugin: there is no .claude-plugin/plugin.json or \
                             kimi.plugin.json, and no commands/, skills/, agents/ or .mcp.json";

pub struct Located {
    /// By their paths from the plugin's own folder.
    pub files: Files,
    /// An object.
    pub manifest: Value,
    /// The plugins of its marketplace share one folder, so `skills/` is not all its own.
    pub shares_folder: bool,
}

pub struct MarketplaceEntry {
    /// The plugin's folder, from the marketplace's.
    pub source: PathBuf,
    fields: Map<String, Value>,
}

/// `name` chooses a plugin of a marketplace, or names one that has no manifest.
pub fn locate(archive: &Files, name: Option<&str>) -> Result<Located> {
    let top = top_folder(archive);
    let mut files = under(archive, &top);
    let entry = marketplace_entry(&files, name)?;
    if let Some(entry) = &entry {
        files = under(&files, &entry.source);
    }
    let mut manifest = match manifest_of(&files) {
        Some(path) => read_object(&files[Path::new(path)]).context(path)?,
        None if entry.is_some() || has_parts(&files) => Map::new(),
        None => bail!(NO_PLUGIN),
    };
    let mut shares_folder = false;
    if let Some(entry) = entry {
        shares_folder = entry.source == Path::new("") && entry.fields.contains_key("skills");
        add_entry(&mut manifest, entry.fields);
    }
    if !manifest.contains_key("name") {
        let name = name.or(top.to_str()).filter(|name| !name.is_empty());
        let name = name.context("no manifest gives it a name; pass `name`")?;
        manifest.insert("name".into(), name.into());
    }
    if let Some(name) = name
        && manifest["name"] != name
    {
        bail!("its name is {}, and not {name}", manifest["name"]);
    }
    Ok(Located {
        files,
        manifest: manifest.into(),
        shares_folder,
    })
}

/// `None` unless the plugin is one of a marketplace's. Many a folder is both a plugin and the
/// marketplace that lists it.
pub fn marketplace_entry(files: &Files, name: Option<&str>) -> Result<Option<MarketplaceEntry>> {
    let Some(file) = files.get(Path::new(MARKETPLACE)) else {
        return Ok(None);
    };
    if name.is_none() && manifest_of(files).is_some() {
        return Ok(None);
    }
    let marketplace = Value::from(parse_marketplace(file).context(MARKETPLACE)?);
    let entries = marketplace["plugins"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let chosen = match (name, entries) {
        (None, [only]) => Some(only),
        (None, _) => None,
        (Some(name), _) => entries.iter().find(|entry| entry["name"] == name),
    };
    let Some(Value::Object(fields)) = chosen else {
        let names = entries.iter().filter_map(|entry| entry["name"].as_str());
        bail!(
            "it is a marketplace; give the name of one of its plugins: {}",
            names.collect::<Vec<_>>().join(", ")
        );
    };
    let source = match fields.get("source").unwrap_or(&Value::Null) {
        Value::String(path) if path.starts_with('.') => listed_path(path)?,
        Value::String(path) => {
            let root = marketplace["metadata"]["pluginRoot"].as_str();
            listed_path(&format!("{}/{path}", root.unwrap_or(".")))?
        }
        elsewhere => bail!("its files are elsewhere; fetch {elsewhere}, and install that folder"),
    };
    Ok(Some(MarketplaceEntry {
        source,
        fields: fields.clone(),
    }))
}

pub fn read_object(file: &File) -> Result<Map<String, Value>> {
    parse(file, MAX_TREE_VALUES)
}

/// It has the manifests of up to thousands of plugins.
fn parse_marketplace(file: &File) -> Result<Map<String, Value>> {
    parse(file, 20 * MAX_TREE_VALUES)
}

fn parse(file: &File, max_values: usize) -> Result<Map<String, Value>> {
    let text = file.decode()?;
    check_json(text.as_bytes(), max_values)
        .and_then(|()| parse_argument(text.as_bytes()))
        .map_err(|error| anyhow!("{error}"))
}

/// A key that takes one value or an array of them.
pub fn listed(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(values) => values,
        single => std::slice::from_ref(single),
    }
}

/// An entry's parts add to the manifest's. The entry names the plugin.
fn add_entry(manifest: &mut Map<String, Value>, entry: Map<String, Value>) {
    const ADDED: [&str; 5] = ["commands", "skills", "agents", "hooks", "mcpServers"];
    for (key, value) in entry {
        match manifest.get_mut(&key) {
            Some(own) if ADDED.contains(&key.as_str()) && *own != value => {
                *own = [listed(own), listed(&value)].concat().into();
            }
            Some(_) if key != "name" => {}
            Some(_) | None => {
                manifest.insert(key, value);
            }
        }
    }
}

/// An archive holds the plugin's files, or a folder of them.
fn top_folder(files: &Files) -> PathBuf {
    let folders = files.keys().filter_map(|path| path.iter().next());
    let mut folders: Vec<&Path> = folders.map(Path::new).collect();
    folders.dedup();
    for folder in [Path::new("")].iter().chain(&folders) {
        let mut names = MANIFESTS.into_iter().chain([MARKETPLACE]);
        if names.any(|name| files.contains_key(&folder.join(name))) {
            return folder.into();
        }
    }
    match folders[..] {
        [only] if !has_parts(files) => only.into(),
        _ => PathBuf::new(),
    }
}

fn manifest_of(files: &Files) -> Option<&'static str> {
    MANIFESTS
        .into_iter()
        .find(|name| files.contains_key(Path::new(name)))
}

fn has_parts(files: &Files) -> bool {
    files
        .keys()
        .any(|path| PARTS.iter().any(|part| path.starts_with(part)))
}
