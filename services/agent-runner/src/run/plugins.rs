//! Puts a session's plugins into its HOME, and their paths in place of their placeholders.

use std::{
    collections::HashSet,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use daybook_config::Adapter;
use daybook_domain::{Fields, Json, PluginFiles, PluginId, bundle, sha256, to_json};
use daybook_sandbox::Env;
use daybook_workspace::{HOME, Workspace};

use super::context::RunContext;
use crate::user::UserSetup;

/// Under HOME. Each plugin's bundle is unpacked anew whenever the agent starts.
const BUNDLES: &str = ".daybook/plugins";
const DATA: &str = ".daybook/plugin-data";

/// The session's plugins that are in place.
pub struct Plugins {
    workspace: Arc<Workspace>,
    installed: Vec<PluginId>,
    removed: Vec<PluginId>,
}

struct Unpacker {
    workspace: Arc<Workspace>,
    skills_dir: Option<PathBuf>,
    skill_names: HashSet<String>,
}

impl Plugins {
    pub async fn install(
        run: &RunContext,
        adapter: &Adapter,
        workspace: &Arc<Workspace>,
        user: &mut UserSetup,
    ) -> Result<Self> {
        let mut plugins = Self {
            workspace: workspace.clone(),
            installed: Vec::new(),
            removed: Vec::new(),
        };
        let mut unpacker = Unpacker {
            workspace: workspace.clone(),
            skills_dir: adapter.skills_dir.as_ref().map(PathBuf::from),
            skill_names: HashSet::new(),
        };
        if let Some(skills) = &adapter.skills_dir
            && !run.settings().plugins.is_empty()
        {
            workspace
                .dir()
                .replace_folder(&Path::new(HOME).join(skills))?;
            unpacker.skill_names.extend(user.link_entries_of(skills));
        }
        for PluginFiles { id, hash } in &run.settings().plugins {
            let bundle = run.store.download_plugin(id).await?;
            if bundle.is_empty() {
                let reason = format!("the plugin {id} was removed, so the agent starts without it");
                run.outbox.push(run.masker.fault("plugin", &reason));
                plugins.removed.push(id.clone());
            } else {
                ensure!(
                    sha256(&bundle) == hash.as_str(),
                    "the plugin {id} is damaged"
                );
                plugins.installed.push(id.clone());
            }
            let id = id.clone();
            let unpack = move || {
                let unpacked = unpacker.unpack(&id, &bundle);
                unpacked.with_context(|| format!("cannot unpack the plugin {id}"))?;
                anyhow::Ok(unpacker)
            };
            unpacker = tokio::task::spawn_blocking(unpack).await??;
        }
        Ok(plugins)
    }

    /// Without those that need the files of a plugin that was removed.
    pub fn mcp_servers(&self, configured: &[Json]) -> Result<Vec<Json>> {
        let mut servers = Vec::new();
        for server in configured {
            if self.removed.iter().any(|id| id.is_named_in(server.text())) {
                continue;
            }
            let mut text = server.text().to_owned();
            for id in &self.installed {
                text = fill_in(&text, id, &self.workspace, in_json);
            }
            let text = text
                .replace(bundle::PROJECT_DIR, &in_json(self.workspace.cwd()))
                .replace(bundle::HOME_DIR, &in_json(&home(&self.workspace)));
            servers.push(Json::from_text(&text)?);
        }
        Ok(servers)
    }

    pub fn add_variable(&self, adapter: &Adapter, env: &mut Env) {
        let Some(name) = &adapter.plugin_dirs_env else {
            return;
        };
        let mut folders = Vec::from_iter(env.get(name).cloned());
        for id in &self.installed {
            let folder = home(&self.workspace).join(bundle_folder(id));
            folders.push(as_is(&folder.join(bundle::FOR_AGENTS)));
        }
        if !folders.is_empty() {
            env.insert(name.clone(), folders.join(":"));
        }
    }
}

/// For a prompt that a plugin's command has made.
pub fn fill_in_prompt(blocks: &mut [Fields], plugins: &[PluginFiles], workspace: &Workspace) {
    for block in blocks {
        for PluginFiles { id, .. } in plugins {
            if let Some(text) = block.text_of("text")
                && id.is_named_in(text)
                && let Ok(filled) = Json::from_text(&fill_in(text, id, workspace, in_json))
            {
                block.insert("text", &filled);
            }
        }
    }
}

impl Unpacker {
    /// An empty bundle only removes what an earlier run unpacked.
    fn unpack(&mut self, id: &PluginId, bundle: &[u8]) -> Result<()> {
        let dir = self.workspace.dir().clone();
        let folder = Path::new(HOME).join(bundle_folder(id));
        dir.replace_folder(&folder)?;
        if bundle.is_empty() {
            return Ok(());
        }
        dir.make_folder(&Path::new(HOME).join(DATA).join(id.as_str()))?;

        let taken = self.skill_names.clone();
        for entry in tar::Archive::new(zstd::Decoder::new(bundle)?).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            let mode = entry.header().mode()?;
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            if let Ok(loaded) = path.strip_prefix(bundle::FOR_AGENTS) {
                content = self.fill_in_file(id, loaded, content);
                if let Ok(in_skills) = loaded.strip_prefix(bundle::SKILLS) {
                    self.copy_for_skill(id, in_skills, &content, mode, &taken)?;
                }
            }
            dir.write_with_mode(&folder.join(path), &content, mode)?;
        }
        Ok(())
    }

    fn fill_in_file(&self, id: &PluginId, path: &Path, content: Vec<u8>) -> Vec<u8> {
        let Ok(text) = str::from_utf8(&content) else {
            return content;
        };
        if path == Path::new(bundle::HOOKS) {
            fill_in(text, id, &self.workspace, in_json).into()
        } else if path.extension().is_some_and(|extension| extension == "md") {
            let filled = fill_in(text, id, &self.workspace, as_is);
            let cwd = as_is(self.workspace.cwd());
            filled.replace(bundle::PROJECT_DIR, &cwd).into()
        } else {
            content
        }
    }

    /// `path` begins with the skill's name. All plugins share the agent's folder of skills, so a
    /// name that is `taken` gets the plugin's in front.
    fn copy_for_skill(
        &mut self,
        id: &PluginId,
        path: &Path,
        content: &[u8],
        mode: u32,
        taken: &HashSet<String>,
    ) -> Result<()> {
        let Some(skills) = &self.skills_dir else {
            return Ok(());
        };
        let mut parts = path.iter();
        let own_name = parts.next().unwrap_or_default().to_string_lossy();
        let mut name = own_name.to_string();
        let mut content = content.to_vec();
        if taken.contains(&name) {
            name = format!("{id}-{name}");
            if parts.as_path() == Path::new(bundle::SKILL) {
                let text = String::from_utf8(content)?;
                content = text
                    .replacen(&to_json(&own_name), &to_json(&name), 1)
                    .into();
            }
        }
        let copy = Path::new(HOME)
            .join(skills)
            .join(&name)
            .join(parts.as_path());
        self.workspace
            .dir()
            .write_with_mode(&copy, &content, mode)?;
        self.skill_names.insert(name);
        Ok(())
    }
}

fn fill_in(text: &str, id: &PluginId, workspace: &Workspace, spell: fn(&Path) -> String) -> String {
    let root = home(workspace).join(bundle_folder(id)).join(bundle::ROOT);
    let data = home(workspace).join(DATA).join(id.as_str());
    text.replace(&id.root_placeholder(), &spell(&root))
        .replace(&id.data_placeholder(), &spell(&data))
}

/// As the sandbox shows it.
fn home(workspace: &Workspace) -> PathBuf {
    workspace.root().join(HOME)
}

fn bundle_folder(id: &PluginId) -> PathBuf {
    Path::new(BUNDLES).join(id.as_str())
}

fn as_is(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn in_json(path: &Path) -> String {
    let quoted = to_json(&path.to_string_lossy());
    quoted[1..quoted.len() - 1].into()
}
