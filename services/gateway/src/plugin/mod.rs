//! Reads a plugin in Claude Code's format. Each part is added to the plugin, or named as left out.
//!
//! No agent is pointed at the plugin's own files. It gets a second plugin that is written here, of
//! only the parts that were read, so what is not understood cannot approve a tool.

mod archive;
mod document;
mod folder;
mod hooks;
mod manifest;
mod prompts;
mod servers;
#[cfg(test)]
mod tests;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use daybook_domain::{
    BlobId, Plugin, PluginId, bundle,
    limit::{PLUGIN_BYTES, PLUGIN_FILES},
    sha256,
};
pub use folder::pack;
use serde_json::{Value, json};

use self::{
    archive::{File, Files, listed_path},
    manifest::{Located, listed},
};

/// Parts that no session can use, by their keys in the manifest.
const UNSUPPORTED_KEYS: [(&str, &str); 7] = [
    ("lspServers", "LSP servers"),
    ("outputStyles", "output styles"),
    ("monitors", "monitors"),
    ("themes", "themes"),
    ("workflows", "workflows"),
    ("settings", "settings"),
    ("channels", "channels"),
];
/// The same, by their default file or folder and the extension of their files.
const UNSUPPORTED_FILES: [(&str, &str, &str); 7] = [
    (".lsp.json", "json", "LSP servers"),
    ("output-styles", "md", "output styles"),
    ("monitors", "json", "monitors"),
    ("themes", "json", "themes"),
    ("workflows", "js", "workflows"),
    ("settings.json", "json", "settings"),
    ("bin", "", "programs for the PATH"),
];

pub struct ReadPlugin {
    pub plugin: Plugin,
    /// What a run is given, if it needs any files. See [`bundle`].
    pub bundle: Option<Vec<u8>>,
}

/// `archive` is a tar.gz of a plugin's or a marketplace's folder, or of a folder that holds only
/// that. `secrets` are the names of the tenant's.
pub fn read(archive: &[u8], name: Option<&str>, secrets: &[String]) -> Result<ReadPlugin> {
    let located = manifest::locate(&archive::unpack(archive)?, name)?;
    let Located {
        files, manifest, ..
    } = &located;
    let id = manifest["name"].as_str().context("its name is not text")?;
    let id: PluginId = id.parse().context("its name")?;
    let text = |key: &str| manifest[key].as_str().map(String::from);
    let mut reader = Reader {
        files,
        manifest,
        plugin: Plugin {
            version: text("version"),
            description: text("description"),
            ..Plugin::new(id)
        },
        for_agents: Files::new(),
        bytes_for_agents: 0,
    };
    reader.read_commands()?;
    reader.read_skills(located.shares_folder)?;
    reader.read_agents()?;
    reader.read_hooks()?;
    reader.read_servers(secrets)?;
    reader.name_the_rest();
    reader.finish()
}

struct Reader<'a> {
    files: &'a Files,
    manifest: &'a Value,
    plugin: Plugin,
    /// The plugin that is written for agents.
    for_agents: Files,
    bytes_for_agents: usize,
}

/// An object of the manifest or of a JSON file, and which that is.
struct Config {
    place: String,
    value: Value,
}

impl Reader<'_> {
    fn leave_out(&mut self, place: impl Display, why: impl Display) {
        self.plugin.diagnostics.push(format!("{place}: {why:#}"));
    }

    fn note(&mut self, note: &str) {
        if !self.plugin.notes.iter().any(|known| known == note) {
            self.plugin.notes.push(note.into());
        }
    }

    fn give_agents(&mut self, path: PathBuf, file: File) -> Result<()> {
        // Skills within skills are copied more than once.
        self.bytes_for_agents += file.bytes.len();
        ensure!(
            self.bytes_for_agents <= 2 * PLUGIN_BYTES && self.for_agents.len() <= PLUGIN_FILES,
            archive::too_large()
        );
        self.for_agents.insert(path, file);
        Ok(())
    }

    /// Puts Daybook's placeholders in place of Claude Code's.
    fn with_placeholders(&self, text: &str) -> String {
        let id = &self.plugin.id;
        text.replace("${CLAUDE_PLUGIN_ROOT}", &id.root_placeholder())
            .replace("${KIMI_PLUGIN_ROOT}", &id.root_placeholder())
            .replace("${CLAUDE_PLUGIN_DATA}", &id.data_placeholder())
    }

    /// For `hooks` and `mcpServers`: the default file, and then the manifest's files and objects.
    fn configs(&mut self, key: &str, default: &str) -> Result<Vec<Config>> {
        let mut paths = Vec::new();
        if self.files.contains_key(Path::new(default)) {
            paths.push(PathBuf::from(default));
        }
        let mut inline = Vec::new();
        for value in listed(&self.manifest[key]) {
            match value {
                Value::String(path) if path.ends_with(".mcpb") || path.ends_with(".dxt") => {
                    self.leave_out(path, "MCP bundles are not supported");
                }
                Value::String(path) if paths.contains(&listed_path(path)?) => {}
                Value::String(path) => paths.push(listed_path(path)?),
                Value::Object(_) => inline.push(Config {
                    place: "the manifest".into(),
                    value: value.clone(),
                }),
                _ => self.leave_out(key, format!("{value} is neither a path nor an object")),
            }
        }
        let mut configs = Vec::new();
        for path in paths {
            let file = self.files.get(&path).context("there is no such file");
            match file.and_then(manifest::read_object) {
                Ok(object) => configs.push(Config {
                    place: path.display().to_string(),
                    value: object.into(),
                }),
                Err(error) => self.leave_out(path.display(), error),
            }
        }
        configs.extend(inline);
        // The object may or may not be wrapped in its key.
        for config in &mut configs {
            if config.value[key].is_object() {
                config.value = config.value[key].take();
            }
        }
        Ok(configs)
    }

    fn name_the_rest(&mut self) {
        for (key, what) in UNSUPPORTED_KEYS {
            let places = [&self.manifest[key], &self.manifest["experimental"][key]];
            if places.iter().any(|value| !listed(value).is_empty()) {
                self.leave_out(key, format!("{what} are not supported"));
            }
        }
        for (place, extension, what) in UNSUPPORTED_FILES {
            let mut paths = self.files.keys().filter(|path| path.starts_with(place));
            if paths.any(|path| path.extension().unwrap_or_default() == extension) {
                self.leave_out(place, format!("{what} are not supported"));
            }
        }
        for dependency in listed(&self.manifest["dependencies"]) {
            if let Some(name) = dependency.as_str().or(dependency["name"].as_str()) {
                self.note(&format!(
                    "it depends on the plugin {name}; install that too"
                ));
            }
        }
        if let Some(list) = self.files.get(Path::new(folder::NOT_PACKED)) {
            let list = String::from_utf8_lossy(&list.bytes);
            let lines = list.lines().map(String::from);
            self.plugin.diagnostics.extend(lines);
        }
        if !self.plugin.agents.is_empty() || !self.plugin.hooks.is_empty() {
            self.note("only Claude Code uses a plugin's agents and hooks");
        }
    }

    fn finish(self) -> Result<ReadPlugin> {
        let mut plugin = self.plugin;
        if !plugin.needs_files() {
            return Ok(ReadPlugin {
                plugin,
                bundle: None,
            });
        }
        let mut for_agents = self.for_agents;
        let manifest = File::text(json!({"name": plugin.id}).to_string());
        for_agents.insert(manifest::MANIFESTS[1].into(), manifest);
        let mut all = Files::new();
        for (folder, files) in [
            (bundle::ROOT, self.files),
            (bundle::FOR_AGENTS, &for_agents),
        ] {
            for (path, file) in files {
                all.insert(Path::new(folder).join(path), file.clone());
            }
        }
        let bundle = archive::write_tar(&all, zstd::Encoder::new(Vec::new(), 0)?)?.finish()?;
        plugin.files = Some(BlobId::known(sha256(&bundle)));
        Ok(ReadPlugin {
            plugin,
            bundle: Some(bundle),
        })
    }
}
