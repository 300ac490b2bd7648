//! What is fixed when a session is created. It is copied into `session.created`, so that later
//! changes to the configuration never change what an old log means.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AdapterId, Author, Fields, ForgeKind, Json, Network, PluginFiles, PoolId, PullRequestOptions,
    Refusal, Rules, SecretName, TaskId, WorkspaceId,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub adapter: AdapterId,
    pub pool: PoolId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace_id: Option<WorkspaceId>,
    pub files: Files,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    pub permissions: Permissions,
    /// Its own. Those of its role, its workspace and its tenant hold too.
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    pub rules: Rules,
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    pub role_rules: Rules,
    #[serde(default, skip_serializing_if = "Rules::is_empty")]
    pub workspace_rules: Rules,
    /// An approval or question still open after this long is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_timeout_ms: Option<u64>,
    /// Its own, or else that of its role or its workspace. The tenant's holds too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
    /// Of its commits, if it was made on a person's behalf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    /// Its cap on spending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_usd: Option<f64>,
    pub mcp_servers: Vec<Json>,
    /// The plugins whose files its runs get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plugins: Vec<PluginFiles>,
    pub on_interrupt: OnInterrupt,
    pub metadata: Fields,
    /// The task that it is an attempt at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<TaskId>,
    /// Its role's, for when that task is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequestOptions>,
    /// Only for a session in a person's terminal: how long a turn may go without a hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminal_timeout_ms: Option<u64>,
}

/// Where the agent works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Files {
    /// A folder of its own, empty at first.
    Private,
    /// A directory that the pool's runners see, shared with other sessions.
    Directory { root: String },
    /// A clone of its own.
    Clone(Box<CloneSettings>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloneSettings {
    pub git: GitSource,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// Variables for `setup` alone, in which `{secret:NAME}` stands for a secret.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Globs for the files on which alone `setup` depends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup_inputs: Vec<String>,
    /// False has `setup` run in each new clone. The default is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_setup: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub push_to_base: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitSource {
    pub url: String,
    /// A branch, tag or commit. The default is the repository's own.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub git_ref: Option<String>,
    /// The secret that holds a token, or `user:password`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<SecretName>,
    /// For pull requests. It follows from the URL for the public hosts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forge: Option<ForgeKind>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Permissions {
    #[default]
    Ask,
    Reject,
    AllowReads,
    AllowEdits,
    AllowAll,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnInterrupt {
    #[default]
    Wait,
    Continue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxKind {
    Bubblewrap,
    Landlock,
    None,
}

impl Settings {
    /// With every default.
    pub fn new(adapter: AdapterId, pool: PoolId) -> Self {
        Self {
            adapter,
            pool,
            workspace_id: None,
            files: Files::Private,
            sandbox: None,
            model: None,
            mode: None,
            instructions: None,
            permissions: Permissions::default(),
            rules: Rules::default(),
            role_rules: Rules::default(),
            workspace_rules: Rules::default(),
            approval_timeout_ms: None,
            network: None,
            author: None,
            max_usd: None,
            mcp_servers: Vec::new(),
            plugins: Vec::new(),
            on_interrupt: OnInterrupt::default(),
            metadata: Fields::default(),
            task_id: None,
            pull_request: None,
            terminal_timeout_ms: None,
        }
    }

    /// The tenant's secrets that its MCP servers, its git remote and its setup need.
    pub fn secret_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for server in &self.mcp_servers {
            names.extend(secrets_named_in(server.text()).map(String::from));
        }
        if let Files::Clone(clone) = &self.files {
            names.extend(clone.git.credential.iter().map(SecretName::to_string));
            names.extend(clone.setup_secrets().map(String::from));
        }
        names
    }

    /// An agent's mode can approve too. The rules of a tenant or a workspace do not count, since
    /// anybody's own session has them.
    pub fn approves_in_advance(&self) -> bool {
        let has_allow_rule = !self.rules.allow.is_empty() || !self.role_rules.allow.is_empty();
        self.permissions.approves() || self.mode.is_some() || has_allow_rule
    }

    /// Whether its files are its own, to be restored and rewound. A directory is the user's.
    pub fn has_own_files(&self) -> bool {
        !matches!(self.files, Files::Directory { .. })
    }

    /// Whether hooks report it, and no runner drives it.
    pub fn in_terminal(&self) -> bool {
        self.terminal_timeout_ms.is_some()
    }
}

impl CloneSettings {
    pub fn new(git: GitSource) -> Self {
        Self {
            git,
            setup: None,
            env: BTreeMap::new(),
            setup_inputs: Vec::new(),
            cache_setup: None,
            push_to_base: false,
        }
    }

    /// `default_branch` is the repository's, if that is known yet.
    pub fn check_push(&self, branch: &str, default_branch: Option<&str>) -> Result<(), Refusal> {
        let base = self.git.git_ref.as_deref().map(branch_of_ref);
        let role = if Some(branch) == default_branch {
            "the repository's default branch"
        } else if Some(branch) == base {
            "the branch that the session began from"
        } else {
            return Ok(());
        };
        if self.push_to_base {
            return Ok(());
        }
        Err(Refusal::PushToBase {
            branch: branch.into(),
            role: role.into(),
        })
    }

    pub fn setup_secrets(&self) -> impl Iterator<Item = &str> {
        self.env.values().flat_map(|value| secrets_named_in(value))
    }
}

/// The name that `git_ref` has if it is a branch.
pub fn branch_of_ref(git_ref: &str) -> &str {
    let name = git_ref.strip_prefix("refs/").unwrap_or(git_ref);
    name.strip_prefix("heads/").unwrap_or(git_ref)
}

impl Permissions {
    /// Whether choosing this policy approves something in advance.
    pub fn approves(self) -> bool {
        match self {
            Self::Ask | Self::Reject => false,
            Self::AllowReads | Self::AllowEdits | Self::AllowAll => true,
        }
    }
}

/// The names in each `{secret:NAME}`, by which a setting refers to a secret that must not be in an
/// event.
pub fn secrets_named_in(text: &str) -> impl Iterator<Item = &str> {
    let names = text
        .split("{secret:")
        .skip(1)
        .filter_map(|rest| rest.split_once('}'))
        .map(|(name, _)| name);
    names.filter(|name| name.parse::<SecretName>().is_ok())
}

/// How a variant without data is spelled on the wire.
pub fn name_of(variant: &impl Serialize) -> String {
    Json::of(variant).read().unwrap_or_default()
}
