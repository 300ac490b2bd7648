//! Reads the parts that are written in Markdown: commands, skills and agents.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use daybook_domain::{PluginCommand, bundle};
use serde_json::{Map, Value};

use super::{
    Reader,
    archive::{File, has_extension, listed_path, under},
    document::Document,
    manifest::listed,
};

/// Agents refuse a skill with a longer one.
const SKILL_NAME_CHARS: usize = 64;

impl Reader<'_> {
    pub(super) fn read_commands(&mut self) -> Result<()> {
        for (path, name) in self.markdown_files("commands")? {
            let command = self.document_at(&path);
            if let Err(error) = command.and_then(|command| self.add_command(&name, &command)) {
                self.leave_out(path.display(), error);
            }
        }
        let by_name = listed(&self.manifest["commands"]).iter();
        for (name, entry) in by_name.filter_map(Value::as_object).flatten() {
            let command = self.listed_command(entry);
            if let Err(error) = command.and_then(|command| self.add_command(name, &command)) {
                self.leave_out(format!("commands.{name}"), error);
            }
        }
        Ok(())
    }

    pub(super) fn read_skills(&mut self, shares_folder: bool) -> Result<()> {
        let mut folders = BTreeSet::new();
        if !shares_folder {
            folders = self.skill_folders(Path::new("skills"));
        }
        for entry in self.listed_paths("skills")? {
            let found = self.skill_folders(&entry);
            if found.is_empty() {
                self.leave_out(entry.display(), "there is no SKILL.md there");
            }
            folders.extend(found);
        }
        if folders.is_empty() && self.files.contains_key(Path::new(bundle::SKILL)) {
            folders.insert(PathBuf::new());
        }
        for path in self.files.keys() {
            let is_loose = path.parent() == Some(Path::new("skills")) && !shares_folder;
            let is_read = folders.contains(Path::new("skills")) || path.ends_with("README.md");
            if is_loose && !is_read && has_extension(path, "md") {
                self.leave_out(path.display(), "a skill is a folder with a SKILL.md");
            }
        }
        for folder in folders {
            if let Err(error) = self.add_skill(&folder) {
                self.leave_out(folder.join(bundle::SKILL).display(), error);
            }
        }
        Ok(())
    }

    pub(super) fn read_agents(&mut self) -> Result<()> {
        for (path, name) in self.markdown_files("agents")? {
            if let Err(error) = self.add_agent(&path, &name) {
                self.leave_out(path.display(), error);
            }
        }
        Ok(())
    }

    /// A manifest can give a command as `{source}` or `{content}`.
    fn listed_command(&mut self, entry: &Value) -> Result<Document> {
        let mut command = match (entry["source"].as_str(), entry["content"].as_str()) {
            (Some(source), _) => self.document_at(&listed_path(source)?)?,
            (None, content) => {
                let content = content.context("it needs a source or a content")?;
                self.document(content, Path::new("the manifest"))?
            }
        };
        if entry["description"].is_string() {
            let description = entry["description"].clone();
            command
                .front_matter
                .insert("description".into(), description);
        }
        Ok(command)
    }

    fn add_command(&mut self, name: &str, command: &Document) -> Result<()> {
        let path = listed_path(&format!("{}.md", name.replace(':', "/")))?;
        self.add_prompt(name, command, &command.body)?;
        let file = File::text(command.write(name, command.description()));
        self.give_agents(Path::new("commands").join(path), file)
    }

    /// Makes it something that `plugins:activateCommand` can submit.
    fn add_prompt(&mut self, name: &str, document: &Document, body: &str) -> Result<()> {
        ensure!(
            !self.has_command(name),
            "another command is already named {name}"
        );
        self.plugin.commands.push(PluginCommand {
            name: name.into(),
            description: document.short_description().into(),
            body: body.into(),
            arguments: document.arguments(),
        });
        Ok(())
    }

    fn has_command(&self, name: &str) -> bool {
        let commands = &self.plugin.commands;
        commands.iter().any(|command| command.name == name)
    }

    /// A skill is a command too, unless it says otherwise.
    fn add_skill(&mut self, folder: &Path) -> Result<()> {
        let mut skill = self.document_at(&folder.join(bundle::SKILL))?;
        let folder_name = folder.file_name().and_then(|name| name.to_str());
        let name = folder_name.or(skill.text("name"));
        let name = skill_name(name.unwrap_or(self.plugin.id.as_str()))?;
        ensure!(
            !self.plugin.skills.contains(&name),
            "another skill is already named {name}"
        );
        let mut own_files = under(self.files, folder);
        own_files.retain(|path, _| {
            !path.ends_with(bundle::SKILL) && !path.starts_with(".claude-plugin")
        });
        let in_place = format!(
            "{}\n\nRelative paths in these instructions start at {}",
            skill.body,
            self.path_in_run(folder)
        );
        // An agent loads a copy of the folder, which has other neighbours.
        if skill.body.contains("../") {
            skill.body.clone_from(&in_place);
        }
        let body = if own_files.is_empty() {
            &skill.body
        } else {
            &in_place
        };
        if skill.flag("disable-model-invocation") == Some(true) {
            skill.body = body.clone();
            return self.add_command(&name, &skill);
        }
        if skill.flag("user-invocable") != Some(false) && !self.has_command(&name) {
            self.add_prompt(&name, &skill, body)?;
        }

        let text = skill.write(&name, skill.short_description());
        own_files.insert(bundle::SKILL.into(), File::text(text));
        for (path, file) in own_files {
            self.give_agents(Path::new(bundle::SKILLS).join(&name).join(path), file)?;
        }
        self.plugin.skills.push(name);
        Ok(())
    }

    fn add_agent(&mut self, path: &Path, file_name: &str) -> Result<()> {
        let agent = self.document_at(path)?;
        let name = skill_name(agent.text("name").unwrap_or(file_name))?;
        ensure!(
            !self.plugin.agents.contains(&name),
            "another agent is already named {name}"
        );
        let file = File::text(agent.write(&name, agent.description()));
        self.give_agents(format!("agents/{name}.md").into(), file)?;
        self.plugin.agents.push(name);
        Ok(())
    }

    fn document_at(&mut self, path: &Path) -> Result<Document> {
        let file = self.files.get(path).context("there is no such file")?;
        self.document(&file.decode()?, path)
    }

    fn document(&mut self, text: &str, path: &Path) -> Result<Document> {
        // Its servers are given to the agent as the session's own, so their tools have other names.
        let tool_prefix = format!("mcp__plugin_{}_", self.plugin.id);
        let mut document = Document::read(&text.replace(&tool_prefix, "mcp__"))?;
        let folder = self.path_in_run(path.parent().unwrap_or(path));
        document.body = self
            .with_placeholders(&document.body)
            .replace("${CLAUDE_SKILL_DIR}", &folder);
        if document.body.contains("${user_config.") {
            self.leave_out(path.display(), "`${user_config.KEY}` is not filled in");
        }
        self.name_ignored_keys(&document.front_matter, path);
        Ok(document)
    }

    fn name_ignored_keys(&mut self, front_matter: &Map<String, Value>, path: &Path) {
        for key in front_matter.keys() {
            match key.as_str() {
                "allowed-tools" | "permissionMode" => self.note(&format!(
                    "`{key}` is ignored: the session's permissions decide what is approved"
                )),
                "hooks" | "mcpServers" | "memory" | "isolation" | "paths" => {
                    self.leave_out(path.display(), format!("its `{key}` is not supported"));
                }
                _ => {}
            }
        }
    }

    fn path_in_run(&self, folder: &Path) -> String {
        let path = format!("{}/{}", self.plugin.id.root_placeholder(), folder.display());
        path.trim_end_matches('/').into()
    }

    /// Those that the manifest lists under `key`, or else those in the folder of that name. Each
    /// has its name: `api/test.md` is `api:test`.
    fn markdown_files(&mut self, key: &str) -> Result<BTreeMap<PathBuf, String>> {
        let is_default = self.manifest[key].is_null();
        let mut entries = self.listed_paths(key)?;
        if is_default {
            entries.push(key.into());
        }
        let mut found = BTreeMap::new();
        for entry in entries {
            let mut paths: Vec<_> = self.paths_under(&entry).collect();
            paths.retain(|path| has_extension(path, "md"));
            if paths.is_empty() && !is_default {
                self.leave_out(entry.display(), "there is no Markdown file there");
            }
            for path in paths {
                let name = match path.strip_prefix(key).or(path.strip_prefix(&entry)) {
                    Ok(name) if name.file_name().is_some() => name,
                    Ok(_) | Err(_) => Path::new(path.file_name().unwrap_or_default()),
                };
                let name = name.with_extension("").to_string_lossy().replace('/', ":");
                found.insert(path, name);
            }
        }
        Ok(found)
    }

    fn listed_paths(&mut self, key: &str) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in listed(&self.manifest[key]) {
            match entry {
                Value::String(path) => paths.push(listed_path(path)?),
                Value::Object(_) if key == "commands" => {}
                _ => self.leave_out(key, format!("{entry} is not a path")),
            }
        }
        Ok(paths)
    }

    /// What is inside a skill's folder is that skill's, even another SKILL.md.
    fn skill_folders(&self, top: &Path) -> BTreeSet<PathBuf> {
        let mut all = BTreeSet::new();
        for path in self.paths_under(top) {
            if path.ends_with(bundle::SKILL) {
                all.extend(path.parent().map(PathBuf::from));
            }
        }
        let is_outermost =
            |folder: &&PathBuf| !folder.ancestors().skip(1).any(|outer| all.contains(outer));
        all.iter().filter(is_outermost).cloned().collect()
    }

    fn paths_under(&self, top: &Path) -> impl Iterator<Item = PathBuf> {
        let from_top = self.files.range(top.to_owned()..);
        let paths = from_top.map(|(path, _)| path.clone());
        paths.take_while(move |path| path.starts_with(top))
    }
}

/// In lower case, with hyphens between its words, as every agent takes it.
fn skill_name(name: &str) -> Result<String> {
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let name = words.join("-");
    ensure!(
        (1..=SKILL_NAME_CHARS).contains(&name.chars().count()),
        "its name must have 1 to {SKILL_NAME_CHARS} letters and digits"
    );
    Ok(name)
}
