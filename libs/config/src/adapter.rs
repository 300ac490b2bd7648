//! How to start one kind of agent.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, ensure};
use daybook_domain::{HostPattern, Steering, Tool};
use serde::Deserialize;

const PRESETS: &str = include_str!("../presets.toml");

/// In `command` and `env`, `{home}`, `{cwd}`, `{cwd_json}`, `{random}` and `{daybook}` are filled
/// in for each run.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adapter {
    pub command: Vec<String>,
    /// The npm package that has the command.
    pub package: Option<String>,
    /// Whose models it calls, as traces name them. The default is the adapter's own name.
    pub provider: Option<String>,
    pub env: BTreeMap<String, String>,
    /// From the tenant's secret of that name, else from the runner's environment. Masked in events.
    pub pass_env: Vec<String>,
    /// Where those keys may go. With any, the agent gets only stand-ins for them.
    pub key_hosts: Vec<HostPattern>,
    /// From the runner's environment, and not masked: for a region or a model's name.
    pub plain_env: Vec<String>,
    /// Files to copy into each session's HOME. The key is the path there, and the value the source.
    pub files: BTreeMap<String, PathBuf>,
    /// As `files`, with the content given here.
    pub write: BTreeMap<String, String>,
    /// Readable in the sandbox, besides the system's folders.
    pub read: Vec<PathBuf>,
    /// Under HOME: saved in checkpoints.
    pub state: Vec<String>,
    /// Under HOME. `daybook dev` keeps these JSON files in step with the user's own.
    pub login: Vec<String>,
    /// Where the agent refreshes a login. Only a refresh that is seen there reaches the user's
    /// file.
    pub login_hosts: Vec<HostPattern>,
    /// Paths in a project from which the agent starts programs unasked, each with the words that
    /// show that it does. With no words, any content does. `None` stands for those of every preset.
    pub project_programs: Option<BTreeMap<String, Vec<String>>>,
    /// Under HOME. `daybook dev` copies the user's own files, and links their folders.
    pub user_files: Vec<String>,
    /// Where a variable moves a path under HOME to: `$NAME`, and perhaps a path below that.
    pub user_dirs: BTreeMap<String, String>,
    /// For a JSON or TOML file of `user_files`: the only settings to copy, as dotted paths. `*` is
    /// any name, and `{project}` the working directory or one above it.
    pub user_only: BTreeMap<String, Vec<String>>,
    /// As `user_only`, for the settings to leave out.
    pub user_except: BTreeMap<String, Vec<String>>,
    /// Variables that `daybook dev` passes on as they are. A name may end in `*`.
    pub user_env: Vec<String>,
    /// For each cloud, the variables or settings by which a user has the agent call it. Only then
    /// does `daybook dev` lend their login there.
    pub user_clouds: BTreeMap<Cloud, Vec<String>>,
    /// What to `authenticate` with if the agent demands it. `None` tries all that it offers.
    pub auth_methods: Option<Vec<String>>,
    /// The agent can load its state only in the directory where it was saved, and reports no error
    /// elsewhere.
    pub same_cwd: bool,
    /// Under HOME: where the agent looks for skills. Those of the session's plugins are put there.
    pub skills_dir: Option<String>,
    /// The variable in which the agent takes the folders of plugins in Claude Code's format.
    pub plugin_dirs_env: Option<String>,
    /// How the agent takes words in the middle of a turn, if it does and does not say so.
    pub steering: Option<Steering>,
    /// The agent drops a prompt's images if it also has a resource or a link.
    pub images_alone: bool,
    /// The modes in which the agent still asks. Under `deny` or `ask` rules, only these are used.
    pub asking_modes: Vec<String>,
    /// What makes the agent ask about a tool, for a session that has `deny` or `ask` rules for it.
    pub ask_about: BTreeMap<Tool, AskAbout>,
}

/// Each entry is merged with the adapter's own, so it must be JSON, or TOML in such a file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AskAbout {
    pub env: BTreeMap<String, String>,
    pub write: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Aws,
    Google,
}

impl Adapter {
    /// An adapter of the operator's own may well start one of the presets' agents.
    pub fn project_programs(&self) -> BTreeMap<String, Vec<String>> {
        if let Some(own) = &self.project_programs {
            return own.clone();
        }
        let presets: BTreeMap<String, Self> = toml::from_str(PRESETS).expect("they are valid");
        let mut all: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (path, words) in presets
            .into_values()
            .filter_map(|preset| preset.project_programs)
            .flatten()
        {
            all.entry(path).or_default().extend(words);
        }
        all
    }
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            !self.command.is_empty(),
            "command: name the program that speaks ACP"
        );
        check_under_home("state", &self.state)?;
        check_under_home("login", &self.login)?;
        check_under_home("skills_dir", &self.skills_dir)?;
        check_under_home("user_files", &self.user_files)?;
        check_under_home("user_dirs", self.user_dirs.keys())?;
        for place in self.user_dirs.values() {
            ensure!(
                place.starts_with('$'),
                "user_dirs: {place:?} must begin with `$NAME`"
            );
        }
        check_under_home("files", self.files.keys())?;
        check_under_home("write", self.write.keys())?;
        for settings in self.ask_about.values() {
            check_under_home("ask_about", settings.write.keys())?;
        }
        for path in &self.read {
            ensure!(path.is_absolute(), "read: {path:?} is not an absolute path");
        }
        Ok(())
    }
}

fn check_under_home<'a>(key: &str, paths: impl IntoIterator<Item = &'a String>) -> Result<()> {
    for path in paths {
        let stays_inside = Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        ensure!(
            stays_inside && !path.is_empty(),
            "{key}: {path:?} must be a path under HOME, without `..`"
        );
    }
    Ok(())
}

/// The file overrides a preset key by key, and inside tables such as `env` entry by entry. So
/// adding one variable does not remove those that make the agent ask for approval.
pub(crate) fn add_presets(adapters: &mut toml::Table) {
    let presets = PRESETS.parse().expect("the presets are valid TOML");
    add_defaults(adapters, presets);
}

fn add_defaults(table: &mut toml::Table, defaults: toml::Table) {
    for (key, default) in defaults {
        match (table.get_mut(&key), default) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(inner_defaults)) => {
                add_defaults(inner, inner_defaults);
            }
            (Some(_), _) => {}
            (None, default) => {
                table.insert(key, default);
            }
        }
    }
}
