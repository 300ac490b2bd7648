//! What `daybook dev` lends an agent of its user's own: instructions, skills, settings, MCP servers
//! and variables. Files are copied, and folders are linked and cannot be changed.

mod clouds;
pub mod mise;
mod programs;
mod settings;

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Component, Path, PathBuf},
};

use daybook_config::Adapter;
use daybook_mask::secrets_in_environment;
use daybook_sandbox::Env;
use serde_json::Value;
use walkdir::WalkDir;

pub use self::settings::merge_files;
use crate::login;

/// As far as `skills/NAME/scripts/FILE`, each of which a manager of dotfiles may have linked.
const LINK_DEPTH: usize = 3;

/// The keys of the maps are paths under HOME.
#[derive(Default)]
pub struct UserSetup {
    pub settings: BTreeMap<String, Vec<u8>>,
    /// Markdown, in which no word is taken for a key or a model's address.
    pub instructions: BTreeMap<String, Vec<u8>>,
    pub links: BTreeMap<String, PathBuf>,
    /// The user's own files.
    pub logins: BTreeMap<String, PathBuf>,
    /// For the sandbox to read.
    pub paths: Vec<PathBuf>,
    pub env: Env,
    pub secrets: Vec<String>,
    /// What could not be lent, and why.
    pub problems: Vec<String>,
}

/// The user's home, as their agent finds its way in it.
struct Home<'a> {
    path: &'a Path,
    adapter: &'a Adapter,
}

impl UserSetup {
    /// `project` is the working directory, if that is one of the user's.
    pub fn read(home: &Path, adapter: &Adapter, project: Option<&Path>) -> Self {
        let home = Home {
            path: home,
            adapter,
        };
        let mut setup = Self::default();
        for name in &adapter.login {
            if let Ok(original) = home.find(name).canonicalize() {
                setup.logins.insert(name.clone(), original);
            }
        }
        let mut parsed = Vec::new();
        for name in &adapter.user_files {
            let original = home.find(name);
            if original.is_dir() {
                setup.link(name, &original);
            } else if name.ends_with(".md") {
                setup.add_instructions(name, &home);
            } else if let Ok(content) = fs::read(&original) {
                match settings::select(name, content, adapter, project) {
                    Ok(selected) => {
                        setup.settings.insert(name.clone(), selected.content);
                        parsed.push(selected.value);
                    }
                    Err(error) => setup.problems.push(format!(
                        "the agent runs without {}: {error:#}",
                        original.display()
                    )),
                }
            }
        }
        let parsed = Value::Array(parsed);
        programs::lend(&mut setup, &parsed, home.path);
        setup.add_variables(adapter, &parsed);
        clouds::lend(&mut setup, adapter, &parsed, home.path);

        setup
            .secrets
            .extend(secrets_in_environment(setup.env.clone().into_iter()));
        for content in setup.settings.values() {
            setup
                .secrets
                .extend(login::keys_in_settings(&String::from_utf8_lossy(content)));
        }
        setup
    }

    fn link(&mut self, name: &str, original: &Path) {
        let Ok(real) = original.canonicalize() else {
            return;
        };
        for entry in WalkDir::new(&real)
            .max_depth(LINK_DEPTH)
            .into_iter()
            .flatten()
        {
            // A link in what was downloaded must not open the rest of the user's files.
            let is_lent = |target: &Path| {
                target
                    .extension()
                    .is_some_and(|ending| ending == "md" || ending == "toml")
                    || target.join("SKILL.md").is_file()
                    || (entry.depth() == 1 && target.is_file())
            };
            if entry.path_is_symlink()
                && let Ok(target) = entry.path().canonicalize()
                && is_lent(&target)
            {
                self.paths.push(target);
            }
        }
        self.paths.extend([original.into(), real.clone()]);
        self.links.insert(name.into(), real);
    }

    /// Links each entry of a folder in place of the folder, so that others can be put beside them.
    /// Returns their names.
    pub fn link_entries_of(&mut self, folder: &str) -> Vec<String> {
        let Some(real) = self.links.remove(folder) else {
            return Vec::new();
        };
        let mut names = Vec::new();
        for entry in fs::read_dir(real).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            self.links.insert(format!("{folder}/{name}"), entry.path());
            names.push(name);
        }
        names
    }

    /// With the files that it imports, as `@notes.md`.
    fn add_instructions(&mut self, name: &str, home: &Home) {
        if self.instructions.contains_key(name) {
            return;
        }
        let Ok(content) = fs::read(home.find(name)) else {
            return;
        };
        let text = String::from_utf8_lossy(&content).into_owned();
        self.instructions.insert(name.into(), content);
        let imports = text
            .split_whitespace()
            .filter_map(|word| word.strip_prefix('@'));
        for import in imports.filter(|import| import.ends_with(".md")) {
            let path = match import.strip_prefix("~/") {
                Some(in_home) => PathBuf::from(in_home),
                None => Path::new(name).with_file_name(import),
            };
            if path.is_absolute() {
                self.paths.push(path);
            } else if let Some(name) = under_home(&path) {
                self.add_instructions(&name, home);
            }
        }
    }

    /// Those of `user_env`, and those that the settings refer to.
    fn add_variables(&mut self, adapter: &Adapter, parsed: &Value) {
        let texts = settings::strings(parsed);
        for (name, value) in variables() {
            let is_listed =
                adapter
                    .user_env
                    .iter()
                    .any(|pattern| match pattern.strip_suffix('*') {
                        Some(start) => name.starts_with(start),
                        None => name == *pattern,
                    });
            let is_named = texts
                .iter()
                .any(|(_, text)| settings::refers_to(text, &name));
            // A model's key has a stand-in, and a run has folders of its own.
            let is_withheld = adapter.pass_env.contains(&name)
                || name.starts_with("DAYBOOK_")
                || name.starts_with("XDG_")
                || adapter
                    .user_dirs
                    .values()
                    .any(|place| split_place(place).0 == name);
            if (is_listed || is_named) && !is_withheld {
                self.env.insert(name, value);
            }
        }
    }
}

impl Home<'_> {
    /// Where the user has what a run has at `name` under its HOME.
    fn find(&self, name: &str) -> PathBuf {
        // The longest start of the name comes first.
        for (start, place) in self.adapter.user_dirs.iter().rev() {
            let (variable, below) = split_place(place);
            if let Ok(rest) = Path::new(name).strip_prefix(start)
                && let Some(folder) = env::var_os(variable).filter(|folder| !folder.is_empty())
            {
                let mut path = PathBuf::from(folder);
                path.extend(Path::new(below).iter().chain(rest));
                return path;
            }
        }
        self.path.join(name)
    }
}

/// The variable and the path of `$NAME/path`.
fn split_place(place: &str) -> (&str, &str) {
    let place = place.trim_start_matches('$');
    place.split_once('/').unwrap_or((place, ""))
}

/// Without `.` and `..`. `None` if it leads out.
fn under_home(path: &Path) -> Option<String> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            Component::ParentDir | Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    plain.to_str().map(String::from)
}

/// Those of the runner that have a value.
fn variables() -> impl Iterator<Item = (String, String)> {
    env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(_, value)| !value.is_empty())
}
