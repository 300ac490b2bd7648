//! Reads a plugin: its manifest, and the Markdown files that are its commands.

mod archive;
mod command;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
pub use archive::pack;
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
    let tops = [Path::new("")].into_iter().chain(
        files
            .keys()
            .filter_map(|path| Some(Path::new(path.iter().next()?))),
    );
    let (root, manifest_name) = tops
        .flat_map(|root| MANIFESTS.map(|name| (root, name)))
        .find(|(root, name)| files.contains_key(&root.join(name)))
        .with_context(|| format!("there is no {}", MANIFESTS.join(" or ")))?;
    let text = decode(&files[&root.join(manifest_name)]).context(manifest_name)?;
    let manifest: Manifest = daybook_api::parse_argument(text.as_bytes())
        .map_err(|error| anyhow!("{manifest_name}: {error}"))?;

    let mut plugin = Plugin {
        id: manifest.name,
        version: manifest.version,
        description: manifest.description,
        commands: Vec::new(),
        mcp_servers: Vec::new(),
        diagnostics: Vec::new(),
    };
    let entries = match &manifest.commands {
        Value::Null => &[json!("commands")][..],
        Value::Array(entries) => entries,
        single => std::slice::from_ref(single),
    };
    let mut paths = Vec::new();
    for entry in entries {
        let Some(entry) = entry.as_str() else {
            plugin
                .diagnostics
                .push(format!("{manifest_name}: commands: {entry} is not a path"));
            continue;
        };
        let wanted = root.join(archive::inside(Path::new(&entry.replace('\\', "/")))?);
        let found: Vec<_> = files
            .keys()
            .filter(|path| path.starts_with(&wanted) && archive::is_markdown(path))
            .collect();
        if found.is_empty() && !manifest.commands.is_null() {
            plugin
                .diagnostics
                .push(format!("{entry}: there is no Markdown file there"));
        }
        paths.extend(found);
    }
    paths.sort();
    paths.dedup();
    for path in paths {
        let taken = |name: &str| plugin.commands.iter().any(|command| command.name == name);
        match decode(&files[path]).and_then(|text| command::read(path, &text, taken)) {
            Ok(command) => plugin.commands.push(command),
            Err(error) => plugin
                .diagnostics
                .push(format!("{}: {error:#}", path.strip_prefix(root)?.display())),
        }
    }

    match &manifest.mcp_servers {
        Value::Null => {}
        Value::Object(servers) => {
            for (name, server) in servers {
                match mcp_server(name, server) {
                    Ok(server) => plugin.mcp_servers.push(server),
                    Err(error) => plugin
                        .diagnostics
                        .push(format!("{manifest_name}: mcpServers.{name}: {error}")),
                }
            }
        }
        _ => plugin.diagnostics.push(format!(
            "{manifest_name}: mcpServers must be an object of servers by name"
        )),
    }
    Ok(plugin)
}

/// From a manifest's form to ACP's.
fn mcp_server(name: &str, server: &Value) -> Result<Json> {
    ensure!(
        !server.to_string().contains("_PLUGIN_ROOT}"),
        "a plugin's own files are not on runners, so it must be installed there"
    );
    let pairs = |key: &str| -> Vec<_> {
        server[key]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect()
    };
    Ok(Json::of(&match (&server["command"], &server["url"]) {
        (Value::String(command), _) => {
            json!({"name": name, "command": command, "args": server["args"].as_array().unwrap_or(&Vec::new()), "env": pairs("env")})
        }
        (_, Value::String(url)) => {
            json!({"name": name, "type": if server["type"] == "sse" { "sse" } else { "http" }, "url": url, "headers": pairs("headers")})
        }
        _ => bail!("it needs a command or a url"),
    }))
}

/// UTF-8, or what a byte-order mark says, with Unix line ends.
fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!damaged, "it is not UTF-8; save it as that");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
