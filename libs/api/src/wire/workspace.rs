//! Workspaces, and pushing from one.

use std::collections::BTreeMap;

use daybook_domain::{
    Files, GitSource, Label, Millis, Network, PoolId, Rules, Skipped, TurnId, Workspace,
    WorkspaceId,
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Page;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum WorkspaceArg {
    Root(String),
    Full(Box<NewWorkspace>),
}

/// Give `root` or `git`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewWorkspace {
    /// An absolute path that the pool's runners see.
    pub root: Option<String>,
    pub git: Option<GitSource>,
    /// A shell command that makes a clone ready, such as `npm ci`.
    pub setup: Option<String>,
    /// Variables for `setup`, which the agent does not get. `{secret:NAME}` needs `admin`.
    pub env: Option<BTreeMap<String, String>>,
    /// Globs for the files on which alone `setup` depends. Its result on the default branch then
    /// serves every commit in which they are the same.
    pub setup_inputs: Option<Vec<String>>,
    /// False has `setup` run in each new clone.
    pub cache_setup: Option<bool>,
    /// Lets sessions push to the default branch and to their own base. It needs `admin`.
    pub push_to_base: Option<bool>,
    /// For its sessions that name none of their own.
    pub network: Option<Network>,
    /// For its sessions, beside their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    pub name: Option<Label>,
    pub pool: Option<PoolId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceView {
    pub id: WorkspaceId,
    pub lane: u32,
    pub name: Label,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<GitSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup_inputs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_setup: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub push_to_base: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    pub rules: Rules,
    pub pool: PoolId,
    pub used_at: Millis,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceList {
    #[serde(flatten)]
    pub page: Page<WorkspaceView>,
    /// The one last used.
    pub active_id: Option<WorkspaceId>,
}

/// The fields are those of a new workspace. One that is left out stays as it is, and an empty
/// `setup` removes it. Sessions that exist keep what they began with.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkspaceChange {
    pub name: Option<Label>,
    pub setup: Option<String>,
    pub env: Option<BTreeMap<String, String>>,
    pub setup_inputs: Option<Vec<String>>,
    pub cache_setup: Option<bool>,
    pub push_to_base: Option<bool>,
    pub network: Option<Network>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiffQuery {
    /// Only what this turn changed, or has changed so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<TurnId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Push {
    /// The default is `daybook/SESSION_ID`, so that a fork has a branch of its own.
    pub branch: Option<String>,
    /// For the commit of what is uncommitted. The default says which files changed.
    pub message: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pushed {
    pub branch: String,
    pub commit: String,
    /// What is in the working directory and not in the commit, besides what git ignores.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// The paths of those that had commits of their own, and were pushed to the same branch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<String>,
}

impl NewWorkspace {
    /// What it gives besides the place.
    pub fn settings(&self) -> WorkspaceChange {
        WorkspaceChange {
            name: self.name.clone(),
            setup: self.setup.clone(),
            env: self.env.clone(),
            setup_inputs: self.setup_inputs.clone(),
            cache_setup: self.cache_setup,
            push_to_base: self.push_to_base,
            network: self.network.clone(),
            rules: self.rules.clone(),
        }
    }
}

impl From<Workspace> for WorkspaceView {
    fn from(workspace: Workspace) -> Self {
        let mut view = Self {
            id: workspace.id,
            lane: workspace.lane,
            name: workspace.name,
            root: None,
            git: None,
            setup: None,
            env: BTreeMap::new(),
            setup_inputs: Vec::new(),
            cache_setup: None,
            push_to_base: false,
            network: workspace.network,
            rules: workspace.rules,
            pool: workspace.pool,
            used_at: workspace.used_at,
        };
        match workspace.files {
            Files::Directory { root } => view.root = Some(root),
            Files::Clone(clone) => {
                view.git = Some(clone.git);
                view.setup = clone.setup;
                view.env = clone.env;
                view.setup_inputs = clone.setup_inputs;
                view.cache_setup = clone.cache_setup;
                view.push_to_base = clone.push_to_base;
            }
            Files::Private => {}
        }
        view
    }
}

/// By hand, because an untagged enum would not say which field is wrong.
impl<'de> Deserialize<'de> for WorkspaceArg {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> de::Visitor<'de> for Either {
            type Value = WorkspaceArg;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a path, or an object with root or git")
            }

            fn visit_str<E>(self, root: &str) -> Result<WorkspaceArg, E> {
                Ok(WorkspaceArg::Root(root.into()))
            }

            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<WorkspaceArg, M::Error> {
                NewWorkspace::deserialize(de::value::MapAccessDeserializer::new(map))
                    .map(|new| WorkspaceArg::Full(Box::new(new)))
            }
        }

        deserializer.deserialize_any(Either)
    }
}
