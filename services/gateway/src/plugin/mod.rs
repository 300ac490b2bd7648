//! Reads a plugin: its manifest, and the Markdown files that are its commands.

mod archive;
mod command;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
pub use archive::pack;
use daybook_api::{MAX_TREE_VALUES, check_json, parse_argument};
use daybook_domain::{Json, Plugin, PluginId};
use serde::Deserialize;
use serde_json::{Value, json};

const MANIFESTS: [&str; 2] = ["kimi.plugin.json", ".claude-plugin/plugin.json"];

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// Manifests are shared with other tools, so unknown fields are let be.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    name: PluginId,
    version: Option<String>,
    description: Option<String>,
    #[serde(default)]
    commands: Value,
    #[serde(default)]
    mcp_servers: Value,
}

/// `archive` is a tar.gz of the plugin's folder, or of a folder that holds only that.
pub fn read(archive: &[u8]) -> Result<Plugin> {
    let files = archive::unpack(archive)?;
    let (root, manifest_name) = find_manifest(&files)?;
    let text = decode(&files[&root.join(manifest_name)]).context(manifest_name)?;
    let manifest: Manifest = check_json(text.as_bytes(), MAX_TREE_VALUES)
        .and_then(|()| parse_argument(text.as_bytes()))
        .map_err(|error| anyhow!("{manifest_name}: {error}"))?;
    let mut reader = Reader {
        files: &files,
        root,
        manifest_name,
        plugin: Plugin {
            id: manifest.name,
            version: manifest.version,
            description: manifest.description,
            commands: Vec::new(),
            mcp_servers: Vec::new(),
            diagnostics: Vec::new(),
        },
    };
    reader.read_commands(&manifest.commands)?;
    reader.read_mcp_servers(&manifest.mcp_servers);
    Ok(reader.plugin)
}

/// The plugin's folder in the archive, and which manifest it has.
fn find_manifest(files: &Files) -> Result<(&Path, &'static str)> {
    let top_folders = files
        .keys()
        .filter_map(|path| path.iter().next())
        .map(Path::new);
    for root in std::iter::once(Path::new("")).chain(top_folders) {
        for name in MANIFESTS {
            if files.contains_key(&root.join(name)) {
                return Ok((root, name));
            }
        }
    }
    bail!("there is no {}", MANIFESTS.join(" or "))
}

/// Adds each part to the plugin, or a diagnostic in its place.
struct Reader<'a> {
    files: &'a Files,
    root: &'a Path,
    manifest_name: &'a str,
    plugin: Plugin,
}

impl<'a> Reader<'a> {
    fn read_commands(&mut self, listed: &Value) -> Result<()> {
        for path in self.command_files(listed)? {
            let commands = &self.plugin.commands;
            let is_taken = |name: &str| commands.iter().any(|command| command.name == name);
            match decode(&self.files[path]).and_then(|text| command::read(path, &text, is_taken)) {
                Ok(command) => self.plugin.commands.push(command),
                Err(error) => {
                    let file = path.strip_prefix(self.root)?.display();
                    self.plugin.diagnostics.push(format!("{file}: {error:#}"));
                }
            }
        }
        Ok(())
    }

    fn command_files(&mut self, listed: &Value) -> Result<BTreeSet<&'a PathBuf>> {
        let entries = match listed {
            Value::Null => return Ok(self.markdown_under("commands")?.into_iter().collect()),
            Value::Array(entries) => entries,
            single => std::slice::from_ref(single),
        };
        let mut paths = BTreeSet::new();
        for entry in entries {
            let Some(entry) = entry.as_str() else {
                self.fault_in_manifest(&format!("commands: {entry} is not a path"));
                continue;
            };
            let found = self.markdown_under(entry)?;
            if found.is_empty() {
                self.plugin
                    .diagnostics
                    .push(format!("{entry}: there is no Markdown file there"));
            }
            paths.extend(found);
        }
        Ok(paths)
    }

    fn markdown_under(&self, entry: &str) -> Result<Vec<&'a PathBuf>> {
        let wanted = self
            .root
            .join(archive::inside(Path::new(&entry.replace('\\', "/")))?);
        let is_match = |path: &&PathBuf| path.starts_with(&wanted) && archive::is_markdown(path);
        Ok(self.files.keys().filter(is_match).collect())
    }

    fn read_mcp_servers(&mut self, listed: &Value) {
        match listed {
            Value::Null => {}
            Value::Object(servers) => {
                for (name, server) in servers {
                    match mcp_server(name, server) {
                        Ok(server) => self.plugin.mcp_servers.push(server),
                        Err(error) => {
                            self.fault_in_manifest(&format!("mcpServers.{name}: {error}"));
                        }
                    }
                }
            }
            _ => self.fault_in_manifest("mcpServers must be an object of servers by name"),
        }
    }

    fn fault_in_manifest(&mut self, fault: &str) {
        self.plugin
            .diagnostics
            .push(format!("{}: {fault}", self.manifest_name));
    }
}

/// From a manifest's form to ACP's.
fn mcp_server(name: &str, server: &Value) -> Result<Json> {
    ensure!(
        !server.to_string().contains("_PLUGIN_ROOT}"),
        "a plugin's own files are not on runners, so it must be installed there"
    );
    if let Value::String(command) = &server["command"] {
        return Ok(Json::of(&json!({
            "name": name,
            "command": command,
            "args": server["args"].as_array().cloned().unwrap_or_default(),
            "env": name_value_pairs(&server["env"]),
        })));
    }
    if let Value::String(url) = &server["url"] {
        return Ok(Json::of(&json!({
            "name": name,
            "type": if server["type"] == "sse" { "sse" } else { "http" },
            "url": url,
            "headers": name_value_pairs(&server["headers"]),
        })));
    }
    bail!("it needs a command or a url")
}

fn name_value_pairs(object: &Value) -> Vec<Value> {
    let Value::Object(members) = object else {
        return Vec::new();
    };
    members
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

/// UTF-8, or what a byte-order mark says, with Unix line ends.
fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!damaged, "it is not UTF-8; save it as that");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
