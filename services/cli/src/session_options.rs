//! The options of a new session, which `run`, `sessions create` and `acp` share.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use daybook_api::{
    CreatedSession, NewSession, NewWorkspace, NoArg, WorkspaceArg,
    action::{CreateOrTouchWorkspace, CreateSession, ReadSession},
};
use daybook_client::Client;
use daybook_domain::{
    AdapterId, Fields, GitSource, Json, OnInterrupt, Permissions, SandboxKind, SecretName,
    SessionAccess, SessionId, WorkspaceId,
};
use url::Url;

use crate::{
    args::{absolute, millis, wire_name},
    checkout::{Checkout, Uncommitted},
    network_options::NetworkOptions,
    rule_options::RuleOptions,
    terminal,
};

#[derive(Args, Clone)]
pub struct SessionOptions {
    /// The agent; see `daybook adapters`
    #[arg(long, short)]
    adapter: Option<AdapterId>,
    /// ask, reject, allow-reads, allow-edits or allow-all [default: ask]
    #[arg(long, short, value_parser = wire_name::<Permissions>)]
    permissions: Option<Permissions>,
    /// The agent's own name for a model
    #[arg(long, short)]
    model: Option<String>,
    /// The agent's own name for a mode
    #[arg(long)]
    mode: Option<String>,
    /// Work in this directory instead of the current one
    #[arg(long, short = 'C', group = "place", value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Work in a clone of this repository
    #[arg(long, group = "place", value_name = "URL")]
    repo: Option<String>,
    /// Work in a registered workspace
    #[arg(long, group = "place", value_name = "ID")]
    workspace: Option<WorkspaceId>,
    /// Work in an empty private folder
    #[arg(long, group = "place")]
    no_workspace: bool,
    /// The branch, tag or commit to start from
    #[arg(long = "ref")]
    git_ref: Option<String>,
    /// What becomes of the uncommitted changes in --repo [default: ask on a terminal, else leave]
    #[arg(long, requires = "repo", conflicts_with = "git_ref")]
    uncommitted: Option<Uncommitted>,
    /// The secret that gives access to --repo
    #[arg(long, requires = "repo", value_name = "SECRET")]
    credential: Option<SecretName>,
    /// The session's id; a known one is resumed
    #[arg(long)]
    id: Option<SessionId>,
    #[arg(long)]
    title: Option<String>,
    /// What the rest of the tenant may do: private, view or edit [default: view, or edit for a
    /// token]
    #[arg(long, value_parser = wire_name::<SessionAccess>)]
    access: Option<SessionAccess>,
    /// Standing instructions for the agent
    #[arg(long)]
    instructions: Option<String>,
    /// bubblewrap, landlock or none, if the runner allows it
    #[arg(long, value_parser = wire_name::<SandboxKind>)]
    sandbox: Option<SandboxKind>,
    /// wait or continue
    #[arg(long, value_parser = wire_name::<OnInterrupt>)]
    on_interrupt: Option<OnInterrupt>,
    /// Refuse an approval that nobody answers in this time, such as 10m
    #[arg(long, value_parser = millis, value_name = "TIME")]
    approval_timeout: Option<u64>,
    #[command(flatten)]
    network: NetworkOptions,
    #[command(flatten)]
    rules: RuleOptions,
    /// Start no call to a model once the session has spent this much
    #[arg(long, value_name = "USD")]
    max_usd: Option<f64>,
}

impl SessionOptions {
    /// Works in `directory`, unless the options choose another place.
    pub fn with_default_directory(mut self, directory: Option<PathBuf>) -> Self {
        self.cwd = self.cwd.or(directory);
        self
    }

    pub async fn create(
        mut self,
        client: &Client,
        prompt: Option<Vec<Fields>>,
    ) -> Result<CreatedSession> {
        self.start_from_checkout(client).await?;
        let workspace_id = match self.repo {
            Some(repo) => Some(register_repository(client, repo, self.credential).await?),
            None => self.workspace,
        };
        let cwd = if workspace_id.is_some() || self.no_workspace {
            None
        } else {
            Some(absolute(self.cwd.unwrap_or_else(|| ".".into()))?)
        };
        let new = NewSession {
            id: self.id,
            title: self.title,
            access: self.access,
            workspace_id,
            git_ref: self.git_ref,
            metadata: cwd.as_ref().map(|cwd| Fields::default().with("cwd", cwd)),
            adapter: self.adapter,
            sandbox: self.sandbox,
            model: self.model,
            mode: self.mode,
            instructions: self.instructions,
            permissions: self.permissions,
            approval_timeout_ms: self.approval_timeout,
            network: self.network.into_network(),
            rules: self.rules.into_rules(),
            max_usd: self.max_usd,
            mcp_servers: None,
            on_interrupt: self.on_interrupt,
            prompt: prompt.as_ref().map(Json::of),
        };
        let created = match client.call::<CreateSession>(&new).await {
            Ok(created) => created,
            Err(error) => return Err(explain(error, &cwd.unwrap_or_default())),
        };
        if created.is_resume {
            terminal::note(&format!(
                "resuming {}, with the workspace and settings that it began with",
                created.session.id
            ));
        }
        Ok(created)
    }

    /// If `--repo` is a directory, the session is to get the checkout around it.
    async fn start_from_checkout(&mut self, client: &Client) -> Result<()> {
        let directory = self
            .repo
            .as_deref()
            .map(Path::new)
            .filter(|repo| repo.is_dir());
        let Some(checkout) = directory.map(Checkout::around).transpose()?.flatten() else {
            ensure!(
                self.uncommitted != Some(Uncommitted::Bring),
                "--uncommitted needs --repo to be a checkout on this machine"
            );
            return Ok(());
        };
        self.repo = Some(checkout.top.to_string_lossy().into_owned());
        if let Some(id) = &self.id
            && client.call_on::<ReadSession>(id, &NoArg {}).await.is_ok()
        {
            return Ok(());
        }
        if let Some(subfolder) = &checkout.subfolder {
            terminal::note(&format!("cloning all of {}", checkout.top.display()));
            let place =
                format!("The user started this session in the repository's folder `{subfolder}`.");
            self.instructions = Some(match self.instructions.take() {
                Some(own) => format!("{own}\n\n{place}"),
                None => place,
            });
        }
        if self.git_ref.is_none() {
            self.git_ref = checkout.offer_edits(self.uncommitted)?;
        }
        Ok(())
    }
}

/// `repo` is a URL, or a directory on this machine.
async fn register_repository(
    client: &Client,
    repo: String,
    credential: Option<SecretName>,
) -> Result<WorkspaceId> {
    let mut url = repo;
    if Path::new(&url).is_dir()
        && let Ok(file_url) = Url::from_file_path(absolute(&url)?)
    {
        url = file_url.into();
    }
    let git = GitSource {
        forge: None,
        url,
        git_ref: None,
        credential,
    };
    let new = WorkspaceArg::Full(Box::new(NewWorkspace {
        git: Some(git),
        ..NewWorkspace::default()
    }));
    Ok(client.call::<CreateOrTouchWorkspace>(&new).await?.id)
}

/// The person never typed `metadata.cwd`, so a refusal of it names the directory and the options.
fn explain(error: daybook_client::Error, cwd: &str) -> anyhow::Error {
    if let daybook_client::Error::Api(refusal) = &error
        && let Some(detail) = refusal.details.first()
        && detail.path == "metadata.cwd"
    {
        return anyhow!(
            "{cwd} {}. Or pass --repo URL, or --no-workspace.",
            detail.message
        );
    }
    error.into()
}
