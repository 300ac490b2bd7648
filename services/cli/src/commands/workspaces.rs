//! `daybook workspaces`: registers directories and git repositories.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use daybook_api::{
    NewWorkspace, WorkspaceArg, WorkspaceChange,
    action::{
        CreateOrTouchWorkspace, DeleteWorkspace, GetWorkspace, ListWorkspaces, UpdateWorkspace,
    },
};
use daybook_domain::{ForgeKind, GitSource, Label, PoolId, SecretName, WorkspaceId};

use crate::{
    args::{PageArgs, absolute, wire_name},
    network_options::NetworkOptions,
    remote::Remote,
    rule_options::RuleOptions,
};

#[derive(Subcommand)]
pub enum Workspaces {
    /// Register a directory or a git URL
    Add(Add),
    /// List workspaces
    List(PageArgs),
    /// Show a workspace
    Show { id: WorkspaceId },
    /// Rename a workspace
    Rename { id: WorkspaceId, name: Label },
    /// Change a workspace's settings, for the sessions that begin from now on
    Update {
        id: WorkspaceId,
        #[command(flatten)]
        settings: Settings,
    },
    /// Forget a workspace; its files and sessions stay
    Delete { id: WorkspaceId },
}

#[derive(Args)]
pub struct Add {
    #[arg(value_name = "DIR_OR_URL")]
    place: String,
    /// The branch, tag or commit that sessions start from
    #[arg(long = "ref")]
    git_ref: Option<String>,
    /// The secret that gives access to the repository
    #[arg(long, value_name = "SECRET")]
    credential: Option<SecretName>,
    /// For pull requests: github, gitlab or gitea [default: as the URL says, for the public hosts]
    #[arg(long, value_parser = wire_name::<ForgeKind>)]
    forge: Option<ForgeKind>,
    #[arg(long)]
    pool: Option<PoolId>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Args)]
pub struct Settings {
    #[arg(long)]
    name: Option<Label>,
    /// A shell command that makes a clone ready; its result is reused
    #[arg(long)]
    setup: Option<String>,
    /// A variable for --setup, such as NPM_TOKEN={secret:NPM}; the agent does not get it
    #[arg(long, value_parser = variable, value_name = "NAME=VALUE")]
    env: Vec<(String, String)>,
    #[command(flatten)]
    network: NetworkOptions,
    #[command(flatten)]
    rules: RuleOptions,
    /// The files on which alone --setup depends, such as package-lock.json
    #[arg(long, value_delimiter = ',', value_name = "GLOBS")]
    setup_inputs: Option<Vec<String>>,
    /// false runs --setup in each new clone
    #[arg(long, value_name = "BOOL")]
    cache_setup: Option<bool>,
    /// Let sessions push to the default branch and to their own base
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    push_to_base: Option<bool>,
}

impl From<Settings> for WorkspaceChange {
    fn from(settings: Settings) -> Self {
        Self {
            name: settings.name,
            setup: settings.setup,
            env: (!settings.env.is_empty()).then(|| settings.env.into_iter().collect()),
            setup_inputs: settings.setup_inputs,
            cache_setup: settings.cache_setup,
            push_to_base: settings.push_to_base,
            network: settings.network.into_network(),
            rules: settings.rules.into_rules(),
        }
    }
}

impl Workspaces {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Add(add) => add.run(remote).await,
            Self::List(page) => {
                let columns = ["lane", "id", "name", "root", "git/url", "usedAt"];
                remote.list::<ListWorkspaces>(&page.into(), &columns).await
            }
            Self::Show { id } => remote.show::<GetWorkspace>(&id).await,
            Self::Rename { id, name } => {
                let change = WorkspaceChange {
                    name: Some(name),
                    ..WorkspaceChange::default()
                };
                remote.show::<UpdateWorkspace>(&(id, change)).await
            }
            Self::Update { id, settings } => {
                remote.show::<UpdateWorkspace>(&(id, settings.into())).await
            }
            Self::Delete { id } => remote.show::<DeleteWorkspace>(&id).await,
        }
    }
}

impl Add {
    async fn run(self, remote: &Remote) -> Result<()> {
        let settings = WorkspaceChange::from(self.settings);
        let mut new = NewWorkspace {
            root: None,
            git: None,
            name: settings.name,
            setup: settings.setup,
            env: settings.env,
            setup_inputs: settings.setup_inputs,
            cache_setup: settings.cache_setup,
            push_to_base: settings.push_to_base,
            network: settings.network,
            rules: settings.rules,
            pool: self.pool,
        };
        let is_url = self.place.contains(':') && !Path::new(&self.place).exists();
        if is_url {
            new.git = Some(GitSource {
                url: self.place,
                git_ref: self.git_ref,
                credential: self.credential,
                forge: self.forge,
            });
        } else {
            ensure!(
                self.git_ref.is_none() && self.credential.is_none() && self.forge.is_none(),
                "--ref, --credential and --forge need a git URL"
            );
            new.root = Some(absolute(&self.place)?);
        }
        let new = WorkspaceArg::Full(Box::new(new));
        remote.show::<CreateOrTouchWorkspace>(&new).await
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
