//! `daybook sessions`, and the options of a new session.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use daybook_api::{
    CreatedSession, EventQuery, HistoryQuery, NewSession, NewWorkspace, NoArg, SessionFilter,
    TurnQuery, WorkspaceArg,
    action::{
        ArchiveSession, CountActiveSessions, CreateOrTouchWorkspace, CreateSession, DestroySession,
        GetBlob, GetCheckpoint, GetTurn, ListEvents, ListMessages, ListSessions, ListTurns,
        PurgeSession, ReadLogs, ReadSession, ReadStatus, SetTitle, StopSession, UnarchiveSession,
    },
};
use daybook_domain::{
    AdapterId, BlobId, Fields, GitSource, Json, Label, OnInterrupt, Permissions, SandboxKind,
    SecretName, SessionId, Status, TurnId, WorkspaceId, name_of,
};

use crate::{
    remote::{PageArgs, Remote, millis, wire_name},
    terminal,
};

#[derive(Subcommand)]
pub enum Sessions {
    /// List sessions, last updated first
    List {
        #[arg(long)]
        workspace: Option<WorkspaceId>,
        /// idle, running, awaiting_approval or awaiting_question
        #[arg(long, value_parser = wire_name::<Status>)]
        status: Option<Status>,
        #[arg(long)]
        owner: Option<Label>,
        /// Include archived and destroyed ones
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Show a session, and why it waits if it does
    Show { session: SessionId },
    /// Create a session without a prompt
    Create(Box<SessionOptions>),
    /// Print only its status
    Status { session: SessionId },
    /// Give it a title
    Rename { session: SessionId, title: String },
    /// Print the end of the agent's stderr
    Logs { session: SessionId },
    /// Print its conversation
    Messages {
        session: SessionId,
        #[command(flatten)]
        page: PageArgs,
    },
    /// List its turns, or show one
    Turns {
        session: SessionId,
        turn: Option<u64>,
        #[command(flatten)]
        page: PageArgs,
    },
    /// List its events
    Events {
        session: SessionId,
        #[command(flatten)]
        page: PageArgs,
    },
    /// Print a payload that was too large for its event
    Blob { session: SessionId, blob: BlobId },
    /// Show its checkpoint
    Checkpoint { session: SessionId },
    /// Count a workspace's sessions that are not archived
    Count { workspace: WorkspaceId },
    /// Cancel its turns and end its run, keeping the checkpoint
    Stop { session: SessionId },
    /// Stop and hide it
    Archive { session: SessionId },
    /// Bring it back from the archive
    Unarchive { session: SessionId },
    /// Stop it, and drop its checkpoint and private files
    Destroy { session: SessionId },
    /// Erase all of it, everywhere and for good
    Purge { session: SessionId },
}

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
    /// The secret that gives access to --repo
    #[arg(long, requires = "repo", value_name = "SECRET")]
    credential: Option<SecretName>,
    /// The session's id; a known one is resumed
    #[arg(long)]
    id: Option<SessionId>,
    #[arg(long)]
    title: Option<String>,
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
}

impl Sessions {
    pub async fn run(self, remote: &Remote) -> Result<()> {
        let (client, none) = (&remote.client, &NoArg {});
        let history = |PageArgs { limit, cursor }| HistoryQuery {
            newest_first: None,
            cursor,
            limit,
        };
        match self {
            Self::List {
                workspace,
                status,
                owner,
                all,
                page: PageArgs { limit, cursor },
            } => {
                let filter = SessionFilter {
                    workspace_id: workspace,
                    status,
                    owner,
                    include_archived: Some(all),
                    cursor,
                    limit,
                };
                remote
                    .show::<ListSessions>(
                        &filter,
                        &[
                            "id",
                            "status",
                            "waiting/reason",
                            "adapter",
                            "owner",
                            "updatedAt",
                            "title",
                        ],
                    )
                    .await
            }
            Self::Create(options) => {
                let created = options.create(remote, None).await?;
                remote.print_as(&created, || {
                    terminal::out(&format!("{}\n", created.session.id));
                });
                Ok(())
            }
            Self::Messages { session, page } => {
                let page = client
                    .call_on::<ListMessages>(&session, &history(page))
                    .await?;
                remote.print_as(&page, || {
                    for message in &page.items {
                        terminal::out(&terminal::plain(&format!(
                            "[{}]\n{}\n\n",
                            name_of(&message.role),
                            message.text.trim_end()
                        )));
                    }
                    page.cursor.iter().for_each(|cursor| {
                        terminal::note(&format!("There are more: add --cursor {cursor}"));
                    });
                });
                Ok(())
            }
            Self::Turns {
                session,
                turn: Some(turn),
                ..
            } => {
                remote
                    .show_on::<GetTurn>(
                        &session,
                        &TurnQuery {
                            turn_id: TurnId(turn),
                            wait_ms: None,
                        },
                        &[],
                    )
                    .await
            }
            Self::Turns {
                session,
                turn: None,
                page,
            } => {
                remote
                    .show_on::<ListTurns>(
                        &session,
                        &history(page),
                        &["turn_id", "state", "outcome", "usage/costUsd", "text"],
                    )
                    .await
            }
            Self::Events {
                session,
                page: PageArgs { limit, cursor },
            } => {
                remote
                    .show_on::<ListEvents>(
                        &session,
                        &EventQuery {
                            after: None,
                            cursor,
                            limit,
                        },
                        &["id", "time", "type"],
                    )
                    .await
            }
            Self::Blob { session, blob } => {
                terminal::out(&format!(
                    "{}\n",
                    client.call_on::<GetBlob>(&session, &blob).await?.text()
                ));
                Ok(())
            }
            Self::Show { session } => remote.show_on::<ReadSession>(&session, none, &[]).await,
            Self::Status { session } => remote.show_on::<ReadStatus>(&session, none, &[]).await,
            Self::Rename { session, title } => {
                remote.show_on::<SetTitle>(&session, &title, &[]).await
            }
            Self::Logs { session } => remote.show_on::<ReadLogs>(&session, none, &[]).await,
            Self::Checkpoint { session } => {
                remote.show_on::<GetCheckpoint>(&session, none, &[]).await
            }
            Self::Count { workspace } => remote.show::<CountActiveSessions>(&workspace, &[]).await,
            Self::Stop { session } => remote.show_on::<StopSession>(&session, none, &[]).await,
            Self::Archive { session } => {
                remote.show_on::<ArchiveSession>(&session, none, &[]).await
            }
            Self::Unarchive { session } => {
                remote
                    .show_on::<UnarchiveSession>(&session, none, &[])
                    .await
            }
            Self::Destroy { session } => {
                remote.show_on::<DestroySession>(&session, none, &[]).await
            }
            Self::Purge { session } => remote.show_on::<PurgeSession>(&session, none, &[]).await,
        }
    }
}

impl SessionOptions {
    /// In `directory`, unless a place was chosen.
    pub fn or_in(self, directory: Option<&str>) -> Self {
        Self {
            cwd: self.cwd.or(directory.map(PathBuf::from)),
            ..self
        }
    }

    pub async fn create(self, remote: &Remote, prompt: Option<String>) -> Result<CreatedSession> {
        let mut workspace_id = self.workspace;
        if let Some(mut url) = self.repo {
            if std::path::Path::new(&url).is_dir() {
                url = url::Url::from_file_path(absolute(url.as_ref())?).map_or(url, String::from);
            }
            let git = Some(GitSource {
                url,
                git_ref: None,
                credential: self.credential,
            });
            let new = WorkspaceArg::Full(NewWorkspace {
                git,
                ..NewWorkspace::default()
            });
            workspace_id = Some(remote.client.call::<CreateOrTouchWorkspace>(&new).await?.id);
        }
        let mut metadata = None;
        if workspace_id.is_none() && !self.no_workspace {
            metadata = Some(
                Fields::default().with("cwd", &absolute(&self.cwd.unwrap_or_else(|| ".".into()))?),
            );
        }
        let new = NewSession {
            id: self.id,
            title: self.title,
            workspace_id,
            git_ref: self.git_ref,
            metadata,
            adapter: self.adapter,
            sandbox: self.sandbox,
            model: self.model,
            mode: self.mode,
            instructions: self.instructions,
            permissions: self.permissions,
            approval_timeout_ms: self.approval_timeout,
            mcp_servers: None,
            on_interrupt: self.on_interrupt,
            prompt: prompt.as_ref().map(Json::of),
        };
        let created =
            remote
                .client
                .call::<CreateSession>(&new)
                .await
                .map_err(|error| match &error {
                    daybook_client::Error::Api(refusal)
                        if refusal
                            .details
                            .first()
                            .is_some_and(|detail| detail.path == "metadata.cwd") =>
                    {
                        let directory = new
                            .metadata
                            .as_ref()
                            .and_then(|metadata| metadata.get::<String>("cwd"))
                            .unwrap_or_default();
                        anyhow::anyhow!(
                            "{directory} {}. Or pass --repo URL, or --no-workspace.",
                            refusal.details[0].message
                        )
                    }
                    _ => error.into(),
                })?;
        if created.is_resume {
            terminal::note(&format!(
                "resuming {}, with the workspace and settings that it began with",
                created.session.id
            ));
        }
        Ok(created)
    }
}

/// A directory as the server is to be told of it. It need not exist on this machine.
pub fn absolute(directory: &std::path::Path) -> Result<String> {
    let path = directory
        .canonicalize()
        .or_else(|_| std::path::absolute(directory))?;
    path.into_os_string()
        .into_string()
        .ok()
        .context("the directory's name is not UTF-8")
}
